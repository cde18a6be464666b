"""What the definitions share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import mo

from ..common import shape

HALVES = ("fp16", "bf16")


def contrib_op(name: str, **parts: Any) -> mo.OpDefinition:
    return mo.OpDefinition(f"com.microsoft::{name}", in_onnx_runtime=True, **parts)


def refuse(condition: Any, variant: str) -> None:
    """Decline a form of the op. Users read `variant` as the reason."""
    if condition:
        raise mo.Unknown(variant)


def same_shape(op: mo.Op) -> mo.Shape:
    return shape(op.inputs[0])


def operand(op: mo.Op, index: int, *ranks: int) -> mo.Shape:
    """The shape of an input that the op cannot do without, and that has one of these ranks."""
    if (data := op.input(index)) is None:
        raise mo.MoError(f"it lacks its input {index}")
    if ranks and len(shape(data)) not in ranks:
        raise mo.MoError(f"its input {data} must have {' or '.join(map(str, ranks))} axes")
    return shape(data)


def count(op: mo.Op, attribute: str) -> int:
    """An attribute that must be given, and be 1 or more."""
    if not isinstance(value := op.get(attribute), int) or value < 1:
        raise mo.MoError(f"its attribute '{attribute}' must be a positive integer, not {value}")
    return value


def size_of(op: mo.Op, index: int, axis: int) -> mo.Dim:
    if (data := op.input(index)) is None or not -len(shape(data)) <= axis < len(shape(data)):
        raise mo.Unknown
    return shape(data)[axis]


def rows_of(table: int) -> Callable[[mo.Op], tuple[mo.Dim, mo.Dim]]:
    """The range of indices into the input at this position."""
    return lambda op: (0, size_of(op, table, 0) - 1)


def is_read(op: mo.Op, index: int) -> bool:
    """Whether anything reads an optional result."""
    return index < len(op.outputs) and op.outputs[index].user_count > 0


def dtype(data: mo.Data) -> mo.DType:
    if data.dtype is None:
        raise mo.Unknown
    return data.dtype


def cast(build: mo.Builder, data: mo.Data, to: Any) -> mo.Data:
    """`to` is a NumPy type."""
    return data if dtype(data).numpy == to else build.Cast(data, to=np.dtype(to))


def plus(build: mo.Builder, data: mo.Data, optional: mo.Data | None) -> mo.Data:
    return data if optional is None else build.Add(data, optional)


def split(build: mo.Builder, data: mo.Data, sizes: Sequence[int], axis: int) -> tuple[mo.Data, ...]:
    return build.op_with_outputs("Split", len(sizes), data, list(sizes), axis=axis)


def axis_size(build: mo.Builder, data: mo.Data, axis: int) -> mo.Data:
    """An int64 of no axes."""
    size = shape(data)[axis]
    return build.constant(size) if isinstance(size, int) else build.Gather(build.Shape(data), axis, axis=0)


def iota(build: mo.Builder, size: mo.Data) -> mo.Data:
    """0, 1, ... up to `size`."""
    return build.Range(0, size, 1)
