"""A layer's quantized weights as constants of the graph."""

from __future__ import annotations

import numpy as np

from mo.graph import Data
from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer
from mo.transform import Builder
from mo.transform.capabilities import QuantizedForm


def rounded_form(layer: WeightedLayer) -> QuantizedForm:
    """The form under which the plan has the layer's codes. A fallback form takes those of GPTQ if they fit it."""
    form = layer.form
    assert form is not None
    calibrated = layer.calibrated_form
    if calibrated and (calibrated.weights, calibrated.block_size) == (form.weights, form.block_size):
        return calibrated
    return form


def weights_constant(build: Builder, layer: WeightedLayer, matrix: Array) -> Data:
    """The matrix as the op takes it: a Conv's kernel, a MatMul's right operand, or a table by rows."""
    data = build.constant(layer.as_kernel(matrix) if layer.is_convolution else _as_2d_operand(layer, matrix))
    data.name = f"{layer.op.name}/weights"
    return data


def as_float16(values: Array) -> Array:
    largest = np.finfo(np.float16).max
    return values.clip(-largest, largest).astype(np.float16)


def expanded_at_load(
    build: Builder, layer: WeightedLayer, codes: Array, scales: Array, smoothing_scale: Array | None
) -> Data:
    """Float weights from symmetric codes. Runtimes fold a Cast and a Mul, but run a DequantizeLinear every time.

    `smoothing_scale` is what the weights of each input channel were multiplied by before they were rounded.
    """
    groups, _, columns = layer.shape
    weights = build.Cast(weights_constant(build, layer, codes), to=layer.dtype.code)
    kernel_axes = (1,) * (len(layer.weights.shape) - 2)
    if layer.op.type == "Conv":
        by_output, by_input = (-1, 1, *kernel_axes), (1, -1, *kernel_axes)
    else:
        by_output, by_input = (1, -1, *kernel_axes), (-1, 1, *kernel_axes)
    if smoothing_scale is None:
        return build.Mul(weights, scales.reshape(by_output))
    if groups == 1:
        return build.Div(build.Mul(weights, scales.reshape(by_output)), smoothing_scale.reshape(by_input))
    factors = scales.reshape(groups, columns, 1) / smoothing_scale.reshape(groups, 1, -1)
    return build.Mul(weights, factors.reshape(groups * columns, -1, *kernel_axes))


def dequantized_weights(build: Builder, layer: WeightedLayer, codes: Array, scales: Array, zero_points: Array) -> Data:
    """A DequantizeLinear of the codes, with a scale for each output channel or for each block."""
    assert layer.form is not None
    block_size = layer.form.block_size
    output_axis = 0 if layer.op.type in ("Conv", "Gather") else 1
    if block_size:
        axis = 1 - output_axis
        scales = _as_2d_operand(layer, scales)
        zero_points = _as_2d_operand(layer, zero_points)
    else:
        axis = output_axis
        scales = scales.ravel()
        zero_points = zero_points.ravel()
    zero_point = None
    if not block_size or layer.form.weights.kind == "uint":
        zero_point = build.constant(zero_points.astype(codes.dtype))
    scale = build.constant(scales, layer.dtype)
    constant = weights_constant(build, layer, codes)
    return build.DequantizeLinear(constant, scale, zero_point, axis=axis, block_size=block_size or None)


def _as_2d_operand(layer: WeightedLayer, matrix: Array) -> Array:
    return np.ascontiguousarray(matrix[0].T) if layer.is_table else matrix[0]
