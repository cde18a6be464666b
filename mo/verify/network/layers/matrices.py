"""Matrix products and Einstein sums."""

from __future__ import annotations

import math

import numpy as np

from mo.verify.network.dtypes import Array
from mo.verify.network.layer import Layer, kernel


@kernel("MATRIX_MULTIPLY", "IMatrixMultiplyLayer")
def matrix_multiply(layer: Layer, a: Array, b: Array) -> Array:
    left, right = layer.api.op0.name, layer.api.op1.name
    a = a[..., None, :] if left == "VECTOR" else a.swapaxes(-1, -2) if left == "TRANSPOSE" else a
    b = b[..., :, None] if right == "VECTOR" else b.swapaxes(-1, -2) if right == "TRANSPOSE" else b
    if math.prod(b.shape[:-2]) == 1 and a.ndim == b.ndim:
        # With shared weights, one large product is much faster than a batch of small ones.
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        product = (rows @ b.reshape(b.shape[-2:])).reshape(*a.shape[:-1], b.shape[-1])
    else:
        product = a @ b
    return product.squeeze(tuple(axis for axis, role in ((-2, left), (-1, right)) if role == "VECTOR"))


@kernel("EINSUM", "IEinsumLayer")
def einsum(layer: Layer, *operands: Array) -> Array:
    return np.einsum(layer.api.equation, *operands, optimize=True).astype(operands[0].dtype, copy=False)
