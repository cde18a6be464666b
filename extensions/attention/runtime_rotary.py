"""Rotary embeddings as ONNX Runtime runs them at any opset: inside GroupQueryAttention, or as an op of its own."""

from __future__ import annotations

import mo

from ..common import fixed, is_single, shape
from ..contrib.helpers import arange, sizes
from .caches import GROUP_QUERY_ATTENTION

_TABLES = slice(7, 9)  # among the inputs of GroupQueryAttention
_SIZE_STEP = 16  # of its heads, and of the part that it rotates


@mo.rule(GROUP_QUERY_ATTENTION)
def fuse_rotary_into_attention(op: mo.Op, build: mo.Builder) -> tuple[mo.Data, ...] | None:
    """For a batch of 1, GroupQueryAttention itself rotates the queries and keys.

    It takes each token's angles from the row of its slot in the cache. So the tables are made anew for each run, with
    the source's angles in the last rows, and any positions are right.
    """
    if not build.context.target_supports(mo.Feature.ONNX_RUNTIME_OPS):
        return None
    query, key = (data.made_by("RotaryEmbedding") for data in op.inputs[:2])
    if not query or not key or op.get("do_rotary") or any(op.inputs[7:10]) or any(op.inputs[11:]) or not op.input(3):
        return None
    is_interleaved = query["interleaved"]
    if query.inputs[1:] != key.inputs[1:] or is_interleaved != key["interleaved"]:
        raise mo.Unknown("its queries and keys are not rotated alike")
    batch, tokens, _ = shape(query.output)
    if batch != 1:
        raise mo.Unknown("the rows of a batch would share their positions")
    _, _, past_length, size = shape(op.inputs[3])
    if op.inputs[5].as_dims != (past_length + tokens - 1,):
        raise mo.Unknown("its new tokens are not known to follow the whole past")
    half = fixed(shape(query.inputs[1])[-1])
    if fixed(size) % _SIZE_STEP or 2 * half % _SIZE_STEP:
        raise mo.Unknown(f"the size of its heads, or of their rotated part, is no multiple of {_SIZE_STEP}")
    pads = build.Concat(build.sizes([past_length]), [0, 0, 0], axis=0)
    inputs = [query.inputs[0], key.inputs[0], *map(op.input, range(2, 11))]
    inputs[_TABLES] = [build.Pad(table, pads) for table in _rows_by_token(build, query)]
    return build.copy(op, inputs, do_rotary=1, rotary_interleaved=is_interleaved or None)


@mo.rule("RotaryEmbedding", phase="back", before="remove_quantization")
def use_runtime_rotary_embedding(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Below the opset that has RotaryEmbedding, it is com.microsoft's."""
    if not build.context.target_supports(mo.Feature.ONNX_RUNTIME_OPS):
        return None
    x = op.inputs[0]
    if build.context.target_has("RotaryEmbedding") or not is_single(x) or x.may_be_empty:
        return None
    batch, tokens = _batch_and_tokens(op)
    count = build.Squeeze(sizes(build, [batch * tokens], x), [0])
    rows = build.Reshape(arange(build, count), sizes(build, [batch, tokens], x))
    return build.op(
        "com.microsoft::RotaryEmbedding",
        x,
        rows,
        *_rows_by_token(build, op),
        interleaved=op["interleaved"] or None,
        num_heads=op["num_heads"] if x.rank == 3 else fixed(shape(x)[1]),
        rotary_embedding_dim=op["rotary_embedding_dim"] or None,
    )


def _batch_and_tokens(rotary: mo.Op) -> tuple[mo.Dim, mo.Dim]:
    batch, *_, tokens, _ = shape(rotary.inputs[0])
    return batch, tokens


def _rows_by_token(build: mo.Builder, rotary: mo.Op) -> list[mo.Data]:
    """Its cosines and sines, with a row for each token of each sample."""
    tables = list(rotary.inputs[1:3])
    if positions := rotary.input(3):
        tables = [build.Gather(table, positions, axis=0) for table in tables]
    if any(shape(table)[:2] != _batch_and_tokens(rotary) for table in tables):
        raise mo.Unknown("its tables are not known to have a row for each token")
    return [build.Flatten(table, axis=2) for table in tables]
