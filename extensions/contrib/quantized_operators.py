"""The ops of ONNX Runtime's QOperator format. Each is a float op between DequantizeLinear and QuantizeLinear.

A quantized tensor comes as three inputs in a row: the integers, their scale and their zero point.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import mo

from ..common import fixed, shape
from .helpers import (
    contrib_op,
    gemm_multiply_adds,
    gemm_shape,
    input_dim,
    input_shape,
    matmul_multiply_adds,
    refuse_if,
    same_shape,
)
from .layers import window_counts

_TRAITS = ["exact_constants", "type_bound"]


def _scale_and_zero_point(op: mo.Op, build: mo.Builder, at: int, kind: mo.DType) -> list[mo.Data]:
    """The scale at this position and the zero point after it, both scalars or both vectors."""
    sizes = input_shape(op, at, 0, 1)
    sizes = () if sizes == (1,) else sizes
    zero = op.input(at + 1) or build.constant(0, kind)
    if shape(zero) in ((), (1,)) and sizes:
        zero = build.Expand(zero, build.Shape(op.inputs[at]))
    return [build.reshape(op.inputs[at], sizes), build.reshape(zero, sizes)]


def _dequantized_input(op: mo.Op, build: mo.Builder, at: int, axis: int | None = None) -> mo.Data:
    """The input at this position, as floats. Its scale may vary along `axis`."""
    scale, zero = _scale_and_zero_point(op, build, at + 1, mo.known_dtype(op.inputs[at]))
    refuse_if(scale.rank and axis is None, f"its input {at} has more than one scale")
    return build.DequantizeLinear(op.inputs[at], scale, zero, axis=axis if scale.rank else None)


def _quantized(op: mo.Op, build: mo.Builder, result: mo.Data, at: int) -> mo.Data:
    return build.QuantizeLinear(result, *_scale_and_zero_point(op, build, at, mo.known_dtype(op.output)))


def _bias(op: mo.Op, build: mo.Builder, at: int, gain: float = 1) -> mo.Data | None:
    """The int32 bias as floats. Its scale is the input's scale times the weight's."""
    if (bias := op.input(at)) is None:
        return None
    scale = build.Mul(build.Mul(build.reshape(op.inputs[1], ()), op.inputs[4]), gain)
    if shape(scale) in ((), (1,)):
        return build.DequantizeLinear(bias, build.reshape(scale, ()))
    if shape(bias)[-1:] == shape(scale):
        return build.DequantizeLinear(bias, scale, axis=len(shape(bias)) - 1)
    return build.Mul(build.Cast(bias, to=np.float32), scale)


def _broadcast_shape(*shapes: Sequence[mo.Dim]) -> tuple[mo.Dim | None, ...]:
    def common(sizes: tuple[mo.Dim, ...]) -> mo.Dim | None:
        larger = {*sizes} - {1} or {1}
        return next((size for size in sizes if size in larger and (isinstance(size, int) or len(larger) == 1)), None)

    return tuple(map(common, itertools.zip_longest(*map(reversed, shapes), fillvalue=1)))[::-1]


def _elementwise(op_type: str, *operands: int) -> mo.OpDefinition:
    def decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
        result = build.op(op_type, *(_dequantized_input(op, build, at) for at in operands), **op.attrs)
        return _quantized(op, build, result, operands[-1] + 3)

    return contrib_op(
        f"QLinear{op_type}",
        shape=lambda op: _broadcast_shape(*(input_shape(op, at) for at in operands)),
        decompose=decompose,
        traits=_TRAITS,
    )


sigmoid = _elementwise("Sigmoid", 0)
leaky_relu = _elementwise("LeakyRelu", 0)
add = _elementwise("Add", 0, 3)
mul = _elementwise("Mul", 0, 3)

where = contrib_op(
    "QLinearWhere",
    shape=lambda op: _broadcast_shape(*(input_shape(op, at) for at in (0, 1, 4))),
    dtype=lambda op: op.inputs[1].dtype,
    decompose=lambda op, build: _quantized(
        op, build, build.Where(op.inputs[0], _dequantized_input(op, build, 1), _dequantized_input(op, build, 4)), 7
    ),
    traits=_TRAITS,
)


def _softmax(op: mo.Op, build: mo.Builder) -> mo.Data:
    x = _dequantized_input(op, build, 0)
    axis = op.get("axis", -1)
    if op.get("opset", 13) >= 13 or axis in (-1, len(shape(x)) - 1):
        return _quantized(op, build, build.Softmax(x, axis=axis), 3)
    rows = build.Softmax(build.Flatten(x, axis=axis), axis=1)
    return build.reshape(_quantized(op, build, rows, 3), shape(x), [x])


softmax = contrib_op("QLinearSoftmax", shape=same_shape, decompose=_softmax, traits=_TRAITS)


def _concat_shape(op: mo.Op) -> mo.Shape:
    parts = [input_shape(op, at) for at in range(2, len(op.inputs), 3)]
    refuse_if(len(set(map(len, parts))) != 1, "its inputs differ in rank")
    refuse_if(op.get("axis") not in range(-len(parts[0]), len(parts[0])), f"its axis is {op.get('axis')}")
    axis = op["axis"] % len(parts[0])
    return *parts[0][:axis], sum(part[axis] for part in parts), *parts[0][axis + 1 :]


def _concat(op: mo.Op, build: mo.Builder) -> mo.Data:
    parts = (_dequantized_input(op, build, at) for at in range(2, len(op.inputs), 3))
    return _quantized(op, build, build.Concat(*parts, axis=op["axis"]), 0)


concat = contrib_op(
    "QLinearConcat", shape=_concat_shape, dtype=lambda op: op.inputs[2].dtype, decompose=_concat, traits=_TRAITS
)


def _spatial_op(
    name: str,
    sizes: Callable[[mo.Op, mo.Shape], Sequence[mo.Dim | None]],
    layer: Callable[..., mo.Data],
    quantizes_at: int | None,
    **parts: Any,
) -> mo.OpDefinition:
    """Define an op that may have its channels last. `sizes` and `layer` always see them first."""

    def is_last(op: mo.Op) -> bool:
        return bool(op.get("channels_last", name.startswith("Nhwc")))

    def result_shape(op: mo.Op) -> tuple[mo.Dim | None, ...]:
        batch, *rest = input_shape(op, 0, 3, 4, 5)
        channels, *pixels = sizes(op, (rest[-1], *rest[:-1]) if is_last(op) else tuple(rest))
        return (batch, *pixels, channels) if is_last(op) else (batch, channels, *pixels)

    def decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
        rank = len(input_shape(op, 0))
        attributes = {key: x for key, x in op.attrs.items() if key != "channels_last"}
        x = build.Transpose(op.inputs[0], perm=(0, rank - 1, *range(1, rank - 1))) if is_last(op) else op.inputs[0]
        if quantizes_at is None:
            y = layer(op, build, x, **attributes)
        else:
            x = build.DequantizeLinear(x, *_scale_and_zero_point(op, build, 1, mo.known_dtype(x)))
            y = _quantized(op, build, layer(op, build, x, **attributes), quantizes_at)
        return build.Transpose(y, perm=(0, *range(2, rank), 1)) if is_last(op) else y

    return contrib_op(name, shape=result_shape, decompose=decompose, traits=_TRAITS, **parts)


def _pooled(op: mo.Op, image: mo.Shape) -> list[mo.Dim | None]:
    refuse_if(len(op.get("kernel_shape", ())) != len(image) - 1, "its kernel_shape does not fit its input")
    if op.get("ceil_mode"):  # whether the last window counts has changed between releases
        return [image[0], *[None] * len(image[1:])]
    return [image[0], *window_counts(op, image[1:], op["kernel_shape"])]


def _convolved(op: mo.Op, image: mo.Shape) -> list[mo.Dim]:
    filters, _, *kernel = input_shape(op, 3, len(image) + 1)
    return [filters, *window_counts(op, image[1:], kernel)]


def _average(op: mo.Op, build: mo.Builder, x: mo.Data, **attributes: Any) -> mo.Data:
    refuse_if(op.get("ceil_mode") and op.get("count_include_pad"), "it has both ceil_mode and count_include_pad")
    return build.AveragePool(x, **attributes)


average_pool = _spatial_op("QLinearAveragePool", _pooled, _average, 3)
max_pool = _spatial_op("NhwcMaxPool", _pooled, lambda op, build, x, **given: build.MaxPool(x, **given), None)
global_average_pool = _spatial_op(
    "QLinearGlobalAveragePool",
    lambda op, image: [image[0], *[1] * len(image[1:])],
    lambda op, build, x: build.GlobalAveragePool(x),
    3,
)
convolution = _spatial_op(
    "QLinearConv",
    _convolved,
    lambda op, build, x, **given: build.Conv(x, _dequantized_input(op, build, 3, axis=0), _bias(op, build, 8), **given),
    6,
    multiply_adds=lambda op: (*shape(op.outputs[0]), *input_shape(op, 3)[1:]),
)


def _gemm(op: mo.Op, build: mo.Builder) -> mo.Data:
    a = _dequantized_input(op, build, 0)
    b = _dequantized_input(op, build, 3, axis=0 if op.get("transB") else 1)
    result = build.Gemm(a, b, _bias(op, build, 6, op.get("alpha", 1.0)), **op.attrs)
    return _quantized(op, build, result, 7) if op.input(7) else result


gemm = contrib_op(
    "QGemm",
    shape=lambda op: gemm_shape(op, second=3),
    dtype=lambda op: op.inputs[8].dtype if op.input(8) else np.float32,
    decompose=_gemm,
    multiply_adds=gemm_multiply_adds,
    traits=_TRAITS,
)


def _matmul_shape(op: mo.Op) -> tuple[mo.Dim | None, ...]:
    a = input_shape(op, 0)
    b = input_shape(op, 1)
    return (*_broadcast_shape(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])


def _scaled_matmul(build: mo.Builder, factors: Sequence[mo.Data | None], scales: Sequence[mo.Data]) -> mo.Data:
    """The form that ONNX Runtime fused, and will fuse again."""
    return build.Mul(build.Cast(build.MatMulInteger(*factors), to=mo.known_dtype(scales[0]).numpy), build.Mul(*scales))


def _matmul_integer_to_float(op: mo.Op, build: mo.Builder) -> mo.Data:
    product = _scaled_matmul(build, [*op.inputs[:2], op.input(4), op.input(5)], op.inputs[2:4])
    return build.add_bias(product, op.input(6))


def _dynamic_quantize_matmul(op: mo.Op, build: mo.Builder) -> mo.Data:
    a, scale, zero = build.op_with_outputs("DynamicQuantizeLinear", 3, op.inputs[0])
    return build.add_bias(
        _scaled_matmul(build, [a, op.inputs[1], zero, op.input(3)], [scale, op.inputs[2]]), op.input(4)
    )


matmul_integer_to_float = contrib_op(
    "MatMulIntegerToFloat",
    shape=_matmul_shape,
    dtype=lambda op: op.inputs[2].dtype,
    decompose=_matmul_integer_to_float,
    multiply_adds=matmul_multiply_adds,
    traits=_TRAITS,
)
dynamic_quantize_matmul = contrib_op(
    "DynamicQuantizeMatMul",
    shape=_matmul_shape,
    decompose=_dynamic_quantize_matmul,
    multiply_adds=matmul_multiply_adds,
    traits=_TRAITS,
)


def _lstm_shapes(op: mo.Op) -> list[tuple[mo.Dim | None, ...] | None]:
    steps, batch, _ = input_shape(op, 0, 3)
    directions = input_shape(op, 1, 3)[0]
    state = (directions, batch, fixed(input_shape(op, 1)[2]) // 4)
    return [(steps, *state), state, state][: len(op.outputs)]  # type: ignore[return-value]


def _lstm_multiply_adds(op: mo.Op) -> mo.Shape:
    directions, inputs, gates = input_shape(op, 1, 3)
    return *input_shape(op, 0, 3)[:2], directions, gates, inputs + gates // 4


dynamic_lstm = contrib_op(
    "DynamicQuantizeLSTM",
    shape=_lstm_shapes,
    multiply_adds=_lstm_multiply_adds,
    index_operands={4: lambda op: (1, input_dim(op, 0, 0))},
    traits=_TRAITS,
)

# These two brought 16-bit and 4-bit integers to opsets that lacked them.
quantize = contrib_op(
    "QuantizeLinear",
    shape=same_shape,
    dtype=lambda op: op.inputs[2].dtype if op.input(2) else np.uint8,
    decompose=lambda op, build: build.QuantizeLinear(*op.inputs, **op.attrs),
    traits=[*_TRAITS, "quantization", "steps"],
)
dequantize = contrib_op(
    "DequantizeLinear",
    shape=same_shape,
    dtype=lambda op: op.inputs[1].dtype,
    decompose=lambda op, build: build.DequantizeLinear(*op.inputs, **op.attrs),
    traits=[*_TRAITS, "quantization"],
)
