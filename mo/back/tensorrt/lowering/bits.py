"""Bitwise ops and shifts, as integer arithmetic."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.lowering.legal_types import exact_cast, to_legal_type
from mo.back.tensorrt.support import lowering_of
from mo.export.lowering.pieces import cast, clamp, dtype, extremes, floor_divide, padded_rank, within
from mo.graph import Data, DType, Op, dtypes
from mo.ops.operands import require
from mo.transform import Builder


def _operands(op: Op, build: Builder) -> tuple[DType, list[Data]]:
    require(op.output.dtype is not dtypes.UINT64)  # no type of TensorRT's holds it
    return dtype(op.output), [to_legal_type(build, x) for x in op.inputs]


def _powers_of_two(build: Builder, count: int, like: Data) -> Data:
    return build.constant(np.left_shift(1, np.arange(count)).astype(dtype(like).numpy))


@lowering_of("BitwiseNot")
def _complement(op: Op, build: Builder) -> Data:
    own, (x,) = _operands(op, build)
    return exact_cast(build, build.Sub(sum(extremes(own)), x), own)


@lowering_of("BitwiseAnd", "BitwiseOr", "BitwiseXor")
def _bit_by_bit(op: Op, build: Builder) -> Data:
    own, (a, b) = _operands(op, build)
    logic = op.type.removeprefix("Bitwise")
    lowest, highest = extremes(own)
    for x, mask in ((a, b), (b, a)):
        low_bits = int(mask.uniform_value or 0)
        if logic == "And" and 0 < low_bits < highest and low_bits & (low_bits + 1) == 0:
            return exact_cast(build, build.Mod(x, build.Add(mask, 1)), own)
    powers = _powers_of_two(build, highest.bit_length(), a)

    def bits(x: Data) -> Data:
        """All but the sign, along a new last axis."""
        x = build.Where(build.Less(x, 0), build.Sub(x, lowest), x) if lowest else x
        shifted = build.Div(padded_rank(build, x, 1), powers)
        return build.Greater(shifted, build.Mul(build.Div(shifted, 2), 2))

    total = build.ReduceSum(build.Where(build.op(logic, bits(a), bits(b)), powers, 0), [-1], keepdims=0)
    if lowest:
        total = build.Where(build.op(logic, build.Less(a, 0), build.Less(b, 0)), build.Add(total, lowest), total)
    return exact_cast(build, total, own)


@lowering_of("BitShift")
def _shift(op: Op, build: Builder) -> Data:
    """A count that is negative or too large shifts every bit out."""
    own, (x, count) = _operands(op, build)
    is_left = op["direction"] == "LEFT"
    most = own.bits - 1 if is_left else extremes(own)[1].bit_length() - 1
    power = build.Gather(_powers_of_two(build, most + 1, x), clamp(build, count, 0, most))
    keeps_bits = within(build, count, 0, most)
    if is_left:
        return cast(build, build.Mul(x, build.Where(keeps_bits, power, 0)), own)
    sign = clamp(build, x, -1, 0)
    return exact_cast(build, build.Where(keeps_bits, floor_divide(build, x, power), sign), own)


@lowering_of("BitCast")
def _reinterpret(op: Op, build: Builder) -> Data | None:
    """Between integers it is a Cast. The bits of a float cannot be reached."""
    source, to = dtype(op.inputs[0]), dtype(op.output)
    if source is to or (to.is_integer and (source.is_integer or source is dtypes.BOOL)):
        return cast(build, op.inputs[0], to)
    return None
