"""Queries that see no key, as those of the padding in front of a prompt do.

The mask swamps their scores, so Softmax gives them weights that follow from the mask alone, and may fall on later keys.
A causal kernel cannot do that, so their results are replaced after it.
"""

from __future__ import annotations

import numpy as np

import mo

from ..common import fixed, shape
from .scores import SWAMPS_ANY_SCORE
from .shapes import SWAP_HEADS_AND_TOKENS


def finite_bias(build: mo.Builder, mask: mo.Data) -> mo.Data:
    """The mask, with room for a score to be added. A kernel then gives every row finite numbers."""
    return build.Max(mask, 2 * SWAMPS_ANY_SCORE)


def with_masked_rows(
    build: mo.Builder, result: mo.Data, mask: mo.Data, values: mo.Data, heads: int, is_guarded: bool
) -> mo.Data:
    """`result` is [batch, tokens, heads * head size], and `mask` is added to [batch, heads, tokens, keys] of scores.

    With `is_guarded`, a row of -inf gives zeros and not NaN. All that depends only on the mask is shared by the layers.
    """
    batch, tokens, _ = joined = shape(result)
    value_heads, size = fixed(shape(values)[1]), fixed(shape(values)[3])
    row_max = build.ReduceMax(mask, [3])
    is_kept = build.Greater(row_max, SWAMPS_ANY_SCORE)
    kept = build.Transpose(build.cast(is_kept, np.float32), perm=SWAP_HEADS_AND_TOKENS)
    has_one_mask = shape(mask)[1] == 1
    if has_one_mask:
        result = build.Mul(result, build.Squeeze(kept, [3]))
    else:
        result = build.reshape(build.Mul(build.reshape(result, (batch, tokens, heads, size)), kept), joined)
    if is_guarded and _hides_only_by_infinity(mask):
        return result
    is_weighted = build.Not(is_kept)
    if is_guarded:
        is_weighted = build.And(is_weighted, build.Greater(row_max, -np.inf))
    weights, values = _without_idle_keys(build, mask, is_weighted, values)
    groups = (value_heads, heads // value_heads)
    weights = build.reshape(weights, (shape(mask)[0], *((1, 1) if has_one_mask else groups), *shape(weights)[2:]))
    means = build.Transpose(build.MatMul(weights, build.Unsqueeze(values, [2])), perm=(0, 3, 1, 2, 4))
    return build.reshape(build.Add(build.reshape(result, (batch, tokens, *groups, size)), means), joined)


def _hides_only_by_infinity(mask: mo.Data) -> bool:
    while op := mask.made_by("Expand"):
        mask = op.inputs[0]
    where = mask.made_by("Where")
    return where is not None and {side.uniform_value for side in where.inputs[1:]} == {0, -np.inf}


def _without_idle_keys(
    build: mo.Builder, mask: mo.Data, is_weighted: mo.Data, values: mo.Data
) -> tuple[mo.Data, mo.Data]:
    """The weights of the rows that need some, and the values. Most runs have no such row, and get only one key."""
    needs_keys = build.ReduceMax(build.cast(is_weighted, np.int32), keepdims=0)
    count = build.Max(build.Mul(build.cast(needs_keys, np.int64), build.sizes(shape(mask)[3:], [mask])), 1)
    weights = build.Where(is_weighted, build.Softmax(build.Slice(mask, [0], count, [3]), axis=3), 0.0)
    return weights, build.Slice(values, [0], count, [2])
