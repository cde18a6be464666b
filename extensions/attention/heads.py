"""What the fusions of attention share."""

from __future__ import annotations

from collections.abc import Sequence

import mo
from mo.patterns import Pattern, ops

from ..common import fixed, shape

SWAP_HEADS_AND_TOKENS = (0, 2, 1, 3)


def in_heads(packed: Pattern) -> Pattern:
    """[batch, tokens, heads * size] as [batch, heads, tokens, size]."""
    return ops.Transpose(ops.Reshape(packed, ...).where(_splits_last_axis), perm=SWAP_HEADS_AND_TOKENS)


def _splits_last_axis(data: mo.Data) -> bool:
    sizes, source = shape(data), shape(data.producer.inputs[0]) if data.producer else ()
    return len(sizes) == 4 and source == (*sizes[:2], fixed(sizes[2]) * fixed(sizes[3]))


def expanded(
    build: mo.Builder, data: mo.Data, sizes: Sequence[mo.Dim], near: Sequence[mo.Data]
) -> tuple[mo.Data, bool]:
    """`data` broadcast with `sizes`, and whether every layer will do that alike, so that it is done once."""
    try:
        return build.Expand(data, build.sizes(sizes, [data])), True
    except mo.Unknown:
        return build.Expand(data, build.sizes(sizes, near)), False
