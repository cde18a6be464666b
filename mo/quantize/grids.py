"""The values that a quantized weight or activation can take, and rounding to the nearest of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mo.graph import DType, dtypes
from mo.graph.tensor import Array
from mo.transform.capabilities import QuantizedForm

_CODES = {
    dtypes.INT8: (-127, 127),
    dtypes.UINT8: (0, 255),
    dtypes.INT4: (-8, 7),
    dtypes.UINT4: (0, 15),
    dtypes.FLOAT8E4M3FN: (-448, 448),
}
_SHRINKS = {8: (1, 0.92, 0.84), 4: (1, 0.93, 0.86, 0.79)}  # of a range, by the bits of the codes
_LEAST_SCALE = 1e-12
_CHUNK = 1 << 23  # the weights that are worked on at once


def nearest_code(scaled: Array, dtype: DType) -> Array:
    """As floats."""
    clipped = np.clip(scaled, *_CODES[dtype])
    return clipped.astype(dtype.numpy).astype(np.float32) if dtype.is_float else np.rint(clipped, out=clipped)


def scale_and_zero(low: Array | float, high: Array | float, dtype: DType) -> tuple[Array, Array]:
    """For ranges, which are widened to hold zero. Only an unsigned type has a zero point."""
    (first, last), low, high = _CODES[dtype], np.minimum(low, np.float32(0)), np.maximum(high, np.float32(0))
    scale = np.maximum(low / first, high / last) if first else (high - low) / last
    scale = np.maximum(scale, _LEAST_SCALE).astype(np.float32)
    return scale, np.zeros_like(scale) if first else np.rint(-low / scale).astype(np.float32)


@dataclass
class Grid:
    """For a layer's matrix: the scales and zero points are [groups, blocks, columns]."""

    form: QuantizedForm
    scales: Array
    zeros: Array

    def codes(self, matrix: Array) -> Array:
        blocks = self._in_blocks(matrix) / self.scales[:, :, None] + self.zeros[:, :, None]
        codes = nearest_code(blocks, self.form.weights).reshape(matrix.shape)
        if limit := self.form.pair_limit:
            firsts, seconds = _pairs(codes)
            np.clip(seconds, -limit - firsts, limit - firsts, out=seconds)
        return codes

    def values(self, codes: Array) -> Array:
        return ((self._in_blocks(codes) - self.zeros[:, :, None]) * self.scales[:, :, None]).reshape(codes.shape)

    def _in_blocks(self, matrix: Array) -> Array:
        return matrix.reshape(*self.scales.shape[:2], -1, matrix.shape[2])


def fit_grid(matrix: Array, form: QuantizedForm, importance: Array, dtype: DType) -> Grid:
    """Of a few ranges for each block, the one that loses least. `importance` is the power of what each row meets.

    The scales are values of `dtype`, in which they will be written.
    """
    groups, depth, columns = matrix.shape
    blocks = matrix.reshape(groups, -1, form.block_size or depth, columns)
    low, high = blocks.min(2), blocks.max(2)
    if form.pair_limit and depth > 1:
        widest_pair = np.abs(np.add(*_pairs(matrix))).max(1, keepdims=True)
        high = np.maximum(high, widest_pair * np.float32(_CODES[form.weights][1] / form.pair_limit))
    grids, losses = [], []
    for shrink in (1,) if form.weights.is_float else _SHRINKS[form.weights.bits]:
        scales, zeros = scale_and_zero(low * shrink, high * shrink, form.weights)
        grids.append(grid := Grid(form, representable(scales, dtype), zeros))
        error = np.square(grid.values(grid.codes(matrix)) - matrix).reshape(blocks.shape)
        losses.append((importance.reshape(groups, -1, 1, blocks.shape[2]) @ error)[:, :, 0])
    best = np.argmin(losses, 0)
    return Grid(form, np.choose(best, [x.scales for x in grids]), np.choose(best, [x.zeros for x in grids]))


def representable(scales: Array, dtype: DType) -> Array:
    least = 2.0**-24 if dtype is dtypes.FLOAT16 else 0
    return np.maximum(scales, np.float32(least)).astype(dtype.numpy).astype(np.float32)


def column_chunks(matrix: Array) -> Iterator[Array]:
    """Columns are quantized each by itself, so a large matrix needs no large temporaries."""
    step = max(_CHUNK // matrix[:, :, 0].size, 1)
    return (np.ascontiguousarray(matrix[:, :, start : start + step]) for start in range(0, matrix.shape[2], step))


def _pairs(matrix: Array) -> tuple[Array, Array]:
    return matrix[:, : matrix.shape[1] - 1 : 2], matrix[:, 1::2]
