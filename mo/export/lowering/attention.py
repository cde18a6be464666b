"""Attention and rotary embeddings, in their usual forms. ONNX's longer function bodies serve for the rest."""

from __future__ import annotations

import functools
import math

import numpy as np

from mo.export.lowering.decomposition import decomposition_of
from mo.export.lowering.pieces import cast, dtype, fixed_dim, least_value, lowest, padded_rank, scalar, span
from mo.graph import Data, Op, dtypes
from mo.ops.operands import require, shape
from mo.transform import Builder
from mo.transform.bodies import applied

_SWAP_HEADS_AND_TOKENS = (0, 2, 1, 3)


def _split_heads(build: Builder, x: Data, heads: int) -> Data:
    batch, tokens, hidden = shape(x)
    return build.reshape(x, (batch, tokens, heads, fixed_dim(hidden) // heads))


def by_head(build: Builder, x: Data, heads: int | None) -> Data:
    """As [batch, heads, tokens, head size], which it may be already."""
    if len(shape(x)) == 4 or heads is None:
        return x
    return build.Transpose(_split_heads(build, x, heads), perm=_SWAP_HEADS_AND_TOKENS)


def packed_like(build: Builder, x: Data, source: Data) -> Data:
    """The reverse of `by_head`, if `source` needed that."""
    if len(shape(source)) == 4:
        return x
    batch, heads, tokens, size = shape(x)
    return build.reshape(build.Transpose(x, perm=_SWAP_HEADS_AND_TOKENS), (batch, tokens, heads * size))


def attention_operands(op: Op, build: Builder) -> tuple[Data, Data, Data]:
    """The queries, and the keys and values after their past, all by head."""
    query = by_head(build, op.inputs[0], op.get("q_num_heads"))
    key, value = (by_head(build, x, op.get("kv_num_heads")) for x in op.inputs[1:3])
    if op.input(4):
        key, value = build.Concat(op.inputs[4], key, axis=2), build.Concat(op.inputs[5], value, axis=2)
    return query, key, value


def attention_scale(op: Op, query: Data) -> float:
    if "scale" in op.attrs:
        return float(op["scale"])
    return 1 / math.sqrt(fixed_dim(shape(query)[3]))


def has_window(op: Op) -> bool:
    return max(op["left_window_size"], op["right_window_size"]) >= 0


def whole_mask(op: Op, build: Builder, query: Data, key: Data) -> Data | None:
    """The mask, causality, window and sample lengths as one mask: a boolean one, or one to add to the scores."""
    mask = op.input(3)
    visible = _visible_by_position(op, build, query, key)
    if mask is not None:
        if (spread := mask.made_by("Expand")) and shape(spread.inputs[0])[-1:] == shape(mask)[-1:]:
            mask = spread.inputs[0]  # for the sake of a kernel that does not broadcast it
        mask = _for_every_key(build, mask, key)
        if mask.dtype is dtypes.BOOL:
            visible.append(mask)
            mask = None
        elif not dtype(mask).is_float:
            mask = cast(build, mask, dtype(query))
        elif may_hide_keys(mask):  # to ONNX Runtime, the lowest finite number hides a key as -inf does
            visible.append(build.Greater(mask, lowest(dtype(mask))))
    if not visible:
        return mask
    allowed = functools.reduce(build.And, visible)
    return allowed if mask is None else build.Where(allowed, mask, -np.inf)


def _for_every_key(build: Builder, mask: Data, key: Data) -> Data:
    """A mask that is too short hides the remaining keys."""
    require(shape(mask))
    *others, length = shape(mask)
    if length == shape(key)[2]:
        return mask
    missing = build.Sub(build.sizes([shape(key)[2]], [key]), build.sizes([length], [mask]))
    pads = build.Concat([0] * (2 * len(others) + 1), missing, axis=0)
    return build.Pad(mask, pads, -np.inf if dtype(mask).is_float else None)


def _visible_by_position(op: Op, build: Builder, query: Data, key: Data) -> list[Data]:
    """The conditions that causality, a window and the lengths of the samples set."""
    behind = op["left_window_size"]
    ahead = 0 if op["is_causal"] else op["right_window_size"]
    if max(behind, ahead) < 0 and not op.input(6):
        return []
    keys = span(build, 0, shape(key)[2], [key])
    tokens = shape(query)[2]
    past = shape(op.inputs[4])[2] if op.input(4) else 0
    queries = build.Unsqueeze(span(build, past, past + tokens, [query, key, *op.inputs[4:5]]), [1])
    conditions = []
    if op.input(6):
        lengths = padded_rank(build, op.inputs[6], 3)
        queries = build.Add(queries, build.Sub(lengths, scalar(build, tokens, query)))
        conditions.append(build.Less(keys, lengths))
    if ahead >= 0:
        conditions.append(build.Less(keys, build.Add(queries, ahead + 1)))
    if behind >= 0:
        conditions.append(build.Greater(keys, build.Sub(queries, behind + 1)))
    return conditions


def may_hide_keys(mask: Data) -> bool:
    """Whether a mask that is added may hold -inf or the lowest finite number."""
    return least_value(mask) <= lowest(dtype(mask))


def may_hide_a_row(op: Op) -> bool:
    """Whether a query may see no key. Causality alone leaves it the first."""
    mask = op.input(3)
    if op.input(6) or op["left_window_size"] >= 0:
        return True
    if mask is None:
        return False
    return mask.may_be_empty_from(-1) or mask.dtype is dtypes.BOOL or (dtype(mask).is_float and may_hide_keys(mask))


def attention_scores(op: Op, build: Builder, query: Data, key: Data) -> Data:
    scale = attention_scale(op, query)
    keys = build.Transpose(for_each_head(build, key, query), perm=(0, 1, 3, 2))
    if dtype(query).bits > 16:
        scores = build.Mul(build.MatMul(query, keys), scale)
    else:  # the unscaled MatMul could overflow
        scores = build.MatMul(build.Mul(query, scale), keys)
    if cap := op["softcap"]:
        scores = build.Mul(build.Tanh(build.Div(scores, cap)), cap)
    return scores


def masked(build: Builder, scores: Data, mask: Data | None) -> Data:
    """In the mask's type, if that is the wider."""
    if mask is None:
        return scores
    if mask.dtype is dtypes.BOOL:
        return build.Where(mask, scores, -np.inf)
    wider = dtype(mask) if dtype(mask).bits > dtype(scores).bits else dtype(scores)
    return build.Add(cast(build, scores, wider), cast(build, mask, wider))


def for_each_head(build: Builder, x: Data, query: Data) -> Data:
    """Keys or values that groups of heads share, repeated, and in the type of the queries."""
    own = shape(x)[1]
    heads = shape(query)[1]
    if own not in (heads, 1):
        x = build.Gather(x, np.arange(fixed_dim(own)).repeat(fixed_dim(heads) // fixed_dim(own)), axis=1)
    return cast(build, x, dtype(query))


@decomposition_of("Attention")
def _attention(op: Op, build: Builder) -> list[Data] | None:
    if len(op.outputs) > 3:
        return None
    query, key, value = attention_operands(op, build)
    mask = whole_mask(op, build, query, key)
    scores = masked(build, attention_scores(op, build, query, key), mask)
    precise = cast(build, scores, dtypes.from_code(op.get("softmax_precision", dtype(scores).code)))
    weights = cast(build, build.Softmax(precise, axis=-1), dtype(query))
    result = build.MatMul(weights, for_each_head(build, value, query))
    if mask is not None and may_hide_a_row(op):  # such a query gives zeros, where Softmax gives NaN
        added = masked(build, build.constant(0, query.dtype), mask) if mask.dtype is dtypes.BOOL else mask
        result = build.Where(build.Equal(build.ReduceMax(added, [-1]), -np.inf), 0, result)
    return [packed_like(build, result, op.inputs[0]), key, value]


@decomposition_of("ai.onnx.preview::FlexAttention")
def _flex_attention(op: Op, build: Builder) -> Data:
    def modified(x: Data, by: str) -> Data:
        return applied(build, op[by], [x], by)[0] if by in op.attrs else x

    query = op.inputs[0]
    key, value = (for_each_head(build, x, query) for x in op.inputs[1:3])
    scale = op.get("scale", 1 / math.sqrt(fixed_dim(shape(query)[3])))
    scores = build.MatMul(build.Mul(query, scale), build.Transpose(key, perm=(0, 1, 3, 2)))
    wide = dtypes.FLOAT32 if dtype(query).bits < 32 else dtype(query)
    scores = modified(cast(build, scores, dtypes.from_code(op.get("softmax_precision", wide.code))), "score_mod")
    weights = modified(build.Softmax(scores, axis=-1), "prob_mod")
    return build.MatMul(cast(build, weights, dtype(query)), value)


@decomposition_of("RotaryEmbedding")
def _rotary_embedding(op: Op, build: Builder) -> Data:
    source = op.inputs[0]
    ids = op.input(3)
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
    rotated = build.Concat(
        build.Sub(build.Mul(real, cos), build.Mul(imaginary, sin)),
        build.Add(build.Mul(real, sin), build.Mul(imaginary, cos)),
        *parts[1:],
        axis=3,
    )
    if op["interleaved"]:
        rotated = build.Gather(rotated, [*np.arange(2 * half).reshape(2, -1).T.flat, *range(2 * half, size)], axis=3)
    return build.reshape(rotated, shape(source))
