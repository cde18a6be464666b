"""Comparisons and arithmetic, in forms and types that older opsets lack."""

from __future__ import annotations

import functools

from mo.export.lowering.decomposition import decomposition_of
from mo.export.lowering.pieces import dtype
from mo.graph import Data, Op, dtypes
from mo.ops.operands import shape
from mo.transform import Builder


@decomposition_of("GreaterOrEqual", "LessOrEqual")
def _or_equal(op: Op, build: Builder) -> Data:
    strict, opposite = ("Greater", "Less") if op.type == "GreaterOrEqual" else ("Less", "Greater")
    if dtype(op.inputs[0]).is_float:  # negating the opposite would be true of NaN
        return build.Or(build.op(strict, *op.inputs), build.Equal(*op.inputs))
    return build.Not(build.op(opposite, *op.inputs))


@decomposition_of("Min", "Max")
def _min_max_of_integers(op: Op, build: Builder) -> Data | None:
    if not dtype(op.inputs[0]).is_integer or op.output.dtype is dtypes.UINT64:  # ONNX Runtime has no Where of it
        return None
    comparison = "Less" if op.type == "Min" else "Greater"
    return functools.reduce(lambda a, b: build.Where(build.op(comparison, a, b), a, b), op.inputs)


@decomposition_of("ArgMax", "ArgMin")
def _arg_min_max_of_last_index(op: Op, build: Builder) -> Data | None:
    if not op["select_last_index"]:
        return None
    x = op.inputs[0]
    axis = op["axis"]
    backwards = build.copy(op, [build.Slice(x, [-1], [-(2**63)], [axis], [-1])], select_last_index=None)[0]
    return build.Sub(build.Squeeze(build.sizes([shape(x)[axis] - 1], [x]), [0]), backwards)


@decomposition_of("Clip")
def clip_as_max_and_min(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    low = op.input(1)
    high = op.input(2)
    x = build.Max(x, low) if low else x
    return build.Min(x, high) if high else x


@decomposition_of("Pow")
def _power_of_mixed_types(op: Op, build: Builder) -> Data | None:
    base, exponent = op.inputs
    if dtype(base).is_float and base.dtype is dtype(exponent):
        return None
    if dtype(base).bits >= 32 and dtype(base).is_float:
        return build.Pow(base, build.cast(exponent, dtype(base)))
    if dtype(base).bits > 32:
        return None  # a double does not hold every int64
    return build.cast(build.Pow(*(build.cast(data, dtypes.FLOAT64) for data in op.inputs)), dtype(base))


@decomposition_of("Gemm")
def _gemm(op: Op, build: Builder) -> Data | None:
    a = op.inputs[0]
    b = op.inputs[1]
    c = op.input(2)
    if not dtype(a).is_float and not (op["alpha"].is_integer() and op["beta"].is_integer()):
        return None
    if op["transA"] and (rank := len(shape(a))) > 1:
        a = build.Transpose(a, perm=[*range(rank - 2), rank - 1, rank - 2])
    result = build.MatMul(a, build.Transpose(b, perm=[1, 0]) if op["transB"] else b)
    if op["alpha"] != 1:
        result = build.Mul(result, op["alpha"])
    if c is None or op["beta"] == 0:
        return result
    return build.Add(result, c if op["beta"] == 1 else build.Mul(c, op["beta"]))
