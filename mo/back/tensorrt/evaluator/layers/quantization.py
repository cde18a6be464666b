"""Quantize and dequantize, per tensor, axis or block, and with scales found at run time."""

from __future__ import annotations

from typing import Any

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import DTYPES, Array, round_to, working_type
from mo.back.tensorrt.evaluator.layer import KERNELS, NetworkLayer, NetworkTensor, along, kernel

_LIMITS = {
    DTYPES["INT4"]: (-8.0, 7.0),
    DTYPES["INT8"]: (-128.0, 127.0),
    DTYPES["UINT8"]: (0.0, 255.0),
    DTYPES["FP4"]: (-6.0, 6.0),
    DTYPES["FP8"]: (-448.0, 448.0),
    DTYPES["E8M0"]: (2.0**-127, 2.0**127),
}


def saturate(x: Array, dtype: np.dtype[Any]) -> Array:
    """The nearest values of `dtype`, with ties to even and no overflow."""
    clipped = np.clip(x, *_LIMITS.get(dtype, (-np.inf, np.inf)))
    return round_to(clipped if working_type(dtype).kind == "f" else np.rint(clipped).astype(working_type(dtype)), dtype)


def _spread(layer: NetworkLayer, factors: Array, shape: tuple[int, ...]) -> Array:
    """Scales or zero points, shaped to broadcast against the data."""
    if factors.size == 1:
        return factors.reshape(())
    if factors.ndim == 1 and len(shape) > 1:
        return along(factors, layer.api.axis, len(shape))
    blocks = layer.optional_dims("block_shape")
    for axis, (count, length) in enumerate(zip(factors.shape, shape, strict=True)):
        if count not in (1, length):
            block = blocks[axis] if blocks else -(-length // count)
            factors = factors.take(np.arange(length) // block, axis)
    return factors


@kernel("QUANTIZE", "IQuantizeLayer")
def quantize(layer: NetworkLayer, x: Array, scale: Array, zero_point: Array | None = None) -> Array:
    dtype = layer.outputs[0].dtype
    steps = x / _spread(layer, scale, x.shape)
    if zero_point is not None and zero_point.any():
        steps = (steps if working_type(dtype).kind == "f" else np.rint(steps)) + _spread(layer, zero_point, x.shape)
    return saturate(steps, dtype)


@kernel("DEQUANTIZE", "IDequantizeLayer")
def dequantize(layer: NetworkLayer, x: Array, scale: Array, zero_point: Array | None = None) -> Array:
    steps = x.astype(np.float32)
    if zero_point is not None:
        steps = steps - _spread(layer, zero_point, x.shape)
    return steps * _spread(layer, scale, x.shape)


def fp16_scales_of(tensor: NetworkTensor, shape: tuple[int, ...]) -> Array | None:
    """The constant fp16 scales, per tensor or axis, that dequantized a tensor, broadcast to its `shape`."""
    layer, is_shuffled = tensor.producer, False
    while layer is not None and layer.kind == "SHUFFLE":
        layer, is_shuffled = layer.input(0).producer, True
    if layer is None or layer.kind != "DEQUANTIZE" or layer.input(1).dtype != np.float16:
        return None
    source = layer.input(1).producer
    if source is None or source.kind != "CONSTANT":
        return None
    scales = np.asarray(KERNELS["CONSTANT"](source))
    if scales.size > 1 and (is_shuffled or scales.ndim > 1):
        return None
    return np.broadcast_to(_spread(layer, scales, shape), shape)


@kernel("DYNAMIC_QUANTIZE", "IDynamicQuantizeLayer")
def dynamic_quantize(layer: NetworkLayer, x: Array, scale_of_scales: Array | None = None) -> tuple[Array, Array]:
    """Each block's scale maps its largest magnitude to the largest quantized value, and is itself quantized."""
    data_type, scale_type = (output.dtype for output in layer.outputs)
    blocks = layer.optional_dims("block_shape")
    if not blocks:
        blocks = [layer.api.block_size if axis == layer.api.axis % x.ndim else 1 for axis in range(x.ndim)]
    blocks = [length if block == -1 else block for block, length in zip(blocks, x.shape, strict=True)]
    peaks = np.abs(x)
    for axis, block in enumerate(blocks):
        peaks = np.maximum.reduceat(peaks, np.arange(0, x.shape[axis], block), axis)

    outer = 1.0 if scale_of_scales is None else scale_of_scales.item()
    scales = peaks / _LIMITS[data_type][1] / outer
    if scale_type == DTYPES["E8M0"]:
        scales = np.exp2(np.ceil(np.log2(scales, dtype=np.float64)))
    scales = saturate(scales, scale_type)
    divisors = scales[np.ix_(*(np.arange(n) // block for n, block in zip(x.shape, blocks, strict=True)))] * outer
    return saturate(np.where(divisors == 0, 0, x / divisors), data_type), scales
