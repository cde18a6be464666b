"""Helpers for defining ONNX Runtime's contrib ops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import mo

from ..common import shape

HALF_PRECISIONS = ("fp16", "bf16")


def contrib_op(name: str, decompose: Callable[..., Any] | None = None, **parts: Any) -> mo.OpDefinition:
    """A form that `shape` refuses passes through to ONNX with unknown shapes, and never reaches `decompose`."""

    def checked(op: mo.Op, build: mo.Builder) -> Any:
        assert decompose is not None
        try:
            parts["shape"](op)
        except mo.Unknown as reason:
            refuse_if(reason.args, str(reason))  # many forms need no shapes, so merely unknown ones are no reason
        return decompose(op, build)

    op_type = f"com.microsoft::{name}"
    return mo.OpDefinition(op_type, decompose=checked if decompose else None, in_onnx_runtime=True, **parts)


def refuse_if(condition: Any, variant: str) -> None:
    """Decline a variant of the op. Users read `variant` as the reason."""
    if condition:
        raise mo.Unknown(variant)


def same_shape(op: mo.Op) -> mo.Shape:
    return shape(op.inputs[0])


def input_shape(op: mo.Op, index: int, *ranks: int) -> mo.Shape:
    """The shape of an input that the op cannot do without, and that has one of these ranks."""
    refuse_if(op.input(index) is None, f"it lacks its input {index}")
    found = shape(op.inputs[index])
    if ranks and len(found) not in ranks:
        raise mo.Unknown(f"its input {index} has {len(found)} axes, and not {' or '.join(map(str, ranks))}")
    return found


def gemm_shape(op: mo.Op, second: int) -> mo.Shape:
    """The result of a Gemm of the first input and the one at position `second`."""
    a = input_shape(op, 0, 2)
    b = input_shape(op, second, 2)
    rows = a[1] if op.get("transA") else a[0]
    columns = b[0] if op.get("transB") else b[1]
    return rows, columns


def matmul_multiply_adds(op: mo.Op) -> mo.Shape:
    """Of an op that sums over the last axis of its first input."""
    return *shape(op.outputs[0]), input_dim(op, 0, -1)


def gemm_multiply_adds(op: mo.Op) -> mo.Shape:
    return *input_shape(op, 0, 2), shape(op.outputs[0])[1]


def positive_attribute(op: mo.Op, attribute: str) -> int:
    """An attribute that must be given, and be 1 or more."""
    value = op.get(attribute)
    refuse_if(not isinstance(value, int) or value < 1, f"its {attribute} is {value}, and not a positive integer")
    return int(value)


def input_dim(op: mo.Op, index: int, axis: int) -> mo.Dim:
    if (data := op.input(index)) is None or not -len(shape(data)) <= axis < len(shape(data)):
        raise mo.Unknown
    return shape(data)[axis]


def row_range(table: int) -> Callable[[mo.Op], tuple[mo.Dim, mo.Dim]]:
    """For `index_operands`: the valid indices into the first axis of the input at this position."""
    return lambda op: (0, input_dim(op, table, 0) - 1)


def is_output_used(op: mo.Op, index: int) -> bool:
    """Whether anything reads an optional result."""
    return index < len(op.outputs) and op.outputs[index].user_count > 0


def sizes(build: mo.Builder, values: Sequence[mo.Dim], *near: mo.Data) -> mo.Data:
    """An int64 vector. Read from the model's inputs, it serves every layer, and keeps no inner tensor alive."""
    try:
        return build.sizes(values)
    except mo.Unknown:
        return build.sizes(values, near)


def axis_size(build: mo.Builder, data: mo.Data, axis: int) -> mo.Data:
    """An int64 of rank 0, read from the model's inputs if it can be."""
    size = shape(data)[axis]
    try:
        return build.scalar(size)
    except mo.Unknown:
        return build.scalar(size, [data])


def arange(build: mo.Builder, size: mo.Data) -> mo.Data:
    """0, 1, ... up to `size`."""
    return build.Range(0, size, 1)
