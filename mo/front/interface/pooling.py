"""`mean`, `mean(mask)` and `normalize` in an index of `--output`, which make one embedding of a text's tokens."""

from __future__ import annotations

from mo.errors import UsageError, did_you_mean
from mo.graph import Data, DType, dims, dtypes
from mo.transform import Builder


def averaged(build: Builder, data: Data, axis: int, mask_name: str | None, output: str) -> Data:
    """The mean along an axis, which stays with size 1. It is 0 where the mask leaves nothing."""
    dtype, wide = _float_types(data, output)
    values = build.cast(data, wide)
    if mask_name is None:
        return build.cast(build.ReduceMean(values, [axis]), dtype)
    counted = _counted(build, data, axis, mask_name, output)
    # A Where, since a model may leave NaN at its padding, and 0 times that is NaN.
    total = build.ReduceSum(build.Where(counted, values, 0), [axis])
    count = build.ReduceSum(build.cast(counted, wide), [axis])
    return build.cast(build.Div(total, build.Max(count, 1)), dtype)


def normalized(build: Builder, data: Data, axis: int, output: str) -> Data:
    dtype, wide = _float_types(data, output)
    return build.cast(build.LpNormalization(build.cast(data, wide), axis=axis, p=2), dtype)


def _float_types(data: Data, output: str) -> tuple[DType, DType]:
    """Its own type, and the one to sum in."""
    if data.dtype is None or not data.dtype.is_float:
        raise UsageError(f"--output: '{output}' is not known to hold floats, so it cannot be averaged or normalized")
    return data.dtype, data.dtype if data.dtype is dtypes.FLOAT64 else dtypes.FLOAT32


def _counted(build: Builder, data: Data, axis: int, mask_name: str, output: str) -> Data:
    """Where the mask is not 0, with as many axes as `data`."""
    inputs = {each.name: each for each in build.graph.inputs}
    if (mask := inputs.get(mask_name)) is None:
        hint = did_you_mean(mask_name, inputs)
        if mask_name in build.context.interface.source_inputs:
            hint = "\n  It was frozen, or dropped since nothing else reads it. To keep it, list it in --input."
        raise UsageError(f"--output: the mask of '{output}' must be an input, and '{mask_name}' is none.{hint}")
    if data.shape is None or mask.shape is None:
        raise UsageError(f"--output: the rank of '{output}' or of '{mask_name}' is not known\n  Give --input shapes.")
    leading = data.shape[: axis % len(data.shape) + 1]
    pairs = zip(leading, mask.shape, strict=False)
    if len(leading) != len(mask.shape) or any(dims.equal(a, b) is False for a, b in pairs):
        raise UsageError(
            f"--output: '{output}' is {dims.show(data.shape)}, so the mask of that mean must be {dims.show(leading)}, "
            f"but '{mask_name}' is {dims.show(mask.shape)}"
        )
    counted = build.cast(mask, dtypes.BOOL)
    later_axes = list(range(len(leading), len(data.shape)))
    return build.Unsqueeze(counted, later_axes) if later_axes else counted
