"""The masks of Attention and MultiHeadAttention, as what they add to the scores.

A hidden key's score is lowered by `mask_filter_value` and not removed, which shows in a row that sees no key.
"""

from __future__ import annotations

import numpy as np

import mo

from ..common import is_half, shape
from .helpers import arange, axis_size, refuse_if, sizes

_LOWEST_HALF = -(2.0**15)  # hides a score, and leaves room to add one without overflow


def _lowest(kind: mo.DType) -> tuple[float, float]:
    """The lowest number, and the next one up."""
    infinite, zero = np.array([-np.inf, 0], kind.numpy)
    lowest = np.nextafter(infinite, zero)
    return float(lowest), float(np.nextafter(lowest, zero))


def without_lowest(build: mo.Builder, added: mo.Data, gives_zeros: bool = False) -> mo.Data:
    """Given a row of the lowest number, some runtimes attend evenly and some give zeros. Without it, they agree."""
    lowest, next_up = _lowest(mo.known_dtype(added))
    return build.Where(build.Equal(added, lowest), -np.inf if gives_zeros else next_up, added)


def score_bias(
    op: mo.Op,
    build: mo.Builder,
    query: mo.Data,
    keys: mo.Data,
    mask: mo.Data | None,
    bias: mo.Data | None,
    causal_keys: mo.Data | None,
) -> mo.Data | None:
    """The additive mask. `query` and `keys` have split heads. For a causal mask, `causal_keys` are the new keys."""
    kind = mo.known_dtype(query)
    if is_half(query):
        lowest = _LOWEST_HALF
    else:
        lowest, next_up = _lowest(kind)
        if bias is None:  # with one, `without_lowest` sees to this
            lowest = next_up
    added = None
    if mask is not None:
        hidden = build.constant(max(op.get("mask_filter_value", -10000.0), lowest), kind)
        added = build.Where(_is_seen(build, mask, keys), build.constant(0, kind), hidden)
    if causal_keys is not None:
        future = _is_future(build, query, keys, causal_keys)
        added = build.Where(future, build.constant(lowest, kind), added or build.constant(0, kind))
    if bias is not None:
        return without_lowest(build, build.add_bias(bias, added))
    if added is None:
        return None
    # A mask never broadcasts over the keys, and in ONNX Runtime not over the queries either.
    queries = 1 if build.context.target_supports(mo.Feature.MASK_BROADCAST_OVER_QUERIES) else shape(query)[2]
    return build.Expand(added, sizes(build, [queries, shape(keys)[2]], query, keys))


def _is_future(build: mo.Builder, query: mo.Data, keys: mo.Data, new_keys: mo.Data) -> mo.Data:
    queries = axis_size(build, query, 2)
    total = axis_size(build, keys, 2)
    rows = build.Unsqueeze(arange(build, queries), [1])
    future = build.Greater(arange(build, total), build.Add(rows, build.Sub(total, axis_size(build, new_keys, 2))))
    if shape(query)[2] == shape(new_keys)[2]:
        return future
    return build.And(future, build.Less(rows, build.Sub(queries, 1)))  # the last query sees every key


def _is_seen(build: mo.Builder, mask: mo.Data, keys: mo.Data) -> mo.Data:
    """It broadcasts against the scores."""
    rank = len(shape(mask))
    refuse_if(rank > 3, "its mask has four axes")
    if rank == 1:
        return build.Unsqueeze(_is_within_bounds(build, build.cast(mask, np.int64), keys), [1, 2])
    seen = build.Greater(mask, 0)
    if rank == 2 and shape(mask)[1] != shape(keys)[2]:  # a mask of one column is ignored
        seen = build.Or(seen, build.Equal(axis_size(build, mask, 1), 1))
    return build.Unsqueeze(seen, [1, 2] if rank == 2 else [1])


def _is_within_bounds(build: mo.Builder, bounds: mo.Data, keys: mo.Data) -> mo.Data:
    """`bounds` has where each sample ends and then, if it is twice as long as the batch, where each starts."""
    positions = arange(build, axis_size(build, keys, 2))
    (length,) = shape(bounds)
    batch = shape(keys)[0]
    if length == batch:
        return build.Less(positions, build.Unsqueeze(bounds, [1]))
    refuse_if(length == 3 * batch + 2, "its mask holds the offsets of packed sequences")
    samples = axis_size(build, keys, 0)
    rows = build.Unsqueeze(arange(build, samples), [1])
    has_starts = build.cast(build.Equal(axis_size(build, bounds, 0), build.Mul(samples, 2)), np.int64)
    starts = build.Mul(build.Gather(bounds, build.Add(rows, build.Mul(samples, has_starts))), has_starts)
    return build.And(build.Less(positions, build.Gather(bounds, rows)), build.GreaterOrEqual(positions, starts))
