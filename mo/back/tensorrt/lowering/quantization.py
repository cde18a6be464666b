"""Quantization that TensorRT's own layers cannot express, such as with a zero point, as arithmetic on floats."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np

from mo.back.tensorrt.lowering.legal_types import LEGAL_TYPES, exact_cast
from mo.back.tensorrt.support import lowering_of
from mo.export.lowering.pieces import cast, dtype, extremes, fixed, fixed_dim, iota, padded_rank, part
from mo.graph import Data, DType, Op, dtypes
from mo.ops.operands import axis_of, require, shape
from mo.transform import Builder

_EXACT_TERMS = 2**24 // 255**2  # float32 holds any sum of this many products of two differences of bytes


def _report(build: Builder) -> None:
    if not build.context.options.quantize:  # which leaves little but the conversion of integer inputs and outputs
        build.context.warn(
            "TensorRT accelerates only QuantizeLinear and DequantizeLinear with signed types and zero points of 0: the "
            "model's other quantization is computed in floats, with the same results but not the speed. "
            "--quantize int8 quantizes it again in TensorRT's form"
        )


def _spread(op: Op, build: Builder, parameter: Data) -> Data:
    """A scale or zero point in a shape that broadcasts against the op's input."""
    x = op.inputs[0]
    if all(size == 1 for size in shape(parameter)):
        return build.reshape(parameter, ())
    axis = axis_of(op, op["axis"], len(shape(x)))
    if op["block_size"]:
        return build.Gather(parameter, build.Div(iota(build, shape(x)[axis], x), op["block_size"]), axis=axis)
    return padded_rank(build, parameter, len(shape(x)) - 1 - axis)


def _floats(build: Builder, data: Data) -> Data:
    if data.value is not None:  # its own type may be one that TensorRT has no constants of
        return build.constant(data.value.astype(np.float32))
    return cast(build, data, dtypes.FLOAT32)


def _centred(build: Builder, data: Data, zero: Data | None) -> Data:
    data = _floats(build, data)
    return data if zero is None else build.Sub(data, _floats(build, zero))


def _saturated(build: Builder, scaled: Data, zero: Data | None, to: DType) -> Data:
    rounded = cast(build, build.Round(scaled), dtypes.FLOAT32)
    rounded = rounded if zero is None else build.Add(rounded, _floats(build, zero))
    return exact_cast(build, build.Clip(rounded, *extremes(to)), to)


def _is_shifted_int8(op: Op) -> bool:
    """uint8 about 128 is int8 about 0."""
    zero = op.input(2)
    return zero is not None and zero.dtype is dtypes.UINT8 and zero.uniform_value == 128


def _signed(op: Op, build: Builder, x: Data) -> Data:
    zero = np.zeros(fixed(shape(op.inputs[2])), np.int8)
    changes = {"output_dtype": None} if op.type == "QuantizeLinear" else {}
    return build.copy(op, [x, op.inputs[1], build.constant(zero)], **changes)[0]


@lowering_of("QuantizeLinear")
def _quantize(op: Op, build: Builder) -> Data | None:
    x, scale, zero, to = op.inputs[0], op.inputs[1], op.input(2), dtype(op.output)
    readers = op.output.users
    if _is_shifted_int8(op) and all(
        x.type == "DequantizeLinear" and _is_shifted_int8(x) and x.graph is op.graph for x in readers
    ):
        signed = _signed(op, build, x)
        for reader in readers:
            build.replace(reader.output, _signed(reader, build, signed))
        return None
    if to not in LEGAL_TYPES:
        return None
    _report(build)
    precision = dtypes.from_code(op["precision"]) if op["precision"] else dtype(scale)
    precision = precision if precision.bits >= 16 and precision.is_float else dtypes.FLOAT32
    scaled = build.Div(cast(build, x, precision), _spread(op, build, cast(build, scale, precision)))
    return _saturated(build, scaled, zero and _spread(op, build, _floats(build, zero)), to)


@lowering_of("DequantizeLinear")
def _dequantize(op: Op, build: Builder) -> Data | None:
    x, scale, zero = op.inputs[0], op.inputs[1], op.input(2)
    if x.value is not None and _is_shifted_int8(op):
        return _signed(op, build, build.constant((x.value ^ 128).view(np.int8)))
    if x.value is not None and x.dtype is dtypes.UINT4 and zero is not None and zero.uniform_value == 8:
        return build.copy(op, [build.constant(x.value.astype(np.int8) - 8, dtypes.INT4), scale])[0]
    if not x.is_constant and x.dtype not in LEGAL_TYPES and x.dtype is not dtypes.INT32:
        return None
    if x.dtype is not dtypes.INT32:  # a bias, which TensorRT wants as floats in any case
        _report(build)
    centred = _centred(build, x, zero and _spread(op, build, _floats(build, zero)))
    return cast(build, build.Mul(centred, _spread(op, build, _floats(build, scale))), dtype(op.output))


@lowering_of("DynamicQuantizeLinear")
def _quantize_by_range(op: Op, build: Builder) -> list[Data]:
    x = op.inputs[0]
    low, high = build.Min(build.ReduceMin(x, keepdims=0), 0), build.Max(build.ReduceMax(x, keepdims=0), 0)
    scale = build.Where(build.Equal(low, high), 1, build.Div(build.Sub(high, low), 255))
    zero = _saturated(build, build.Div(build.Neg(low), scale), None, dtypes.UINT8)
    return [_saturated(build, build.Div(x, scale), zero, dtypes.UINT8), scale, zero]


def _pieces(length: int, terms_each: int) -> Iterator[tuple[int, int]]:
    """Spans of a summed axis that are each short enough for float32 to be exact."""
    step = _EXACT_TERMS // terms_each
    require(step and length)
    return ((start, min(start + step, length)) for start in range(0, length, step))


def _total(build: Builder, sums: list[Data]) -> Data:
    _report(build)
    return functools.reduce(build.Add, (cast(build, build.Round(each), dtypes.INT32) for each in sums))


def _per_row(build: Builder, parameter: Data) -> Data:
    return padded_rank(build, parameter, 1) if parameter.rank == 1 and parameter.shape != (1,) else parameter


def _product(build: Builder, a: Data, a_zero: Data | None, b: Data, b_zero: Data | None) -> Data:
    require(dtype(a).is_integer and dtype(b).is_integer)
    inner = -min(len(shape(b)), 2)
    length = fixed_dim(shape(b)[inner] if isinstance(shape(b)[inner], int) else shape(a)[-1])
    a, b = _centred(build, a, a_zero and _per_row(build, a_zero)), _centred(build, b, b_zero)
    spans = _pieces(length, 1)
    return _total(build, [build.MatMul(part(build, a, -1, *span), part(build, b, inner, *span)) for span in spans])


@lowering_of("MatMulInteger")
def _integer_product(op: Op, build: Builder) -> Data:
    return _product(build, op.inputs[0], op.input(2), op.inputs[1], op.input(3))


@lowering_of("QLinearMatMul")
def _quantized_product(op: Op, build: Builder) -> Data | None:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = op.inputs
    if op.output.dtype not in LEGAL_TYPES:
        return None
    factor = build.Mul(_per_row(build, _floats(build, a_scale)), _floats(build, b_scale))
    factor = build.Div(factor, _per_row(build, _floats(build, scale)))
    total = _floats(build, _product(build, a, a_zero, b, b_zero))
    return _saturated(build, build.Mul(total, factor), _per_row(build, zero), dtype(op.output))


def _convolution(op: Op, build: Builder, x: Data, x_zero: Data | None, weight: Data, zero: Data | None) -> Data:
    _, channels, *kernel = fixed(shape(weight))
    x = _centred(build, x, x_zero)
    weight = _centred(build, weight, zero and padded_rank(build, zero, len(kernel) + 1))
    sums = []
    for start, end in _pieces(channels, math.prod(kernel)):
        in_every_group = (np.arange(op["group"])[:, None] * channels + np.arange(start, end)).reshape(-1)
        some = x if end - start == channels else build.Gather(x, in_every_group, axis=1)
        sums.append(build.Conv(some, part(build, weight, 1, start, end), **op.attrs))
    return _total(build, sums)


@lowering_of("ConvInteger")
def _integer_convolution(op: Op, build: Builder) -> Data:
    return _convolution(op, build, op.inputs[0], op.input(2), op.inputs[1], op.input(3))


@lowering_of("QLinearConv")
def _quantized_convolution(op: Op, build: Builder) -> Data:
    x, x_scale, x_zero, weight, weight_scale, weight_zero, scale, zero = op.inputs[:8]
    total, spatial = _convolution(op, build, x, x_zero, weight, weight_zero), len(shape(weight)) - 2
    if (bias := op.input(8)) is not None:
        total = build.Add(total, padded_rank(build, bias, spatial))
    factor = padded_rank(build, build.Div(build.Mul(x_scale, weight_scale), scale), spatial)
    return _saturated(build, build.Mul(_floats(build, total), factor), zero, dtype(op.output))
