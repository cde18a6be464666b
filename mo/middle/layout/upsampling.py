"""Upsampling written as repetition, which copies whole pixels channels-last, but single numbers channels-first."""

from __future__ import annotations

from mo.graph import Data, Op, dims, dtypes
from mo.ops import families
from mo.ops.operands import shape
from mo.transform import Builder, rule

_EXACT_FACTORS = (2, 4, 8, 16, 32)  # no runtime rounds a division by these


@rule("Reshape")
def recognize_upsampling(op: Op, build: Builder) -> Data | None:
    """Repeating every pixel by Reshape, Tile and Reshape is a Resize."""
    x, result = op.inputs[0], shape(op.output)
    if len(result) not in (3, 4, 5) or x.dtype is not dtypes.FLOAT32 or (build.context.target_opset or 10) < 10:
        return None
    repeats: list[Op] = []
    while len(repeats) < 3 and x.sole_user and (repeat := x.made_by("Tile", "Expand")):
        if (reshape := repeat.inputs[0].made_by(*families.RESHAPES)) is None:
            return None
        repeats.insert(0, repeat)
        x = reshape.inputs[0]
    if not repeats or x.rank != len(result):
        return None
    sizes, scales = list(shape(x)), [1.0] * len(result)
    for repeat in repeats:
        before, after = shape(repeat.inputs[0]), shape(repeat.output)
        if len(before) != len(after):
            return None
        for at in (at for at in range(len(before)) if before[at] != after[at]):
            # Each position of the axes up to some spatial one must be repeated as a whole.
            outer = dims.product(after[:at])
            axes = [axis for axis in range(2, len(sizes)) if dims.product(sizes[: axis + 1]) == outer]
            axes = [axis for axis in axes if sizes[axis] != result[axis]]
            if before[at] != 1 or not isinstance(factor := after[at], int) or factor not in _EXACT_FACTORS or not axes:
                return None
            sizes[axes[0]] *= factor
            scales[axes[0]] *= factor
    if tuple(sizes) != result or not all(dims.at_least(size, 1) for size in result[1:]):
        return None
    modes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return build.Resize(x, None, build.constant(scales), **modes)
