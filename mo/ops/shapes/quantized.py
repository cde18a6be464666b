"""The ops of its own that ONNX Runtime's quantizer writes. Without their shapes, nothing after them is known."""

from __future__ import annotations

from mo.graph import Op, Shape
from mo.ops.operands import axis_of, shape
from mo.ops.shapes.elementwise import broadcast_shapes
from mo.ops.shapes.table import shape_of


@shape_of("com.microsoft::QLinearSigmoid", "com.microsoft::QLinearLeakyRelu", "com.microsoft::QLinearSoftmax")
def _same(op: Op) -> Shape:
    return shape(op.inputs[0])


@shape_of("com.microsoft::QLinearAdd", "com.microsoft::QLinearMul")
def _broadcast(op: Op) -> Shape:
    return broadcast_shapes(op, [shape(op.inputs[0]), shape(op.inputs[3])])


@shape_of("com.microsoft::QLinearGlobalAveragePool")
def _global_pool(op: Op) -> Shape:
    x = shape(op.inputs[0])
    ones = (1,) * (len(x) - 2)
    return (x[0], *ones, x[-1]) if op.get("channels_last") else (*x[:2], *ones)


@shape_of("com.microsoft::QLinearConcat")
def _concat(op: Op) -> Shape:
    parts = [shape(data) for data in op.inputs[2::3]]
    axis = axis_of(op, op["axis"], len(parts[0]))
    return *parts[0][:axis], sum(part[axis] for part in parts), *parts[0][axis + 1 :]
