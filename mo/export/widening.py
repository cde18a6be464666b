"""An op that an older opset has, but not for a narrow type, can compute in a wider one."""

from __future__ import annotations

from mo.graph import Data, DType, Op, dtypes
from mo.ops.record import Trait, has_trait
from mo.transform import Builder

# Later opsets let these take narrow integers, whose values they keep or compare.
_GAINED_INTEGERS = ("Clip", "Max", "MaxPool", "Min", "Pad", "Relu", "ArgMax", "ArgMin", "Equal", "Greater", "Less")
_WRAP_AROUND = ("Add", "Sub", "Mul", "Div")  # as a Cast to fewer bits does


def _wider(op: Op, dtype: DType) -> DType | None:
    if dtype.bits > 16:
        return None
    if dtype.is_float:
        return None if has_trait(op, Trait.TYPE_BOUND | Trait.RANDOM) else dtypes.FLOAT32
    if op.type in _GAINED_INTEGERS:
        return dtypes.FLOAT32
    return dtypes.INT32 if op.type in _WRAP_AROUND else None


def in_wider_type(op: Op, build: Builder) -> list[Data] | None:
    schema = build.context.target.schema(op.type)
    first = 1 if op.type == "Where" else 0
    if schema is None or op.bodies or not op.inputs or (narrow := op.inputs[first].dtype) is None:
        return None
    allowed = schema.allowed[schema.input_variable(first)]
    wide = _wider(op, narrow)
    if wide is None or f"tensor({narrow})" in allowed or f"tensor({wide})" not in allowed:
        return None
    results = build.copy(op, [build.cast(data, wide) if data.dtype is narrow else data or None for data in op.inputs])
    return [build.cast(new, old.dtype) if old.dtype else new for old, new in zip(op.outputs, results, strict=True)]
