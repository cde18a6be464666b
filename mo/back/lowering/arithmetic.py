"""Comparisons and products."""

from __future__ import annotations

from mo.back.lowering.table import decomposition_of, dtype
from mo.graph import Data, Op
from mo.ops.operands import shape
from mo.transform import Builder


@decomposition_of("GreaterOrEqual", "LessOrEqual")
def _or_equal(op: Op, build: Builder) -> Data:
    strict, opposite = ("Greater", "Less") if op.type == "GreaterOrEqual" else ("Less", "Greater")
    if dtype(op.inputs[0]).is_float:  # negating the opposite would be true of NaN
        return build.Or(build.op(strict, *op.inputs), build.Equal(*op.inputs))
    return build.Not(build.op(opposite, *op.inputs))


@decomposition_of("Gemm")
def _gemm(op: Op, build: Builder) -> Data | None:
    a, b, c = op.inputs[0], op.inputs[1], op.input(2)
    if not dtype(a).is_float and not (op["alpha"].is_integer() and op["beta"].is_integer()):
        return None
    if op["transA"] and (rank := len(shape(a))) > 1:
        a = build.Transpose(a, perm=[*range(rank - 2), rank - 1, rank - 2])
    product = build.MatMul(a, build.Transpose(b, perm=[1, 0]) if op["transB"] else b)
    if op["alpha"] != 1:
        product = build.Mul(product, op["alpha"])
    if c is None or op["beta"] == 0:
        return product
    return build.Add(product, c if op["beta"] == 1 else build.Mul(c, op["beta"]))
