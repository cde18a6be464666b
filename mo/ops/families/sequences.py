"""Sequences, which are tuples of arrays here. No constant can hold one, so they fold only on the way to a tensor."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops.families.rearranging import joined
from mo.ops.operands import MOST_NEW_ELEMENTS, axis_of, require, scalar
from mo.ops.record import define

Items: TypeAlias = "tuple[Array, ...]"
_MOST_ITEMS = 1024


def _position(items: Items, position: Array | None, most: int) -> int:
    at = most if position is None else scalar(position)
    require(-len(items) <= at <= most and most >= 0)
    return at + len(items) if at < 0 else at


def _construct(op: Op, *items: Array) -> Items:
    require(sum(x.size for x in items) <= MOST_NEW_ELEMENTS)
    return items


def _insert(op: Op, items: Items, x: Array, position: Array | None = None) -> Items:
    require(len(items) < _MOST_ITEMS and sum(item.size for item in items) <= MOST_NEW_ELEMENTS)
    at = _position(items, position, len(items))
    return (*items[:at], x, *items[at:])


def _erase(op: Op, items: Items, position: Array | None = None) -> Items:
    at = _position(items, position, len(items) - 1)
    return items[:at] + items[at + 1 :]


def _concatenate(op: Op, items: Items) -> Array:
    require(all(-x.ndim - 1 <= op["axis"] <= x.ndim for x in items))
    return joined(op, *(np.expand_dims(x, op["axis"]) if op["new_axis"] else x for x in items))


def _split(op: Op, x: Array, sizes: Array | None = None) -> Items:
    axis = axis_of(op, op["axis"], x.ndim)
    length = x.shape[axis]
    require(length)
    if sizes is None or sizes.ndim == 0:
        step = 1 if sizes is None else sizes.item()
        require(step > 0 and length <= step * _MOST_ITEMS and (sizes is None or op["keepdims"]))
        cuts = np.arange(step, length, step)
    else:
        require(sizes.sum() == length and sizes.min() >= 0 and sizes.size <= _MOST_ITEMS)
        cuts = np.cumsum(sizes)[:-1]
    parts = np.split(x, cuts, axis)
    return tuple(part.squeeze(axis) if sizes is None and not op["keepdims"] else part for part in parts)


define("SequenceConstruct SequenceEmpty", evaluate=_construct)
define("SequenceInsert", evaluate=_insert)
define("SequenceErase", evaluate=_erase)
define("SequenceAt", evaluate=lambda op, items, position: items[_position(items, position, len(items) - 1)])
define("SequenceLength", evaluate=lambda op, items: np.array(len(items), np.int64))
define("ConcatFromSequence", evaluate=_concatenate)
define("SplitToSequence", evaluate=_split)
