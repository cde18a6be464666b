"""GroupQueryAttention, as a write to the cache and then a standard Attention over all of the cache.

Each sample has its own length, and the cache may be a buffer with room to spare. So the new keys go where the sample's
earlier ones end, which need not be the end of the past.
"""

from __future__ import annotations

from typing import Any

import numpy as np

import mo

from ..common import fixed, is_half, shape
from .heads import by_head, by_token
from .masks import without_lowest
from .pieces import HALVES, axis_size, contrib_op, count, iota, is_read, operand, refuse, rows_of, size_of, sizes
from .rotary import rotated

(QUERY, KEY, VALUE, PAST_KEY, PAST_VALUE, LAST_POSITIONS, TOTAL, COSINES, SINES, POSITIONS, BIAS, SINKS) = range(12)
KEY_SCALE, VALUE_SCALE, QUERY_NORM, KEY_NORM, QUERY_LENGTHS = range(12, 17)


def _head_size(op: mo.Op) -> mo.Dim:
    packed = 0 if op.input(KEY) else 2 * count(op, "kv_num_heads")
    return operand(op, QUERY, 3)[2] // (count(op, "num_heads") + packed)


def _shapes(op: mo.Op) -> list[Any]:
    (batch, tokens, _), size = operand(op, QUERY, 3), _head_size(op)
    total = (op.inputs[TOTAL].as_dims or op.inputs[TOTAL].ints or [None])[0] if op.input(TOTAL) else None
    cached_size = size
    if op.input(PAST_KEY):
        key, value = operand(op, PAST_KEY, 4), operand(op, PAST_VALUE, 4)
        batch, room = mo.common_size(op, batch, key[0], value[0]), mo.common_size(op, key[2], value[2])
        total, cached_size = room if op.get("sliding_window_cache") else _longer(total, room, tokens), key[3]
    cache = batch, count(op, "kv_num_heads"), total, cached_size
    return [(batch, tokens, op["num_heads"] * size), cache, cache, None]


def _longer(total: mo.Dim | None, room: mo.Dim, tokens: mo.Dim) -> mo.Dim | None:
    if isinstance(total, int) and isinstance(room, int):
        return max(total, room)
    return total if total in (room, room + tokens) else None


def _types(op: mo.Op) -> list[Any]:
    query, cache = op.inputs[QUERY].dtype, (op.input(PAST_KEY) or op.inputs[QUERY]).dtype
    return [query, cache, cache, query]


def _decompose(op: mo.Op, build: mo.Builder) -> list[mo.Data]:
    _refuse_variants(op)
    query, key, value = _by_head(op, build)
    lengths, total = (build.cast(op.inputs[at], np.int64) for at in (LAST_POSITIONS, TOTAL))
    lengths, total = build.Add(build.Reshape(lengths, [-1, 1]), 1), build.reshape(total, ())
    tokens = axis_size(build, query, 2)
    is_first = build.Equal(tokens, total)  # the first prompt has no past, however much of it is padding
    starts = build.Where(is_first, 0, build.Sub(lengths, tokens))
    positions = build.Add(starts, iota(build, tokens))
    if op.get("do_rotary") == 1:
        query, key = _rotated(op, build, query, key, positions, is_first)
    if past := op.input(PAST_KEY):
        slots, new = iota(build, build.Max(total, axis_size(build, past, 2))), axis_size(build, key, 2)
        if shape(key)[2] != shape(query)[2]:  # a layer that shares another's cache brings no keys
            starts = build.Where(build.Equal(new, 0), lengths, starts)
        rows = _cache_rows(build, past, slots, starts, new)
        key, value = _cached(build, past, key, rows), _cached(build, op.inputs[PAST_VALUE], value, rows)
    else:
        slots = iota(build, axis_size(build, key, 2))
    mask = _is_seen(op, build, slots, positions, lengths)
    return [by_token(build, _attended(op, build, query, key, value, mask)), key, value]


def _refuse_variants(op: mo.Op) -> None:
    is_quantized = any(op.get(name, "NONE") != "NONE" for name in ("k_quant_type", "v_quant_type"))
    refuse(is_quantized or op.input(KEY_SCALE), "its cache is quantized (k_quant_type, v_quant_type)")
    refuse(op.get("sliding_window_cache"), "its cache holds only a window (sliding_window_cache)")
    refuse(op.input(QUERY_LENGTHS), "its queries come in padded chunks (query_seqlens)")
    refuse(is_read(op, 3), "its scores are read (qk_output)")


def _by_head(op: mo.Op, build: mo.Builder) -> list[mo.Data]:
    """The queries, keys and values, after their norms."""
    heads = op["num_heads"], op["kv_num_heads"], op["kv_num_heads"]
    widths = [each * fixed(_head_size(op)) for each in heads]
    parts = op.inputs[:3] if op.input(KEY) else build.split(op.inputs[QUERY], widths, 2)
    results = [by_head(build, x, each) for x, each in zip(parts, heads, strict=True)]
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
    tables, interleaved = op.inputs[COSINES : SINES + 1], int(op.get("rotary_interleaved") == 1)
    turned, keys = 2 * fixed(size_of(op, COSINES, 1)), shape(key)[2]
    of_keys = positions if keys == shape(query)[2] else build.Slice(positions, [0], sizes(build, [keys], key), [1])
    query = rotated(build, query, positions, tables, interleaved, turned)
    return query, key if keys == 0 else rotated(build, key, of_keys, tables, interleaved, turned)


def _cache_rows(build: mo.Builder, past: mo.Data, slots: mo.Data, starts: mo.Data, new: mo.Data) -> mo.Data:
    """For each sample, head and slot of the present, the row that `_cached` fills it from."""
    room, heads = axis_size(build, past, 2), fixed(shape(past)[1])
    newer = build.Add(build.Min(build.Sub(slots, starts), new), room)
    within_head = build.Where(build.Less(slots, starts), build.Min(slots, room), newer)
    head_numbers = build.Reshape(iota(build, build.Mul(axis_size(build, past, 0), heads)), [-1, heads, 1])
    first_rows = build.Mul(head_numbers, build.Add(build.Add(room, new), 1))
    return build.Add(first_rows, build.Unsqueeze(within_head, [1]))


def _cached(build: mo.Builder, past: mo.Data, new: mo.Data, rows: mo.Data) -> mo.Data:
    """Each head offers its past rows, its new ones, and one of zeros for the slots that are left."""
    batch, heads, _, size = shape(past)
    zeros = build.Expand(build.constant(0, mo.known_dtype(new)), sizes(build, [batch, heads, 1, size], past))
    offered = build.Reshape(build.Concat(past, new, zeros, axis=2), [-1, fixed(shape(new)[3])])
    return build.Gather(offered, rows, axis=0)


def _is_seen(op: mo.Op, build: mo.Builder, slots: mo.Data, positions: mo.Data, lengths: mo.Data) -> mo.Data:
    """As [batch, 1, queries, slots]."""
    last = build.Sub(lengths, 1)
    last = build.Min(positions, last) if op.get("causal", 1) else build.Expand(last, build.Shape(positions))
    seen = build.LessOrEqual(slots, build.Unsqueeze(last, [1, 3]))
    if (window := op.get("local_window_size", -1)) >= 0:
        end = positions if _is_usual(op) else last
        seen = build.And(seen, build.Greater(slots, build.Unsqueeze(build.Sub(end, window), [1, 3])))
    return seen


def _has_sink(op: mo.Op) -> bool:
    return op.input(SINKS) is not None or op.get("smooth_softmax") == 1


def _is_usual(op: mo.Op) -> bool:
    """ONNX Runtime has one kernel for this case and one for the others. They differ only in the rows of padding."""
    return not (_has_sink(op) or op.get("softcap") or is_half(op.inputs[QUERY]))


def _attended(op: mo.Op, build: mo.Builder, query: mo.Data, key: mo.Data, value: mo.Data, mask: mo.Data) -> mo.Data:
    has_sink, kind = _has_sink(op), mo.known_dtype(query)
    if op.input(BIAS) or has_sink:
        bias = op.input(BIAS) and _fitted(build, without_lowest(build, op.inputs[BIAS], _is_usual(op)), mask)
        mask = build.Where(mask, bias or build.constant(0, kind), build.constant(-np.inf, kind))
    if has_sink:  # one more key, whose score is the sink and whose value is zero
        key, value, mask = (
            build.Pad(x, np.eye(8, dtype=np.int64)[end]) for x, end in ((key, 6), (value, 6), (mask, 7))
        )
    if sinks := op.input(SINKS):
        width = axis_size(build, mask, 3)
        mask = build.Where(build.Equal(iota(build, width), build.Sub(width, 1)), build.Reshape(sinks, [-1, 1, 1]), mask)
    softcap = max(op.get("softcap", 0.0), 0.0)
    return build.Attention(query, key, value, mask, scale=op.get("scale") or None, softcap=softcap or None)


def _fitted(build: mo.Builder, bias: mo.Data, mask: mo.Data) -> mo.Data:
    """The bias has a column for each token so far, and the mask one for each slot of the cache."""
    if shape(bias)[3] == shape(mask)[3]:
        return bias
    last = build.Sub(axis_size(build, bias, 3), 1)
    return build.Gather(bias, build.Min(iota(build, axis_size(build, mask, 3)), last), axis=3)


def _total_length(op: mo.Op) -> mo.Dim:
    return size_of(op, QUERY, 1) + (size_of(op, PAST_KEY, 2) if op.input(PAST_KEY) else 0)


group_query_attention = contrib_op(
    "GroupQueryAttention",
    shape=_shapes,
    dtype=_types,
    decompose=_decompose,
    index_operands={
        LAST_POSITIONS: lambda op: (_total_length(op) - 1, _total_length(op) - 1),
        TOTAL: lambda op: (_total_length(op), _total_length(op)),
        POSITIONS: rows_of(COSINES),
    },
    float32_operands=[KEY_SCALE, VALUE_SCALE],
    traits=["bounded"],
    precisions=HALVES,
)
