"""The Gelu family."""

from __future__ import annotations

import math

import numpy as np

import mo

from ..common import Array, fixed, shape
from .helpers import HALF_PRECISIONS, contrib_op, input_shape, matmul_multiply_adds, same_shape


def _gelu(op: mo.Op, build: mo.Builder) -> mo.Data:
    return build.Gelu(build.add_bias(op.inputs[0], op.input(1)))


def _fast_gelu(op: mo.Op, build: mo.Builder) -> mo.Data:
    return build.Gelu(build.add_bias(op.inputs[0], op.input(1)), approximate="tanh")


def _quick_gelu(op: mo.Op, build: mo.Builder) -> mo.Data:
    x = op.inputs[0]
    alpha = op.get("alpha", 1.702)
    return build.Mul(x, build.Sigmoid(x if alpha == 1 else build.Mul(x, alpha)))


gelu = contrib_op("Gelu", shape=same_shape, decompose=_gelu, axes="elementwise", precisions=HALF_PRECISIONS)
bias_gelu = contrib_op("BiasGelu", shape=same_shape, decompose=_gelu, precisions=HALF_PRECISIONS)
fast_gelu = contrib_op("FastGelu", shape=same_shape, decompose=_fast_gelu, precisions=HALF_PRECISIONS)
quick_gelu = contrib_op(
    "QuickGelu", shape=same_shape, decompose=_quick_gelu, axes="elementwise", precisions=HALF_PRECISIONS
)

# The rest have kernels only for GPUs. Their `evaluate` is the reference that their decompositions are verified against.


def _gated_gelu(op: mo.Op, build: mo.Builder) -> mo.Data:
    half = fixed(shape(op.output)[2])
    values, gates = build.split(build.Add(*op.inputs), [half, half], 2)
    return build.Mul(values, build.Gelu(gates))


def _evaluate_gated_gelu(op: mo.Op, x: Array, bias: Array) -> Array:
    values, gates = np.split(x.astype(np.float64) + bias, 2, axis=2)
    return np.asarray(values * gates * (1 + np.vectorize(math.erf, "d")(gates / math.sqrt(2))) / 2)


def _evaluate_gemm_gelu(op: mo.Op, x: Array, weights: Array, bias: Array | None = None) -> Array:
    y = x.astype(np.float64) @ weights + (0 if bias is None else bias)
    return np.asarray(y * (1 + np.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y**3))) / 2)


bias_split_gelu = contrib_op(
    "BiasSplitGelu",
    shape=lambda op: (*input_shape(op, 0, 3)[:2], input_shape(op, 1, 1)[0] // 2),
    evaluate=_evaluate_gated_gelu,
    decompose=_gated_gelu,
    precisions=["fp16"],
)
gemm_fast_gelu = contrib_op(
    "GemmFastGelu",
    shape=lambda op: (*input_shape(op, 0)[:-1], input_shape(op, 1, 2)[1]),
    evaluate=_evaluate_gemm_gelu,
    multiply_adds=matmul_multiply_adds,
    decompose=lambda op, build: build.Gelu(
        build.add_bias(build.MatMul(*op.inputs[:2]), op.input(2)), approximate="tanh"
    ),
    traits=["weighted"],
    precisions=HALF_PRECISIONS,
)
bias_add = contrib_op(
    "BiasAdd",
    shape=same_shape,
    evaluate=lambda op, x, bias, skip: x + bias + skip,
    decompose=lambda op, build: build.Add(build.Add(*op.inputs[:2]), op.inputs[2]),
    precisions=["fp16"],
)
