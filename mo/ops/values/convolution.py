"""Convolution, deconvolution and pooling, one position of the kernel at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from mo.graph import Op, dims
from mo.graph.tensor import Array
from mo.ops import families
from mo.ops.shapes.convolution import Window, explicit_pads
from mo.ops.values.table import MOST_NEW_ELEMENTS, MOST_PRODUCTS, require, result_shape, value_of

Index: TypeAlias = tuple[Any, ...]

_MOST_TAPS = 4096


def _taps(window: Window, counts: Sequence[int]) -> Iterator[tuple[Index, Index]]:
    """Each position in the kernel, and the elements of a padded image that it meets in `counts` steps an axis."""
    kernel = dims.static(window.kernel) or ()
    require(math.prod(kernel) <= _MOST_TAPS and min(counts) > 0)
    for tap in np.ndindex(kernel):
        steps = zip(tap, window.dilations, window.strides, counts, strict=True)
        met = (slice(at * gap, at * gap + count * stride, stride) for at, gap, stride, count in steps)
        yield (..., *tap), (..., *met)


def _padded(x: Array, pads: Sequence[int], fill: float) -> Array:
    amounts = [(0, 0), (0, 0), *zip(pads, pads[len(pads) // 2 :], strict=False)]
    size = math.prod(size + before + after for size, (before, after) in zip(x.shape, amounts, strict=True))
    require(size <= x.size + MOST_NEW_ELEMENTS)
    return np.pad(x.astype(np.float64), amounts, constant_values=fill)


def _with_bias(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + bias.reshape(y.shape[1], *[1] * (y.ndim - 2))


def _require_cheap(products: int, kernel_size: int, elements: int) -> None:
    require(products <= MOST_PRODUCTS and kernel_size * elements <= 16 * MOST_NEW_ELEMENTS)


@value_of("Conv")
def _convolution(op: Op, x: Array, weight: Array, bias: Array | None = None) -> Array:
    window, groups, shape = Window.of(op), op["group"], result_shape(op)
    require(window.kernel == weight.shape[2:])
    _require_cheap(math.prod(shape) * weight[0].size, weight[0, 0].size, x.size + math.prod(shape))
    image = _padded(x, explicit_pads(op), 0)
    filters = weight.reshape(groups, -1, *weight.shape[1:])
    total = np.zeros(())
    for tap, met in _taps(window, shape[2:]):
        total = total + filters[tap] @ image[met].reshape(len(x), groups, weight.shape[1], -1)
    return _with_bias(total.reshape(shape), bias)


@value_of("ConvTranspose")
def _deconvolution(op: Op, x: Array, weight: Array, bias: Array | None = None) -> Array:
    window, groups, shape, pads = Window.of(op), op["group"], result_shape(op), explicit_pads(op)
    require(window.kernel == weight.shape[2:] and min(pads) >= 0)
    _require_cheap(x.size * weight[0].size, weight[0, 0].size, x.size + math.prod(shape))
    image = _padded(np.zeros(shape), pads, 0)
    filters = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    grouped = x.astype(np.float64).reshape(len(x), groups, x.shape[1] // groups, -1)
    for tap, met in _taps(window, x.shape[2:]):
        image[met] += (filters[tap] @ grouped).reshape(*shape[:2], *x.shape[2:])
    kept: Index = (..., *(slice(before, before + size) for before, size in zip(pads, shape[2:], strict=False)))
    return _with_bias(image[kept], bias)


@value_of(*families.POOLS)
def _pool(op: Op, x: Array) -> Array:
    window, shape, pads = Window.of(op), result_shape(op), explicit_pads(op)
    rank, kernel_size = len(window.kernel), math.prod(op["kernel_shape"])
    _require_cheap(0, kernel_size, math.prod(shape))
    # With `ceil_mode` the last window may hang over the padding.
    roomy = (*pads[:rank], *(end + stride for end, stride in zip(pads[rank:], window.strides, strict=True)))

    def combined(combine: np.ufunc, image: Array, fill: float) -> Array:
        padded, total = _padded(image, roomy, fill), np.full((*image.shape[:2], *shape[2:]), fill, np.float64)
        for _, met in _taps(window, shape[2:]):
            combine(total, padded[met], out=total)
        return total

    counts = combined(np.add, np.ones((1, 1, *x.shape[2:])), 0)
    require(counts.all())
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


@value_of(*families.GLOBAL_POOLS)
def _global_pool(op: Op, x: Array) -> Array:
    require(x.size and x.ndim > 2 and (x == x).all())
    x, axes = x.astype(np.float64), tuple(range(2, x.ndim))
    if op.type == "GlobalLpPool":
        return (np.abs(x) ** op["p"]).sum(axes, keepdims=True) ** (1 / op["p"])
    return x.max(axes, keepdims=True) if op.type == "GlobalMaxPool" else x.mean(axes, keepdims=True)
