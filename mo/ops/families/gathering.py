"""Ops that pick or place elements by index. With an index out of range, the op stays to fail at run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mo.errors import ShapeError
from mo.graph import Dim, Op, Shape, dims
from mo.graph.tensor import Array
from mo.ops.axes import Axes, Labelling, along, like_all, numbered
from mo.ops.operands import Unknown, axis_of, elements, ints, known_elements, require, result_shape, shape, size_along
from mo.ops.record import PartialShape, Trait, define
from mo.ops.symbolic import define_moving, held_dims

_COMBINE: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _checked(x: Array, indices: Sequence[Array]) -> tuple[Array, ...]:
    """`indices`, if each is within its axis of `x`."""
    require(len(indices) <= x.ndim)
    require(all(((at >= -size) & (at < size)).all() for at, size in zip(indices, x.shape, strict=False)))
    return tuple(indices)


def _from_either_end(size: Dim) -> tuple[Dim, Dim]:
    return -size, size - 1


def _within_axis(op: Op) -> tuple[Dim, Dim]:
    return _from_either_end(size_along(op, 0, op["axis"]))


def _within_every_axis(op: Op) -> tuple[Dim, Dim]:
    """What is valid in any column of the indices."""
    depth = size_along(op, 1, -1)
    sizes = shape(op.inputs[0])[op.get("batch_dims", 0) :][: depth if isinstance(depth, int) else None]
    require(sizes)
    return _from_either_end(dims.minimum(*sizes))


def _gather_shape(op: Op) -> Shape:
    x = shape(op.inputs[0])
    axis = axis_of(op, op["axis"], len(x))
    return (*x[:axis], *shape(op.inputs[1]), *x[axis + 1 :])


def _gather_labels(op: Op) -> Labelling:
    table, indices = numbered(op.inputs[0]), tuple(range(-len(shape(op.inputs[1])), 0))
    axis = axis_of(op, op["axis"], len(table))
    return Labelling(
        [(*table[:axis], None, *table[axis + 1 :]), indices], [(*table[:axis], *indices, *table[axis + 1 :])]
    )


def _gather(op: Op, x: Array, indices: Array) -> Array:
    size = x.shape[op["axis"]]
    require(((indices >= -size) & (indices < size)).all())
    where: tuple[Any, ...] = (*[slice(None)] * (op["axis"] % x.ndim), indices, ...)
    return x[where]  # np.take would copy all of a broadcast `x`


def _gather_dims(op: Op) -> Array:
    return _gather(op, held_dims(op), np.array(ints(op.inputs[1]), np.int64).reshape(held_dims(op, 1).shape))


define_moving(
    "Gather",
    index_operands={1: _within_axis},
    shape=_gather_shape,
    axes=Axes(_gather_labels),
    evaluate=_gather,
    symbolic=_gather_dims,
)


def _along_axis(op: Op, x: Array, indices: Array) -> tuple[Array, ...]:
    require(indices.ndim == x.ndim and -x.ndim <= op["axis"] < x.ndim)
    positions: list[Array] = list(np.indices(indices.shape, sparse=True))
    positions[op["axis"]] = indices
    return _checked(x, positions)


define(
    "GatherElements",
    Trait.MOVES_DATA,
    index_operands={1: _within_axis},
    shape=lambda op: shape(op.inputs[1]),
    axes=along("axis", labels=like_all),
    evaluate=lambda op, x, indices: x[_along_axis(op, x, indices)],
)


def _gather_nd_shape(op: Op) -> Shape:
    *leading, depth = shape(op.inputs[1])
    if not isinstance(depth, int):
        raise Unknown
    return (*leading, *shape(op.inputs[0])[op["batch_dims"] + depth :])


def _gather_nd_labels(op: Op) -> Labelling:
    (*rows, depth), shared, table = shape(op.inputs[1]), op["batch_dims"], numbered(op.inputs[0])
    if not isinstance(depth, int):
        raise Unknown
    indices, rest = (*table[:shared], *range(shared - len(rows), 0)), table[shared + depth :]
    return Labelling([(*table[:shared], *[None] * depth, *rest), (*indices, None)], [(*indices, *rest)])


def _by_rows(op: Op, x: Array, indices: Array) -> tuple[Array, ...]:
    """Each row of `indices` is a position in `x`."""
    shared = op.get("batch_dims", 0)
    require(0 <= shared < indices.ndim and x.shape[:shared] == indices.shape[:shared])
    return _checked(x, [*np.indices(indices.shape[:-1], sparse=True)[:shared], *np.moveaxis(indices, -1, 0)])


define(
    "GatherND",
    Trait.MOVES_DATA,
    index_operands={1: _within_every_axis},
    shape=_gather_nd_shape,
    axes=Axes(_gather_nd_labels),
    evaluate=lambda op, x, indices: x[_by_rows(op, x, indices)],
)


def _scatter(op: Op, x: Array, indices: Array, updates: Array) -> Array:
    where = _by_rows(op, x, indices) if op.type == "ScatterND" else _along_axis(op, x, indices)
    result = x.copy()
    require(result[where].shape == updates.shape)
    if op["reduction"] == "none":
        result[where] = updates
        # Which of two different updates of one element wins is undefined.
        require(np.array_equal(result[where], updates, equal_nan=x.dtype.kind == "f"))
    else:
        require(op["reduction"] in _COMBINE)
        _COMBINE[op["reduction"]].at(result, where, updates)
    return result


def _scatter_shape(op: Op) -> Shape:
    x, indices, updates = shape(op.inputs[0]), op.inputs[1].shape, op.inputs[2].shape
    if op.type == "ScatterND":
        indices = (*indices[:-1], *x[indices[-1] :]) if indices and isinstance(indices[-1], int) else None
    if indices is None or updates is None:
        return x
    if len(indices) != len(updates) or False in map(dims.equal, indices, updates):
        raise ShapeError(f"{op} cannot take updates {dims.show(updates)}: its indices need {dims.show(indices)}")
    return x


define(
    "ScatterElements",
    index_operands={1: _within_axis},
    shape=_scatter_shape,
    axes=along("axis", labels=like_all),
    evaluate=_scatter,
)
define("ScatterND", index_operands={1: _within_every_axis}, shape=_scatter_shape, evaluate=_scatter)


def _one_hot_shape(op: Op) -> PartialShape:
    x, depth = shape(op.inputs[0]), elements(op.inputs[1])
    if len(depth) != 1:
        raise ShapeError(f"{op} needs one number as its depth, not {dims.show(depth)}")
    axis = axis_of(op, op["axis"], len(x) + 1)
    return (*x[:axis], *depth, *x[axis:])


def _one_hot_labels(op: Op) -> Labelling:
    indices = numbered(op.inputs[0])
    axis = axis_of(op, op["axis"], len(indices) + 1)
    return Labelling([indices], [(*indices[:axis], None, *indices[axis:])])


def _one_hot(op: Op, indices: Array, _: Array, values: Array) -> Array:
    axis = axis_of(op, op["axis"], indices.ndim + 1)
    depth = result_shape(op)[axis]
    require(depth > 0 and values.shape == (2,) and (indices == np.trunc(indices)).all())
    require((indices >= 0).all() or op.graph.model.opsets.get("", 0) >= 11)
    wanted = indices.astype(np.int64)[..., None]
    is_hot = np.where(wanted < 0, wanted + depth, wanted) == np.arange(depth)
    return np.moveaxis(values[is_hot.astype(np.uint8)], -1, axis)


define(
    "OneHot",
    Trait.STEPS,
    size_operands=[1],
    exact_operands=[0, 1],
    index_operands={0: lambda op: _from_either_end(dims.product(known_elements(op.inputs[1])))},
    shape=_one_hot_shape,
    axes=Axes(_one_hot_labels),
    evaluate=_one_hot,
)
