"""Rotary position embeddings, in which the two halves of a head are the two coordinates."""

from __future__ import annotations

import numpy as np

import mo
from mo.patterns import ops, tensor

from ..common import RESHAPES, fixed, is_single_or_half, padded_shape, shape
from .heads import SWAP_HEADS_AND_TOKENS, expanded, in_heads

_LONGEST_CHAIN = 12
_LAST_AXIS = (-1, 3)

packed, cos, sin = map(tensor, ("packed", "cos", "sin"))
x = (in_heads(packed) | tensor("x")).where(is_single_or_half)
halves = ops.Split(x, ..., axis=lambda axis: axis in _LAST_AXIS)
low, high = ops.Slice(x, ...) | halves, ops.Slice(x, ...) | halves.output(1)


@mo.rule(
    ops.Add(ops.Mul(x, cos), ops.Mul(ops.Concat(-high, low, axis=lambda axis: axis in _LAST_AXIS), sin)),
    backend="onnx",
    before="choose_layout",
)
def fuse_rotary_embedding(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """x * cos + rotate_half(x) * sin is RotaryEmbedding."""
    data, sizes = match[x], shape(match[x])
    if not build.context.target_has("RotaryEmbedding") or len(sizes) != 4 or match.root.output.shape != sizes:
        return None
    batch, heads, tokens, size = sizes
    half = fixed(size) // 2
    if size != 2 * half or not _is_half(match[low], sizes, (0,)) or not _is_half(match[high], sizes, (half, -half)):
        return None
    tables, is_shared = [], True
    for table in (match[cos], match[sin]):
        rows = padded_shape(table, 4)
        if rows[1:] != (1, tokens, size) or not _has_equal_halves(table):
            return None
        angles = build.reshape(build.Slice(table, [0], [half], [-1]), (rows[0], tokens, half))
        if rows[0] != batch:
            angles, is_shared = expanded(build, angles, (batch, 1, 1), [data])
        tables.append(angles)
    is_constant = match[cos].is_constant and match[sin].is_constant and isinstance(batch, int)
    if len(build.made) >= len(match.ops) and not is_constant and not (is_shared and match[cos].user_count > 1):
        return None
    if packed not in match:
        return build.RotaryEmbedding(data, *tables)
    # With the heads still packed, Attention can go on to do the splitting.
    turned = build.RotaryEmbedding(match[packed], *tables, num_heads=heads)
    return build.Transpose(build.reshape(turned, (batch, tokens, heads, size)), perm=SWAP_HEADS_AND_TOKENS)


def _is_half(data: mo.Data, whole: mo.Shape, starts: tuple[int, ...]) -> bool:
    op = data.producer
    if op is None or data.shape != (*whole[:-1], whole[-1] // 2):
        return False
    if op.type == "Split":
        return len(op.outputs) == 2
    start, axes, steps = op.inputs[1].ints, op.inputs[3].ints if op.input(3) else None, op.input(4)
    is_forward = steps is None or steps.ints == (1,)
    return is_forward and axes in [(axis,) for axis in _LAST_AXIS] and start in [(each,) for each in starts]


def _has_equal_halves(data: mo.Data) -> bool:
    """Whether the last axis holds the same values twice, which RotaryEmbedding takes for granted."""
    size = fixed(shape(data)[-1])
    for _ in range(_LONGEST_CHAIN):
        if shape(data)[-1:] != (size,):
            return False
        if (values := data.value) is not None:
            return np.array_equal(values[..., : size // 2], values[..., size // 2 :])
        if (op := data.producer) is None:
            return False
        source = op.inputs[0] if op.inputs else data
        last = len(shape(source)) - 1
        if op.type == "Concat":
            return op.inputs == (source, source) and op["axis"] in (-1, last)
        if op.type == "Mul":
            keeps_halves = op.inputs[1].uniform_value is not None
        elif op.type == "Gather":
            keeps_halves = op["axis"] not in (-1, last)
        elif op.type == "Slice":
            axes = op.inputs[3].ints if op.input(3) else None
            keeps_halves = axes is not None and not {-1, last}.intersection(axes)
        else:
            keeps_halves = op.type in ("Cos", "Sin", "Cast", "Expand", *RESHAPES)
        if not keeps_halves:
            return False
        data = source
    return False
