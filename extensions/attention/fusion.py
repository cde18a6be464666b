"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import mo

from ..common import RESHAPES, is_single, is_single_or_half, padded_shape, shape
from .masks import equivalent_mask, is_causal
from .operands import values_and_perm
from .scores import Scores, scores_of
from .shapes import by_head, expanded, measure_elsewhere, permutation, shape_readers

_FLOAT32 = 1  # ONNX's code for the type

Attend: TypeAlias = Callable[[mo.Builder, mo.AttentionBlock, Scores, Sequence[mo.Data], Sequence[mo.Data]], mo.Data]
"""It is given the queries, keys and values, and then tensors to read sizes from. Those three and its result are
[batch, heads, tokens, head size]."""


@mo.rule("MatMul", "Einsum", before="choose_layout")
def fuse_attention(last: mo.Op, build: mo.Builder) -> mo.Data | None:
    """softmax(query @ key.T * scale + mask) @ value is Attention."""
    takes_empty = build.context.target_supports(mo.Feature.EMPTY_ATTENTION)
    return fused_attention(last, build, _attention, takes_empty=takes_empty, required_op="Attention")


def fused_attention(
    last: mo.Op, build: mo.Builder, attend: Attend, *, takes_empty: bool, required_op: str | None = None
) -> mo.Data | None:
    """What replaces the attention that ends in `last`, if there is one. `attend` builds the fused op.

    `takes_empty` says whether that op's kernel accepts an empty batch or sequence.
    """
    block = mo.AttentionBlock.ending_in(last)
    if block is None:
        return None
    _require_fusible_ops(block)
    # All that flags could cure is collected before it declines, and the summary's hint is made from that.
    with build.context.requirements() as needs:
        if required_op:
            needs.require_op(required_op)
        matrix = _queries_by_keys(block, needs)
        batch_and_heads = _batch_and_heads(block)
        value, perm = values_and_perm(build, block)
        scores = scores_of(build, block, value, batch_and_heads, matrix)
        value = _in_type_of_scores(build, value, scores)
        near = [scores.query, scores.key, value]
        q, k, v = _HeadLayout(build, needs, block, batch_and_heads, near).operands()
        if not takes_empty:
            why = "the target's Attention refuses the empty batch or sequence that this model accepts"
            needs.require_nonempty(why, [q, k, v])
        needs.check()
    result = attend(build, block, scores, (q, k, v), near)
    result = build.reshape(result, (*shape(block.weights)[:-1], shape(v)[3]), near)
    if perm:
        result = build.Transpose(result, perm=perm)
    if result.dtype is not last.output.dtype:
        result = build.Cast(result, to=last.output.dtype)
    measure_elsewhere(build, shape_readers(op.output for op in block.inner_ops), block.score_matmul.inputs)
    return result


def _require_fusible_ops(block: mo.AttentionBlock) -> None:
    for reader in block.outside_readers:
        if reader.type != "Shape":
            raise mo.Unknown(f"{reader} needs its scores or weights too")
    if not all(is_single_or_half(op.output) for op in block.inner_ops if op.type != "IsNaN"):
        raise mo.Unknown("its scores or weights are neither float32 nor fp16")


def _queries_by_keys(block: mo.AttentionBlock, needs: mo.Requirements) -> mo.Shape:
    """(queries, keys), which every op between the MatMuls must leave as the last two axes, in either order."""
    matrix = shape(block.weights)[-2:]
    scores_before = {each.op: each.scores for each in block.score_ops}
    for op in block.inner_ops:
        if op.type in RESHAPES:
            continue
        sizes = shape(op.output)
        rank = len(sizes)
        is_transposed = block.is_transposed_at(op)
        if op in scores_before and op.type != "Transpose":
            before = shape(scores_before[op])
            needs.require_equal(f"the sizes of its scores before and after the {op.type}", before, sizes)
        if rank < 3:
            raise mo.Unknown("its scores have no axis for a batch or for heads")
        wanted = matrix[::-1] if is_transposed else matrix
        needs.require_equal(f"the sizes of its scores at the {op.type} and of its weights", sizes[-2:], wanted)
        if op.type == "Transpose" and permutation(op) != (*range(rank - 2), rank - 1, rank - 2):
            raise mo.Unknown("a Transpose moves the batch or the heads of its scores")
        key_axis = rank - 2 if is_transposed else rank - 1
        if op.type == "Softmax" and op["axis"] % rank != key_axis:
            raise mo.Unknown("its Softmax is not over the keys")
    return matrix


def _batch_and_heads(block: mo.AttentionBlock) -> mo.Shape:
    """Exporters merge the two axes, or split them further. Any tensor in or next to the block that has both tells."""
    leading = shape(block.softmax.output)[:-2]
    views = [shape(op.output) for op in (block.softmax, *block.inner_ops)]
    views += [op.inputs[0].shape or () for data in block.score_matmul.inputs if (op := data.made_by(*RESHAPES))]
    views += [op.output.shape or () for op in block.value_matmul.output.users if op.type in RESHAPES]
    for view in views:
        if len(view) == 4 and math.prod(view[:2]) == math.prod(leading):
            return view[:2]
    return leading[0], math.prod(leading[1:])


def _in_type_of_scores(build: mo.Builder, value: mo.Data, scores: Scores) -> mo.Data:
    if value.dtype is scores.query.dtype:
        return value
    if not is_single(scores.query):
        raise mo.Unknown("its values are more precise than its scores")
    return build.Cast(value, to=_FLOAT32)


@dataclass
class _HeadLayout:
    """Brings the queries, keys and values to [batch, heads, tokens, head size]."""

    build: mo.Builder
    needs: mo.Requirements
    block: mo.AttentionBlock
    batch_and_heads: mo.Shape
    given_operands: Sequence[mo.Data]

    @property
    def near(self) -> Sequence[mo.Data]:
        """The tensors from which sizes are read. While dims differ, some show only in the scores, and nothing fuses."""
        if self.needs.equal_dims:
            return [*self.given_operands, *(op.output for op in self.block.inner_ops)]
        return self.given_operands

    def operands(self) -> tuple[mo.Data, mo.Data, mo.Data]:
        block = self.block
        query, key, value = self.given_operands
        leading = shape(block.score_matmul.output)[:-2]
        q = self._four_dimensional("queries", query, leading)
        if shape(q)[1] != self.batch_and_heads[1]:
            q = expanded(self.build, q, (*self.batch_and_heads, 1, 1), self.near)
        k = self._four_dimensional("keys", key, leading)
        v = self._four_dimensional("values", value, shape(block.weights)[:-2])
        self.needs.require_equal(
            "the batch, heads and tokens of its keys and of its values", shape(k)[:3], shape(v)[:3]
        )
        self.needs.require_equal(
            "the sizes of its queries and keys, and those that its scores need,",
            (shape(q)[2], *shape(k)[2:]),
            (*shape(block.weights)[-2:], shape(q)[3]),
        )
        return q, k, v

    def _four_dimensional(self, what: str, data: mo.Data, leading: mo.Shape) -> mo.Data:
        """`data` holds matrices that broadcast over the `leading` axes. One head of keys may serve for all."""
        sizes = padded_shape(data, len(leading) + 2)
        own = sizes[:-2]
        wanted = leading
        if len(own) == len(leading):
            wanted = tuple(1 if size == 1 else full for size, full in zip(own, leading, strict=True))
        self.needs.require_equal(f"the batch and heads of its {what} and of its scores", own, wanted)
        batch = self.batch_and_heads[0]
        has_grouped_heads = len(leading) == 3 and leading[0] == batch and wanted == (*leading[:2], 1)
        if what != "queries" and has_grouped_heads:
            return self.build.reshape(data, (*own[:2], *sizes[-2:]), self.near)
        data = by_head(self.build, data, leading, self.batch_and_heads, self.near)
        return expanded(self.build, data, (batch, 1, 1, 1), self.near)


def _attention(
    build: mo.Builder, block: mo.AttentionBlock, scores: Scores, operands: Sequence[mo.Data], near: Sequence[mo.Data]
) -> mo.Data:
    matrix = shape(block.weights)[-2:]
    causal = scores.mask is not None and is_causal(scores.mask, matrix)
    mask = None
    if scores.mask and not causal:
        mask = equivalent_mask(build, scores.mask, block.is_guarded)
        if shape(mask)[-2:] != matrix:  # runtimes broadcast a mask over batch and heads only
            mask = expanded(build, mask, matrix, near)
    return build.Attention(
        *operands,
        mask,
        scale=scores.scale,
        softcap=float(scores.softcap) or None,
        is_causal=1 if causal else None,
        softmax_precision=None if block.softmax.output.dtype is operands[0].dtype else _FLOAT32,
    )
