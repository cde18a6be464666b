"""Convolutions and matrix products with their neighbours fused in."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import mo

from ..common import shape
from .pieces import contrib_op, operand, refuse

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
    refuse(kind not in _ACTIVATIONS, f"its activation is {kind}")
    names, listed = _ACTIVATIONS[kind], op.get("activation_params")
    values = listed if isinstance(listed, list | tuple) else [op.get(f"activation_{name}") for name in names]
    refuse(len(values) != len(names) or None in values, f"its {kind} lacks its {' and '.join(names) or 'usual form'}")
    if kind == "Clip":
        return build.Clip(x, *values)
    if kind in ("ParametricSoftplus", "ScaledTanh"):
        return build.Mul(build.op("Tanh" if kind == "ScaledTanh" else "Softplus", build.Mul(x, values[1])), values[0])
    return build.op(kind, x, **dict(zip(names, values, strict=True)))


def _without_activation(op: mo.Op) -> dict[str, object]:
    return {name: value for name, value in op.attrs.items() if not name.startswith("activation")}


def window_counts(op: mo.Op, image: Sequence[mo.Dim], kernel: Sequence[mo.Dim]) -> list[mo.Dim]:
    """How often the window of a convolution or pool fits along each spatial axis."""
    sizes = list(image)
    strides, dilations = (op.get(name) or [1] * len(sizes) for name in ("strides", "dilations"))
    mode = op.get("auto_pad", "NOTSET")
    pads = op.get("pads") if mode == "NOTSET" and op.get("pads") else [0] * 2 * len(sizes)
    for axis, (size, taps) in enumerate(zip(sizes, kernel, strict=True)):
        overhang = 0 if mode.startswith("SAME") else (taps - 1) * dilations[axis] - sum(pads[axis :: len(sizes)])
        sizes[axis] = (size - 1 - overhang) // strides[axis] + 1
    return sizes


def _convolution_shape(op: mo.Op) -> mo.Shape:
    batch, _, *sizes = operand(op, 0)
    filters, _, *kernel = operand(op, 1, len(sizes) + 2)
    return (batch, filters, *window_counts(op, sizes, kernel))


def _convolution(op: mo.Op, build: mo.Builder) -> mo.Data:
    return _activated(op, build, build.add_bias(build.Conv(*op.inputs[:3], **_without_activation(op)), op.input(3)))


fused_conv = contrib_op(
    "FusedConv", shape=_convolution_shape, decompose=_convolution, traits=["weighted"], precisions=["fp16"]
)
fused_gemm = contrib_op(
    "FusedGemm",
    shape=lambda op: (operand(op, 0, 2)[bool(op.get("transA"))], operand(op, 1, 2)[not op.get("transB")]),
    decompose=lambda op, build: _activated(op, build, build.Gemm(*op.inputs, **_without_activation(op))),
    traits=["weighted"],
    precisions=["fp16"],
)


def _factor_axes(op: mo.Op, index: int) -> list[int]:
    """The order in which a factor's axes are multiplied."""
    axes, letter = list(range(len(operand(op, index)))), "AB"[index]
    if len(axes) > 2 and op.get(f"transBatch{letter}"):
        axes = [*axes[1:-1], 0, axes[-1]]
    return [*axes[:-2], *axes[-2:][::-1]] if op.get(f"trans{letter}") else axes


def _product_shape(op: mo.Op) -> tuple[mo.Dim | None, ...]:
    a, b = ([shape(op.inputs[index])[axis] for axis in _factor_axes(op, index)] for index in (0, 1))
    mo.common_size(op, a[-1], b[-2:][0])
    pairs = list(itertools.zip_longest(a[-3::-1], b[-3::-1], fillvalue=1))[::-1]
    batch = [x if y in (1, x) else y if x == 1 else None for x, y in pairs]
    return (*batch, *a[-2:-1], *b[1:][-1:])


def _product(op: mo.Op, build: mo.Builder) -> mo.Data:
    orders = (_factor_axes(op, index) for index in (0, 1))
    factors = (x if by == sorted(by) else build.Transpose(x, perm=by) for x, by in zip(op.inputs, orders, strict=True))
    product, alpha = build.MatMul(*factors), op.get("alpha", 1.0)
    return product if alpha == 1 else build.Mul(product, alpha)


fused_matmul, transpose_matmul = (
    contrib_op(name, shape=_product_shape, decompose=_product, traits=["weighted"], precisions=["fp16", "bf16"])
    for name in ("FusedMatMul", "TransposeMatMul")
)
