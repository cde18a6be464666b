"""Layers that work along whole axes: reductions, running sums and top K."""

from __future__ import annotations

import math

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array
from mo.back.tensorrt.evaluator.layer import CannotEvaluate, NetworkLayer, axes_in, kernel
from mo.back.tensorrt.evaluator.layers.pointwise import divide


def _accumulator(x: Array) -> np.dtype[np.generic]:
    # NumPy adds in sequence along most axes, which in float32 loses more than a GPU's tree of sums does.
    return np.dtype(np.float64) if x.dtype.kind == "f" else x.dtype


@kernel("REDUCE", "IReduceLayer")
def reduce(layer: NetworkLayer, x: Array) -> Array:
    operation, axes, keep = layer.api.op.name, axes_in(layer.api.axes, x.ndim), layer.api.keep_dims
    if operation in ("MAX", "MIN"):
        lowest, highest = (-np.inf, np.inf) if x.dtype.kind == "f" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        if operation == "MAX":
            return x.max(axes, keepdims=keep, initial=lowest)
        return x.min(axes, keepdims=keep, initial=highest)
    if operation == "PROD":
        return x.prod(axes, _accumulator(x), keepdims=keep)
    total = x.sum(axes, _accumulator(x), keepdims=keep)
    if operation == "SUM":
        return total
    if operation == "AVG":
        return divide(total, np.array(math.prod(x.shape[axis] for axis in axes), total.dtype))
    raise CannotEvaluate(f"its operation is {operation}")


@kernel("CUMULATIVE", "ICumulativeLayer")
def cumulative(layer: NetworkLayer, x: Array, axis: Array) -> Array:
    direction = -1 if layer.api.reverse else 1
    sums = np.moveaxis(x, axis.item(), 0)[::direction].cumsum(0, _accumulator(x))
    if layer.api.exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return np.moveaxis(sums[::direction], 0, axis.item())


@kernel("TOPK", "ITopKLayer")
def top_k(layer: NetworkLayer, x: Array, k: Array | None = None) -> tuple[Array, Array]:
    (axis,) = axes_in(layer.api.axes, x.ndim)
    count = layer.api.k if k is None else k.item()
    if not 0 <= count <= x.shape[axis]:
        raise CannotEvaluate(f"it takes {count} of {x.shape[axis]} elements")
    # Of equal values the first wins. Unlike negation, ~ reverses the order of integers without overflow.
    keys = x if layer.api.op.name == "MIN" else -x if x.dtype.kind == "f" else ~x
    indices = np.argsort(keys, axis, kind="stable").take(np.arange(count), axis)
    return np.take_along_axis(x, indices, axis), indices.astype(layer.outputs[1].dtype)
