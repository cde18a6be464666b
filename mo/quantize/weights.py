"""A layer's quantized weights as constants of the graph."""

from __future__ import annotations

import numpy as np

from mo.graph import Data
from mo.graph.tensor import Array
from mo.quantize.layers import Layer
from mo.transform import Builder


def operand(build: Builder, layer: Layer, codes: Array) -> Data:
    """A convolution's kernel, a product's right factor, or a table by rows."""
    data = build.constant(layer.as_kernel(codes) if layer.is_convolution else _oriented(layer, codes))
    data.name = f"{layer.op.name}/weights"
    return data


def dequantized(build: Builder, layer: Layer, codes: Array, scales: Array, zeros: Array) -> Data:
    assert layer.form is not None
    axis, size = int(not (layer.is_table or layer.op.type == "Conv")), layer.form.block_size  # that of the columns
    scales, zeros = (_oriented(layer, x) if size else x.ravel() for x in (scales, zeros))
    zero_point = None if size and layer.form.weights.kind != "uint" else build.constant(zeros.astype(codes.dtype))
    parameters = build.constant(scales, layer.dtype), zero_point
    return build.DequantizeLinear(
        operand(build, layer, codes), *parameters, axis=1 - axis if size else axis, block_size=size or None
    )


def _oriented(layer: Layer, matrix: Array) -> Array:
    return np.ascontiguousarray(matrix[0].T) if layer.is_table else matrix[0]
