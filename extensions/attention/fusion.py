"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Sequence

import mo

from ..common import RESHAPES, is_single, is_single_or_half, padded_shape, shape
from .block import PRODUCTS, Block, block_ending_in, values_and_order
from .masks import faithful_mask, is_causal
from .scores import scores_of
from .shapes import by_head, expanded, measure_elsewhere, permutation, require_op, shape_readers, unequal

_FLOAT32 = 1  # ONNX's code for the type


@mo.rule(*PRODUCTS, before="choose_layout")
def fuse_attention(last: mo.Op, build: mo.Builder) -> mo.Data | None:
    """softmax(query @ key.T * scale + mask) @ value is Attention."""
    if (block := block_ending_in(last)) is None:
        return None
    _require_unshared(block)  # first, since no opset would help
    require_op(build, "Attention")
    matrix, heads = _matrix(block), _batch_and_heads(block)
    value, order = values_and_order(build, block)
    scores = scores_of(build, block, value, heads, matrix)
    if not all(2**-126 <= number < 2**127 for number in (scores.scale, scores.softcap or 1)):
        raise mo.Unknown(f"its scale, {scores.scale:g}, is no positive float32")  # and 0 would mean the default
    near, weights = [scores.query, scores.key, value], shape(last.inputs[block.weights_at])
    if value.dtype is not scores.query.dtype:
        if not is_single(scores.query):
            raise mo.Unknown("its values are more precise than its scores")
        value = build.Cast(value, to=_FLOAT32)
    lead = shape(block.product.output)[:-2]
    q = _operand(build, "queries", scores.query, lead, heads, near)
    q = q if shape(q)[1] == heads[1] else expanded(build, q, (*heads, 1, 1), near)
    k = _operand(build, "keys", scores.key, lead, heads, near)
    v = _operand(build, "values", value, weights[:-2], heads, near)
    if shape(k)[:3] != shape(v)[:3]:
        raise unequal("the batch, heads and tokens of its keys and of its values", shape(k)[:3], shape(v)[:3])
    if (found := (shape(q)[2], *shape(k)[2:])) != (wanted := (*matrix, shape(q)[3])):
        raise unequal("the sizes of its queries and keys, and those that its scores need,", found, wanted)
    is_onnx = build.context.target_opset is not None
    if is_onnx and any(data.may_be_empty for data in (q, k, v)):
        raise mo.Unknown(
            "ONNX Runtime's Attention refuses the empty batch or sequence that this model accepts; "
            "ranges from 1, in --dims or --input, rule those out"
        )
    causal = bool(scores.mask and is_causal(scores.mask, matrix))
    mask = None if causal or not scores.mask else faithful_mask(build, scores.mask, block.is_guarded)
    if mask and shape(mask)[-2:] != matrix:  # runtimes broadcast a mask over batch and heads only
        mask = expanded(build, mask, matrix, near)
    result = build.Attention(
        *(q, k, v, mask),
        scale=scores.scale,
        softcap=float(scores.softcap) or None,
        is_causal=int(causal) or None,
        softmax_precision=None if block.softmax.output.dtype is q.dtype else _FLOAT32,
    )
    result = build.reshape(result, (*weights[:-1], shape(v)[3]), near)
    result = build.Transpose(result, perm=order) if order else result
    result = result if result.dtype is last.output.dtype else build.Cast(result, to=last.output.dtype)
    measure_elsewhere(build, shape_readers(op.output for op in block.ops[:-1]), block.product.inputs)
    return result


def _require_unshared(block: Block) -> None:
    inside = set(block.ops)
    for user in (user for op in block.ops[:-1] for user in op.output.users):
        if user not in inside and user.type != "Shape":
            raise mo.Unknown(f"{user} needs its scores or weights too")


def _matrix(block: Block) -> mo.Shape:
    """(queries, keys), which every op between the products must leave as the last two axes, in either order."""
    matrix = shape(block.later[-1].inputs[block.weights_at])[-2:]
    scores = {step.op: step.scores for step in block.steps}
    for op in block.ops[:-1]:
        if op.type in RESHAPES:
            continue
        sizes, wanted = shape(op.output), matrix[:: -1 if block.flips_after(op) else 1]
        if op in scores and op.type != "Transpose" and shape(scores[op]) != sizes:
            raise unequal(f"the sizes of its scores before and after the {op.type}", shape(scores[op]), sizes)
        if len(sizes) < 3:
            raise mo.Unknown("its scores have no axis for a batch or for heads")
        if sizes[-2:] != wanted:
            raise unequal(f"the sizes of its scores at the {op.type} and of its weights", sizes[-2:], wanted)
        if op.type == "Transpose" and permutation(op) != (*range(len(sizes) - 2), len(sizes) - 1, len(sizes) - 2):
            raise mo.Unknown("a Transpose moves the batch or the heads of its scores")
        if op.type == "Softmax" and op["axis"] % len(sizes) != len(sizes) - 1 - block.flips_after(op):
            raise mo.Unknown("its Softmax is not over the keys")
        if op.type == "Cast" and not is_single_or_half(op.output):
            raise mo.Unknown("its weights are neither float32 nor fp16")
    return matrix


def _batch_and_heads(block: Block) -> mo.Shape:
    """Exporters merge the two axes, or split them further. Any tensor in or next to the block that has both tells."""
    lead = shape(block.softmax.output)[:-2]
    views = [shape(op.output) for op in (block.softmax, *block.ops[:-1])]
    views += [op.inputs[0].shape or () for data in block.product.inputs if (op := data.made_by(*RESHAPES))]
    views += [op.output.shape or () for op in block.later[-1].output.users if op.type in RESHAPES]
    found = (view[:2] for view in views if len(view) == 4 and math.prod(view[:2]) == math.prod(lead))
    return next(found, (lead[0], math.prod(lead[1:])))


def _operand(
    build: mo.Builder, what: str, data: mo.Data, lead: mo.Shape, heads: mo.Shape, near: Sequence[mo.Data]
) -> mo.Data:
    """As [batch, heads, tokens, size], from matrices that broadcast over `lead`. One head may serve for all."""
    sizes = padded_shape(data, len(lead) + 2)
    own = sizes[:-2]
    if len(own) != len(lead) or any(size not in (1, wanted) for size, wanted in zip(own, lead, strict=True)):
        raise unequal(f"the batch and heads of its {what} and of its scores", own, lead)
    if what != "queries" and len(lead) == 3 and lead[0] == heads[0] and own == (*lead[:2], 1):  # grouped heads
        return build.reshape(data, (*own[:2], *sizes[-2:]), near)
    data = by_head(build, data, lead, heads, near)
    return expanded(build, data, (heads[0], 1, 1, 1), near)
