"""Attention and rotary embedding as their layers take them, or else attention in the form that TensorRT fuses."""

from __future__ import annotations

from mo.back.tensorrt.converters.attention import fusible_head_size, needs_no_mask, objection_to_layer
from mo.back.tensorrt.lowering.fusible_attention import without_nan, zero_padded
from mo.back.tensorrt.support import lowering_of, obstacle
from mo.export.lowering import attention as decomposed
from mo.export.lowering.pieces import cast, dtype, fixed_dim, least_value, lowest, part
from mo.graph import Data, Op, dtypes
from mo.ops.operands import shape
from mo.transform import Builder

_SWAMPS_ANY_SCORE = -(2.0**27)  # float32 has steps of 16 from here on


@lowering_of("Attention")
def _attention(op: Op, build: Builder) -> list[Data] | None:
    if any(data.user_count for data in op.outputs[3:]):
        return None
    query, key, value = decomposed.attention_operands(op, build)
    results = None
    if build.context.target_has("Attention") and objection_to_layer(op, query, key, value) is None:
        results = _for_layer(op, build, query, key, value)
    if results is None:
        results = _written_out(op, build, query, key, value), key, value
    result, key, value = results
    return [decomposed.packed_like(build, result, op.inputs[0]), key, value]


def _written_out(op: Op, build: Builder, query: Data, key: Data, value: Data) -> Data:
    """TensorRT fuses the guard that PyTorch exports and no other, and that one only with no Cast beside it."""
    scores = decomposed.attention_scores(op, build, query, key)
    mask = decomposed.whole_mask(op, build, query, key)
    is_guarded = decomposed.may_hide_a_row(op)
    if is_guarded:
        scores, mask = _in_one_type(build, scores, mask)
    elif (
        mask is not None
        and dtype(mask).bits > dtype(scores).bits
        and (selected := _masked_by_where(build, scores, mask))
    ):
        scores, mask = selected, None
    weights = cast(build, build.Softmax(decomposed.masked(build, scores, mask), axis=-1), dtype(query))
    if is_guarded:
        weights = without_nan(build, weights)
    return build.MatMul(weights, decomposed.for_each_head(build, value, query))


def _masked_by_where(build: Builder, scores: Data, mask: Data) -> Data | None:
    """A mask that adds either nothing or what swamps any score needs only its condition, at a quarter of the bytes."""
    if (where := mask.made_by("Where")) is None or where.inputs[0].shape != mask.shape:
        return None
    sides = [side.uniform_value for side in where.inputs[1:]]
    if 0 not in sides or not any(side is not None and side < _SWAMPS_ANY_SCORE for side in sides):
        return None
    return build.Where(where.inputs[0], *(scores if side == 0 else lowest(dtype(scores)) for side in sides))


def _for_layer(op: Op, build: Builder, query: Data, key: Data, value: Data) -> tuple[Data, Data, Data] | None:
    """The result and the present keys and values, from an Attention that the layer takes, if there is one."""
    scale = decomposed.attention_scale(op, query)
    value_size = fixed_dim(shape(value)[3])
    padded_size = fusible_head_size(query, value) or value_size
    if op["is_causal"] and op.input(4) and needs_no_mask(op) and padded_size == value_size == shape(query)[3]:
        new = [decomposed.by_head(build, x, op.get("kv_num_heads")) for x in op.inputs[1:3]]
        result, key, value = build.op_with_outputs(
            "Attention", 3, query, *new, None, *op.inputs[4:6], scale=scale, is_causal=1
        )
    else:
        is_causal = op["is_causal"] if needs_no_mask(op) and not op.input(4) else 0
        query, mask = _in_one_type(build, query, None if is_causal else decomposed.whole_mask(op, build, query, key))
        operands = [zero_padded(build, x, -1, padded_size) for x in (query, key, value)]
        result = build.Attention(*operands, mask, scale=scale, is_causal=is_causal)
    if result.producer is None or obstacle(result.producer):
        return None
    if padded_size != value_size:
        result = part(build, result, -1, 0, value_size)
    return result, key, value


def _in_one_type(build: Builder, rows: Data, mask: Data | None) -> tuple[Data, Data | None]:
    """Queries or scores, and a mask of their type that gives the same weights, though that type cannot hold this one.

    Softmax ignores what is taken from a whole row. Where even a row's greatest entry swamps the scores, the keys that
    have it get even shares, as they do from a row of zeros.
    """
    if mask is None or mask.dtype is dtypes.BOOL:
        return rows, mask
    if dtype(mask).bits > dtype(rows).bits:
        peaks = build.Max(build.ReduceMax(mask, [-1]), lowest(dtype(mask)))  # a row of -inf stays one
        if least_value(mask) < _SWAMPS_ANY_SCORE:
            rows = build.Where(build.Less(peaks, _SWAMPS_ANY_SCORE), 0, rows)
        mask = build.Sub(mask, peaks)
    return rows, cast(build, mask, dtype(rows))


@lowering_of("RotaryEmbedding")
def _rotary_embedding(op: Op, build: Builder) -> Data | None:
    x = op.inputs[0]
    (result,) = build.copy(op, [decomposed.by_head(build, x, op.get("num_heads")), *op.inputs[1:]], num_heads=None)
    return None if result.producer is None or obstacle(result.producer) else decomposed.packed_like(build, result, x)
