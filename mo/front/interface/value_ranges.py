"""Interval analysis of the last ops of a detector: the values that each channel of an output can take."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from mo.graph import Data, Op, dims
from mo.ops.record import Trait, has_trait

_DEPTH = 32  # how many ops back to look
_KEEP_VALUES = ("Identity", "Cast", "QuantizeLinear", "DequantizeLinear")
_SELECT_VALUES = ("Gather", "GatherElements", "GatherND", "Slice", "Split", "Expand", "Tile", "ReduceMax")


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def is_within_unit(self) -> bool:
        return self.low >= -1e-3 and self.high <= 1 + 1e-3


UNBOUNDED = Interval(-math.inf, math.inf)


def channel_ranges(data: Data, axis: int, count: int) -> list[Interval | None]:
    """For each of the `count` positions along `axis`, the values that it can reach, or None if that cannot be told.

    A model may be refused for a range, so each is tight, not just a bound. An op that is not understood gives None.
    """

    @functools.cache
    def range_of(data: Data, axis: int | None, channel: int, depth: int) -> Interval | None:
        """With no `axis`, the range that all elements share."""
        if data.is_constant:
            return _constant_range(data, axis, channel)
        op = data.producer
        if op is None or depth == 0:
            return None

        def operand_range(operand: Data, at: int | None = None, position: int = channel) -> Interval | None:
            return range_of(operand, at, 0 if at is None else position, depth - 1)

        if op.type in ("Sigmoid", "HardSigmoid", "Softmax", "mo::FlattenedSoftmax"):
            return Interval(0, 1)
        if has_trait(op, Trait.WEIGHTED):  # a weighted sum of probabilities may be one too
            factors = [operand_range(operand) for operand in op.inputs[:2] if not operand.is_constant]
            is_mixture = any(factor and factor.is_within_unit for factor in factors)
            return None if is_mixture else UNBOUNDED
        if op.type == "Cast" and op.inputs[0].dtype and op.inputs[0].dtype.is_integer:
            return Interval(0, math.inf) if _is_index(op.inputs[0]) else None
        if op.type in _KEEP_VALUES:
            return operand_range(op.inputs[0], axis)
        if op.type == "Transpose":
            return operand_range(op.inputs[0], None if axis is None or not op.get("perm") else op["perm"][axis])
        if has_trait(op, Trait.RESHAPE):
            return operand_range(op.inputs[0], _axis_before_reshape(op, axis))
        if op.type in _SELECT_VALUES:
            return operand_range(op.inputs[0])
        if op.type == "Concat" and axis is not None and data.rank and op["axis"] % data.rank == axis:
            part = _part_of_concat(op, axis, channel)
            return operand_range(part[0], axis, part[1]) if part else None
        if op.type == "Concat":
            ranges = {operand_range(operand, axis) for operand in op.inputs}
            return ranges.pop() if len(ranges) == 1 else None
        if op.type in ("Add", "Sub", "Mul", "Div"):
            first, second = (
                operand_range(operand, _axis_before_broadcast(operand, data, axis)) for operand in op.inputs
            )
            return _arithmetic(op, first, second)
        return None

    return [range_of(data, axis, channel, _DEPTH) for channel in range(count)]


def _constant_range(data: Data, axis: int | None, channel: int) -> Interval | None:
    values = data.value
    if values is None or not values.size:
        return None
    if axis is not None:
        values = values.take(channel, axis)
    return Interval(float(values.min()), float(values.max()))


def _is_index(data: Data) -> bool:
    """Whether integers come from an ArgMax or a TopK, as the class of a final detection does."""
    for _ in range(_DEPTH):
        if data.producer is None or not data.producer.inputs or not (data.dtype and data.dtype.is_integer):
            return False
        if data.made_by("ArgMax", "TopK"):
            return True
        data = data.producer.inputs[0]
    return False


def _axis_before_reshape(op: Op, axis: int | None) -> int | None:
    source, result = op.inputs[0].shape, op.output.shape
    if axis is None or source is None or result is None:
        return None
    inner = dims.product(result[axis + 1 :])
    same = (at for at, size in enumerate(source) if size == result[axis] and dims.product(source[at + 1 :]) == inner)
    return next(same, None)


def _axis_before_broadcast(operand: Data, result: Data, axis: int | None) -> int | None:
    if axis is None or operand.shape is None or result.shape is None:
        return None
    own = axis - len(result.shape) + len(operand.shape)
    return own if own >= 0 and operand.shape[own] == result.shape[axis] else None


def _part_of_concat(op: Op, axis: int, channel: int) -> tuple[Data, int] | None:
    for operand in op.inputs:
        size = operand.shape[axis] if operand.shape else None
        if not isinstance(size, int):
            return None
        if channel < size:
            return operand, channel
        channel -= size
    return None


def _arithmetic(op: Op, first: Interval | None, second: Interval | None) -> Interval | None:
    if first is None or second is None:
        return None
    has_constant = any(operand.is_constant for operand in op.inputs)
    if op.type == "Mul" and first.is_within_unit and second.is_within_unit and not has_constant:
        return Interval(0, 1)
    if UNBOUNDED in (first, second):
        is_kept = op.type != "Div" or op.inputs[1].is_constant
        return UNBOUNDED if is_kept and Interval(0, 0) not in (first, second) else None
    if op.type == "Div" and second.low > 0:
        second = Interval(1 / second.high, 1 / second.low)
    elif op.type == "Div" or not (first.low == first.high or second.low == second.high):
        return None  # two ranges may not reach their ends together
    if op.type == "Add":
        return Interval(first.low + second.low, first.high + second.high)
    if op.type == "Sub":
        return Interval(first.low - second.high, first.high - second.low)
    products = [a * b if a and b else 0 for a in first for b in second]
    return Interval(min(products), max(products))
