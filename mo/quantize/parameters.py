"""Scales and zero points. A code is a quantized value, which stands for `(code - zero_point) * scale`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mo.graph import DType, dtypes
from mo.graph.tensor import Array
from mo.transform.capabilities import QuantizedForm

_CODE_RANGES = {
    dtypes.INT8: (-127, 127),
    dtypes.UINT8: (0, 255),
    dtypes.INT4: (-8, 7),
    dtypes.UINT4: (0, 15),
    dtypes.FLOAT8E4M3FN: (-448, 448),
}
_RANGE_FRACTIONS = {8: (1, 0.92, 0.84), 4: (1, 0.93, 0.86, 0.79)}  # the clippings to try, by the bits of the codes
_LEAST_SCALE = 1e-12
_LEAST_FLOAT16 = 2.0**-24
_CHUNK_SIZE = 1 << 23  # the weights that are worked on at once


def nearest_code(scaled: Array, dtype: DType) -> Array:
    """The nearest values of `dtype`, as floats."""
    clipped = np.clip(scaled, *_CODE_RANGES[dtype])
    if dtype.is_float:
        return clipped.astype(dtype.numpy).astype(np.float32)
    return np.rint(clipped, out=clipped)


def scale_and_zero_point(low: Array | float, high: Array | float, dtype: DType) -> tuple[Array, Array]:
    """For ranges, which are widened to include zero. A signed type is symmetric, and an unsigned one asymmetric."""
    lowest_code, highest_code = _CODE_RANGES[dtype]
    low = np.minimum(low, np.float32(0))
    high = np.maximum(high, np.float32(0))
    if lowest_code < 0:
        scale = np.maximum(np.maximum(low / lowest_code, high / highest_code), _LEAST_SCALE).astype(np.float32)
        return scale, np.zeros_like(scale)
    scale = np.maximum((high - low) / highest_code, _LEAST_SCALE).astype(np.float32)
    return scale, np.rint(-low / scale).astype(np.float32)


@dataclass
class QuantParams:
    """For a layer's matrix. The scales and zero points are [groups, blocks, columns]."""

    form: QuantizedForm
    scales: Array
    zero_points: Array

    def quantize(self, matrix: Array) -> Array:
        """Round to nearest, and return the codes as floats."""
        blocks = self._in_blocks(matrix) / self.scales[:, :, None] + self.zero_points[:, :, None]
        codes = nearest_code(blocks, self.form.weights).reshape(matrix.shape)
        if limit := self.form.pair_limit:
            firsts, seconds = _row_pairs(codes)
            np.clip(seconds, -limit - firsts, limit - firsts, out=seconds)
        return codes

    def dequantize(self, codes: Array) -> Array:
        blocks = (self._in_blocks(codes) - self.zero_points[:, :, None]) * self.scales[:, :, None]
        return blocks.reshape(codes.shape)

    def _in_blocks(self, matrix: Array) -> Array:
        return matrix.reshape(*self.scales.shape[:2], -1, matrix.shape[2])


def fit_parameters(matrix: Array, form: QuantizedForm, importance: Array, scale_type: DType) -> QuantParams:
    """Try a few clipped ranges for each block, and take the one with the least squared error.

    `importance` is [groups, depth], and weighs the error of each row.
    """
    groups, depth, columns = matrix.shape
    blocks = matrix.reshape(groups, -1, form.block_size or depth, columns)
    low = blocks.min(2)
    high = blocks.max(2)
    if form.pair_limit and depth > 1:
        widest_pair = np.abs(np.add(*_row_pairs(matrix))).max(1, keepdims=True)
        high = np.maximum(high, widest_pair * np.float32(_CODE_RANGES[form.weights][1] / form.pair_limit))

    fractions = (1,) if form.weights.is_float else _RANGE_FRACTIONS[form.weights.bits]
    candidates, errors = [], []
    for fraction in fractions:
        scales, zero_points = scale_and_zero_point(low * fraction, high * fraction, form.weights)
        candidate = QuantParams(form, representable(scales, scale_type), zero_points)
        squares = np.square(candidate.dequantize(candidate.quantize(matrix)) - matrix).reshape(blocks.shape)
        candidates.append(candidate)
        errors.append((importance.reshape(groups, -1, 1, blocks.shape[2]) @ squares)[:, :, 0])
    best = np.argmin(errors, 0)
    return QuantParams(
        form,
        scales=np.choose(best, [each.scales for each in candidates]),
        zero_points=np.choose(best, [each.zero_points for each in candidates]),
    )


def representable(scales: Array, dtype: DType) -> Array:
    """Round scales to the type that they will be written in, but not to zero."""
    least = _LEAST_FLOAT16 if dtype is dtypes.FLOAT16 else 0
    return np.maximum(scales, np.float32(least)).astype(dtype.numpy).astype(np.float32)


def column_chunks(matrix: Array) -> Iterator[Array]:
    """Each column is quantized by itself, so a large matrix needs no large temporaries."""
    width = max(_CHUNK_SIZE // matrix[:, :, 0].size, 1)
    for start in range(0, matrix.shape[2], width):
        yield np.ascontiguousarray(matrix[:, :, start : start + width])


def _row_pairs(matrix: Array) -> tuple[Array, Array]:
    """Views of rows 0, 2, 4... and of their partners 1, 3, 5..., for `QuantizedForm.pair_limit`."""
    return matrix[:, : matrix.shape[1] - 1 : 2], matrix[:, 1::2]
