"""Layer and RMS norms, alone or with the sum or the embeddings before them."""

from __future__ import annotations

from typing import Any

import numpy as np

import mo

from ..common import shape
from .helpers import HALF_PRECISIONS, arange, axis_size, contrib_op, input_shape, is_output_used, refuse_if, row_range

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
    axis = op.get("axis", -1)
    epsilon = op.get("epsilon", 1e-5)
    wider = max(
        mo.known_dtype(x), mo.known_dtype(scale), key=lambda kind: kind.bits
    ).numpy  # runtimes want one type in the standard op
    result = build.RMSNormalization(build.cast(x, wider), build.cast(scale, wider), axis=axis, epsilon=epsilon)
    result = build.cast(result, mo.known_dtype(scale).numpy)
    return [result, _inverse_root_mean_square(build, x, axis, epsilon) if is_output_used(op, 1) else None]


simplified_layer_normalization = mo.OpDefinition(
    "SimplifiedLayerNormalization",
    shape=lambda op: [input_shape(op, 0), _reduced(input_shape(op, 0), op.get("axis", -1))],
    dtype=lambda op: [op.inputs[-1].dtype, np.float32],
    decompose=_rms_norm,
    traits=_NORM,
    precisions=HALF_PRECISIONS,
    in_onnx_runtime=True,
)


def _skip_shapes(op: mo.Op) -> list[Any]:
    x = input_shape(op, 0, 2, 3)
    skip = input_shape(op, 1, 2, 3)
    tokens = mo.common_size(op, x[-2], skip[-2])
    hidden = mo.common_size(op, x[-1], skip[-1], *input_shape(op, 2, 1))
    whole = (*x[:-2], tokens, hidden)
    return [whole, _reduced(whole, -1), _reduced(whole, -1), whole]


def _skip_types(op: mo.Op) -> list[Any]:
    return [op.inputs[0].dtype, np.float32, np.float32, op.inputs[0].dtype]


def _skip_sum(op: mo.Op, build: mo.Builder, bias: mo.Data | None) -> mo.Data:
    """The bias comes first, next to the MatMul that it belongs to."""
    shapes = [input_shape(op, index, 2, 3) for index in (0, 1)]
    batch, skipped = (sizes[0] if len(sizes) == 3 else 1 for sizes in shapes)
    is_fixed = isinstance(batch, int) and isinstance(skipped, int)
    refuse_if(is_fixed and skipped not in (1, batch), "the batch of its skip is neither 1 nor that of its input")
    return build.Add(build.add_bias(op.inputs[0], bias), op.inputs[1])


def _skip_layer_norm(op: mo.Op, build: mo.Builder) -> list[mo.Data | None]:
    total = _skip_sum(op, build, op.input(4))
    results = 3 if is_output_used(op, 1) or is_output_used(op, 2) else 1
    normal = build.op_with_outputs(
        "LayerNormalization", results, total, op.inputs[2], op.input(3), epsilon=op.get("epsilon", _EPSILON)
    )
    return [*normal, *[None] * (3 - results), total]


def _skip_rms_norm(op: mo.Op, build: mo.Builder) -> list[mo.Data | None]:
    total = _skip_sum(op, build, op.input(3))
    epsilon = op.get("epsilon", _EPSILON)
    mean = inverse = None
    if is_output_used(op, 1) or is_output_used(op, 2):
        inverse = _inverse_root_mean_square(build, total, -1, epsilon)
        mean = build.ConstantOfShape(build.Shape(inverse))
    return [build.RMSNormalization(total, op.inputs[2], epsilon=epsilon), mean, inverse, total]


skip_layer_normalization = contrib_op(
    "SkipLayerNormalization",
    shape=_skip_shapes,
    dtype=_skip_types,
    decompose=_skip_layer_norm,
    precisions=HALF_PRECISIONS,
)
skip_simplified_layer_normalization = contrib_op(
    "SkipSimplifiedLayerNormalization",
    shape=_skip_shapes,
    dtype=_skip_types,
    decompose=_skip_rms_norm,
    precisions=HALF_PRECISIONS,
)


def _embedding_shapes(op: mo.Op) -> list[Any]:
    per_token = [input_shape(op, index, 2) for index in (0, 1, 7) if index == 0 or op.input(index)]
    batch, tokens = (mo.common_size(op, *sizes) for sizes in zip(*per_token, strict=True))
    embedded = (
        batch,
        tokens,
        mo.common_size(op, input_shape(op, 2, 2)[1], input_shape(op, 3, 2)[1], *input_shape(op, 5, 1)),
    )
    return [embedded, (batch,), embedded]


def _embedding_norm(op: mo.Op, build: mo.Builder) -> list[mo.Data | None]:
    ids = op.inputs[0]
    segments = op.input(1)
    mask = op.input(7)
    positions = op.input(8) or arange(build, axis_size(build, ids, 1))
    total = build.Add(build.Gather(op.inputs[2], ids), build.Gather(op.inputs[3], positions))
    if segments:
        total = build.Add(total, build.Gather(op.inputs[4], segments))
    normal = build.LayerNormalization(total, op.inputs[5], op.input(6), epsilon=op.get("epsilon", _EPSILON))
    if mask is None:
        lengths = build.Expand(build.constant(0, np.int32), build.sizes(shape(ids)[:1], [ids]))
    else:
        lengths = build.ReduceSum(build.cast(build.Equal(mask, 1), np.int32), [1], keepdims=0)
    return [normal, lengths, total]


_IDS = {0: row_range(2), 1: row_range(4)}

embed_layer_normalization = contrib_op(
    "EmbedLayerNormalization",
    shape=_embedding_shapes,
    dtype=lambda op: [op.inputs[2].dtype, np.int32, op.inputs[2].dtype],
    decompose=_embedding_norm,
    index_operands={**_IDS, 8: row_range(3)},
    traits=_NORM,
    precisions=["fp16"],
)
quantized_embed_layer_normalization = contrib_op(
    "QEmbedLayerNormalization", shape=_embedding_shapes, dtype=lambda op: [np.float32, np.int32], index_operands=_IDS
)
