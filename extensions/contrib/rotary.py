"""RotaryEmbedding(input, positions, cosines, sines)."""

from __future__ import annotations

import mo

from ..common import fixed, shape
from .heads import merge_heads, split_heads
from .helpers import HALF_PRECISIONS, arange, axis_size, contrib_op, input_dim, refuse_if, same_shape, sizes


def rotated(
    build: mo.Builder, x: mo.Data, positions: mo.Data, tables: tuple[mo.Data, ...], interleaved: int, rotary_dim: int
) -> mo.Data:
    """`x` has split heads, and the first `rotary_dim` elements of each head rotate."""
    refuse_if(
        2 * fixed(shape(tables[0])[1]) != rotary_dim, "its tables are not half as wide as the part that it rotates"
    )
    part = None if rotary_dim == shape(x)[3] else rotary_dim
    return build.RotaryEmbedding(x, *tables, positions, interleaved=interleaved or None, rotary_embedding_dim=part)


def _positions(op: mo.Op, build: mo.Builder) -> mo.Data:
    """One for each token of each sample."""
    x, given = op.inputs[:2]
    if len(shape(given)) == 2:
        return given
    following = build.Add(arange(build, axis_size(build, x, len(shape(x)) - 2)), given)
    return build.Expand(following, sizes(build, [shape(x)[0], 1], x))


def _decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
    refuse_if(op.get("is_packed_batching"), "its sequences are packed (is_packed_batching)")
    x = op.inputs[0]
    width = fixed(shape(op.inputs[0])[-1])
    heads = op.get("num_heads") or width // (2 * fixed(shape(op.inputs[2])[1]))
    size = width if x.rank == 4 else width // heads
    rotary_dim = op.get("rotary_embedding_dim") or size
    interleaved = int(op.get("interleaved") == 1)
    result = rotated(
        build, split_heads(build, x, heads), _positions(op, build), op.inputs[2:4], interleaved, rotary_dim
    )
    return result if x.rank == 4 else merge_heads(build, result)


def _valid_positions(op: mo.Op) -> tuple[mo.Dim, mo.Dim]:
    """A single position is that of the first token."""
    return 0, input_dim(op, 2, 0) - (1 if len(shape(op.inputs[1])) == 2 else input_dim(op, 0, -2))


rotary_embedding = contrib_op(
    "RotaryEmbedding",
    shape=same_shape,
    decompose=_decompose,
    index_operands={1: _valid_positions},
    precisions=HALF_PRECISIONS,
)
