"""Attention and rotary embeddings, in their usual forms. ONNX's longer function bodies serve for the rest."""

from __future__ import annotations

import math

import numpy as np

from mo.back.lowering.decomposition import decomposition_of
from mo.back.lowering.pieces import cast, dtype, fixed_dim, span
from mo.graph import Data, Dim, Op, dtypes
from mo.ops.operands import require, shape
from mo.transform import Builder

_SWAP_HEADS_AND_TOKENS = (0, 2, 1, 3)


def _split_heads(build: Builder, x: Data, heads: int) -> Data:
    batch, tokens, hidden = shape(x)
    return build.reshape(x, (batch, tokens, heads, fixed_dim(hidden) // heads))


@decomposition_of("Attention")
def _attention(op: Op, build: Builder) -> list[Data] | None:
    if op.input(6) or len(op.outputs) > 3 or max(op["left_window_size"], op["right_window_size"]) >= 0:
        return None
    query, key, value = op.inputs[:3]
    if is_packed := len(shape(query)) == 3:
        query, key, value = (
            build.Transpose(_split_heads(build, x, op[heads]), perm=_SWAP_HEADS_AND_TOKENS)
            for x, heads in ((query, "q_num_heads"), (key, "kv_num_heads"), (value, "kv_num_heads"))
        )
    past = shape(op.inputs[4])[2] if op.input(4) else 0
    if op.input(4):
        key, value = build.Concat(op.inputs[4], key, axis=2), build.Concat(op.inputs[5], value, axis=2)
    batch, heads, tokens, head_size = shape(query)
    scale = op.get("scale", 1 / math.sqrt(fixed_dim(head_size)))
    keys = build.Transpose(_for_each_head(build, key, heads), perm=(0, 1, 3, 2))
    if dtype(query).bits > 16:
        scores = build.Mul(build.MatMul(query, keys), scale)
    else:  # the unscaled product could overflow
        scores = build.MatMul(build.Mul(query, scale), keys)
    if cap := op["softcap"]:
        scores = build.Mul(build.Tanh(build.Div(scores, cap)), cap)
    if op["is_causal"]:
        scores = build.Where(_is_future(build, query, key, past), -np.inf, scores)
    weights = _masked_softmax(op, build, scores)
    result = build.MatMul(weights, cast(build, _for_each_head(build, value, heads), dtype(query)))
    if is_packed:
        result = build.Transpose(result, perm=_SWAP_HEADS_AND_TOKENS)
        result = build.reshape(result, (batch, tokens, heads * shape(value)[3]))
    return [result, key, value]


def _for_each_head(build: Builder, x: Data, heads: Dim) -> Data:
    """Keys or values that groups of heads share, repeated."""
    if (own := shape(x)[1]) in (heads, 1):
        return x
    return build.Gather(x, np.arange(fixed_dim(own)).repeat(fixed_dim(heads) // fixed_dim(own)), axis=1)


def _is_future(build: Builder, query: Data, key: Data, past: Dim) -> Data:
    queries = span(build, past, past + shape(query)[2], [query, key])
    return build.Greater(span(build, 0, shape(key)[2], [key]), build.Unsqueeze(queries, [1]))


def _masked_softmax(op: Op, build: Builder, scores: Data) -> Data:
    kind, mask = dtype(scores), op.input(3)
    if mask is not None:
        require(shape(mask)[-1:] == shape(scores)[-1:])  # a shorter mask is padded
        is_boolean = mask.dtype is dtypes.BOOL
        scores = build.Where(mask, scores, -np.inf) if is_boolean else build.Add(scores, cast(build, mask, kind))
    precise = cast(build, scores, dtypes.from_code(op.get("softmax_precision", kind.code)))
    weights = cast(build, build.Softmax(precise, axis=-1), kind)
    if mask is None or (mask.dtype is not dtypes.BOOL and mask.value is not None and np.isfinite(mask.value).all()):
        return weights
    # A query that may see no key gives zeros, where Softmax gives NaN.
    return build.Where(build.Equal(build.ReduceMax(scores, [-1]), -np.inf), 0, weights)


@decomposition_of("RotaryEmbedding")
def _rotary_embedding(op: Op, build: Builder) -> Data:
    source, ids = op.inputs[0], op.input(3)
    is_packed = len(shape(source)) == 3
    x = _split_heads(build, source, op["num_heads"]) if is_packed else source
    size = fixed_dim(shape(x)[3])
    half = (op["rotary_embedding_dim"] or size) // 2
    cos, sin = (
        build.Unsqueeze(build.Gather(table, ids, axis=0) if ids else table, [2 if is_packed else 1])
        for table in op.inputs[1:3]
    )
    require(shape(cos)[3] == half)
    parts = build.op_with_outputs("Split", 2, x, [2 * half, size - 2 * half], axis=3) if size > 2 * half else (x,)
    if op["interleaved"]:
        real, imaginary = (build.Slice(parts[0], [start], [size], [3], [2]) for start in (0, 1))
    else:
        real, imaginary = build.op_with_outputs("Split", 2, parts[0], [half, half], axis=3)
    turned = build.Concat(
        build.Sub(build.Mul(real, cos), build.Mul(imaginary, sin)),
        build.Add(build.Mul(real, sin), build.Mul(imaginary, cos)),
        *parts[1:],
        axis=3,
    )
    if op["interleaved"]:
        turned = build.Gather(turned, [*np.arange(2 * half).reshape(2, -1).T.flat, *range(2 * half, size)], axis=3)
    return build.reshape(turned, shape(source))
