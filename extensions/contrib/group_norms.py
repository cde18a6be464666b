"""GroupNorm(x, scale, bias) and SkipGroupNorm(x, scale, bias, skip, skip's bias), with an optional SiLU after them.

They have kernels only for GPUs. `evaluate` is the reference that their decompositions are verified against.
"""

from __future__ import annotations

import numpy as np

import mo

from ..common import Array
from .helpers import contrib_op, input_shape, positive_attribute, refuse_if

_SILU = 1


def _has_channels_last(op: mo.Op) -> bool:
    return bool(op.get("channels_last", 1))


def _shapes(op: mo.Op) -> list[mo.Shape | None]:
    x = input_shape(op, 0, 4)
    mo.common_size(op, x[3 if _has_channels_last(op) else 1], *input_shape(op, 1, 1), *input_shape(op, 2, 1))
    return [x, x]


def _decompose(op: mo.Op, build: mo.Builder) -> list[mo.Data]:
    refuse_if(op.get("activation", 0) not in (0, _SILU), f"its activation is number {op.get('activation')}")
    x = op.inputs[0]
    is_last = _has_channels_last(op)
    if skip := op.input(3):
        refuse_if(not is_last, "it adds a skip to channels that come first (channels_last)")
        if skip.rank == 2:
            skip = build.Unsqueeze(skip, [1, 2])
        x = build.add_bias(build.Add(x, skip), op.input(4))
    scale, bias = (build.cast(each, mo.known_dtype(x).numpy) for each in op.inputs[1:3])
    planes = build.Transpose(x, perm=(0, 3, 1, 2)) if is_last else x
    y = build.GroupNormalization(
        planes, scale, bias, num_groups=positive_attribute(op, "groups"), epsilon=op.get("epsilon", 1e-5)
    )
    if op.get("activation"):
        y = build.Mul(y, build.Sigmoid(y))
    if is_last:
        y = build.Transpose(y, perm=(0, 2, 3, 1))
    return [y, x]


def _evaluate(
    op: mo.Op, x: Array, scale: Array, bias: Array, skip: Array | None = None, skip_bias: Array | None = None
) -> list[Array]:
    if op.get("activation", 0) not in (0, _SILU) or (skip is not None and not _has_channels_last(op)):
        raise mo.Unknown
    total = x.astype(np.float64)
    axis = 3 if _has_channels_last(op) else 1
    if skip is not None:
        total = total + (skip[:, None, None] if skip.ndim == 2 else skip) + (0 if skip_bias is None else skip_bias)
    pixels = np.moveaxis(total, axis, 3)
    groups = pixels.reshape(*pixels.shape[:3], op["groups"], pixels.shape[3] // op["groups"])
    mean = groups.mean((1, 2, 4), keepdims=True)
    variance = groups.var((1, 2, 4), keepdims=True)
    y = ((groups - mean) / np.sqrt(variance + op.get("epsilon", 1e-5))).reshape(pixels.shape) * scale + bias
    y = y / (1 + np.exp(-y)) if op.get("activation") else y
    return [np.moveaxis(y, 3, axis), total][: len(op.outputs)]


group_norm = contrib_op(
    "GroupNorm", shape=_shapes, evaluate=_evaluate, decompose=_decompose, traits=["bounded"], precisions=["fp16"]
)
skip_group_norm = contrib_op(
    "SkipGroupNorm", shape=_shapes, evaluate=_evaluate, decompose=_decompose, precisions=["fp16"]
)
