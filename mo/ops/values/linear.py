"""Matrix products. Floats are multiplied as doubles, so that the order in which BLAS adds them up hardly shows."""

from __future__ import annotations

import math

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops.values.table import MOST_PRODUCTS, is_integer, require, result_shape, value_of

_WITHOUT_BLAS = 16  # how many times slower a product is in NumPy's own loops


def _product(op: Op, a: Array, b: Array) -> Array:
    count = math.prod(result_shape(op)) * a.shape[-1]
    require(count * (_WITHOUT_BLAS if is_integer(a) else 1) <= MOST_PRODUCTS)
    return a @ b if is_integer(a) else a.astype(np.float64) @ b.astype(np.float64)


@value_of("MatMul")
def _matmul(op: Op, a: Array, b: Array) -> Array:
    return _product(op, a, b)


@value_of("Gemm")
def _gemm(op: Op, a: Array, b: Array, c: Array | None = None) -> Array:
    product = _product(op, a.swapaxes(-1, -2) if op["transA"] else a, b.T if op["transB"] else b)
    if is_integer(a):
        require(op["alpha"] == op["beta"] == 1)
        return product if c is None else product + c
    return op["alpha"] * product + (0 if c is None or op["beta"] == 0 else op["beta"] * c)


@value_of("MatMulInteger")
def _matmul_integer(op: Op, a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None) -> Array:
    require(a_zero is None or a_zero.size == 1)
    centred = [x.astype(np.int32) - (0 if zero is None else zero) for x, zero in ((a, a_zero), (b, b_zero))]
    return _product(op, *centred)


@value_of("Einsum")
def _einsum(op: Op, *operands: Array) -> Array:
    equation = op["equation"].replace(" ", "")
    sizes: dict[str | int, int] = {}
    for term, x in zip(equation.partition("->")[0].split(","), operands, strict=True):
        before, _, after = term.partition("...")
        labels: list[str | int] = [*before, *range(len(before + after) - x.ndim, 0), *after]
        for label, size in zip(labels, x.shape, strict=True):
            sizes[label] = max(size, sizes.get(label, 1))
    require(math.prod(sizes.values()) * len(operands) * _WITHOUT_BLAS <= MOST_PRODUCTS)
    return np.einsum(equation, *(x if is_integer(x) else x.astype(np.float64) for x in operands))


@value_of("Det")
def _determinant(op: Op, x: Array) -> Array:
    require(x.size * x.shape[-1] <= MOST_PRODUCTS)
    return np.linalg.det(x.astype(np.float64))
