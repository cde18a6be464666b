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
_RANGE_FRACTIONS = (1, 0.93, 0.86, 0.79)  # the clippings to try for 4-bit weights
_LEAST_SCALE = 1e-12
_LEAST_FLOAT16 = 2.0**-24
_FEWEST_COLUMNS = 256  # NumPy is slow on shorter rows
CACHE_CHUNK_SIZE = 1 << 17  # so many weights stay in the processor's cache while they are worked on


def nearest_code(scaled: Array, dtype: DType) -> Array:
    """The nearest values of `dtype`, as floats."""
    clipped = scaled.clip(*_CODE_RANGES[dtype])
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

    def of_columns(self, columns: slice) -> QuantParams:
        return QuantParams(self.form, self.scales[:, :, columns], self.zero_points[:, :, columns])

    def quantize(self, matrix: Array) -> Array:
        """Round to nearest, and return the codes as floats."""
        blocks = self._in_blocks(matrix) / self.scales[:, :, None]
        blocks += self.zero_points[:, :, None]
        codes = nearest_code(blocks, self.form.weights).reshape(matrix.shape)
        if limit := self.form.pair_limit:
            firsts, seconds = _row_pairs(codes)
            np.clip(seconds, -limit - firsts, limit - firsts, out=seconds)
        return codes

    def dequantize(self, codes: Array) -> Array:
        blocks = (self._in_blocks(codes) - self.zero_points[:, :, None]) * self.scales[:, :, None]
        return blocks.reshape(codes.shape)

    def squared_errors(self, matrix: Array, importance: Array) -> Array:
        """Of rounding to the nearest integer code, summed over each block with the `importance` of its rows."""
        lowest_code, highest_code = _CODE_RANGES[self.form.weights]
        zero_points = self.zero_points[:, :, None]
        scaled = self._in_blocks(matrix) * (1 / self.scales[:, :, None])
        errors = np.rint(scaled)
        np.maximum(errors, lowest_code - zero_points, out=errors)
        np.minimum(errors, highest_code - zero_points, out=errors)
        errors -= scaled
        errors *= errors
        by_block = importance.reshape(*self.scales.shape[:2], 1, -1)
        return (by_block @ errors)[:, :, 0] * np.square(self.scales)

    def _in_blocks(self, matrix: Array) -> Array:
        return matrix.reshape(*self.scales.shape[:2], -1, matrix.shape[2])


def fit_parameters(matrix: Array, form: QuantizedForm, importance: Array, scale_type: DType) -> QuantParams:
    """With 4 bits, try a few clipped ranges for each block, and take the one with the least squared error.

    `importance` is [groups, depth], and weighs the error of each row. With 8 bits, clipping gains nothing.
    """
    chunks = (np.ascontiguousarray(matrix[:, :, columns]) for columns in column_chunks(matrix.shape))
    parts = [_fit_chunk(chunk, form, importance, scale_type) for chunk in chunks]
    return QuantParams(
        form,
        scales=np.concatenate([part.scales for part in parts], 2),
        zero_points=np.concatenate([part.zero_points for part in parts], 2),
    )


def _fit_chunk(matrix: Array, form: QuantizedForm, importance: Array, scale_type: DType) -> QuantParams:
    groups, depth, columns = matrix.shape
    blocks = matrix.reshape(groups, -1, form.block_size or depth, columns)
    low = blocks.min(2)
    high = blocks.max(2)
    if form.pair_limit and depth > 1:
        widest_pair = np.abs(np.add(*_row_pairs(matrix))).max(1, keepdims=True)
        high = np.maximum(high, widest_pair * np.float32(_CODE_RANGES[form.weights][1] / form.pair_limit))

    def parameters_of(fraction: Array | float) -> QuantParams:
        scales, zero_points = scale_and_zero_point(low * fraction, high * fraction, form.weights)
        return QuantParams(form, representable(scales, scale_type), zero_points)

    if form.weights.bits > 4:
        return parameters_of(1)
    errors = [parameters_of(fraction).squared_errors(matrix, importance) for fraction in _RANGE_FRACTIONS]
    return parameters_of(np.array(_RANGE_FRACTIONS, np.float32)[np.argmin(errors, 0)])


def representable(scales: Array, dtype: DType) -> Array:
    """Round scales to the type that they will be written in, but not to zero."""
    least = _LEAST_FLOAT16 if dtype is dtypes.FLOAT16 else 0
    return np.maximum(scales, np.float32(least)).astype(dtype.numpy).astype(np.float32)


def column_chunks(shape: tuple[int, ...], size: int = CACHE_CHUNK_SIZE) -> Iterator[slice]:
    """Parts of a matrix with about `size` weights. Each column is quantized by itself."""
    groups, depth, columns = shape
    width = max(size // (groups * depth), _FEWEST_COLUMNS)
    return (slice(start, start + width) for start in range(0, columns, width))


def _row_pairs(matrix: Array) -> tuple[Array, Array]:
    """Views of rows 0, 2, 4... and of their partners 1, 3, 5..., for `QuantizedForm.pair_limit`."""
    return matrix[:, : matrix.shape[1] - 1 : 2], matrix[:, 1::2]
