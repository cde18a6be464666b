"""What is done to the scores before the Softmax, gathered into the operands and attributes of one Attention."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

import mo

from ..common import RESHAPES, is_half, is_single, padded_shape, shape
from .block import Block, Step, flag, queries_and_keys, scaled_flag
from .masks import lowest, rows_before_causal
from .shapes import by_head, transposed

_SWAMPS_ANY_SCORE = -1e30
_BELOW_ANY_SCORE = -1e9
_MOST_TENSORS = 64  # between a projection and the attention


@dataclass
class Scores:
    """softcap * tanh(query @ key.T * scale / softcap) + mask, with no tanh if softcap is 0."""

    query: mo.Data
    key: mo.Data
    scale: float
    softcap: float = 0
    mask: mo.Data | None = None  # broadcasts to [batch, heads, queries, keys]


def scores_of(build: mo.Builder, block: Block, value: mo.Data, heads: mo.Shape, matrix: mo.Shape) -> Scores:
    factors = queries_and_keys(build, block.product)[:: -1 if block.flips_after(block.product) else 1]
    (query, a), (key, b) = (_unscaled(build, data) for data in factors)
    scores = Scores(query, key, a * b)

    def aligned(data: mo.Data, op: mo.Op) -> mo.Data:
        if block.flips_after(op):
            data = transposed(build, build.reshape(data, padded_shape(data, 2)))
        return by_head(build, data, shape(op.output)[:-2], heads, [query, key])

    steps = [step for step in block.steps if step.op.type not in ("Transpose", *RESHAPES)]
    while steps:
        step = steps.pop(0)
        op, is_last = step.op, all(each.op.type == "Cast" for each in steps)
        if op.type == "Cast":
            _widen(build, scores, op, bool(steps))
        elif op.type == "Tanh":
            if scores.mask or scores.softcap:
                raise mo.Unknown("a Tanh of its scores comes after a mask or another Tanh")
            scores.softcap = 1
        elif op.type in ("Add", "Sub"):
            term = aligned(step.other if op.type == "Add" else build.Neg(step.other), op)
            scores.mask = build.Add(scores.mask, term) if scores.mask else term
        elif op.type == "Max":  # which keeps a sum of masks finite
            if len(op.inputs) != 2 or not scores.mask or not (step.other.uniform_value or 0) <= _SWAMPS_ANY_SCORE:
                raise mo.Unknown("its scores are clamped, and not just where a mask hides them")
            scores.mask = build.Max(scores.mask, step.other.uniform_value)
        elif op.type == "Where":
            condition, allows = aligned(op.inputs[0], op), step.at == 1
            _require_no_hidden_nan(key, value, rows_before_causal(condition, allows, matrix))
            _select(build, scores, condition, allows, step.other.uniform_value, is_last)
        elif steps and (gate := _gate(step, steps[0])):
            del steps[0]
            _select(build, scores, aligned(gate[0], op), True, gate[1], all(x.op.type == "Cast" for x in steps))
        elif (factor := _factor(op, step.at)) and factor > 0:
            scores.scale, scores.softcap = scores.scale * factor, scores.softcap * factor
            scores.mask = scores.mask and build.Mul(scores.mask, factor)
        elif _is_per_query(block, step) and not (scores.mask or scores.softcap):
            scores.query = build.op(op.type, scores.query, step.other)
        else:
            raise mo.Unknown("its scores are multiplied by something that depends on the key, or after a mask")
    if block.kept:
        _hide_wholly(build, scores, block)
    return scores


def _hide_wholly(build: mo.Builder, scores: Scores, block: Block) -> None:
    """Zeroing the weights of the keys that were hidden matters only to a query that sees none, and gives it zeros."""
    choice = scores.mask.made_by("Where") if scores.mask else None
    is_in_place = all(
        op.output.shape == block.softmax.output.shape for op in block.later[:-1] if op.type not in RESHAPES
    )
    is_same = choice and choice.inputs[0] is block.kept and is_in_place and block.softmax.output.rank == 4
    if choice is None or not is_same or choice.inputs[1].uniform_value != 0 or any(map(block.flips_after, block.ops)):
        raise mo.Unknown("it zeroes weights other than just those of the keys that its mask hides")
    if not (choice.inputs[2].uniform_value or 0) <= _BELOW_ANY_SCORE:
        raise mo.Unknown("it zeroes the weights of keys that its mask does not hide entirely")
    scores.mask = build.Where(choice.inputs[0], choice.inputs[1], -np.inf)


def _widen(build: mo.Builder, scores: Scores, cast: mo.Op, is_more_than_softmax: bool) -> None:
    if not is_single(cast.output):
        raise mo.Unknown("its scores are rounded to fp16 before the Softmax")
    if is_more_than_softmax:
        scores.query, scores.key = (build.copy(cast, [data])[0] for data in (scores.query, scores.key))
        scores.mask = scores.mask and build.copy(cast, [scores.mask])[0]


def _is_per_query(block: Block, step: Step) -> bool:
    """Whether a factor is the same for all keys, as a temperature for each head is."""
    is_upright = not block.flips_after(block.product) and not block.flips_after(step.op)
    return is_upright and padded_shape(step.other, 1)[-1] == 1 and step.op.output.shape == block.product.output.shape


def _factor(op: mo.Op, at: int) -> float | None:
    """The number that a Mul or Div multiplies its input `at` by."""
    number = op.inputs[1 - at].uniform_value
    if not number or op.inputs[at].shape != op.output.shape:
        return None
    return float(number) if op.type == "Mul" else None if at else 1 / float(number)


def _unscaled(build: mo.Builder, data: mo.Data) -> tuple[mo.Data, float]:
    if op := data.made_by("Transpose"):
        inner, scale = _unscaled(build, op.inputs[0])
        return (data if inner is op.inputs[0] else build.copy(op, [inner])[0]), scale
    for at in (0, 1):
        if (op := data.made_by("Mul", "Div")) and (factor := _factor(op, at)) and 2**-32 < factor < 2**32:
            return op.inputs[at], factor
    return data, 1


def _gate(first: Step, second: Step) -> tuple[mo.Data, float] | None:
    """Keras hides keys by `scores * allowed + fill * (not allowed)`. This gives `allowed` and `fill`."""
    if (first.op.type, second.op.type) != ("Mul", "Add") or second.scores is not first.op.output:
        return None
    allowed, term = flag(first.other), scaled_flag(second.other)
    opposite = term[0].made_by("Not") if term else None
    return (allowed, term[1]) if allowed and term and opposite and opposite.inputs[0] is allowed else None


def _select(
    build: mo.Builder, scores: Scores, condition: mo.Data, allows: bool, fill: float | None, is_last: bool
) -> None:
    """Putting `fill` in a score's place is adding it, if it is so low that the score makes no difference to it."""
    if fill is None:
        raise mo.Unknown("what takes the place of a hidden score is not one constant number")
    if is_last and not scores.mask and fill <= max(_BELOW_ANY_SCORE, floor := lowest(scores.query)):
        # No row of a causal mask is all hidden, which is where fp16's lowest number would not swamp the scores.
        is_causal = rows_before_causal(condition, allows, padded_shape(condition, 2)[-2:]) == 0
        fill = -np.inf if is_causal and is_half(scores.query) else min(fill, floor)
    if not fill <= _SWAMPS_ANY_SCORE:
        raise mo.Unknown(f"a hidden score is replaced by {fill:g}, and adding that to it would give something else")
    sides = [scores.mask or build.constant(0, scores.query.dtype), build.constant(fill, scores.query.dtype)]
    scores.mask = build.Where(condition, *(sides if allows else sides[::-1]))


def _require_no_hidden_nan(key: mo.Data, value: mo.Data, never_hidden: mo.Dim | None) -> None:
    """A mask that selects drops a hidden key's NaN, and Attention's does not, even if it is boolean.

    That makes no difference where the values are projected from the same tokens, as 0 times their NaN is NaN too.
    """
    tokens = _projected_from(key, never_hidden)
    if len(tokens) != 1 or _projected_from(value, never_hidden) != tokens:
        raise mo.Unknown(
            "its Where would hide a NaN in a key, which Attention lets through; "
            "the keys that it can hide are not projected from the same tokens as the values"
        )


def _projected_from(start: mo.Data, skipped: mo.Dim | None) -> set[mo.Data]:
    """What the nearest products with weights before `start` read, or nothing if other floats reach it too.

    A cache of `skipped` tokens in front is left out, and so are the tables of a rotary embedding.
    """
    found, reached = set(), [start]
    for data in reached:
        if (op := data.producer) is None or op.type in ("If", "Loop", "Scan") or len(reached) > _MOST_TENSORS:
            return set()
        inputs = op.inputs[:1] if op.type == "RotaryEmbedding" else op.inputs
        if op.type == "Concat" and len(inputs) == 2 and data.rank == 4 and op["axis"] in (2, -2):
            inputs = inputs[1:] if shape(inputs[0])[2] == skipped else inputs
        if op.type in ("MatMul", "Gemm", "Conv") and inputs[1].is_constant:
            found.add(inputs[0])
        else:
            floats = (x for x in inputs if x and not x.is_constant and (x.dtype is None or x.dtype.is_float))
            reached += [x for x in dict.fromkeys(floats) if x not in reached]
    return found
