"""GatherBlockQuantized(table, indices, scales, zero points). Only the rows that are looked up are dequantized."""

from __future__ import annotations

import numpy as np

import mo

from ..common import Array, fixed, shape
from .codes import bits_of, decoded, gathered_bytes, known, packed
from .pieces import HALVES, contrib_op, operand, refuse


def _is_packed(op: mo.Op) -> bool:
    """Whether the table is declared as the bytes that hold its numbers."""
    return mo.known_dtype(op.inputs[0]).numpy == np.uint8


def _table_shape(op: mo.Op) -> mo.Shape:
    *leading, last = operand(op, 0)
    return (*leading, last * (8 // bits_of(op)) if _is_packed(op) else last)


def _axis(op: mo.Op, name: str, default: int) -> int:
    rank, axis = len(operand(op, 0)), int(op.get(name, default))
    refuse(not -rank <= axis < rank, f"its {name} is {axis}, but the table has {rank} axes")
    return axis % rank


def _shape(op: mo.Op) -> mo.Shape:
    table, axis = _table_shape(op), _axis(op, "gather_axis", 0)
    return (*table[:axis], *operand(op, 1), *table[axis + 1 :])


def _decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
    table, axis, blocked = _table_shape(op), _axis(op, "gather_axis", 0), _axis(op, "quantize_axis", 1)
    refuse(len(table) < 2, "its table has one axis")
    refuse(_is_packed(op) and (axis, blocked) != (0, len(table) - 1), "its bytes are not rows with blocks along them")
    count, block = fixed(table[axis]), op.get("block_size", 128) or fixed(table[blocked])
    indices, scales = build.cast(op.inputs[1], np.int64), np.moveaxis(known(op.inputs[2]), axis, 0)
    valid = build.Min(build.Max(indices, -count), count - 1)
    rows = build.Mod(valid, count)
    block_rows = build.Div(rows, block) if blocked == axis else rows

    def for_each_element(per_block: mo.Data) -> mo.Data:
        if blocked == axis:
            return per_block
        from_end = blocked + (blocked < axis) - len(table)
        return build.Gather(per_block, np.arange(fixed(table[blocked]), dtype=np.int32) // block, axis=from_end)

    last = fixed(table[-1] if axis < len(table) - 1 else table[-2])
    values = _numbers(op, build, known(op.inputs[0]), rows, last)
    if zeros := op.input(3):
        values = build.Sub(values, for_each_element(_numbers(op, build, known(zeros), block_rows, scales.shape[-1])))
    own_scales = build.Gather(scales, block_rows if len(scales) > 1 else build.Mul(rows, 0), axis=0)
    result, rank = build.Mul(values, for_each_element(own_scales)), len(shape(indices))
    is_inside = build.Unsqueeze(build.Equal(valid, indices), list(range(rank, rank + len(table) - 1)))
    result = build.Where(is_inside, result, 0)
    order = [*range(rank, rank + axis), *range(rank), *range(rank + axis, len(shape(result)))]
    return build.Transpose(result, perm=order) if axis else result


def _numbers(op: mo.Op, build: mo.Builder, stored: Array, rows: mo.Data, length: int) -> mo.Data:
    """Some rows of the table or of its zero points, as floats. The axis that is gathered comes first."""
    kind = mo.known_dtype(op.inputs[2]).numpy
    if _is_packed(op):
        bits = bits_of(op)
        meanings = np.arange(2**bits) - (0 if op.input(3) else 2 ** (bits - 1))
    else:
        bits = mo.known_dtype(op.inputs[0]).bits
        meanings = np.arange(2**bits, dtype=np.uint8).view(stored.dtype).astype(np.float32)
        stored = packed(
            np.moveaxis(stored, _axis(op, "gather_axis", 0), 0).view(np.uint8) & np.uint8(2**bits - 1), bits
        )
    return decoded(build, gathered_bytes(build, stored, rows), meanings.astype(kind), length)


gather_block_quantized = contrib_op(
    "GatherBlockQuantized",
    shape=_shape,
    dtype=lambda op: op.inputs[2].dtype,
    decompose=_decompose,
    index_operands={1: lambda op: (0, _table_shape(op)[_axis(op, "gather_axis", 0)] - 1)},
    precisions=HALVES,
)
