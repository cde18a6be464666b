"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import mo
from mo.patterns import constant, number, ops, optional, tensor

from ..common import fixed, is_single, shape
from .heads import SWAP_HEADS_AND_TOKENS, expanded, in_heads

_FOR_ONNX: dict[str, Any] = {"backend": "onnx", "before": "choose_layout"}
_SWAMPS_ANY_SCORE = -1e30
_MOST_TENSORS = 64  # between a projection and the attention

# In float16 the fused kernel of ONNX Runtime is less exact than the separate ops.
query, key, value = (tensor(name).where(is_single) for name in ("query", "key", "value"))
mask, allowed, hidden = map(tensor, ("mask", "allowed", "hidden"))
scales, fill = [number(f"{name} scale") for name in ("query", "key", "score")], number("fill")

transposed_key = ops.Transpose(key)
product = ops.MatMul(scales[0] * query, scales[1] * transposed_key)
scores = scales[2] * product
masked = ops.Add(scores, mask) | ops.Where(allowed, scores, fill) | ops.Where(hidden, fill, scores) | scores
softmax = ops.Softmax(masked, axis=lambda axis: axis in (-1, 3))
guarded = ops.Where(ops.IsNaN(softmax), 0, softmax)


@mo.rule(ops.MatMul(guarded | softmax, value), **_FOR_ONNX)
def fuse_attention(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """softmax(query @ key.T * scale + mask) @ value is Attention."""
    q, v, sizes = match[query], match[value], shape(match[masked])
    scale = math.prod(match[each] for each in scales)
    if not build.context.target_has("Attention") or len(sizes) != 4 or sizes != match[product].shape:
        return None
    if not 2**-126 <= scale < 2**127:  # an attribute is a float32, and 0 would mean the default scale
        return None
    if q.rank != 4 or match[transposed_key].rank != 4:
        return None
    k = build.Transpose(match[transposed_key], perm=(0, 1, 3, 2))
    shares_heads = shape(k)[1] in (1, sizes[1])
    if shape(q)[:3] != sizes[:3] or shape(k)[0] != sizes[0] or shape(v)[:-1] != shape(k)[:-1] or not shares_heads:
        return None
    bias, is_shared = _additive_mask(match, build), True
    mask_ops = len(build.made) - 1
    if bias is not None and (shape(bias)[-2:] != sizes[2:]):  # runtimes broadcast a mask over batch and heads only
        bias, is_shared = expanded(build, bias, sizes[2:], [q, k])
    given = match.get(mask) or match.get(allowed) or match.get(hidden)
    # What is made of a mask that several layers read is made once for all of them.
    common = (len(build.made) if is_shared else mask_ops) if given and given.user_count > 1 else 0
    if len(build.made) - common > len(match.ops):
        return None
    if any(data.may_be_empty for data in (q, k, v)):
        build.context.warn(
            "Attention was not fused, as ONNX Runtime's kernel refuses the empty batch or sequence that this model "
            'accepts. To rule those out, give the inputs ranges, as in --input "ids[1..64,1..512]".'
        )
        return None
    return build.Attention(q, k, v, bias, scale=scale)


def _additive_mask(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """A mask under which Attention gives what Softmax did, also for a query that may see no key.

    Softmax gives such a query an even share of the keys if they are hidden by the lowest finite number, and NaN if by
    -inf. ONNX Runtime's Attention gives zeros for both, so the lowest number becomes the next one up.
    """
    dtype = match[query].dtype
    assert dtype is not None
    lowest = np.finfo(dtype.numpy).min
    next_up = np.nextafter(lowest, -lowest)

    def faithful(values: ArrayLike | None) -> mo.Data:
        return build.constant(np.where(np.asarray(values) == lowest, next_up, np.asarray(values)), dtype)

    def check(is_hidden: ArrayLike) -> None:
        if guarded not in match and np.any(is_hidden):
            raise mo.Unknown

    if fill in match:
        check(match[fill] == -np.inf)
        if match[fill] > _SWAMPS_ANY_SCORE or not _hides_no_nan(match):
            raise mo.Unknown
        sides = [build.constant(0, dtype), faithful(match[fill])]
        return build.Where(match[allowed], *sides) if allowed in match else build.Where(match[hidden], *sides[::-1])
    if (given := match.get(mask)) is None:
        return None
    if (values := given.value) is not None:
        check(np.isneginf(np.atleast_1d(values)).all(axis=-1))
        return faithful(values) if (values == lowest).any() else given
    choice = given.made_by("Where")
    if choice and all(side.is_constant for side in choice.inputs[1:]):
        check([np.isneginf(np.asarray(side.value)).any() for side in choice.inputs[1:]])
        return build.Where(choice.inputs[0], *(faithful(side.value) for side in choice.inputs[1:]))
    if guarded in match:
        return build.Where(build.Equal(given, lowest), next_up, given)
    if not shape(given):
        raise mo.Unknown
    # Softmax ignores what is added to a whole row. This lifts a row of the lowest number, and makes one of -inf NaN.
    return build.Add(given, build.Mul(build.ReduceMax(given, [-1]), -float(np.finfo(dtype.numpy).epsneg)))


def _hides_no_nan(match: mo.Match) -> bool:
    """A mask that selects drops a hidden token's NaN, and one that is added does not.

    That makes no difference where the values are projected from the same tokens, as 0 times their NaN is NaN too.
    """
    tokens = _projected_from(match[value])
    return len(tokens) == 1 and _projected_from(match[query]) == _projected_from(match[key]) == tokens


def _projected_from(start: mo.Data) -> set[mo.Data]:
    """What the nearest products with weights before `start` read. Any other floats that reach it raise `Unknown`."""
    found, reached = set(), [start]
    for data in reached:
        if (op := data.producer) is None or op.type in ("If", "Loop", "Scan") or len(reached) > _MOST_TENSORS:
            raise mo.Unknown
        if op.type in ("MatMul", "Gemm") and op.inputs[1].is_constant:
            found.add(op.inputs[0])
        else:
            floats = (x for x in op.inputs if x and not x.is_constant and (x.dtype is None or x.dtype.is_float))
            reached += [x for x in dict.fromkeys(floats) if x not in reached]
    return found


order = constant("order")
with_repeated_heads = ops.Attention(
    query, ops.Gather(key, order, axis=1), ops.Gather(value, order, axis=1), optional(mask)
)


@mo.rule(with_repeated_heads, **_FOR_ONNX)
def fuse_grouped_heads(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Attention itself repeats the keys and values that a group of heads shares."""
    q, k, v = match[query], match[key], match[value]
    if len(match.root.outputs) > 1 or (q.rank, k.rank, v.rank) != (4, 4, 4) or shape(k)[1] != shape(v)[1]:
        return None
    heads, own = fixed(shape(q)[1]), fixed(shape(k)[1])
    if not own or heads % own or match[order].ints != tuple(head // (heads // own) for head in range(heads)):
        return None
    return build.copy(match.root, [q, k, v, match.get(mask)])[0]


attention = ops.Attention(in_heads(query), in_heads(key), in_heads(value), optional(mask))


@mo.rule(ops.Reshape(ops.Transpose(attention, perm=SWAP_HEADS_AND_TOKENS), ...), **_FOR_ONNX)
def fuse_splitting_of_heads(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Attention itself splits its inputs into heads and joins them again."""
    op = match.op(attention)
    if len(op.outputs) > 1:
        return None
    heads = {"q_num_heads": shape(op.inputs[0])[1], "kv_num_heads": shape(op.inputs[1])[1]}
    (result,) = build.copy(op, [match[query], match[key], match[value], match.get(mask)], **heads)
    return build.reshape(result, shape(match.root.output))
