"""RotaryEmbedding(input, positions, cosines, sines)."""

from __future__ import annotations

import mo

from ..common import fixed, shape
from .heads import by_head, by_token
from .pieces import HALVES, axis_size, contrib_op, iota, refuse, same_shape, size_of, sizes


def rotated(
    build: mo.Builder, x: mo.Data, positions: mo.Data, tables: tuple[mo.Data, ...], interleaved: int, turned: int
) -> mo.Data:
    """`x` is by head, and the first `turned` elements of each head rotate."""
    refuse(2 * fixed(shape(tables[0])[1]) != turned, "its tables are not half as wide as the part that it rotates")
    part = None if turned == shape(x)[3] else turned
    return build.RotaryEmbedding(x, *tables, positions, interleaved=interleaved or None, rotary_embedding_dim=part)


def _positions(op: mo.Op, build: mo.Builder) -> mo.Data:
    """One for each token of each sample."""
    x, given = op.inputs[:2]
    if len(shape(given)) == 2:
        return given
    following = build.Add(iota(build, axis_size(build, x, len(shape(x)) - 2)), given)
    return build.Expand(following, sizes(build, [shape(x)[0], 1], x))


def _decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
    refuse(op.get("is_packed_batching"), "its sequences are packed (is_packed_batching)")
    x, width = op.inputs[0], fixed(shape(op.inputs[0])[-1])
    heads = op.get("num_heads") or width // (2 * fixed(shape(op.inputs[2])[1]))
    size = width if x.rank == 4 else width // heads
    turned, interleaved = op.get("rotary_embedding_dim") or size, int(op.get("interleaved") == 1)
    result = rotated(build, by_head(build, x, heads), _positions(op, build), op.inputs[2:4], interleaved, turned)
    return result if x.rank == 4 else by_token(build, result)


def _valid_positions(op: mo.Op) -> tuple[mo.Dim, mo.Dim]:
    """A single position is that of the first token."""
    return 0, size_of(op, 2, 0) - (1 if len(shape(op.inputs[1])) == 2 else size_of(op, 0, -2))


rotary_embedding = contrib_op(
    "RotaryEmbedding", shape=same_shape, decompose=_decompose, index_operands={1: _valid_positions}, precisions=HALVES
)
