"""Convolution and deconvolution, as matrix products."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array
from mo.back.tensorrt.evaluator.layer import NetworkLayer, along, kernel
from mo.back.tensorrt.evaluator.layers.windows import SlidingWindow, covered, reframe, taps, windows

# The unfolded input is as many times larger as the window has elements, so it is made a band of rows at a time.
BAND_ELEMENTS = 1 << 22


@kernel("CONVOLUTION", "IConvolutionLayer")
def convolution(layer: NetworkLayer, x: Array, weights: Array | None = None, bias: Array | None = None) -> Array:
    api = layer.api
    sizes, groups, maps = tuple(api.kernel_size_nd), api.num_groups, api.num_output_maps
    *batch, channels = x.shape[: -len(sizes)]
    axes = windows(api, x.shape[-len(sizes) :], sizes, api.dilation_nd)
    weights = layer.weights("kernel") if weights is None else weights
    weights = weights.reshape(groups, maps // groups, channels // groups * math.prod(sizes))
    padded = covered(x, axes)
    padded = padded.reshape(math.prod(batch), channels, *padded.shape[-len(sizes) :])

    counts = [axis.count for axis in axes]
    result = np.empty((len(padded), maps, *counts), np.float32)
    rows = max(1, BAND_ELEMENTS // max(1, len(padded) * channels * math.prod(sizes) * math.prod(counts[1:])))
    for row in range(0, counts[0], rows):
        band = [replace(axes[0], count=min(rows, counts[0] - row)), *axes[1:]]
        target = result[:, :, row : row + rows]
        target[...] = (weights @ _unfold(padded[:, :, row * axes[0].stride :], band, groups)).reshape(target.shape)
    return _add_bias(layer, result, bias).reshape(*batch, maps, *counts)


def _unfold(padded: Array, axes: list[SlidingWindow], groups: int) -> Array:
    """For each image and group, a matrix with a column for each position of the window."""
    views = [padded[tap] for tap in taps(axes)]
    columns = views[0] if len(views) == 1 else np.stack(views, axis=2)
    height = padded.shape[1] // groups * len(views)
    return columns.reshape(len(padded), groups, height, math.prod(axis.count for axis in axes))


@kernel("DECONVOLUTION", "IDeconvolutionLayer")
def deconvolution(layer: NetworkLayer, x: Array, weights: Array | None = None, bias: Array | None = None) -> Array:
    api = layer.api
    sizes, groups, maps = tuple(api.kernel_size_nd), api.num_groups, api.num_output_maps
    *batch, channels = x.shape[: -len(sizes)]
    images, lengths = math.prod(batch), x.shape[-len(sizes) :]
    axes = windows(api, lengths, sizes, api.dilation_nd, transposed=True)
    weights = layer.weights("kernel") if weights is None else weights
    weights = weights.reshape(groups, channels // groups, maps // groups, math.prod(sizes))
    pixels = x.reshape(images, groups, channels // groups, math.prod(lengths))

    full = np.zeros((images, maps, *(axis.extent for axis in axes)), np.float32)
    for tap, matrices in zip(taps(axes), np.ascontiguousarray(weights.transpose(3, 0, 2, 1)), strict=True):
        full[tap] += (matrices @ pixels).reshape(images, maps, *lengths)
    kept = [axis.extent - axis.before - axis.after for axis in axes]
    result = reframe(full, [axis.before for axis in axes], kept)
    return _add_bias(layer, result, bias).reshape(*batch, maps, *kept)


def _add_bias(layer: NetworkLayer, result: Array, bias: Array | None) -> Array:
    bias = layer.weights("bias") if bias is None else bias
    if bias.size:
        result += along(bias, 1, result.ndim)
    return result
