"""Attention, which holds its own projections, and MultiHeadAttention. Both become one standard Attention."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import mo

from ..common import fixed, shape
from .heads import merge_heads, split_heads
from .helpers import HALF_PRECISIONS, contrib_op, input_dim, input_shape, is_output_used, positive_attribute, refuse_if
from .masks import score_bias

_SCORES_WITH_BIAS = 2  # as a `qk_matmul_output_mode`


def _attend(
    op: mo.Op,
    build: mo.Builder,
    projected: Sequence[mo.Data],
    past: Sequence[mo.Data],
    mask: mo.Data | None,
    bias: mo.Data | None,
) -> list[mo.Data | None]:
    """The result, the keys and values with their past, and the scores if they are read."""
    query, key, value = (split_heads(build, x, op["num_heads"]) for x in projected)
    keys, values = key, value
    if past:
        keys = build.Concat(past[0], key, axis=2)
        values = build.Concat(past[1], value, axis=2)
    # Runtimes agree on `is_causal` only for square scores with no other mask. Elsewhere the mask is written out.
    is_plain = shape(query)[2] == shape(key)[2] and mask is None and bias is None
    is_causal = op.get("unidirectional", 0) == 1
    added = score_bias(op, build, query, keys, mask, bias, key if is_causal and not is_plain else None)
    settings = {"scale": op.get("scale") or None, "is_causal": 1 if is_causal and is_plain else None}
    if is_output_used(op, 3):
        refuse_if(is_causal or mask, "its scores are read, and it hides some of them (qk)")
        result, *_, scores = build.op_with_outputs(
            "Attention", 4, query, keys, values, added, qk_matmul_output_mode=_SCORES_WITH_BIAS, **settings
        )
        return [merge_heads(build, result), keys, values, scores]
    if past:
        result, keys, values = build.op_with_outputs("Attention", 3, query, key, value, added, *past, **settings)
    else:
        result = build.Attention(query, key, value, added, **settings)
    return [merge_heads(build, result), keys, values, None]


def _equate_mask_dims(op: mo.Op, mask: int, bias: int | None, sizes: mo.Shape) -> None:
    """Note which sizes of the mask and the bias must be those of the scores, which are [batch, queries, keys]."""
    if op.input(mask) and op.inputs[mask].rank == 3:
        for pair in zip(shape(op.inputs[mask]), sizes, strict=True):
            mo.common_size(op, *pair)
    if bias is not None and op.input(bias) and op.inputs[bias].shape:
        for pair in zip(input_shape(op, bias, 4)[2:], sizes[1:], strict=True):
            mo.common_size(op, *pair)


def _key_lengths(mask: int, keys: int) -> Callable[[mo.Op], tuple[mo.Dim, mo.Dim]]:
    """A mask of one axis holds each sample's length. Any other holds zeros and ones."""
    return lambda op: (1, input_dim(op, keys, 1)) if len(shape(op.inputs[mask])) == 1 else (0, 1)


# Attention(input, weights, bias, mask, past, attention bias, past length)


def _qkv_hidden_sizes(op: mo.Op) -> Sequence[mo.Dim]:
    """Of the queries, the keys and the values."""
    return op.get("qkv_hidden_sizes") or [input_shape(op, 1, 2)[1] // 3] * 3


def _attention_shapes(op: mo.Op, mask: int, past: int, bias: int | None) -> list[Any]:
    batch, tokens, hidden = input_shape(op, 0, 3)
    heads = positive_attribute(op, "num_heads")
    mo.common_size(op, hidden, input_shape(op, 1, 2)[0])
    total: mo.Dim = 0
    if op.input(past):
        total = input_shape(op, past, 5)[3]
        batch = mo.common_size(op, batch, input_shape(op, past, 5)[1])
    if not op.get("past_present_share_buffer"):
        total += tokens
        _equate_mask_dims(op, mask, bias, (batch, tokens, total))
    return [(batch, tokens, _qkv_hidden_sizes(op)[2]), (2, batch, heads, total, _qkv_hidden_sizes(op)[1] // heads)]


def _attention(op: mo.Op, build: mo.Builder) -> list[mo.Data | None]:
    refuse_if(op.get("past_present_share_buffer"), "its past and present share a buffer (past_present_share_buffer)")
    refuse_if(op.get("do_rotary"), "it rotates its queries and keys itself (do_rotary)")
    joined = build.add_bias(build.MatMul(*op.inputs[:2]), op.input(2))
    projected = build.split(joined, list(map(fixed, _qkv_hidden_sizes(op))), 2)
    past = [build.Gather(op.inputs[4], index, axis=0) for index in (0, 1)] if op.input(4) else []
    result, keys, values, _ = _attend(op, build, projected, past, op.input(3), op.input(5))
    if not is_output_used(op, 1):
        return [result]
    return [result, build.Concat(build.Unsqueeze(keys, [0]), build.Unsqueeze(values, [0]), axis=0)]


def _attention_multiply_adds(op: mo.Op, past: int) -> mo.Shape:
    batch, tokens, hidden = input_shape(op, 0, 3)
    queries, keys, values = _qkv_hidden_sizes(op)
    total = tokens + (input_shape(op, past, 5)[3] if op.input(past) else 0)
    return batch, tokens, hidden * (queries + keys + values) + total * (keys + values)


attention = contrib_op(
    "Attention",
    multiply_adds=lambda op: _attention_multiply_adds(op, past=4),
    shape=lambda op: _attention_shapes(op, mask=3, past=4, bias=5),
    decompose=_attention,
    index_operands={3: _key_lengths(3, 0)},
    traits=["weighted"],
    precisions=HALF_PRECISIONS,
)
quantized_attention = contrib_op(
    "QAttention",
    multiply_adds=lambda op: _attention_multiply_adds(op, past=8),
    shape=lambda op: _attention_shapes(op, mask=5, past=8, bias=None),
    dtype=lambda op: [op.inputs[2].dtype] * 2,
    index_operands={5: _key_lengths(5, 0)},
)


# MultiHeadAttention(query, key, value, bias, mask, attention bias, past key, past value, past length, indirection)


def _key_and_value_sizes(op: mo.Op) -> tuple[mo.Dim, mo.Dim, mo.Dim, mo.Dim]:
    """The batch, the number of keys, and the head sizes of keys and of values."""
    if op.input(2) is None:  # packed with the queries or with each other: [batch, tokens, heads, 3 or 2, head size]
        batch, tokens, _, _, size = input_shape(op, 1 if op.input(1) else 0, 5)
        return batch, tokens, size, size
    key = input_shape(op, 1, 3, 4)
    value = input_shape(op, 2, len(key))
    heads = op["num_heads"] if len(key) == 3 else 1
    batch = mo.common_size(op, key[0], value[0])
    tokens = mo.common_size(op, key[-2], value[-2])
    return batch, tokens, key[-1] // heads, value[-1] // heads


def _multi_head_shapes(op: mo.Op) -> list[Any]:
    query = input_shape(op, 0, 3, 5)
    heads = positive_attribute(op, "num_heads")
    batch, total, key_size, value_size = _key_and_value_sizes(op)
    batch = mo.common_size(op, query[0], batch)
    queries = query[1]
    if op.input(6):
        refuse_if(op.input(1) and op.inputs[1].rank == 4, "it has a past as well as keys that come by head")
        past_key = input_shape(op, 6, 4)
        past_value = input_shape(op, 7, 4)
        earlier = mo.common_size(op, past_key[2], past_value[2])
        total = earlier if op.input(8) else earlier + total
    if not op.input(8):
        _equate_mask_dims(op, 4, 5, (batch, queries, total))
    caches = [(batch, heads, total, size) for size in (key_size, value_size)]
    return [(batch, queries, heads * value_size), *caches, None if op.input(8) else (batch, heads, queries, total)]


def _unpack_qkv(build: mo.Builder, packed: mo.Data) -> list[mo.Data]:
    _, _, heads, parts, size = shape(packed)
    return [build.Reshape(build.Gather(packed, at, axis=3), [0, 0, fixed(heads * size)]) for at in range(fixed(parts))]


def _multi_head_attention(op: mo.Op, build: mo.Builder) -> list[mo.Data | None]:
    refuse_if(
        op.input(8) or op.input(9), "its past and present share a buffer (past_sequence_length, cache_indirection)"
    )
    projected = []
    for x in op.inputs[:3]:
        if x:
            projected += _unpack_qkv(build, x) if x.rank == 5 else [x]
    if bias := op.input(3):
        sizes = _key_and_value_sizes(op)[2:]
        parts = build.split(bias, [op["num_heads"] * fixed(sizes[at]) for at in (0, 0, 1)], 0)
        # Keys and values that come by head are from an earlier step, which added their bias.
        projected = [x if x.rank == 4 else build.Add(x, part) for x, part in zip(projected, parts, strict=True)]
    past = op.inputs[6:8] if op.input(6) else ()
    has_present = is_output_used(op, 1) or any(data.name for data in op.outputs[1:2])
    refuse_if(past and not has_present, "it has a past but no present, which its kernel needs")
    return _attend(op, build, projected, past, op.input(4), op.input(5))


def _multi_head_multiply_adds(op: mo.Op) -> mo.Shape:
    batch, keys, key_size, value_size = _key_and_value_sizes(op)
    past = input_shape(op, 6, 4)[2] if op.input(6) else 0
    return batch, op["num_heads"], input_dim(op, 0, 1), past + keys, key_size + value_size


multi_head_attention = contrib_op(
    "MultiHeadAttention",
    shape=_multi_head_shapes,
    decompose=_multi_head_attention,
    multiply_adds=_multi_head_multiply_adds,
    index_operands={4: _key_lengths(4, 1)},
    traits=["bounded"],
    precisions=HALF_PRECISIONS,
)
