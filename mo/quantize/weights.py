"""A layer's quantized weights as constants of the graph."""

from __future__ import annotations

import numpy as np

from mo.graph import Data
from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer
from mo.transform import Builder


def codes_constant(build: Builder, layer: WeightedLayer, codes: Array) -> Data:
    """The matrix of codes as the op takes it: a Conv's kernel, a MatMul's right operand, or a table by rows."""
    data = build.constant(layer.as_kernel(codes) if layer.is_convolution else _as_2d_operand(layer, codes))
    data.name = f"{layer.op.name}/weights"
    return data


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
    constant = codes_constant(build, layer, codes)
    return build.DequantizeLinear(constant, scale, zero_point, axis=axis, block_size=block_size or None)


def _as_2d_operand(layer: WeightedLayer, matrix: Array) -> Array:
    return np.ascontiguousarray(matrix[0].T) if layer.is_table else matrix[0]
