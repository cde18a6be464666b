"""Ops whose result has the shape of their input, or of their inputs broadcast together."""

from __future__ import annotations

from collections.abc import Iterable

from mo.errors import ShapeError
from mo.graph import Op, Shape, dims
from mo.ops import families
from mo.ops.operands import shape
from mo.ops.shapes.table import PartialShape, shape_of


def broadcast_shapes(op: Op, shapes: Iterable[Shape]) -> Shape:
    result: Shape = ()
    for other in shapes:
        if other == result or not result:
            result = other
            continue
        rank = max(len(result), len(other))
        pairs = list(zip((1,) * (rank - len(result)) + result, (1,) * (rank - len(other)) + other, strict=True))
        for axis, (a, b) in enumerate(pairs):
            if isinstance(a, int) and isinstance(b, int) and a != b and 1 not in (a, b):
                raise ShapeError(
                    f"{op} cannot broadcast {dims.show(result)} with {dims.show(other)}: "
                    f"axis {axis - rank} is {a} in one and {b} in the other{_likely_cause(op)}"
                )
        result = tuple(a if b == 1 or a == b else b if a == 1 else dims.broadcast(a, b) for a, b in pairs)
    return result


def _likely_cause(op: Op) -> str:
    if any(data.is_constant for data in op.inputs):
        return "\n  One operand is a constant, so the model was probably exported for an input of another size."
    return "\n  Two inputs of the model may disagree in size, or one may not be a multiple of the model's stride."


@shape_of(*families.BROADCASTING)
def _broadcasting(op: Op) -> Shape:
    return broadcast_shapes(op, map(shape, op.inputs))


@shape_of(*families.UNARY, *families.SOFTMAXES, "mo::FlattenedSoftmax", "mo::Standardize")
@shape_of("CastLike", "Clip", "CumSum", "Trilu", "QuantizeLinear", "DequantizeLinear", "RotaryEmbedding")
@shape_of("Bernoulli", "RandomNormalLike", "RandomUniformLike", "ScatterND", "ScatterElements")
@shape_of("InstanceNormalization", "GroupNormalization", "RMSNormalization", "LpNormalization", "LRN")
def _same_as_input(op: Op) -> Shape:
    return shape(op.inputs[0])


@shape_of("Dropout")
def _dropout(op: Op) -> list[PartialShape | None]:
    return [shape(op.inputs[0])] * 2


@shape_of("BatchNormalization")
def _batch_normalization(op: Op) -> list[PartialShape | None]:
    return [op.inputs[0].shape, op.inputs[3].shape, op.inputs[4].shape]


@shape_of("LayerNormalization")
def _layer_normalization(op: Op) -> list[PartialShape | None]:
    x = shape(op.inputs[0])
    kept = x[: op["axis"]]
    statistics = (*kept, *(1,) * (len(x) - len(kept)))
    return [x, statistics, statistics]
