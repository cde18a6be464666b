"""What is done to the scores before the Softmax, gathered into the operands and attributes of one Attention."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import mo

from ..common import RESHAPES, is_half, is_single, padded_shape, shape
from .masks import causal_past_length, lowest
from .operands import queries_and_keys
from .shapes import by_head, transposed

SWAMPS_ANY_SCORE = -1e30
_BELOW_ANY_SCORE = -1e9
_MAX_TENSORS = 64  # between a projection and the attention


@dataclass
class Scores:
    """softcap * tanh(query @ key.T * scale / softcap) + mask, with no tanh if softcap is 0."""

    query: mo.Data
    key: mo.Data
    scale: float
    softcap: float = 0
    mask: mo.Data | None = None  # broadcasts to [batch, heads, queries, keys]


def scores_of(
    build: mo.Builder, block: mo.AttentionBlock, value: mo.Data, batch_and_heads: mo.Shape, matrix: mo.Shape
) -> Scores:
    """`matrix` is (queries, keys)."""
    query, key = queries_and_keys(build, block)
    query, query_scale = _unscaled(build, query)
    key, key_scale = _unscaled(build, key)
    scores = Scores(query, key, query_scale * key_scale)

    def aligned(data: mo.Data, op: mo.Op) -> mo.Data:
        """An operand of `op`, such that it broadcasts to [batch, heads, queries, keys]."""
        if block.is_transposed_at(op):
            data = transposed(build, build.reshape(data, padded_shape(data, 2)))
        return by_head(build, data, shape(op.output)[:-2], batch_and_heads, [query, key])

    remaining = [each for each in block.score_ops if each.op.type not in ("Transpose", *RESHAPES)]
    while remaining:
        current = remaining.pop(0)
        op = current.op
        if op.type == "Cast":
            _widen(build, scores, op, is_only_for_softmax=not remaining)
        elif op.type == "Tanh":
            if scores.mask or scores.softcap:
                raise mo.Unknown("a Tanh of its scores comes after a mask or another Tanh")
            scores.softcap = 1
        elif op.type in ("Add", "Sub"):
            term = aligned(current.operand if op.type == "Add" else build.Neg(current.operand), op)
            scores.mask = build.Add(scores.mask, term) if scores.mask else term
        elif op.type == "Max":  # which keeps a sum of masks finite
            if len(op.inputs) != 2 or not scores.mask or not _is_at_most(current.operand, SWAMPS_ANY_SCORE):
                raise mo.Unknown("its scores are clamped, and not just where a mask hides them")
            scores.mask = build.Max(scores.mask, current.operand.uniform_value)
        elif op.type == "Where":
            condition = aligned(op.inputs[0], op)
            true_is_visible = current.scores_index == 1
            _require_no_hidden_nan(key, value, causal_past_length(condition, true_is_visible, matrix))
            _select(build, scores, condition, true_is_visible, current.operand.uniform_value, _only_casts(remaining))
        elif remaining and (keras_mask := _keras_mask(current, remaining[0])):
            del remaining[0]
            allowed, fill = keras_mask
            _select(build, scores, aligned(allowed, op), True, fill, _only_casts(remaining))
        else:
            _scale(build, scores, block, current)
    if block.keep_condition:
        _hide_with_infinity(build, scores, block)
    if not all(2**-126 <= number < 2**127 for number in (scores.scale, scores.softcap or 1)):
        raise mo.Unknown(f"its scale, {scores.scale:g}, is no positive float32")  # and 0 would mean the default
    return scores


def _only_casts(score_ops: list[mo.ScoreOp]) -> bool:
    return all(each.op.type == "Cast" for each in score_ops)


def _is_at_most(data: mo.Data, limit: float) -> bool:
    return data.uniform_value is not None and data.uniform_value <= limit


def _scale(build: mo.Builder, scores: Scores, block: mo.AttentionBlock, scaling: mo.ScoreOp) -> None:
    """Take in a Mul or a Div."""
    factor = _constant_factor(scaling.op, scaling.scores_index)
    if factor and factor > 0:
        scores.scale *= factor
        scores.softcap *= factor
        if scores.mask:
            scores.mask = build.Mul(scores.mask, factor)
    elif _is_per_query(block, scaling) and not (scores.mask or scores.softcap):
        scores.query = build.op(scaling.op.type, scores.query, scaling.operand)
    else:
        raise mo.Unknown("its scores are multiplied by something that depends on the key, or after a mask")


def _hide_with_infinity(build: mo.Builder, scores: Scores, block: mo.AttentionBlock) -> None:
    """Zeroing the weights of hidden keys matters only to a query that sees none. Attention does that for -inf."""
    where = scores.mask.made_by("Where") if scores.mask else None
    if where is None or not _zeroes_just_hidden_keys(block, where):
        raise mo.Unknown("it zeroes weights other than just those of the keys that its mask hides")
    if not _is_at_most(where.inputs[2], _BELOW_ANY_SCORE):
        raise mo.Unknown("it zeroes the weights of keys that its mask does not hide entirely")
    scores.mask = build.Where(where.inputs[0], where.inputs[1], -np.inf)


def _zeroes_just_hidden_keys(block: mo.AttentionBlock, mask: mo.Op) -> bool:
    weights = block.softmax.output
    if mask.inputs[0] is not block.keep_condition or mask.inputs[1].uniform_value != 0 or weights.rank != 4:
        return False
    keeps_shape = all(op.output.shape == weights.shape for op in block.weight_ops if op.type not in RESHAPES)
    return keeps_shape and not any(map(block.is_transposed_at, block.inner_ops))


def _widen(build: mo.Builder, scores: Scores, cast: mo.Op, is_only_for_softmax: bool) -> None:
    if not is_single(cast.output):
        raise mo.Unknown("its scores are rounded to fp16 before the Softmax")
    if is_only_for_softmax:  # the attribute `softmax_precision` says so
        return
    (scores.query,) = build.copy(cast, [scores.query])
    (scores.key,) = build.copy(cast, [scores.key])
    if scores.mask:
        (scores.mask,) = build.copy(cast, [scores.mask])


def _is_per_query(block: mo.AttentionBlock, scaling: mo.ScoreOp) -> bool:
    """Whether a factor is the same for all keys, as a temperature for each head is."""
    if block.is_transposed_at(block.score_matmul) or block.is_transposed_at(scaling.op):
        return False
    return padded_shape(scaling.operand, 1)[-1] == 1 and scaling.op.output.shape == block.score_matmul.output.shape


def _constant_factor(op: mo.Op, index: int) -> float | None:
    """The number that a Mul or Div multiplies its input `index` by."""
    number = op.inputs[1 - index].uniform_value
    if not number or op.inputs[index].shape != op.output.shape:
        return None
    if op.type == "Mul":
        return float(number)
    return 1 / float(number) if index == 0 else None


def _unscaled(build: mo.Builder, data: mo.Data) -> tuple[mo.Data, float]:
    """Queries or keys before they were multiplied by a constant, and that constant."""
    if transpose := data.made_by("Transpose"):
        inner, scale = _unscaled(build, transpose.inputs[0])
        if inner is not transpose.inputs[0]:
            (data,) = build.copy(transpose, [inner])
        return data, scale
    if op := data.made_by("Mul", "Div"):
        for index in (0, 1):
            factor = _constant_factor(op, index)
            if factor and 2**-32 < factor < 2**32:
                return op.inputs[index], factor
    return data, 1


def _keras_mask(first: mo.ScoreOp, second: mo.ScoreOp) -> tuple[mo.Data, float] | None:
    """Keras hides keys by `scores * allowed + fill * (not allowed)`. This gives `allowed` and `fill`."""
    if (first.op.type, second.op.type) != ("Mul", "Add") or second.scores is not first.op.output:
        return None
    allowed = first.condition
    if allowed is None or second.scaled_condition is None:
        return None
    hidden, fill = second.scaled_condition
    negation = hidden.made_by("Not")
    return (allowed, fill) if negation and negation.inputs[0] is allowed else None


def _select(
    build: mo.Builder, scores: Scores, condition: mo.Data, true_is_visible: bool, fill: float | None, is_last: bool
) -> None:
    """Putting `fill` in a score's place is adding it, if it is so low that the score makes no difference to it."""
    if fill is None:
        raise mo.Unknown("what takes the place of a hidden score is not one constant number")
    floor = lowest(scores.query)
    if is_last and not scores.mask and fill <= max(_BELOW_ANY_SCORE, floor):
        # No row of a causal mask is all hidden, which is where fp16's lowest number would not swamp the scores.
        is_causal = causal_past_length(condition, true_is_visible, padded_shape(condition, 2)[-2:]) == 0
        fill = -np.inf if is_causal and is_half(scores.query) else min(fill, floor)
    if not fill <= SWAMPS_ANY_SCORE:
        raise mo.Unknown(f"a hidden score is replaced by {fill:g}, and adding that to it would give something else")
    visible = scores.mask or build.constant(0, scores.query.dtype)
    hidden = build.constant(fill, scores.query.dtype)
    if true_is_visible:
        scores.mask = build.Where(condition, visible, hidden)
    else:
        scores.mask = build.Where(condition, hidden, visible)


def _require_no_hidden_nan(key: mo.Data, value: mo.Data, past_length: mo.Dim | None) -> None:
    """A mask that selects drops a hidden key's NaN, and Attention's does not, even if it is boolean.

    That makes no difference where the values are projected from the same tokens, as 0 times their NaN is NaN too.
    """
    tokens = _projected_from(key, past_length)
    if len(tokens) != 1 or _projected_from(value, past_length) != tokens:
        raise mo.Unknown(
            "its Where would hide a NaN in a key, which Attention lets through; "
            "the keys that it can hide are not projected from the same tokens as the values"
        )


def _projected_from(start: mo.Data, past_length: mo.Dim | None) -> set[mo.Data]:
    """What the nearest MatMuls with weights before `start` read, or nothing if other floats reach it too.

    A cache of `past_length` tokens in front is left out, and so are the tables of a rotary embedding.
    """
    found = set()
    reached = [start]
    for data in reached:
        if (op := data.producer) is None or op.type in ("If", "Loop", "Scan") or len(reached) > _MAX_TENSORS:
            return set()
        inputs = op.inputs[:1] if op.type == "RotaryEmbedding" else op.inputs
        if op.type == "Concat" and len(inputs) == 2 and data.rank == 4 and op["axis"] in (2, -2):
            inputs = inputs[1:] if shape(inputs[0])[2] == past_length else inputs
        if op.type in ("MatMul", "Gemm", "Conv") and inputs[1].is_constant:
            found.add(inputs[0])
        else:
            floats = (x for x in inputs if x and not x.is_constant and (x.dtype is None or x.dtype.is_float))
            reached += [x for x in dict.fromkeys(floats) if x not in reached]
    return found
