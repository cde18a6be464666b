"""Max, average and blended pooling."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array
from mo.back.tensorrt.evaluator.layer import NetworkLayer, along, kernel
from mo.back.tensorrt.evaluator.layers.windows import SlidingWindow, covered, windows


@kernel("POOLING", "IPoolingLayer")
def pooling(layer: NetworkLayer, x: Array) -> Array:
    api = layer.api
    sizes = tuple(api.window_size_nd)
    axes = windows(api, x.shape[-len(sizes) :], sizes, [1] * len(sizes))
    if api.type.name == "MAX":
        return _maximum(x, axes)
    average = _average(x, axes, api.average_count_excludes_padding)
    if api.type.name == "AVERAGE":
        return average
    return (1 - api.blend_factor) * _maximum(x, axes) + api.blend_factor * average


def _maximum(x: Array, axes: list[SlidingWindow]) -> Array:
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return _combine(np.maximum, covered(x, axes, lowest), axes)


def _average(x: Array, axes: list[SlidingWindow], exclude_padding: bool) -> Array:
    result = _combine(np.add, covered(x, axes).astype(np.float64), axes)
    for axis, window in enumerate(axes, x.ndim - len(axes)):
        # What a rounded-up window overhangs beyond the padding never counts.
        low, high = (0, x.shape[axis]) if exclude_padding else (-window.before, x.shape[axis] + window.after)
        starts = np.arange(window.count) * window.stride - window.before
        overlap = np.clip(starts + window.size, low, high) - np.clip(starts, low, high)
        result /= along(overlap, axis, x.ndim)
    return result


def _combine(operation: np.ufunc, x: Array, axes: list[SlidingWindow]) -> Array:
    """One axis at a time, which costs the sum of the window's sides and not their product."""
    for axis, window in enumerate(axes, x.ndim - len(axes)):
        rows = np.moveaxis(x, axis, 0)
        reach = window.count * window.stride
        combined = rows[: reach : window.stride].copy(order="K")
        for offset in range(1, window.size):
            operation(combined, rows[offset : offset + reach : window.stride], out=combined)
        x = np.moveaxis(combined, 0, axis)
    return x
