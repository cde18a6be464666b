"""Softmax, local response normalization, and layer, instance and group normalization."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array
from mo.back.tensorrt.evaluator.layer import NetworkLayer, axes_in, kernel
from mo.back.tensorrt.evaluator.layers.windows import reframe


def softmax_along(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


@kernel("SOFTMAX", "ISoftMaxLayer")
def softmax(layer: NetworkLayer, x: Array) -> Array:
    (axis,) = axes_in(layer.api.axes, x.ndim)
    return softmax_along(x, axis)


@kernel("RAGGED_SOFTMAX", "IRaggedSoftMaxLayer")
def ragged_softmax(layer: NetworkLayer, x: Array, bounds: Array) -> Array:
    inside = np.arange(x.shape[-1]) < bounds
    return np.where(inside, softmax_along(np.where(inside, x, -np.inf), -1), 0)


@kernel("LRN", "ILRNLayer")
def local_response(layer: NetworkLayer, x: Array) -> Array:
    api = layer.api
    size, channels = api.window_size, x.shape[-3]
    squares = reframe(x * x, [-(size // 2), 0, 0], [channels + size - 1, *x.shape[-2:]])
    total = sum(squares[..., offset : offset + channels, :, :] for offset in range(size))
    return x / (api.k + api.alpha / size * total) ** api.beta


@kernel("NORMALIZATION", "INormalizationLayer")
def normalization(layer: NetworkLayer, x: Array, scale: Array, bias: Array) -> Array:
    api = layer.api
    groups, axes = api.num_groups, axes_in(api.axes, x.ndim)
    if groups == 1:
        return _standardize(x, axes, api.epsilon) * scale + bias
    per_group = x.shape[1] // groups
    grouped = x.reshape(len(x), groups, per_group, *x.shape[2:])
    result = _standardize(grouped, (2, *(axis + 1 for axis in axes if axis > 1)), api.epsilon).reshape(x.shape)
    if not getattr(api, "is_v2", False):
        # The first version has a scale and a bias for each group, the second for each channel.
        scale, bias = (w.repeat(per_group, 1) if w.shape[1] > 1 else w for w in (scale, bias))
    return result * scale + bias


def _standardize(x: Array, axes: tuple[int, ...], epsilon: float) -> Array:
    if x.size == 0:
        return x
    centred = x - x.mean(axes, np.float64, keepdims=True).astype(x.dtype)
    variance = np.square(centred).mean(axes, np.float64, keepdims=True)
    return centred / np.sqrt(variance + epsilon).astype(x.dtype)
