"""GatherBlockQuantized(table, indices, scales, zero points). Only the rows that are looked up are dequantized."""

from __future__ import annotations

import numpy as np

import mo

from ..common import Array, fixed, shape
from .bit_packing import bits_of, constant_value, decoded, gathered_bytes, packed
from .helpers import HALF_PRECISIONS, contrib_op, input_shape, refuse_if


def _is_packed(op: mo.Op) -> bool:
    """Whether the table is declared as the bytes that hold its numbers."""
    return mo.known_dtype(op.inputs[0]).numpy == np.uint8


def _table_shape(op: mo.Op) -> mo.Shape:
    *leading, last = input_shape(op, 0)
    return (*leading, last * (8 // bits_of(op)) if _is_packed(op) else last)


def _axis(op: mo.Op, name: str, default: int) -> int:
    rank = len(input_shape(op, 0))
    axis = int(op.get(name, default))
    refuse_if(not -rank <= axis < rank, f"its {name} is {axis}, but the table has {rank} axes")
    return axis % rank


def _shape(op: mo.Op) -> mo.Shape:
    table = _table_shape(op)
    axis = _axis(op, "gather_axis", 0)
    return (*table[:axis], *input_shape(op, 1), *table[axis + 1 :])


def _decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
    table = _table_shape(op)
    axis = _axis(op, "gather_axis", 0)
    blocked = _axis(op, "quantize_axis", 1)
    refuse_if(len(table) < 2, "its table has one axis")
    refuse_if(
        _is_packed(op) and (axis, blocked) != (0, len(table) - 1), "its bytes are not rows with blocks along them"
    )
    count = fixed(table[axis])
    block = op.get("block_size", 128) or fixed(table[blocked])
    indices = build.cast(op.inputs[1], np.int64)
    scales = np.moveaxis(constant_value(op.inputs[2]), axis, 0)
    valid = build.Min(build.Max(indices, -count), count - 1)
    rows = build.Mod(valid, count)
    block_rows = build.Div(rows, block) if blocked == axis else rows

    def for_each_element(per_block: mo.Data) -> mo.Data:
        if blocked == axis:
            return per_block
        from_end = blocked - len(table)
        if blocked < axis:  # the gathered axis has moved from behind it to the front
            from_end += 1
        return build.Gather(per_block, np.arange(fixed(table[blocked]), dtype=np.int32) // block, axis=from_end)

    last = fixed(table[-1] if axis < len(table) - 1 else table[-2])
    values = _gathered_floats(op, build, constant_value(op.inputs[0]), rows, last)
    if zero_points := op.input(3):
        values = build.Sub(
            values,
            for_each_element(_gathered_floats(op, build, constant_value(zero_points), block_rows, scales.shape[-1])),
        )
    own_scales = build.Gather(scales, block_rows if len(scales) > 1 else build.Mul(rows, 0), axis=0)
    result = build.Mul(values, for_each_element(own_scales))
    rank = len(shape(indices))
    is_inside = build.Unsqueeze(build.Equal(valid, indices), list(range(rank, rank + len(table) - 1)))
    result = build.Where(is_inside, result, 0)
    order = [*range(rank, rank + axis), *range(rank), *range(rank + axis, len(shape(result)))]
    return build.Transpose(result, perm=order) if axis else result


def _gathered_floats(op: mo.Op, build: mo.Builder, stored: Array, rows: mo.Data, length: int) -> mo.Data:
    """Some rows of the table or of its zero points, as floats. The axis that is gathered comes first."""
    kind = mo.known_dtype(op.inputs[2]).numpy
    if _is_packed(op):
        bits = bits_of(op)
        codebook = np.arange(2**bits) - (0 if op.input(3) else 2 ** (bits - 1))
    else:
        bits = mo.known_dtype(op.inputs[0]).bits
        codebook = np.arange(2**bits, dtype=np.uint8).view(stored.dtype).astype(np.float32)
        stored = packed(
            np.moveaxis(stored, _axis(op, "gather_axis", 0), 0).view(np.uint8) & np.uint8(2**bits - 1), bits
        )
    return decoded(build, gathered_bytes(build, stored, rows), codebook.astype(kind), length)


gather_block_quantized = contrib_op(
    "GatherBlockQuantized",
    shape=_shape,
    dtype=lambda op: op.inputs[2].dtype,
    decompose=_decompose,
    index_operands={1: lambda op: (0, _table_shape(op)[_axis(op, "gather_axis", 0)] - 1)},
    precisions=HALF_PRECISIONS,
)
