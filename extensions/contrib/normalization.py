"""Layer and RMS norms, alone or with the sum or the embeddings before them."""

from __future__ import annotations

from typing import Any

import numpy as np

import mo

from ..common import shape
from .pieces import HALVES, axis_size, contrib_op, iota, is_read, operand, refuse, rows_of

_EPSILON = 1e-12  # the default of all but SimplifiedLayerNormalization
_NORM = ("normalization", "bounded")


def _inverse_root_mean_square(build: mo.Builder, x: mo.Data, axis: int, epsilon: float) -> mo.Data:
    wide = x if mo.known_dtype(x).bits > 32 else build.cast(x, np.float32)
    mean = build.ReduceMean(build.Mul(wide, wide), list(range(axis % len(shape(x)), len(shape(x)))))
    return build.cast(build.Reciprocal(build.Sqrt(build.Add(mean, epsilon))), np.float32)


def _reduced(sizes: mo.Shape, axis: int) -> mo.Shape:
    return (*sizes[:axis], *(1 for _ in sizes[axis:]))


def _rms_norm(op: mo.Op, build: mo.Builder) -> list[mo.Data | None]:
    x, scale = op.inputs
    axis, epsilon = op.get("axis", -1), op.get("epsilon", 1e-5)
    wider = max(
        mo.known_dtype(x), mo.known_dtype(scale), key=lambda kind: kind.bits
    ).numpy  # runtimes want one type in the standard op
    result = build.RMSNormalization(build.cast(x, wider), build.cast(scale, wider), axis=axis, epsilon=epsilon)
    result = build.cast(result, mo.known_dtype(scale).numpy)
    return [result, _inverse_root_mean_square(build, x, axis, epsilon) if is_read(op, 1) else None]


simplified_layer_normalization = mo.OpDefinition(
    "SimplifiedLayerNormalization",
    shape=lambda op: [operand(op, 0), _reduced(operand(op, 0), op.get("axis", -1))],
    dtype=lambda op: [op.inputs[-1].dtype, np.float32],
    decompose=_rms_norm,
    traits=_NORM,
    precisions=HALVES,
    in_onnx_runtime=True,
)


def _skip_shapes(op: mo.Op) -> list[Any]:
    x, skip = operand(op, 0, 2, 3), operand(op, 1, 2, 3)
    tokens, hidden = mo.common_size(op, x[-2], skip[-2]), mo.common_size(op, x[-1], skip[-1], *operand(op, 2, 1))
    whole = (*x[:-2], tokens, hidden)
    return [whole, _reduced(whole, -1), _reduced(whole, -1), whole]


def _skip_types(op: mo.Op) -> list[Any]:
    return [op.inputs[0].dtype, np.float32, np.float32, op.inputs[0].dtype]


def _skip_sum(op: mo.Op, build: mo.Builder, bias: mo.Data | None) -> mo.Data:
    """The bias comes first, next to the product that it belongs to."""
    batch, skipped = (sizes[0] if len(sizes := operand(op, at, 2, 3)) == 3 else 1 for at in (0, 1))
    is_fixed = isinstance(batch, int) and isinstance(skipped, int)
    refuse(is_fixed and skipped not in (1, batch), "the batch of its skip is neither 1 nor that of its input")
    return build.Add(build.add_bias(op.inputs[0], bias), op.inputs[1])


def _skip_layer_norm(op: mo.Op, build: mo.Builder) -> list[mo.Data | None]:
    total, results = _skip_sum(op, build, op.input(4)), 3 if is_read(op, 1) or is_read(op, 2) else 1
    normal = build.op_with_outputs(
        "LayerNormalization", results, total, op.inputs[2], op.input(3), epsilon=op.get("epsilon", _EPSILON)
    )
    return [*normal, *[None] * (3 - results), total]


def _skip_rms_norm(op: mo.Op, build: mo.Builder) -> list[mo.Data | None]:
    total, epsilon = _skip_sum(op, build, op.input(3)), op.get("epsilon", _EPSILON)
    inverse = _inverse_root_mean_square(build, total, -1, epsilon) if is_read(op, 1) or is_read(op, 2) else None
    mean = inverse and build.ConstantOfShape(build.Shape(inverse))
    return [build.RMSNormalization(total, op.inputs[2], epsilon=epsilon), mean, inverse, total]


skip_layer_normalization = contrib_op(
    "SkipLayerNormalization", shape=_skip_shapes, dtype=_skip_types, decompose=_skip_layer_norm, precisions=HALVES
)
skip_simplified_layer_normalization = contrib_op(
    "SkipSimplifiedLayerNormalization",
    shape=_skip_shapes,
    dtype=_skip_types,
    decompose=_skip_rms_norm,
    precisions=HALVES,
)


def _embedding_shapes(op: mo.Op) -> list[Any]:
    per_token = [operand(op, index, 2) for index in (0, 1, 7) if index == 0 or op.input(index)]
    batch, tokens = (mo.common_size(op, *sizes) for sizes in zip(*per_token, strict=True))
    embedded = batch, tokens, mo.common_size(op, operand(op, 2, 2)[1], operand(op, 3, 2)[1], *operand(op, 5, 1))
    return [embedded, (batch,), embedded]


def _embedding_norm(op: mo.Op, build: mo.Builder) -> list[mo.Data | None]:
    ids, segments, mask = op.inputs[0], op.input(1), op.input(7)
    positions = op.input(8) or iota(build, axis_size(build, ids, 1))
    total = build.Add(build.Gather(op.inputs[2], ids), build.Gather(op.inputs[3], positions))
    total = build.add_bias(total, segments and build.Gather(op.inputs[4], segments))
    normal = build.LayerNormalization(total, op.inputs[5], op.input(6), epsilon=op.get("epsilon", _EPSILON))
    if mask is None:
        lengths = build.Expand(build.constant(0, np.int32), build.sizes(shape(ids)[:1], [ids]))
    else:
        lengths = build.ReduceSum(build.cast(build.Equal(mask, 1), np.int32), [1], keepdims=0)
    return [normal, lengths, total]


_IDS = {0: rows_of(2), 1: rows_of(4)}

embed_layer_normalization = contrib_op(
    "EmbedLayerNormalization",
    shape=_embedding_shapes,
    dtype=lambda op: [op.inputs[2].dtype, np.int32, op.inputs[2].dtype],
    decompose=_embedding_norm,
    index_operands={**_IDS, 8: rows_of(3)},
    traits=_NORM,
    precisions=["fp16"],
)
quantized_embed_layer_normalization = contrib_op(
    "QEmbedLayerNormalization", shape=_embedding_shapes, dtype=lambda op: [np.float32, np.int32], index_operands=_IDS
)
