"""Sequences, which are tuples of arrays here. No constant can hold one, so they fold only on the way to a tensor."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops.values.table import MOST_NEW_ELEMENTS, require, value_of

Items: TypeAlias = "tuple[Array, ...]"

_MOST_ITEMS = 1024


def _position(items: Items, position: Array | None, most: int) -> int:
    at = most if position is None else position.item()
    require(-len(items) <= at <= most and most >= 0)
    return at + len(items) if at < 0 else at


@value_of("SequenceConstruct", "SequenceEmpty")
def _construct(op: Op, *items: Array) -> Items:
    require(sum(x.size for x in items) <= MOST_NEW_ELEMENTS)
    return items


@value_of("SequenceInsert")
def _insert(op: Op, items: Items, x: Array, position: Array | None = None) -> Items:
    require(len(items) < _MOST_ITEMS and sum(item.size for item in items) <= MOST_NEW_ELEMENTS)
    at = _position(items, position, len(items))
    return (*items[:at], x, *items[at:])


@value_of("SequenceErase")
def _erase(op: Op, items: Items, position: Array | None = None) -> Items:
    at = _position(items, position, len(items) - 1)
    return items[:at] + items[at + 1 :]


@value_of("SequenceAt")
def _at(op: Op, items: Items, position: Array) -> Array:
    return items[position.item()]


@value_of("SequenceLength")
def _length(op: Op, items: Items) -> Array:
    return np.array(len(items), np.int64)


@value_of("ConcatFromSequence")
def _concatenate(op: Op, items: Items) -> Array:
    return np.stack(items, op["axis"]) if op["new_axis"] else np.concatenate(items, op["axis"])


@value_of("SplitToSequence")
def _split(op: Op, x: Array, sizes: Array | None = None) -> Items:
    axis = op["axis"]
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
