"""Pooling over windows, whole images and regions."""

from __future__ import annotations

import math

import numpy as np

from mo.graph import Dim, Op, Shape, dims
from mo.graph.tensor import Array
from mo.ops.axes import BY_SAMPLE
from mo.ops.families.windows import Window, explicit_pads, padded_image, require_cheap
from mo.ops.operands import positions, require, result_shape, shape
from mo.ops.record import PartialShape, Trait, define


def _pool_shape(op: Op) -> list[PartialShape | None]:
    window = Window.of(op)
    x = window.image_shape()
    result = (x[0], x[1], *(_pooled_size(op, window, axis, x) for axis in range(len(window.kernel))))
    return [result, result]


def _pooled_size(op: Op, window: Window, axis: int, x: Shape) -> Dim | None:
    size, stride = x[2 + axis], window.strides[axis]
    if window.is_same:
        disputed = window.dilations[axis] > 1 or (op["ceil_mode"] and window.is_disputed(axis))
        return None if disputed else dims.ceil_divide(size, stride)
    room = size + window.padding(axis) - window.extent(axis)
    if dims.at_least(-stride, room):
        window.require_room(x, dims.ceil_divide(room, stride) + 2)
        return None
    if not op["ceil_mode"]:
        # The runtime divides toward zero, so a window that overhangs by less than a stride still yields an element.
        if stride == 1:
            return room + 1
        count = dims.maximum(room // stride + 1, 1)
        # It takes no empty image, so only a window this wide can overhang by a whole stride, and yield nothing.
        is_wide = not dims.at_least(window.padding(axis) + stride, window.extent(axis))
        may_be_empty = is_wide and not dims.at_least(room, 1 - stride)
        return dims.minimum(count, dims.ceil_divide(room, stride) + 1) if may_be_empty else count
    # A window that would start in the end padding is dropped.
    return dims.minimum(dims.ceil_divide(room, stride) + 1, dims.ceil_divide(size + window.pads[axis], stride))


def _pool(op: Op, x: Array) -> Array:
    window, shape, pads = Window.of(op), result_shape(op), explicit_pads(op)
    rank, kernel_size = len(window.kernel), math.prod(op["kernel_shape"])
    require_cheap(0, kernel_size, math.prod(shape))
    # With `ceil_mode` the last window may hang over the padding.
    roomy = (*pads[:rank], *(end + stride for end, stride in zip(pads[rank:], window.strides, strict=True)))

    def combined(combine: np.ufunc, image: Array, fill: float) -> Array:
        padded, total = padded_image(image, roomy, fill), np.full((*image.shape[:2], *shape[2:]), fill, np.float64)
        for _, met in window.taps(shape[2:]):
            combine(total, padded[met], out=total)
        return total

    counts = combined(np.add, np.ones((1, 1, *x.shape[2:])), 0)
    require(counts.all() and op.get("p") != 0)
    if op.type == "MaxPool":
        require(np.isfinite(x).all())
        return combined(np.maximum, x, -np.inf)
    if op.type == "LpPool":
        return combined(np.add, np.abs(x, dtype=np.float64) ** op["p"], 0) ** (1 / op["p"])
    if not op["count_include_pad"]:
        return combined(np.add, x, 0) / counts
    # Whether an overhang counts depends on the runtime's version and the opset.
    for axis, stride in enumerate(window.strides):
        reach = (shape[2 + axis] - 1) * stride + window.extent(axis)
        require(dims.at_least(x.shape[2 + axis] + pads[axis] + pads[rank + axis], reach))
    return combined(np.add, x, 0) / kernel_size


# MaxPool's indices count through the batch, so they have no labels.
define("MaxPool", Trait.POOL | Trait.SELECTS, shape=_pool_shape, axes=BY_SAMPLE, evaluate=_pool)
define("AveragePool", Trait.POOL, shape=_pool_shape, axes=BY_SAMPLE, evaluate=_pool)
define("LpPool", Trait.POOL | Trait.GROWS, shape=_pool_shape, axes=BY_SAMPLE, evaluate=_pool)


def _global_pool_shape(op: Op) -> Shape:
    x = shape(op.inputs[0])
    return (*x[:2], *(1,) * (len(x) - 2))


def _global_pool(op: Op, x: Array) -> Array:
    require(x.size and x.ndim > 2 and (x == x).all() and op.get("p") != 0)
    x, axes = x.astype(np.float64), tuple(range(2, x.ndim))
    if op.type == "GlobalLpPool":
        return (np.abs(x) ** op["p"]).sum(axes, keepdims=True) ** (1 / op["p"])
    return x.max(axes, keepdims=True) if op.type == "GlobalMaxPool" else x.mean(axes, keepdims=True)


define("GlobalAveragePool GlobalMaxPool", shape=_global_pool_shape, axes=BY_SAMPLE, evaluate=_global_pool)
define("GlobalLpPool", Trait.GROWS, shape=_global_pool_shape, axes=BY_SAMPLE, evaluate=_global_pool)
define("MaxRoiPool", exact_operands=[1])
define("RoiAlign", Trait.EXACT_CONSTANTS, exact_operands=[1], index_operands={2: positions(0, 0)})
