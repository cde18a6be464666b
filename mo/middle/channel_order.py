"""A reordering of channels, such as RGB to BGR, folded into the weights that read them."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, Op
from mo.ops import families
from mo.ops.operands import Unknown, axis_of, shape
from mo.ops.shapes.movement import pad_amounts, permutation
from mo.transform import Builder, rule

_MOST_OPS = 32  # between the reordering and the weights


@rule("Gather")
def fold_channel_order(op: Op, build: Builder) -> Data | None:
    """A Gather that only reorders channels becomes the same reordering of the weights that they reach."""
    x, indices = op.inputs
    axis = axis_of(op, op["axis"], len(shape(x)))
    if indices.value is None or indices.shape != (count := shape(x)[axis],) or not isinstance(count, int) or not count:
        return None
    order = np.where(indices.value < 0, indices.value + count, indices.value)
    if sorted(order.tolist()) != list(range(count)):
        return None
    for (reader, index), along in _weights_reached(op.output, axis).items():
        weights = reader.inputs[index]
        assert weights.value is not None and weights.shape is not None
        if len(weights.shape) >= -along and weights.shape[along] != 1:
            reader.graph.set_input(reader, index, build.constant(np.take(weights.value, np.argsort(order), along)))
    return x


def _weights_reached(start: Data, axis: int) -> dict[tuple[Op, int], int]:
    """Each constant operand that goes by channel, with its channel axis counted from the end."""
    found: dict[tuple[Op, int], int] = {}
    pending = [(start, axis)]
    for data, axis in pending:
        rank = len(shape(data))
        for reader in data.users:
            others = [at for at, operand in enumerate(reader.inputs) if operand and operand is not data]
            is_first = reader.inputs[0] is data and reader.inputs.count(data) == 1
            if len(pending) > _MOST_OPS or not all(reader.inputs[at].is_constant for at in others):
                raise Unknown
            if reader.type == "Conv" and is_first and axis == 1 and reader["group"] == 1:
                found[reader, 1] = 1 - rank
            elif reader.type == "MatMul" and is_first and axis == rank - 1 and reader.inputs[1].rank == 2:
                found[reader, 1] = -2
            elif reader.type == "Transpose":
                pending.append((reader.output, permutation(reader).index(axis)))
            elif reader.type == "Pad" and is_first and pad_amounts(reader)[axis] == (0, 0):
                pending.append((reader.output, axis))
            elif reader.type in (*families.UNARY, *families.BROADCASTING, "Clip") and reader.output.rank == rank:
                found |= {(reader, at): axis - rank for at in others}
                pending.append((reader.output, axis))
            else:
                raise Unknown
    return found
