"""Proving that a mask hides the future, whatever else it does and whatever the inputs are.

This is interval arithmetic on one part of each tensor: the elements [..., row, column] with column - row > diagonal.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

import mo

from ..common import RESHAPES, Array, is_boolean, is_single, padded_shape, shape
from .masks import is_non_negative, known_dims, slice_starts
from .scores import SWAMPS_ANY_SCORE

_ROWS, _COLUMNS = -2, -1
_MAX_DEPTH = 48
_SELECTIONS = ("Gather", "GatherND", "Transpose", "Tile", "Slice")  # each element is one of their first input's


class _Interval(NamedTuple):
    low: float
    high: float


_FALSE, _TRUE, _EITHER = _Interval(0, 0), _Interval(1, 1), _Interval(0, 1)


def hides_the_future(mask: mo.Data, past_length: mo.Dim) -> bool:
    """Whether query i never sees a key after past_length + i. The mask is boolean, or is added to the scores."""
    highest = _Bounds().of(mask, past_length).high
    return highest == 0 if is_boolean(mask) else highest <= SWAMPS_ANY_SCORE


class _Bounds:
    def __init__(self) -> None:
        self._known: dict[tuple[mo.Data, mo.Dim | None], _Interval] = {}
        self._depth = 0

    def of(self, data: mo.Data, diagonal: mo.Dim | None) -> _Interval:
        """The range of the elements above the diagonal or, with None, of all of them."""
        if (data, diagonal) not in self._known:
            self._depth += 1
            found = self._derived(data, diagonal) if self._depth < _MAX_DEPTH else None
            self._depth -= 1
            self._known[data, diagonal] = _within_type(found, data)
        return self._known[data, diagonal]

    def _derived(self, data: mo.Data, diagonal: mo.Dim | None) -> _Interval | None:
        if (values := data.value) is not None:
            return _range_of_constant(values, diagonal)
        op = data.producer
        if op is None or data.shape is None or any(each.shape is None for each in op.inputs if each):
            return None
        if op.type in ("Less", "LessOrEqual", "Greater", "GreaterOrEqual"):
            return None if diagonal is None else _compared_positions(op, diagonal)
        if op.type in _ARITHMETIC:
            return _ARITHMETIC[op.type](*(self._of_operand(op, each, diagonal) for each in op.inputs))
        if op.type in ("Expand", *RESHAPES):
            return self._of_operand(op, op.inputs[0], diagonal)
        if op.type == "Cast":
            return _cast(op, self.of(op.inputs[0], diagonal))
        if op.type == "ConstantOfShape":
            return _range_of_constant(op["value"].array, None) if op.get("value") else _FALSE
        if op.type == "Trilu":
            return _triangle(op, diagonal, self.of(op.inputs[0], diagonal))
        if op.type == "Concat":
            return self._concat(op, diagonal)
        if op.type == "ScatterND" and _overwrites_everything(op):
            return self.of(op.inputs[2], diagonal)
        if op.type == "Slice" and diagonal is not None and (starts := slice_starts(op)):
            return self.of(op.inputs[0], diagonal + starts[1] - starts[0])
        return self.of(op.inputs[0], None) if op.type in _SELECTIONS else None

    def _of_operand(self, op: mo.Op, data: mo.Data, diagonal: mo.Dim | None) -> _Interval:
        """One that broadcasts over rows or columns has no diagonal of its own."""
        is_aligned = padded_shape(data, 2)[-2:] == padded_shape(op.output, 2)[-2:]
        return self.of(data, diagonal if is_aligned else None)

    def _concat(self, op: mo.Op, diagonal: mo.Dim | None) -> _Interval | None:
        if diagonal is None or op["axis"] not in (-1, len(shape(op.output)) - 1):
            return _hull(self.of(part, None) for part in op.inputs)
        parts = []
        for part in op.inputs:
            width = shape(part)[-1]
            if not is_non_negative(diagonal + 1 - width):  # else it ends below the diagonal
                parts.append(self.of(part, diagonal))
            diagonal -= width
        return _hull(parts) if parts else None


def _within_type(found: _Interval | None, data: mo.Data) -> _Interval:
    """Integers that leave their range wrap around, and so may be anything."""
    whole = _Interval(-math.inf, math.inf)
    if is_boolean(data):
        whole = _EITHER
    elif data.dtype and data.dtype.is_integer and data.dtype.bits >= 8:
        limits = np.iinfo(data.dtype.numpy)
        whole = _Interval(limits.min, limits.max)
    elif not is_single(data):
        return whole
    return found if found and whole.low <= found.low <= found.high <= whole.high else whole


def _range_of_constant(values: Array, diagonal: mo.Dim | None) -> _Interval | None:
    if isinstance(diagonal, int) and values.ndim >= 2:
        is_above = np.triu(np.ones(values.shape[-2:], bool), diagonal + 1)
        values = values[np.broadcast_to(is_above, values.shape)]
    if not values.size or not (values.dtype == bool or np.issubdtype(values.dtype, np.number)):
        return None
    return _Interval(values.min().item(), values.max().item())


def _hull(intervals: Iterable[_Interval]) -> _Interval:
    lows, highs = zip(*intervals, strict=True)
    return _Interval(min(lows), max(highs))


def _product(a: _Interval, b: _Interval) -> _Interval | None:
    corners = [x * y for x in a for y in b]
    return None if any(map(math.isnan, corners)) else _Interval(min(corners), max(corners))


def _least(*operands: _Interval) -> _Interval:
    return _Interval(*map(min, zip(*operands, strict=True)))


def _greatest(*operands: _Interval) -> _Interval:
    return _Interval(*map(max, zip(*operands, strict=True)))


def _chosen(condition: _Interval, if_true: _Interval, if_false: _Interval) -> _Interval:
    if condition == _EITHER:
        return _hull([if_true, if_false])
    return if_true if condition == _TRUE else if_false


def _equal(a: _Interval, b: _Interval) -> _Interval:
    """Only zeros and ones are told apart, since the bounds of other floats have not been rounded as the model's are."""
    if {a, b} <= {_FALSE, _TRUE}:
        return _TRUE if a == b else _FALSE
    return _EITHER


_ARITHMETIC: dict[str, Callable[..., _Interval | None]] = {
    "Add": lambda a, b: _Interval(a.low + b.low, a.high + b.high),
    "Sub": lambda a, b: _Interval(a.low - b.high, a.high - b.low),
    "Neg": lambda a: _Interval(-a.high, -a.low),
    "Not": lambda a: _Interval(1 - a.high, 1 - a.low),
    "Mul": _product,
    "And": _least,
    "Min": _least,
    "Or": _greatest,
    "Max": _greatest,
    "Where": _chosen,
    "Equal": _equal,
}


def _cast(op: mo.Op, before: _Interval) -> _Interval | None:
    if is_boolean(op.output):
        if before.low >= 1 or before.high <= -1:
            return _TRUE
        return _FALSE if before == _FALSE else _EITHER
    return None if mo.known_dtype(op.inputs[0]).is_float else before


def _triangle(op: mo.Op, diagonal: mo.Dim | None, before: _Interval) -> _Interval:
    offsets = known_dims(op.inputs[1]) if op.input(1) else (0,)
    if offsets and diagonal is not None:
        if op["upper"] and is_non_negative(diagonal + 1 - offsets[0]):
            return before
        if not op["upper"] and is_non_negative(diagonal - offsets[0]):
            return _FALSE
    return _hull([before, _FALSE])


class _Count(NamedTuple):
    """A tensor whose elements are `start` plus their index along one axis."""

    axis: int  # counted from the end
    start: mo.Dim


def _count(data: mo.Data) -> _Count | None:
    op = data.producer
    if not (data.dtype and data.dtype.is_integer and data.dtype.bits >= 32 and data.shape):
        return None
    if op is None:
        return _constant_count(data)
    if op.type == "Range":
        start = known_dims(op.inputs[0])
        return _Count(-1, start[0]) if start and op.inputs[2].uniform_value == 1 else None
    if op.type not in ("Add", "Expand", *RESHAPES) or (inner := _count(op.inputs[0])) is None:
        return None
    before, after = shape(op.inputs[0]), data.shape
    if op.type in RESHAPES:
        for axis in range(-len(after), 0):
            has_same_step = math.prod(after[axis:]) == math.prod(before[inner.axis :])
            if after[axis] == before[inner.axis] and has_same_step:
                return _Count(axis, inner.start)
        return None
    if after[inner.axis] != before[inner.axis]:
        return None
    added = known_dims(op.inputs[1]) if op.type == "Add" else (0,)
    return _Count(inner.axis, inner.start + added[0]) if added and len(added) == 1 else None


def _constant_count(data: mo.Data) -> _Count | None:
    values = data.value
    if values is None or values.size < 2 or values.size not in values.shape or (np.diff(values.ravel()) != 1).any():
        return None
    return _Count(values.shape.index(values.size) - values.ndim, int(values.flat[0]))


def _compared_positions(op: mo.Op, diagonal: mo.Dim) -> _Interval | None:
    """A comparison of the keys' positions with the queries'."""
    smaller, larger = op.inputs if op.type.startswith("Less") else op.inputs[::-1]
    is_strict = not op.type.endswith("OrEqual")
    outcome = _TRUE
    if (count := _count(larger)) and count.axis == _ROWS:  # `a < b` is `not b <= a`
        smaller, larger, is_strict, outcome = larger, smaller, not is_strict, _FALSE
    rows, columns = _count(smaller), _count(larger)
    if not rows or not columns or (rows.axis, columns.axis) != (_ROWS, _COLUMNS):
        return None
    if (shape(smaller)[_ROWS], shape(larger)[_COLUMNS]) != shape(op.output)[-2:]:
        return None
    least_difference = diagonal + 1 + columns.start - rows.start
    return outcome if is_non_negative(least_difference - int(is_strict)) else None


def _overwrites_everything(scatter: mo.Op) -> bool:
    """TorchScript writes `mask[:, :, :, :length] = x` as a ScatterND whose indices are a grid of all positions."""
    target, indices, updates = scatter.inputs
    sizes = shape(target)
    grid = indices.made_by("Concat")
    if scatter["reduction"] != "none" or updates.shape != sizes or indices.shape != (*sizes, len(sizes)):
        return False
    if grid is None or grid["axis"] not in (-1, len(sizes)) or len(grid.inputs) != len(sizes):
        return False
    places = zip(range(-len(sizes) - 1, -1), sizes, grid.inputs, strict=True)
    return all(size == 1 or _count(index) == (axis, 0) for axis, size, index in places)
