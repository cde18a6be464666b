"""Between [batch, tokens, hidden] and [batch, heads, tokens, head size]."""

from __future__ import annotations

import mo

from ..common import fixed, shape

_SWAP = (0, 2, 1, 3)


def split_heads(build: mo.Builder, x: mo.Data, heads: int) -> mo.Data:
    """A tensor of four axes has split heads already."""
    if x.rank == 4:
        return x
    return build.Transpose(build.Reshape(x, [0, 0, heads, fixed(shape(x)[2]) // heads]), perm=_SWAP)


def merge_heads(build: mo.Builder, x: mo.Data) -> mo.Data:
    _, heads, _, size = shape(x)
    return build.Reshape(build.Transpose(x, perm=_SWAP), [0, 0, fixed(heads * size)])
