"""Chains of casts."""

from __future__ import annotations

from mo.graph import Data, DType, Op, dtypes
from mo.transform import Builder, rule

_SIGNIFICANT_BITS = {dtypes.FLOAT16: 11, dtypes.BFLOAT16: 8, dtypes.FLOAT32: 24, dtypes.FLOAT64: 53}


def _is_ordinary(dtype: DType) -> bool:
    return dtype in _SIGNIFICANT_BITS or (dtype.kind in ("int", "uint", "bool") and dtype.bits >= 8)


def holds(wide: DType, narrow: DType) -> bool:
    """Whether `wide` represents every value of `narrow` exactly."""
    if wide is narrow or narrow is dtypes.BOOL:
        return True
    if wide.is_float:
        return wide.bits > narrow.bits and (narrow.is_float or narrow.bits <= _SIGNIFICANT_BITS[wide])
    return narrow.is_integer and wide.bits > narrow.bits and wide.kind in ("int", narrow.kind)


@rule("Cast")
def merge_casts(outer: Op, build: Builder) -> Data | None:
    """A cast that loses nothing need not come before another."""
    inner = outer.inputs[0].made_by("Cast")
    if inner is None:
        return None
    first = inner.inputs[0].dtype
    middle = inner.output.dtype
    last = outer.output.dtype
    if first is None or middle is None or last is None:
        return None
    if not all(map(_is_ordinary, (first, middle, last))) or not holds(middle, first):
        return None
    # An integer that does not fit wraps around, but a float that does not fit need not.
    if middle.is_float and first.is_integer and last.is_integer and not holds(last, first):
        return None
    return build.Cast(inner.inputs[0], to=last)


@rule("CastLike")
def cast_like_to_cast(op: Op, build: Builder) -> Data | None:
    """A CastLike whose type is known is a Cast."""
    return build.Cast(op.inputs[0], to=op.output.dtype, **op.attrs) if op.output.dtype else None


@rule("Shape", "Size")
def measure_before_cast(op: Op, build: Builder) -> Data | None:
    """A Cast keeps the shape, so it need not run just to be measured."""
    cast = op.inputs[0].made_by("Cast")
    if cast is None or not all(user.type in ("Shape", "Size") for user in cast.output.users):
        return None
    return build.copy(op, cast.inputs)[0]
