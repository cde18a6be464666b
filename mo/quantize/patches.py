"""What a layer's matrix multiplies (im2col), at a few positions of its input."""

from __future__ import annotations

import math

import numpy as np

from mo.graph.tensor import Array
from mo.ops.families.windows import Window
from mo.quantize.layers import WeightedLayer


def random_patches(layer: WeightedLayer, x: Array, most: int, random: np.random.Generator) -> Array:
    """[groups, patches, depth], at up to `most` positions of the input `x`."""
    groups, depth, _ = layer.shape
    if not layer.is_convolution:
        rows = x.reshape(-1, depth)
        return rows[None, _subsample(len(rows), most, random)]
    batch, channels, *sizes = x.shape
    taps = _taps_by_axis(layer, sizes)
    positions = (batch, *map(len, taps))
    images, *outputs = np.unravel_index(_subsample(math.prod(positions), most, random), positions)

    # [patches, kernel]: each tap's index in the flattened image, and whether it is not in the padding.
    pixels = np.zeros((len(images), 1), np.intp)
    is_inside = np.ones((len(images), 1), bool)
    for along_axis, output, size in zip(taps, outputs, sizes, strict=True):
        indices = along_axis[output][:, None]
        shape = len(images), pixels.shape[1] * indices.shape[2]
        pixels = (pixels[:, :, None] * size + indices).reshape(shape)
        is_inside = (is_inside[:, :, None] & (indices >= 0) & (indices < size)).reshape(shape)

    values = x.reshape(batch, channels, math.prod(sizes))[images[:, None], :, pixels * is_inside]
    values[~is_inside] = 0
    by_group = values.reshape(*pixels.shape, groups, channels // groups).transpose(2, 0, 1, 3)
    return by_group.reshape(groups, len(images), depth)


def _taps_by_axis(layer: WeightedLayer, sizes: list[int]) -> list[Array]:
    """For each spatial axis, [output positions, kernel]: the index of the input that each weight meets."""
    window = Window.of(layer.op)
    taps = []
    for axis, size in enumerate(sizes):
        offsets = np.arange(layer.weights.shape[2 + axis]) * window.dilations[axis]
        before, after = window.pads[axis], window.pads[axis + len(sizes)]
        if window.is_same:
            before = offsets[-1] // 2
            after = offsets[-1] - before
        starts = np.arange(-before, size + after - offsets[-1], window.strides[axis])
        taps.append(starts[:, None] + offsets)
    return taps


def _subsample(count: int, most: int, random: np.random.Generator) -> Array:
    if count <= most:
        return np.arange(count)
    return np.sort(random.choice(count, most, replace=False))
