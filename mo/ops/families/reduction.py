"""Ops that summarise or accumulate along axes. Floats are added up as doubles."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mo.graph import Op, Shape, dims
from mo.graph.tensor import Array
from mo.ops.axes import Axes, Changes, Labelling, along, numbered, renumbered_attributes
from mo.ops.operands import Unknown, axes_of, axis_of, elements, ints, is_integer, require, result_shape, scalar, shape
from mo.ops.orders import Order, renumbered
from mo.ops.record import PartialShape, Trait, define, same_as_input
from mo.ops.symbolic import held_dims


def reduced_axes(op: Op) -> tuple[int, ...]:
    """The axes that a reduction, ArgMin or ArgMax summarises, in ascending order."""
    rank = len(shape(op.inputs[0]))
    if op.type in ("ArgMax", "ArgMin"):
        return (axis_of(op, op["axis"], rank),)
    listed = ints(op.inputs[1]) if op.input(1) else ()
    if not listed:
        return () if op["noop_with_empty_axes"] else tuple(range(rank))
    return tuple(sorted(set(axes_of(op, listed, rank))))


def _reduction_shape(op: Op) -> PartialShape | None:
    x: Shape = shape(op.inputs[0])
    try:
        axes = reduced_axes(op)
    except Unknown:
        return (None,) * len(x) if op["keepdims"] else None
    if op["keepdims"]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(x))
    return tuple(size for axis, size in enumerate(x) if axis not in axes)


def _reduction_labels(op: Op) -> Labelling:
    labels, gone = numbered(op.inputs[0]), () if op["keepdims"] else reduced_axes(op)
    return Labelling([labels], [tuple(axis for axis in labels if axis not in gone)])


def _reduction_reordered(op: Op, order: Order) -> Changes:
    moved = sorted(renumbered(reduced_axes(op), order))
    return {1: moved} if moved else {}


def log_sum_exp(x: Array, axes: int | tuple[int, ...]) -> Array:
    """The summarised axes stay, with size 1."""
    peak = x.max(axes, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    return np.log(np.exp(x - peak).sum(axes, keepdims=True)) + peak


_FORMULAS: dict[str, Callable[[Array, tuple[int, ...]], Array]] = {
    "ReduceL1": lambda x, axes: np.abs(x).sum(axes),
    "ReduceL2": lambda x, axes: np.sqrt(np.square(x).sum(axes)),
    "ReduceLogSum": lambda x, axes: np.log(x.sum(axes)),
    "ReduceLogSumExp": log_sum_exp,
    "ReduceMean": np.mean,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, axes: np.square(x).sum(axes),
}


def _integer_reduction(op_type: str, x: Array, axes: tuple[int, ...]) -> Array:
    # On overflow some runtimes wrap around and others saturate.
    bound = _FORMULAS["ReduceSum" if op_type == "ReduceMean" else op_type](np.abs(x.astype(np.float64)), axes)
    require((bound < np.iinfo(x.dtype).max * (1 - 2**-40)).all())
    if op_type in ("ReduceL1", "ReduceProd", "ReduceSum", "ReduceSumSquare"):
        return _FORMULAS[op_type](x, axes)
    require(op_type in ("ReduceMean", "ReduceL2") and (bound < 2**26).all())
    return np.trunc(_FORMULAS[op_type](x.astype(np.float64), axes))


def _extreme(op_type: str, x: Array, axes: tuple[int, ...]) -> Array:
    require((x == x).all())  # runtimes differ on NaN
    if x.dtype.kind == "b":
        return np.asarray(x.any(axes) if op_type == "ReduceMax" else x.all(axes))
    low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if is_integer(x) else (-np.inf, np.inf)
    return x.max(axes, initial=low) if op_type == "ReduceMax" else x.min(axes, initial=high)


def _reduce(op: Op, x: Array, _: Array | None = None) -> Array:
    axes = reduced_axes(op)
    require(x.size or op.type != "ReduceMean")
    if op.type in ("ReduceMax", "ReduceMin"):
        result = _extreme(op.type, x, axes)
    elif is_integer(x):
        result = _integer_reduction(op.type, x, axes)
    else:
        result = _FORMULAS[op.type](x.astype(np.float64), axes)
    return np.reshape(result, result_shape(op)).astype(x.dtype)


def _reduce_to_one(op: Op) -> Array:
    items = list(held_dims(op).flat)
    if None in items or np.prod(result_shape(op)) != 1:
        raise Unknown
    return np.full(result_shape(op), dims.product(items) if op.type == "ReduceProd" else sum(items), object)


def _define_reductions(op_types: str, traits: Trait, **parts: Any) -> None:
    axes = Axes(_reduction_labels, reduced_axes, _reduction_reordered)
    define(op_types, Trait.REDUCTION | traits, shape=_reduction_shape, axes=axes, evaluate=_reduce, **parts)


_define_reductions("ReduceMax ReduceMin", Trait.SELECTS)
_define_reductions("ReduceMean", Trait.NONE)
_define_reductions("ReduceProd ReduceSum", Trait.GROWS, symbolic=_reduce_to_one)
_define_reductions("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare", Trait.GROWS)


def _position_of_extreme(op: Op, x: Array) -> Array:
    require(x.size and (x == x).all())
    find, axis, keep = np.argmax if op.type == "ArgMax" else np.argmin, op["axis"], bool(op["keepdims"])
    if op["select_last_index"]:
        return x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=keep)
    return find(x, axis, keepdims=keep)


define(
    "ArgMax ArgMin",
    Trait.COMPARISON,
    shape=_reduction_shape,
    axes=Axes(_reduction_labels, reduced_axes, renumbered_attributes),
    evaluate=_position_of_extreme,
)


def _top_k_shapes(op: Op) -> list[PartialShape | None]:
    x = shape(op.inputs[0])
    axis = axis_of(op, op["axis"], len(x))
    count = elements(op.inputs[1])[0] if op.inputs[1].shape == (1,) else None
    return [(*x[:axis], count, *x[axis + 1 :])] * 2


def _top_k(op: Op, x: Array, count: Array) -> list[Array]:
    axis = op["axis"]
    require((x == x).all() and 0 <= scalar(count) <= x.shape[axis] and op["sorted"])
    keys = (~x if is_integer(x) else -x) if op["largest"] else x
    indices = np.take(np.argsort(keys, axis, kind="stable"), np.arange(count.item()), axis)
    return [np.take_along_axis(x, indices, axis), indices]


define("TopK", Trait.SELECTS | Trait.STEPS, size_operands=[1], shape=_top_k_shapes, axes=along("axis"), evaluate=_top_k)


def _accumulated_axis(op: Op) -> tuple[int, ...]:
    require(len(listed := ints(op.inputs[1])) == 1)
    return axes_of(op, listed, len(shape(op.inputs[0])))


def _cumulative(op: Op, x: Array, _: Array) -> Array:
    (axis,) = _accumulated_axis(op)
    combine = np.add if op.type == "CumSum" else np.multiply
    order = slice(None, None, -1 if op["reverse"] else 1)
    running = combine.accumulate(np.moveaxis(x, axis, 0)[order], dtype=x.dtype)
    if op["exclusive"]:
        running = np.concatenate([np.full_like(running[:1], combine.identity), running[:-1]])
    return np.moveaxis(running[order], 0, axis)


_CUMULATIVE_AXES = Axes(across=_accumulated_axis, reordered=lambda op, order: {1: order.index(*_accumulated_axis(op))})
define("CumSum", Trait.GROWS, shape=same_as_input, axes=_CUMULATIVE_AXES, evaluate=_cumulative)
define("CumProd", Trait.GROWS, evaluate=_cumulative)
