"""Convolutions and MatMuls with their neighbours fused in."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import mo

from ..common import shape
from .helpers import contrib_op, gemm_multiply_adds, gemm_shape, input_shape, refuse_if

_ACTIVATIONS = {
    **dict.fromkeys(("HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    "Clip": ("min", "max"),
    "HardSigmoid": ("alpha", "beta"),
    "ParametricSoftplus": ("alpha", "beta"),
    "ScaledTanh": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}
"""Each with its parameters, in the order that FusedConv lists them."""


def _activated(op: mo.Op, build: mo.Builder, x: mo.Data) -> mo.Data:
    if not (kind := op.get("activation")):
        return x
    refuse_if(kind not in _ACTIVATIONS, f"its activation is {kind}")
    names = _ACTIVATIONS[kind]
    listed = op.get("activation_params")
    values = listed if isinstance(listed, list | tuple) else [op.get(f"activation_{name}") for name in names]
    refuse_if(
        len(values) != len(names) or None in values, f"its {kind} lacks its {' and '.join(names) or 'usual form'}"
    )
    if kind == "Clip":
        return build.Clip(x, *values)
    if kind in ("ParametricSoftplus", "ScaledTanh"):
        alpha, beta = values
        function = "Tanh" if kind == "ScaledTanh" else "Softplus"
        return build.Mul(build.op(function, build.Mul(x, beta)), alpha)
    return build.op(kind, x, **dict(zip(names, values, strict=True)))


def _without_activation(op: mo.Op) -> dict[str, object]:
    return {name: value for name, value in op.attrs.items() if not name.startswith("activation")}


def window_counts(op: mo.Op, image: Sequence[mo.Dim], kernel: Sequence[mo.Dim]) -> list[mo.Dim]:
    """How often the window of a convolution or pool fits along each spatial axis."""
    sizes = list(image)
    strides, dilations = (op.get(name) or [1] * len(sizes) for name in ("strides", "dilations"))
    mode = op.get("auto_pad", "NOTSET")
    pads = op.get("pads") if mode == "NOTSET" and op.get("pads") else [0] * 2 * len(sizes)
    for axis, (size, kernel_size) in enumerate(zip(sizes, kernel, strict=True)):
        overhang = 0 if mode.startswith("SAME") else (kernel_size - 1) * dilations[axis] - sum(pads[axis :: len(sizes)])
        sizes[axis] = (size - 1 - overhang) // strides[axis] + 1
    return sizes


def _convolution_shape(op: mo.Op) -> mo.Shape:
    batch, _, *sizes = input_shape(op, 0)
    filters, _, *kernel = input_shape(op, 1, len(sizes) + 2)
    return (batch, filters, *window_counts(op, sizes, kernel))


def _convolution(op: mo.Op, build: mo.Builder) -> mo.Data:
    return _activated(op, build, build.add_bias(build.Conv(*op.inputs[:3], **_without_activation(op)), op.input(3)))


fused_conv = contrib_op(
    "FusedConv",
    shape=_convolution_shape,
    decompose=_convolution,
    multiply_adds=lambda op: (*shape(op.outputs[0]), *input_shape(op, 1)[1:]),
    traits=["weighted"],
    precisions=["fp16"],
)
fused_gemm = contrib_op(
    "FusedGemm",
    shape=lambda op: gemm_shape(op, second=1),
    multiply_adds=gemm_multiply_adds,
    decompose=lambda op, build: _activated(op, build, build.Gemm(*op.inputs, **_without_activation(op))),
    traits=["weighted"],
    precisions=["fp16"],
)


def _operand_perm(op: mo.Op, index: int) -> list[int]:
    """The Transpose that `transA` and `transBatchA`, or those for B, stand for."""
    axes = list(range(len(input_shape(op, index))))
    letter = "AB"[index]
    if len(axes) > 2 and op.get(f"transBatch{letter}"):
        axes = [*axes[1:-1], 0, axes[-1]]
    return [*axes[:-2], *axes[-2:][::-1]] if op.get(f"trans{letter}") else axes


def _matmul_shape(op: mo.Op) -> tuple[mo.Dim | None, ...]:
    a, b = ([shape(op.inputs[index])[axis] for axis in _operand_perm(op, index)] for index in (0, 1))
    mo.common_size(op, a[-1], b[-2] if len(b) > 1 else b[0])
    batch: list[mo.Dim | None] = []
    for of_a, of_b in itertools.zip_longest(reversed(a[:-2]), reversed(b[:-2]), fillvalue=1):
        if of_b in (1, of_a):
            batch.insert(0, of_a)
        else:
            batch.insert(0, of_b if of_a == 1 else None)
    rows = a[-2:-1]  # a vector has none
    columns = b[-1:] if len(b) > 1 else []
    return (*batch, *rows, *columns)


def _matmul_multiply_adds(op: mo.Op) -> mo.Shape:
    return *shape(op.outputs[0]), input_shape(op, 0)[_operand_perm(op, 0)[-1]]


def _matmul(op: mo.Op, build: mo.Builder) -> mo.Data:
    operands = []
    for index, x in enumerate(op.inputs):
        perm = _operand_perm(op, index)
        operands.append(x if perm == sorted(perm) else build.Transpose(x, perm=perm))
    result = build.MatMul(*operands)
    alpha = op.get("alpha", 1.0)
    return result if alpha == 1 else build.Mul(result, alpha)


fused_matmul, transpose_matmul = (
    contrib_op(
        name,
        shape=_matmul_shape,
        decompose=_matmul,
        multiply_adds=_matmul_multiply_adds,
        traits=["weighted"],
        precisions=["fp16", "bf16"],
    )
    for name in ("FusedMatMul", "TransposeMatMul")
)
