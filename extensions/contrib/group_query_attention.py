"""GroupQueryAttention, as a write to the cache and then a standard Attention over all of the cache.

Each sample has its own length, and the cache may be a buffer with unused slots. So the new keys go where the sample's
earlier ones end, which need not be the end of the past.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import mo

from ..common import fixed, is_half, shape
from .heads import merge_heads, split_heads
from .helpers import (
    HALF_PRECISIONS,
    arange,
    axis_size,
    contrib_op,
    input_dim,
    input_shape,
    is_output_used,
    positive_attribute,
    refuse_if,
    row_range,
    sizes,
)
from .masks import without_lowest
from .rotary import rotated

(QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, LAST_POSITIONS, TOTAL, COSINES, SINES, POSITIONS, BIAS, SINKS) = range(12)
KEY_SCALE, VALUE_SCALE, QUERY_NORM, KEY_NORM, QUERY_LENGTHS = range(12, 17)


def _head_size(op: mo.Op) -> mo.Dim:
    packed = 0 if op.input(KEY) else 2 * positive_attribute(op, "kv_num_heads")
    return input_shape(op, QUERY, 3)[2] // (positive_attribute(op, "num_heads") + packed)


def _shapes(op: mo.Op) -> list[Any]:
    batch, tokens, _ = input_shape(op, QUERY, 3)
    size = _head_size(op)
    total = None
    if op.input(TOTAL) and (known_total := op.inputs[TOTAL].as_dims or op.inputs[TOTAL].ints):
        total = known_total[0]
    cached_size = size
    if op.input(PAST_KEY):
        key = input_shape(op, PAST_KEY, 4)
        value = input_shape(op, PAST_VALUE, 4)
        batch = mo.common_size(op, batch, key[0], value[0])
        past_length = mo.common_size(op, key[2], value[2])
        total = past_length if op.get("sliding_window_cache") else _present_length(total, past_length, tokens)
        cached_size = key[3]
    cache = batch, positive_attribute(op, "kv_num_heads"), total, cached_size
    return [(batch, tokens, op["num_heads"] * size), cache, cache, None]


def _present_length(total: mo.Dim | None, past_length: mo.Dim, tokens: mo.Dim) -> mo.Dim | None:
    if isinstance(total, int) and isinstance(past_length, int):
        return max(total, past_length)
    return total if total in (past_length, past_length + tokens) else None


def _types(op: mo.Op) -> list[Any]:
    query = op.inputs[QUERY].dtype
    cache = (op.input(PAST_KEY) or op.inputs[QUERY]).dtype
    return [query, cache, cache, query]


def _decompose(op: mo.Op, build: mo.Builder) -> list[mo.Data]:
    _refuse_variants(op)
    query, key, value = _query_key_value(op, build)
    lengths, total = (build.cast(op.inputs[at], np.int64) for at in (LAST_POSITIONS, TOTAL))
    lengths = build.Add(build.Reshape(lengths, [-1, 1]), 1)
    total = build.reshape(total, ())
    tokens = axis_size(build, query, 2)
    is_first = build.Equal(tokens, total)  # the first prompt has no past, however much of it is padding
    starts = build.Where(is_first, 0, build.Sub(lengths, tokens))
    positions = build.Add(starts, arange(build, tokens))
    if op.get("do_rotary") == 1:
        query, key = _rotated(op, build, query, key, positions, is_first)
    if past := op.input(PAST_KEY):
        slots = arange(build, build.Max(total, axis_size(build, past, 2)))
        new = axis_size(build, key, 2)
        if shape(key)[2] != shape(query)[2]:  # a layer that shares another's cache brings no keys
            starts = build.Where(build.Equal(new, 0), lengths, starts)
        rows = _cache_rows(build, past, slots, starts, new)
        key = _updated_cache(build, past, key, rows)
        value = _updated_cache(build, op.inputs[PAST_VALUE], value, rows)
    else:
        slots = arange(build, axis_size(build, key, 2))
    mask = _visible_slots(op, build, slots, positions, lengths)
    return [merge_heads(build, _attended(op, build, query, key, value, mask)), key, value]


def _refuse_variants(op: mo.Op) -> None:
    is_quantized = any(op.get(name, "NONE") != "NONE" for name in ("k_quant_type", "v_quant_type"))
    refuse_if(is_quantized or op.input(KEY_SCALE), "its cache is quantized (k_quant_type, v_quant_type)")
    refuse_if(op.get("sliding_window_cache"), "its cache holds only a window (sliding_window_cache)")
    refuse_if(op.input(QUERY_LENGTHS), "its queries come in padded chunks (query_seqlens)")
    refuse_if(is_output_used(op, 3), "its scores are read (qk_output)")


def _query_key_value(op: mo.Op, build: mo.Builder) -> list[mo.Data]:
    """The queries, keys and values, after their norms."""
    heads = op["num_heads"], op["kv_num_heads"], op["kv_num_heads"]
    widths = [each * fixed(_head_size(op)) for each in heads]
    parts = op.inputs[:3] if op.input(KEY) else build.split(op.inputs[QUERY], widths, 2)
    results = [split_heads(build, x, each) for x, each in zip(parts, heads, strict=True)]
    for at, (scale, name) in enumerate([(QUERY_NORM, "q_norm_epsilon"), (KEY_NORM, "k_norm_epsilon")]):
        if op.input(scale):
            epsilon = op.get(name, op.get("qk_norm_epsilon", 1e-6))
            results[at] = build.RMSNormalization(results[at], op.inputs[scale], epsilon=epsilon)
    return results


def _rotated(
    op: mo.Op, build: mo.Builder, query: mo.Data, key: mo.Data, positions: mo.Data, is_first: mo.Data
) -> tuple[mo.Data, mo.Data]:
    if given := op.input(POSITIONS):  # for the first prompt, only the first of them counts
        first = build.Slice(given, [0, 0], [1, 1], [0, 1])
        positions = build.Where(is_first, build.Add(positions, first), given)
    tables = op.inputs[COSINES : SINES + 1]
    interleaved = int(op.get("rotary_interleaved") == 1)
    rotary_dim = 2 * fixed(input_dim(op, COSINES, 1))
    keys = shape(key)[2]
    of_keys = positions if keys == shape(query)[2] else build.Slice(positions, [0], sizes(build, [keys], key), [1])
    query = rotated(build, query, positions, tables, interleaved, rotary_dim)
    return query, key if keys == 0 else rotated(build, key, of_keys, tables, interleaved, rotary_dim)


def _cache_rows(build: mo.Builder, past: mo.Data, slots: mo.Data, starts: mo.Data, new: mo.Data) -> mo.Data:
    """For each sample, head and slot of the present, the row that `_updated_cache` fills it from."""
    past_length = axis_size(build, past, 2)
    heads = fixed(shape(past)[1])
    newer = build.Add(build.Min(build.Sub(slots, starts), new), past_length)
    within_head = build.Where(build.Less(slots, starts), build.Min(slots, past_length), newer)
    head_numbers = build.Reshape(arange(build, build.Mul(axis_size(build, past, 0), heads)), [-1, heads, 1])
    first_rows = build.Mul(head_numbers, build.Add(build.Add(past_length, new), 1))
    return build.Add(first_rows, build.Unsqueeze(within_head, [1]))


def _updated_cache(build: mo.Builder, past: mo.Data, new: mo.Data, rows: mo.Data) -> mo.Data:
    """The present cache. Each head's slots are gathered from its past rows, its new rows and one row of zeros."""
    batch, heads, _, size = shape(past)
    zeros = build.Expand(build.constant(0, mo.known_dtype(new)), sizes(build, [batch, heads, 1, size], past))
    rows_to_pick_from = build.Reshape(build.Concat(past, new, zeros, axis=2), [-1, fixed(shape(new)[3])])
    return build.Gather(rows_to_pick_from, rows, axis=0)


def _visible_slots(op: mo.Op, build: mo.Builder, slots: mo.Data, positions: mo.Data, lengths: mo.Data) -> mo.Data:
    """As [batch, 1, queries, slots]."""
    last = build.Sub(lengths, 1)
    last = build.Min(positions, last) if op.get("causal", 1) else build.Expand(last, build.Shape(positions))
    seen = build.LessOrEqual(slots, build.Unsqueeze(last, [1, 3]))
    if (window := op.get("local_window_size", -1)) >= 0:
        end = positions if _uses_main_kernel(op) else last
        seen = build.And(seen, build.Greater(slots, build.Unsqueeze(build.Sub(end, window), [1, 3])))
    return seen


def _has_sink(op: mo.Op) -> bool:
    return op.input(SINKS) is not None or op.get("smooth_softmax") == 1


def _uses_main_kernel(op: mo.Op) -> bool:
    """ONNX Runtime has one kernel for this case and one for the others. They differ only in the rows of padding."""
    return not (_has_sink(op) or op.get("softcap") or is_half(op.inputs[QUERY]))


def _attended(op: mo.Op, build: mo.Builder, query: mo.Data, key: mo.Data, value: mo.Data, mask: mo.Data) -> mo.Data:
    has_sink = _has_sink(op)
    kind = mo.known_dtype(query)
    if op.input(BIAS) or has_sink:
        if bias := op.input(BIAS):
            bias = _bias_by_slot(build, without_lowest(build, bias, _uses_main_kernel(op)), mask)
        else:
            bias = build.constant(0, kind)
        mask = build.Where(mask, bias, build.constant(-np.inf, kind))
    if has_sink:  # one more key, whose score is the sink and whose value is zero
        key = build.Pad(key, [0, 0, 0, 0, 0, 0, 1, 0])
        value = build.Pad(value, [0, 0, 0, 0, 0, 0, 1, 0])
        mask = build.Pad(mask, [0, 0, 0, 0, 0, 0, 0, 1])
    if sinks := op.input(SINKS):
        width = axis_size(build, mask, 3)
        mask = build.Where(
            build.Equal(arange(build, width), build.Sub(width, 1)), build.Reshape(sinks, [-1, 1, 1]), mask
        )
    softcap = max(op.get("softcap", 0.0), 0.0)
    return build.Attention(query, key, value, mask, scale=op.get("scale") or None, softcap=softcap or None)


def _bias_by_slot(build: mo.Builder, bias: mo.Data, mask: mo.Data) -> mo.Data:
    """The bias has a column for each token so far, and the mask one for each slot of the cache."""
    if shape(bias)[3] == shape(mask)[3]:
        return bias
    last = build.Sub(axis_size(build, bias, 3), 1)
    return build.Gather(bias, build.Min(arange(build, axis_size(build, mask, 3)), last), axis=3)


def _total_length(op: mo.Op) -> mo.Dim:
    return input_dim(op, QUERY, 1) + (input_dim(op, PAST_KEY, 2) if op.input(PAST_KEY) else 0)


def _multiply_adds(op: mo.Op) -> mo.Shape:
    """Of every query with every key, as for a standard Attention, though the kernel skips the later keys."""
    return *input_shape(op, QUERY, 3)[:2], op["num_heads"], _total_length(op), 2 * _head_size(op)


group_query_attention = contrib_op(
    "GroupQueryAttention",
    shape=_shapes,
    dtype=_types,
    decompose=_decompose,
    multiply_adds=_multiply_adds,
    index_operands={
        LAST_POSITIONS: lambda op: (_total_length(op) - 1, _total_length(op) - 1),
        TOTAL: lambda op: (_total_length(op), _total_length(op)),
        POSITIONS: row_range(COSINES),
    },
    float32_operands=[KEY_SCALE, VALUE_SCALE],
    traits=["bounded"],
    precisions=HALF_PRECISIONS,
)
