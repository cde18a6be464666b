"""Attention as ONNX Runtime's own ops, which split and join the heads without Transposes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import mo

from ..attention.fusion import fused_attention
from ..attention.scores import Scores
from ..attention.shapes import SWAP_HEADS_AND_TOKENS, expanded
from ..common import Array, fixed, is_single, padded_shape, shape
from .channelwise import array_of
from .moves import Moves


@mo.rule("MatMul", "Einsum", tunable=True)
def use_packed_attention(last: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Self-attention and its three projections are com.microsoft's Attention, where the target has that."""
    if not build.context.target_supports(mo.Feature.ONNX_RUNTIME_OPS):
        return None
    return fused_attention(last, build, _packed_attention, takes_empty=True)


@mo.rule("MatMul", "Einsum", tunable=True, after="use_packed_attention")
def use_multi_head_attention(last: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Attention is com.microsoft's MultiHeadAttention, where the target has that."""
    if not build.context.target_supports(mo.Feature.ONNX_RUNTIME_OPS):
        return None
    return fused_attention(last, build, _multi_head_attention, takes_empty=False)


def _packed_attention(
    build: mo.Builder, block: mo.AttentionBlock, scores: Scores, operands: Sequence[mo.Data], near: Sequence[mo.Data]
) -> mo.Data:
    bias = _score_bias(build, block, scores, operands, near)
    projections = [_projection(data) for data in operands]
    if len({(each.input, each.is_batch_first) for each in projections}) != 1:
        raise mo.Unknown("its queries, keys and values are not projected from one tensor")
    batch, heads, tokens, _ = shape(operands[0])
    source = projections[0].input
    if projections[0].is_batch_first:
        source = build.reshape(source, (batch, tokens, shape(source)[-1]), near)
    else:
        source = build.Transpose(build.reshape(source, (tokens, batch, shape(source)[-1]), near), perm=(1, 0, 2))
    joined = build.op(
        "com.microsoft::Attention",
        source,
        build.constant(np.concatenate([each.weights for each in projections], axis=1)),
        build.constant(np.concatenate([each.bias for each in projections])),
        None,
        None,
        bias,
        num_heads=fixed(heads),
        qkv_hidden_sizes=[len(each.bias) for each in projections],
        scale=float(scores.scale),
    )
    return _by_head(build, block, scores, joined, fixed(heads))


def _multi_head_attention(
    build: mo.Builder, block: mo.AttentionBlock, scores: Scores, operands: Sequence[mo.Data], near: Sequence[mo.Data]
) -> mo.Data:
    bias = _score_bias(build, block, scores, operands, near)
    query, key, value = operands
    batch, heads, tokens, size = shape(query)
    query = build.Transpose(query, perm=SWAP_HEADS_AND_TOKENS)
    query = build.reshape(query, (batch, tokens, fixed(heads) * fixed(size)), near)
    settings = {"num_heads": fixed(heads), "scale": float(scores.scale)}
    joined = build.op("com.microsoft::MultiHeadAttention", query, key, value, None, None, bias, **settings)
    return _by_head(build, block, scores, joined, fixed(heads))


def _score_bias(
    build: mo.Builder, block: mo.AttentionBlock, scores: Scores, operands: Sequence[mo.Data], near: Sequence[mo.Data]
) -> mo.Data | None:
    """The mask as these ops take it, with all its rows. The rule declines attention that they cannot compute."""
    query, key, _ = operands
    if not all(map(is_single, operands)) or scores.softcap or shape(query)[1] != shape(key)[1]:
        raise mo.Unknown("it is not in float32, caps its scores, or shares keys between heads")
    if build.context.must_be_exact(block.value_matmul.output):
        raise mo.Unknown("its result goes on to be rounded or compared")
    if scores.mask is None:
        return None
    mask = build.reshape(scores.mask, padded_shape(scores.mask, 4), near)
    return expanded(build, mask, (shape(query)[2], shape(key)[2]), near)


def _by_head(build: mo.Builder, block: mo.AttentionBlock, scores: Scores, joined: mo.Data, heads: int) -> mo.Data:
    """The result with its heads split. The Transpose cancels with the one by which the source joins them."""
    batch, tokens, width = shape(joined)
    result = build.reshape(joined, (batch, tokens, heads, fixed(width) // heads))
    if block.is_guarded and scores.mask:  # a query that sees no key gets zeros in the source, and NaN from these ops
        row_max = build.ReduceMax(build.reshape(scores.mask, padded_shape(scores.mask, 4)), [3], keepdims=1)
        sees_nothing = build.Less(build.Transpose(row_max, perm=SWAP_HEADS_AND_TOKENS), np.finfo(np.float32).min)
        result = build.Where(sees_nothing, 0.0, result)
    return build.Transpose(result, perm=SWAP_HEADS_AND_TOKENS)


class _Projection(NamedTuple):
    """input @ weights + bias, with the columns of each head side by side."""

    input: mo.Data
    weights: Array
    bias: Array
    is_batch_first: bool  # else the input's rows are in the order [tokens, batch]


def _projection(operand: mo.Data) -> _Projection:
    moves = Moves(operand)
    source, weights, bias = _linear_layer(moves.source)
    rows, columns = np.divmod(moves.indices(), len(bias))
    batch, _, tokens, _ = rows.shape
    counted = np.arange(batch * tokens)
    is_batch_first = bool((rows == counted.reshape(batch, 1, tokens, 1)).all())
    is_tokens_first = bool((rows == counted.reshape(tokens, batch).T[:, None, :, None]).all())
    takes_every_row = np.prod(moves.sizes(shape(moves.source)[:-1])) == len(counted) > 0
    if not (takes_every_row and (is_batch_first or is_tokens_first) and (columns == columns[:1, :, :1]).all()):
        raise mo.Unknown("its heads are not just columns of a projection")
    taken = columns[0, :, 0].ravel()
    return _Projection(source, weights[:, taken], bias[taken], is_batch_first)


def _linear_layer(data: mo.Data) -> tuple[mo.Data, Array, Array]:
    """The input, weights and bias of the MatMul or Gemm that makes `data`."""
    bias = None
    if add := data.made_by("Add"):
        data, bias = add.inputs if add.inputs[1].is_constant else add.inputs[::-1]
    layer = data.made_by("MatMul", "Gemm")
    if layer is None or layer.inputs[1].rank != 2 or layer.get("transA") or (bias and layer.input(2)):
        raise mo.Unknown("its queries, keys and values do not come straight from linear layers")
    weights = array_of(layer.inputs[1])
    if layer.get("transB"):
        weights = weights.T
    width = weights.shape[1]
    bias = bias or layer.input(2)
    offsets = array_of(bias) if bias else np.zeros(width, np.float32)
    if layer.get("alpha", 1) != 1 or layer.get("beta", 1) != 1 or not offsets.shape[-1:] == (offsets.size,) == (width,):
        raise mo.Unknown("a projection is scaled, or its bias is not one number for each column")
    return layer.inputs[0], weights, offsets.ravel()
