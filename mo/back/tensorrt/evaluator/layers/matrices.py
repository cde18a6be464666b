"""MatMul and Einsum."""

from __future__ import annotations

import math

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import DTYPES, Array, round_to
from mo.back.tensorrt.evaluator.layer import NetworkLayer, kernel
from mo.back.tensorrt.evaluator.layers.quantization import fp16_scales_of


@kernel("MATRIX_MULTIPLY", "IMatrixMultiplyLayer")
def matrix_multiply(layer: NetworkLayer, a: Array, b: Array) -> Array:
    scales_a, scales_b = fp16_scales_of(layer.input(0), a.shape), fp16_scales_of(layer.input(1), b.shape)
    if scales_a is None or scales_b is None or not a.size:
        return _product(layer, a, b)
    # TensorRT multiplies the quantized values into fp16, and that by the product of the scales, also held in fp16.
    sums = _product(layer, a / scales_a, b / scales_b)
    terms = _product(layer, np.ones_like(a), np.ones_like(b))
    scales = _product(layer, scales_a, scales_b) / terms
    return round_to(sums, DTYPES["HALF"]) * round_to(scales, DTYPES["HALF"])


def _product(layer: NetworkLayer, a: Array, b: Array) -> Array:
    left, right = layer.api.op0.name, layer.api.op1.name
    a = a[..., None, :] if left == "VECTOR" else a.swapaxes(-1, -2) if left == "TRANSPOSE" else a
    b = b[..., :, None] if right == "VECTOR" else b.swapaxes(-1, -2) if right == "TRANSPOSE" else b
    if math.prod(b.shape[:-2]) == 1 and a.ndim == b.ndim:
        # With shared weights, one large MatMul is much faster than a batch of small ones.
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        product = (rows @ b.reshape(b.shape[-2:])).reshape(*a.shape[:-1], b.shape[-1])
    else:
        product = a @ b
    return product.squeeze(tuple(axis for axis, role in ((-2, left), (-1, right)) if role == "VECTOR"))


@kernel("EINSUM", "IEinsumLayer")
def einsum(layer: NetworkLayer, *operands: Array) -> Array:
    return np.einsum(layer.api.equation, *operands, optimize=True).astype(operands[0].dtype, copy=False)
