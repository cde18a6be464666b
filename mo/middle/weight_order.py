"""Fold a permutation of channels or features into the weights of the layers that read them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mo.graph import Data, Op
from mo.graph.tensor import Array
from mo.ops.families.padding import pad_amounts
from mo.ops.families.quantization import is_per_tensor
from mo.ops.families.rearranging import permutation
from mo.ops.operands import Unknown, axis_of, require, shape
from mo.ops.record import Trait, has_trait
from mo.transform import Builder, rule

_MAX_OPS = 32  # between the reordering and the weights
_QUANTIZATION = ("QuantizeLinear", "DequantizeLinear")
_WIDENING = ("Cast", *_QUANTIZATION)  # between a stored weight and its layer


class WeightAxis(NamedTuple):
    """A constant input of an op, and its axis that runs along the channels."""

    op: Op
    at: int
    axis: int


class ChannelDependents(NamedTuple):
    """The weights and tensors that must be permuted along with a tensor's channels."""

    weights: list[WeightAxis]
    tensors: list[Data]


def channel_dependents(start: Data, start_axis: int) -> ChannelDependents:
    """Follow an axis downstream to the layers that sum over it. Raises `Unknown` if another op depends on its order.

    The axis must be longer than 1, so that nothing broadcasts it.
    """
    weights: list[WeightAxis] = []
    reached = [(start, start_axis - len(shape(start)))]  # from the end, so that broadcasting does not shift it
    for data, axis in reached:
        require(len(reached) + data.user_count <= _MAX_OPS)
        rank = len(shape(data))
        for op in data.users:
            others = [at for at, operand in enumerate(op.inputs) if operand and operand is not data]
            is_first = data not in op.inputs[1:]
            if op.type in ("MatMul", "Gemm"):
                require(is_first and axis == -1 and op.inputs[1].rank == 2 and not op.get("transA"))
                weights.append(_weight(op, 1, op.get("transB", 0)))
            elif op.type == "Conv":
                require(is_first and axis == 1 - rank and op["group"] == 1)
                weights.append(_weight(op, 1, 1))
            elif op.type == "BatchNormalization":
                require(is_first and axis == 1 - rank and len(op.outputs) == 1)
                weights += [_weight(op, at, 0) for at in others]
                reached.append((op.output, axis))
            elif op.type == "Transpose":
                reached.append((op.output, permutation(op).index(rank + axis) - rank))
            elif op.type == "Pad":
                require(is_first and pad_amounts(op)[axis] == (0, 0))
                reached.append((op.output, axis))
            elif op.type in _QUANTIZATION:
                require(is_first and is_per_tensor(op) and not op["block_size"])
                reached.append((op.output, axis))
            elif has_trait(op, Trait.ELEMENTWISE):
                weights += [_weight(op, at, axis) for at in others if _varies(op.inputs[at], axis)]
                reached += [(result, axis) for result in op.outputs]
            else:
                require(has_trait(op, Trait.READS_SHAPE))
    return ChannelDependents(list(dict.fromkeys(weights)), [data for data, _ in reached])


def _varies(data: Data, axis: int) -> bool:
    return len(shape(data)) >= -axis and shape(data)[axis] != 1


def _weight(op: Op, at: int, axis: int) -> WeightAxis:
    """The constant that an operand is, or is cast or dequantized from."""
    data = op.inputs[at]
    if data.is_constant:
        return WeightAxis(op, at, axis)
    source = data.made_by(*_WIDENING)
    if source is None or data.sole_user is not op or source.get("block_size") or not data.rank:
        raise Unknown
    require(source.type == "Cast" or is_per_tensor(source) or (source["axis"] - axis) % data.rank)
    return _weight(source, 0, axis)


def reorder_weights(build: Builder, dependents: ChannelDependents, positions: Array) -> None:
    """Permute each weight along its axis. Tensors whose values change are renamed, as the verifier pairs by name."""
    changed = [*dependents.tensors]
    for op, at, axis in dependents.weights:
        old = op.inputs[at]
        assert old.tensor is not None
        new = build.constant(old.tensor.array.take(positions, axis), old.dtype)
        new.name = old.name
        op.graph.set_input(op, at, new)
        changed.append(new)
        while op.type in _WIDENING and op.output not in changed:
            changed.append(op.output)
            op = op.output.sole_user or op
    for data in dict.fromkeys(changed):
        data.name += "/reordered"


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
    if count > 1:
        reorder_weights(build, channel_dependents(op.output, axis), np.argsort(order))
    return x
