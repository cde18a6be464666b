"""Layers that interpolate: resize and grid sample."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array
from mo.back.tensorrt.evaluator.layer import NetworkLayer, along, kernel
from mo.back.tensorrt.evaluator.layers.rearranging import reflect

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "FLOOR": np.floor,
    "CEIL": np.ceil,
    "HALF_UP": lambda position: np.floor(position + 0.5),
    "HALF_DOWN": lambda position: np.ceil(position - 0.5),
}
_GRID_CUBIC_COEFFICIENT = -0.75


def _neighbours(positions: Array, mode: str, a: float) -> list[tuple[Array, Array]]:
    """The indices around fractional positions, each with its weight. `a` is the cubic's coefficient."""
    base = np.floor(positions)
    index, t = base.astype(np.int64), positions - base
    if mode == "LINEAR":
        return [(index, 1 - t), (index + 1, t)]
    near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [a * (((d - 5) * d + 8) * d - 4) for d in (1 + t, 2 - t)]
    return [(index - 1, far[0]), (index, near[0]), (index + 1, near[1]), (index + 2, far[1])]


@kernel("RESIZE", "IResizeLayer")
def resize(layer: NetworkLayer, x: Array, shape: Array | None = None) -> Array:
    api = layer.api
    if shape is None and len(api.scales):
        sizes = np.floor(np.array(x.shape, np.float32) * np.array(api.scales, np.float32)).astype(int).tolist()
    else:
        sizes = layer.dims("shape", shape)
    result = x
    for axis, (length, size) in enumerate(zip(x.shape, sizes, strict=True)):
        if length != size:
            result = _resize_axis(api, result, axis, _source_positions(api, length, size))
    return result.astype(x.dtype, copy=False)


def _source_positions(api: Any, length: int, size: int) -> Array:
    """They follow the ratio of the lengths, even where scales gave the size.

    TensorRT multiplies by that ratio in float32, which decides the pixel that a nearest Resize takes at a tie.
    """
    if size == 0:
        return np.zeros(0)
    steps, transformation = np.arange(size, dtype=np.float32), api.coordinate_transformation.name
    if size == 1 and api.selector_for_single_pixel.name == "UPPER":
        return np.zeros(1)
    if transformation == "ALIGN_CORNERS":
        return steps * np.float32((length - 1) / max(size - 1, 1))
    if transformation == "HALF_PIXEL":
        return (steps + 0.5) * np.float32(length / size) - 0.5
    return steps * np.float32(length / size)


def _resize_axis(api: Any, x: Array, axis: int, positions: Array) -> Array:
    if api.resize_mode.name == "NEAREST":
        return x.take(_ROUNDINGS[api.nearest_rounding.name](positions).astype(np.int64), axis, mode="clip")
    indices, weights = map(np.array, zip(*_neighbours(positions, api.resize_mode.name, api.cubic_coeff), strict=True))
    if api.exclude_outside:
        weights *= (indices >= 0) & (indices < x.shape[axis])
        weights /= weights.sum(0)
    terms = zip(indices, weights.astype(np.float32), strict=True)
    return np.asarray(sum(x.take(index, axis, mode="clip") * along(weight, axis, x.ndim) for index, weight in terms))


@kernel("GRID_SAMPLE", "IGridSampleLayer")
def grid_sample(layer: NetworkLayer, x: Array, grid: Array) -> Array:
    # The grid lists the innermost axis first.
    per_axis = [_grid_neighbours(layer.api, grid[..., -1 - axis], length) for axis, length in enumerate(x.shape[2:])]
    images, pixels = along(np.arange(len(x)), 0, grid.ndim - 1), np.moveaxis(x, 1, -1)
    result = np.zeros((*grid.shape[:-1], x.shape[1]), np.float32)
    for corner in itertools.product(*per_axis):
        indices, weights = zip(*corner, strict=True)
        result += pixels[(images, *indices)] * np.prod(weights, 0)[..., None]
    return np.moveaxis(result, -1, 1)


def _grid_neighbours(api: Any, coordinates: Array, length: int) -> list[tuple[Array, Array]]:
    mode, outside = api.interpolation_mode.name, api.sample_mode.name
    low, high = (0.0, length - 1.0) if api.align_corners else (-0.5, length - 0.5)
    positions = low + (coordinates + 1) / 2 * (high - low)
    if mode == "NEAREST":
        positions = reflect(positions, low, high) if outside == "REFLECT" else positions
        found = [(np.rint(positions).astype(np.int64), np.ones_like(positions))]
    else:
        found = _neighbours(positions, mode, _GRID_CUBIC_COEFFICIENT)
    if outside == "REFLECT":
        found = [(reflect(index, low, high).astype(np.int64), weight) for index, weight in found]
    elif outside == "FILL":
        found = [(index, np.where((index >= 0) & (index < length), weight, 0)) for index, weight in found]
    return [(index.clip(0, length - 1), weight) for index, weight in found]
