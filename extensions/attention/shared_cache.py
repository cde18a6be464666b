"""A decoder's attention as ONNX Runtime's GroupQueryAttention, which can write new tokens into the past's own buffer.

The op knows only right padding, so it is told that every row is full, and gets the source's whole mask as a bias. What
it does by itself is to hide the future, so the mask must be shown to do that too.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

import mo

from ..common import fixed, is_boolean, is_single, padded_shape, shape
from ..contrib.heads import merge_heads, split_heads
from .caches import GROUP_QUERY_ATTENTION, Cache, cache_of, comes_from_cache, inputs_beside_caches, require_private
from .causality import hides_the_future
from .fusion import fused_attention
from .heads import packed, shared_heads
from .masked_rows import finite_bias, with_masked_rows
from .masks import lowest
from .scores import Scores
from .shapes import expanded

_HEAD_SIZE_STEP = 8


class _SelfAttention(NamedTuple):
    query: mo.Data  # [batch, heads, tokens, head size]
    keys: Cache
    values: Cache
    mask: mo.Data | None  # to add to the scores
    is_guarded: bool  # a query whose mask is all -inf gets zeros
    scale: float | None
    softcap: float
    ops: Collection[mo.Op]  # those that read the caches


@mo.rule("MatMul", "Einsum", "Attention", before="fuse_attention")
def use_group_query_attention(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Causal attention over a cache is ONNX Runtime's GroupQueryAttention, whose past and present can be one buffer."""
    if not build.context.target_supports(mo.Feature.ONNX_RUNTIME_OPS):
        return None
    if op.type == "Attention":
        return _replace_fused(op, build)
    if not any(map(comes_from_cache, op.inputs)):
        return None
    return fused_attention(op, build, _replace_written_out, takes_empty=False)


def _replace_written_out(
    build: mo.Builder, block: mo.AttentionBlock, scores: Scores, operands: Sequence[mo.Data], near: Sequence[mo.Data]
) -> mo.Data:
    query, key, value = operands
    keys, values = map(cache_of, shared_heads(build, key, value) or (key, value))
    readers = block.score_matmul, block.value_matmul
    attention = _SelfAttention(
        query, keys, values, scores.mask, block.is_guarded, scores.scale, scores.softcap, readers
    )
    return split_heads(build, _group_query_attention(build, attention), fixed(shape(query)[1]))


def _replace_fused(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    if not op.input(4) and not comes_from_cache(op.inputs[2]):
        return None
    is_placed = op["is_causal"] or max(op["left_window_size"], op["right_window_size"]) >= 0 or op.input(6)
    if is_placed or any(data.user_count for data in op.outputs[3:]):
        raise mo.Unknown("it hides keys other than by its mask, or its scores are read")
    heads = op.get("q_num_heads"), op.get("kv_num_heads"), op.get("kv_num_heads")
    query, key, value = (split_heads(build, data, count) for data, count in zip(op.inputs, heads, strict=False))
    needs = build.context.requirements()
    needs.require_nonempty("the kernel refuses the empty batch or sequence that this model may be given", [query])
    needs.require_equal("the batches of its queries and of its keys", shape(query)[:1], shape(key)[:1])
    needs.check()
    if not op.input(4):
        keys, values = map(cache_of, shared_heads(build, key, value) or (key, value))
    elif len(op.outputs) >= 3:
        keys, values = Cache(op.inputs[4], key, op.outputs[1]), Cache(op.inputs[5], value, op.outputs[2])
    else:
        return None
    mask = op.input(3)
    if mask is not None:
        if shape(mask)[-1:] != shape(keys.present)[2:3]:
            raise mo.Unknown("its mask is not known to have a column for each key")
        mask = _added_mask(build, mask)
    attention = _SelfAttention(query, keys, values, mask, True, op.get("scale"), op["softcap"], [op])
    result = _group_query_attention(build, attention)
    build.replace(op.output, result if op.output.rank == 3 else split_heads(build, result, fixed(shape(query)[1])))
    return None


def _added_mask(build: mo.Builder, mask: mo.Data) -> mo.Data:
    """To the standard op, the lowest finite number hides a key as -inf does."""
    if is_boolean(mask):
        return build.Where(mask, 0.0, -np.inf)
    if not is_single(mask):
        raise mo.Unknown("its mask is neither boolean nor float32")
    return build.Where(build.Equal(mask, lowest(mask)), -np.inf, mask)


def _group_query_attention(build: mo.Builder, attention: _SelfAttention) -> mo.Data:
    """The result, with its heads joined. This replaces the presents too."""
    query, keys, values = attention[:3]
    batch, heads, _, _ = shape(query)
    _require_form_of_kernel(build, attention)
    mask = _causal_mask(build, attention)
    _require_sizes_of_kernel(build, attention)
    total = build.cast(build.sizes([shape(keys.present)[2]], inputs_beside_caches(build.graph)), np.int32)
    last_positions = expanded(build, build.Sub(total, 1), (batch,), [query])
    result, present_keys, present_values = build.op_with_outputs(
        GROUP_QUERY_ATTENTION,
        3,
        *(_joined_heads(build, data) for data in (query, keys.new, values.new)),
        keys.past,
        values.past,
        last_positions,
        build.Squeeze(total, [0]),
        None,
        None,
        None,
        finite_bias(build, mask),
        num_heads=fixed(heads),
        kv_num_heads=fixed(shape(keys.past)[1]),
        scale=None if attention.scale is None else float(attention.scale),
        softcap=float(attention.softcap) or None,
    )
    result = with_masked_rows(build, result, mask, present_values, fixed(heads), attention.is_guarded)
    build.replace(keys.present, present_keys)
    build.replace(values.present, present_values)
    return result


def _require_form_of_kernel(build: mo.Builder, attention: _SelfAttention) -> None:
    query, keys, values = attention[:3]
    if not all(map(is_single, (query, keys.past, values.past))) or build.context.precision != "fp32":
        raise mo.Unknown("it is not in float32")
    size = fixed(shape(query)[3])
    if size % _HEAD_SIZE_STEP or shape(values.past)[3] != size:
        raise mo.Unknown(f"its heads are not all of one size that is a multiple of {_HEAD_SIZE_STEP}")
    if isinstance(shape(keys.past)[2], int):
        raise mo.Unknown("its past has a fixed length, so no buffer could hold the present too")
    if keys.past is values.past:
        raise mo.Unknown("its keys and values have one past")
    for cache in (keys, values):
        require_private(build, cache, attention.ops)


def _causal_mask(build: mo.Builder, attention: _SelfAttention) -> mo.Data:
    """The mask, with all its rows and columns."""
    if attention.mask is None:
        raise mo.Unknown("it has no mask")
    tokens, past_length = shape(attention.query)[2], shape(attention.keys.past)[2]
    mask = build.reshape(attention.mask, padded_shape(attention.mask, 4))
    mask = expanded(build, mask, (tokens, past_length + tokens), [attention.query, attention.keys.past])
    if tokens != 1 and not hides_the_future(mask, past_length):
        raise mo.Unknown("its mask is not known to hide every key that comes after a query")
    return mask


def _require_sizes_of_kernel(build: mo.Builder, attention: _SelfAttention) -> None:
    query, keys, values = attention[:3]
    batch, _, tokens, size = shape(query)
    _, heads, past_length, _ = shape(keys.past)
    needs = build.context.requirements()
    for cache in (keys, values):
        needs.require_equal("the sizes of its caches", shape(cache.past), (batch, heads, past_length, size))
        needs.require_equal("the sizes of its new keys and values", shape(cache.new), (batch, heads, tokens, size))
    # A shared buffer does not tell how much of it is filled, so another input must.
    lengths = [shape(data)[-1] for data in inputs_beside_caches(build.graph)]
    if past_length + tokens not in lengths:
        unrelated = [length for length in lengths if not isinstance(length, int) and length not in (batch, tokens)]
        if not unrelated:
            raise mo.Unknown("no input is as long as its past and its new tokens together, as a mask is")
        needs.require_equal("the lengths of the model's mask and of its keys", unrelated[:1], [past_length + tokens])
    if 1 not in (batch, tokens) and not build.context.assume_single_token_steps(batch, tokens, past_length):
        needs.require_single_token_steps("the kernel refuses a batch with several new tokens after a past")
    needs.check()


def _joined_heads(build: mo.Builder, data: mo.Data) -> mo.Data:
    try:
        return packed(build, data)
    except mo.Unknown:  # the Transpose that this takes may yet cancel with an earlier one
        if (rotary := data.made_by("RotaryEmbedding")) is None or rotary.inputs[0].rank != 4:
            return merge_heads(build, data)
    joined = merge_heads(build, rotary.inputs[0])  # before the rotation, so that the op can take that in
    return build.copy(rotary, [joined, *rotary.inputs[1:]], num_heads=fixed(shape(data)[1]))[0]
