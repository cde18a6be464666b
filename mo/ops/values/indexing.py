"""Ops that pick or place elements by position. An index out of range raises, and the op stays to fail at run time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops.operands import Unknown, axis_of
from mo.ops.shapes.indexing import slice_spans
from mo.ops.values.table import require, result_shape, value_of

_COMBINE: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


@value_of("Slice")
def _slice(op: Op, x: Array, *_: Array | None) -> Array:
    slices = [slice(None)] * x.ndim
    for axis, span in slice_spans(op).items():
        if span is None or not isinstance(span.start, int) or not isinstance(span.count, int):
            raise Unknown
        stop = span.start + span.count * span.step
        slices[axis] = slice(span.start, None if stop < 0 else stop, span.step) if span.count else slice(0)
    return x[tuple(slices)]


@value_of("Gather")
def _gather(op: Op, x: Array, indices: Array) -> Array:
    size = x.shape[op["axis"]]
    require(((indices >= -size) & (indices < size)).all())
    where: tuple[Any, ...] = (*[slice(None)] * (op["axis"] % x.ndim), indices, ...)
    return x[where]  # np.take would copy all of a broadcast `x`


def _along_axis(op: Op, x: Array, indices: Array) -> tuple[Array, ...]:
    require(indices.ndim == x.ndim)
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[op["axis"]] = indices
    return tuple(positions)


@value_of("GatherElements")
def _gather_elements(op: Op, x: Array, indices: Array) -> Array:
    return x[_along_axis(op, x, indices)]


@value_of("GatherND")
def _gather_nd(op: Op, x: Array, indices: Array) -> Array:
    count = op["batch_dims"]
    require(x.shape[:count] == indices.shape[:count])
    return x[(*np.indices(indices.shape[:-1], sparse=True)[:count], *np.moveaxis(indices, -1, 0))]


@value_of("ScatterElements", "ScatterND")
def _scatter(op: Op, x: Array, indices: Array, updates: Array) -> Array:
    where = tuple(np.moveaxis(indices, -1, 0)) if op.type == "ScatterND" else _along_axis(op, x, indices)
    result = x.copy()
    require(result[where].shape == updates.shape)
    if op["reduction"] == "none":
        result[where] = updates
        # Which of two different updates of one element wins is undefined.
        require(np.array_equal(result[where], updates, equal_nan=x.dtype.kind == "f"))
    else:
        _COMBINE[op["reduction"]].at(result, where, updates)
    return result


@value_of("OneHot")
def _one_hot(op: Op, indices: Array, _: Array, values: Array) -> Array:
    axis = axis_of(op, op["axis"], indices.ndim + 1)
    depth = result_shape(op)[axis]
    require(depth > 0 and values.shape == (2,) and (indices == np.trunc(indices)).all())
    require((indices >= 0).all() or op.graph.model.opsets.get("", 0) >= 11)
    wanted = indices.astype(np.int64)[..., None]
    is_hot = np.where(wanted < 0, wanted + depth, wanted) == np.arange(depth)
    return np.moveaxis(values[is_hot.astype(np.uint8)], -1, axis)


@value_of("NonZero")
def _non_zero(op: Op, x: Array) -> Array:
    require(x.ndim)
    return np.array(np.nonzero(x), np.int64)


@value_of("Compress")
def _compress(op: Op, x: Array, condition: Array) -> Array:
    return np.compress(condition, x, op.get("axis"))


@value_of("Unique")
def _unique(op: Op, x: Array) -> list[Array]:
    require(x.size and (x == x).all())
    axis = op.get("axis")
    if axis is None:
        x, axis = x.reshape(-1), 0
    require(math.prod(x.shape) // x.shape[axis] <= 4096)  # NumPy makes a record type with a field for each element
    _, first, inverse, counts = np.unique(x, True, True, True, axis if x.ndim > 1 else None)
    order = np.arange(len(first)) if op["sorted"] else np.argsort(first)
    return [np.take(x, first[order], axis), first[order], np.argsort(order)[inverse.reshape(-1)], counts[order]]
