"""Ops that summarise or accumulate along axes. Floats are added up as doubles."""

from __future__ import annotations

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops import families
from mo.ops.shapes.reduction import reduced_axes
from mo.ops.values.table import is_integer, require, result_shape, value_of


def log_sum_exp(x: Array, axes: int | tuple[int, ...]) -> Array:
    """The summarised axes stay, with size 1."""
    peak = x.max(axes, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    return np.log(np.exp(x - peak).sum(axes, keepdims=True)) + peak


def _real_reduction(op_type: str, x: Array, axes: tuple[int, ...]) -> Array:
    match op_type:
        case "ReduceL1":
            return np.abs(x).sum(axes)
        case "ReduceL2":
            return np.sqrt(np.square(x).sum(axes))
        case "ReduceLogSum":
            return np.log(x.sum(axes))
        case "ReduceLogSumExp":
            return log_sum_exp(x, axes)
        case "ReduceMean":
            require(x.size)
            return x.mean(axes)
        case "ReduceProd":
            return x.prod(axes)
        case "ReduceSumSquare":
            return np.square(x).sum(axes)
    return x.sum(axes)


def _integer_reduction(op_type: str, x: Array, axes: tuple[int, ...]) -> Array:
    # On overflow some runtimes wrap around and others saturate.
    bound = _real_reduction("ReduceSum" if op_type == "ReduceMean" else op_type, np.abs(x.astype(np.float64)), axes)
    require((bound < np.iinfo(x.dtype).max * (1 - 2**-40)).all())
    if op_type in ("ReduceL1", "ReduceProd", "ReduceSum", "ReduceSumSquare"):
        return _real_reduction(op_type, x, axes)
    require(op_type in ("ReduceMean", "ReduceL2") and (bound < 2**26).all())
    return np.trunc(_real_reduction(op_type, x.astype(np.float64), axes))


def _extreme(op_type: str, x: Array, axes: tuple[int, ...]) -> Array:
    require((x == x).all())  # runtimes differ on NaN
    if x.dtype.kind == "b":
        return np.asarray(x.any(axes) if op_type == "ReduceMax" else x.all(axes))
    low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if is_integer(x) else (-np.inf, np.inf)
    return x.max(axes, initial=low) if op_type == "ReduceMax" else x.min(axes, initial=high)


@value_of(*families.REDUCTIONS)
def _reduce(op: Op, x: Array, _: Array | None = None) -> Array:
    axes = reduced_axes(op)
    if op.type in ("ReduceMax", "ReduceMin"):
        result = _extreme(op.type, x, axes)
    elif is_integer(x):
        result = _integer_reduction(op.type, x, axes)
    else:
        result = _real_reduction(op.type, x.astype(np.float64), axes)
    return np.reshape(result, result_shape(op)).astype(x.dtype)


@value_of("ArgMax", "ArgMin")
def _position_of_extreme(op: Op, x: Array) -> Array:
    require((x == x).all())
    find, axis, keep = np.argmax if op.type == "ArgMax" else np.argmin, op["axis"], bool(op["keepdims"])
    if op["select_last_index"]:
        return x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=keep)
    return find(x, axis, keepdims=keep)


@value_of("TopK")
def _top_k(op: Op, x: Array, count: Array) -> list[Array]:
    axis = op["axis"]
    require((x == x).all() and 0 <= count.item() <= x.shape[axis] and op["sorted"])
    keys = (~x if is_integer(x) else -x) if op["largest"] else x
    indices = np.take(np.argsort(keys, axis, kind="stable"), np.arange(count.item()), axis)
    return [np.take_along_axis(x, indices, axis), indices]


@value_of("CumSum", "CumProd")
def _cumulative(op: Op, x: Array, axis: Array) -> Array:
    combine = np.add if op.type == "CumSum" else np.multiply
    order = slice(None, None, -1 if op["reverse"] else 1)
    running = combine.accumulate(np.moveaxis(x, axis.item(), 0)[order], dtype=x.dtype)
    if op["exclusive"]:
        running = np.concatenate([np.full_like(running[:1], combine.identity), running[:-1]])
    return np.moveaxis(running[order], 0, axis.item())
