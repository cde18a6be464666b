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
from .layers import window_counts
from .pieces import contrib_op, operand, refuse, same_shape, size_of

_TRAITS = ["exact_constants", "type_bound"]


def _parameters(op: mo.Op, build: mo.Builder, at: int, kind: mo.DType) -> list[mo.Data]:
    """The scale at this position and the zero point after it, both scalars or both vectors."""
    sizes = operand(op, at, 0, 1)
    sizes = () if sizes == (1,) else sizes
    zero = op.input(at + 1) or build.constant(0, kind)
    if shape(zero) in ((), (1,)) and sizes:
        zero = build.Expand(zero, build.Shape(op.inputs[at]))
    return [build.reshape(op.inputs[at], sizes), build.reshape(zero, sizes)]


def _real(op: mo.Op, build: mo.Builder, at: int, axis: int | None = None) -> mo.Data:
    """The floats that an input stands for. Its scale may vary along `axis`."""
    scale, zero = _parameters(op, build, at + 1, mo.known_dtype(op.inputs[at]))
    refuse(scale.rank and axis is None, f"its input {at} has more than one scale")
    return build.DequantizeLinear(op.inputs[at], scale, zero, axis=axis if scale.rank else None)


def _quantized(op: mo.Op, build: mo.Builder, result: mo.Data, at: int) -> mo.Data:
    return build.QuantizeLinear(result, *_parameters(op, build, at, mo.known_dtype(op.output)))


def _bias(op: mo.Op, build: mo.Builder, at: int, gain: float = 1) -> mo.Data | None:
    """It counts in steps of the products of inputs 0 and 3."""
    if (bias := op.input(at)) is None:
        return None
    scale = build.Mul(build.Mul(build.reshape(op.inputs[1], ()), op.inputs[4]), gain)
    if shape(scale) in ((), (1,)):
        return build.DequantizeLinear(bias, build.reshape(scale, ()))
    if shape(bias)[-1:] == shape(scale):
        return build.DequantizeLinear(bias, scale, axis=len(shape(bias)) - 1)
    return build.Mul(build.Cast(bias, to=np.float32), scale)


def _broadcast(*shapes: Sequence[mo.Dim]) -> tuple[mo.Dim | None, ...]:
    def common(sizes: tuple[mo.Dim, ...]) -> mo.Dim | None:
        larger = {*sizes} - {1} or {1}
        return next((size for size in sizes if size in larger and (isinstance(size, int) or len(larger) == 1)), None)

    return tuple(map(common, itertools.zip_longest(*map(reversed, shapes), fillvalue=1)))[::-1]


def _elementwise(op_type: str, *operands: int) -> mo.OpDefinition:
    def decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
        result = build.op(op_type, *(_real(op, build, at) for at in operands), **op.attrs)
        return _quantized(op, build, result, operands[-1] + 3)

    return contrib_op(
        f"QLinear{op_type}",
        shape=lambda op: _broadcast(*(operand(op, at) for at in operands)),
        decompose=decompose,
        traits=_TRAITS,
    )


sigmoid, leaky_relu = _elementwise("Sigmoid", 0), _elementwise("LeakyRelu", 0)
add, mul = _elementwise("Add", 0, 3), _elementwise("Mul", 0, 3)

where = contrib_op(
    "QLinearWhere",
    shape=lambda op: _broadcast(*(operand(op, at) for at in (0, 1, 4))),
    dtype=lambda op: op.inputs[1].dtype,
    decompose=lambda op, build: _quantized(
        op, build, build.Where(op.inputs[0], _real(op, build, 1), _real(op, build, 4)), 7
    ),
    traits=_TRAITS,
)


def _softmax(op: mo.Op, build: mo.Builder) -> mo.Data:
    x, axis = _real(op, build, 0), op.get("axis", -1)
    if op.get("opset", 13) >= 13 or axis in (-1, len(shape(x)) - 1):
        return _quantized(op, build, build.Softmax(x, axis=axis), 3)
    rows = build.Softmax(build.Flatten(x, axis=axis), axis=1)
    return build.reshape(_quantized(op, build, rows, 3), shape(x), [x])


softmax = contrib_op("QLinearSoftmax", shape=same_shape, decompose=_softmax, traits=_TRAITS)


def _concat_shape(op: mo.Op) -> mo.Shape:
    parts = [operand(op, at) for at in range(2, len(op.inputs), 3)]
    refuse(len(set(map(len, parts))) != 1, "its inputs differ in rank")
    refuse(op.get("axis") not in range(-len(parts[0]), len(parts[0])), f"its axis is {op.get('axis')}")
    axis = op["axis"] % len(parts[0])
    return *parts[0][:axis], sum(part[axis] for part in parts), *parts[0][axis + 1 :]


def _concat(op: mo.Op, build: mo.Builder) -> mo.Data:
    parts = (_real(op, build, at) for at in range(2, len(op.inputs), 3))
    return _quantized(op, build, build.Concat(*parts, axis=op["axis"]), 0)


concat = contrib_op(
    "QLinearConcat", shape=_concat_shape, dtype=lambda op: op.inputs[2].dtype, decompose=_concat, traits=_TRAITS
)


def _on_images(
    name: str,
    sizes: Callable[[mo.Op, mo.Shape], Sequence[mo.Dim | None]],
    layer: Callable[..., mo.Data],
    quantizes_at: int | None,
) -> mo.OpDefinition:
    """An op that may have its channels last. `sizes` and `layer` see them second."""

    def is_last(op: mo.Op) -> bool:
        return bool(op.get("channels_last", name.startswith("Nhwc")))

    def result_shape(op: mo.Op) -> tuple[mo.Dim | None, ...]:
        batch, *rest = operand(op, 0, 3, 4, 5)
        channels, *pixels = sizes(op, (rest[-1], *rest[:-1]) if is_last(op) else tuple(rest))
        return (batch, *pixels, channels) if is_last(op) else (batch, channels, *pixels)

    def decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
        rank, attributes = len(operand(op, 0)), {key: x for key, x in op.attrs.items() if key != "channels_last"}
        x = build.Transpose(op.inputs[0], perm=(0, rank - 1, *range(1, rank - 1))) if is_last(op) else op.inputs[0]
        if quantizes_at is None:
            y = layer(op, build, x, **attributes)
        else:
            x = build.DequantizeLinear(x, *_parameters(op, build, 1, mo.known_dtype(x)))
            y = _quantized(op, build, layer(op, build, x, **attributes), quantizes_at)
        return build.Transpose(y, perm=(0, *range(2, rank), 1)) if is_last(op) else y

    return contrib_op(name, shape=result_shape, decompose=decompose, traits=_TRAITS)


def _pooled(op: mo.Op, image: mo.Shape) -> list[mo.Dim | None]:
    refuse(len(op.get("kernel_shape", ())) != len(image) - 1, "its kernel_shape does not fit its input")
    if op.get("ceil_mode"):  # whether the last window counts has changed between releases
        return [image[0], *[None] * len(image[1:])]
    return [image[0], *window_counts(op, image[1:], op["kernel_shape"])]


def _convolved(op: mo.Op, image: mo.Shape) -> list[mo.Dim]:
    filters, _, *kernel = operand(op, 3, len(image) + 1)
    return [filters, *window_counts(op, image[1:], kernel)]


def _average(op: mo.Op, build: mo.Builder, x: mo.Data, **attributes: Any) -> mo.Data:
    refuse(op.get("ceil_mode") and op.get("count_include_pad"), "it has both ceil_mode and count_include_pad")
    return build.AveragePool(x, **attributes)


average_pool = _on_images("QLinearAveragePool", _pooled, _average, 3)
max_pool = _on_images("NhwcMaxPool", _pooled, lambda op, build, x, **given: build.MaxPool(x, **given), None)
global_average_pool = _on_images(
    "QLinearGlobalAveragePool",
    lambda op, image: [image[0], *[1] * len(image[1:])],
    lambda op, build, x: build.GlobalAveragePool(x),
    3,
)
convolution = _on_images(
    "QLinearConv",
    _convolved,
    lambda op, build, x, **given: build.Conv(x, _real(op, build, 3, axis=0), _bias(op, build, 8), **given),
    6,
)


def _gemm(op: mo.Op, build: mo.Builder) -> mo.Data:
    a, b = _real(op, build, 0), _real(op, build, 3, axis=0 if op.get("transB") else 1)
    result = build.Gemm(a, b, _bias(op, build, 6, op.get("alpha", 1.0)), **op.attrs)
    return _quantized(op, build, result, 7) if op.input(7) else result


gemm = contrib_op(
    "QGemm",
    shape=lambda op: (operand(op, 0, 2)[bool(op.get("transA"))], operand(op, 3, 2)[not op.get("transB")]),
    dtype=lambda op: op.inputs[8].dtype if op.input(8) else np.float32,
    decompose=_gemm,
    traits=_TRAITS,
)


def _product_shape(op: mo.Op) -> tuple[mo.Dim | None, ...]:
    a, b = operand(op, 0), operand(op, 1)
    return (*_broadcast(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])


def _scaled_product(build: mo.Builder, factors: Sequence[mo.Data | None], scales: Sequence[mo.Data]) -> mo.Data:
    """The form that ONNX Runtime fused, and will fuse again."""
    return build.Mul(build.Cast(build.MatMulInteger(*factors), to=mo.known_dtype(scales[0]).numpy), build.Mul(*scales))


def _integer_product(op: mo.Op, build: mo.Builder) -> mo.Data:
    product = _scaled_product(build, [*op.inputs[:2], op.input(4), op.input(5)], op.inputs[2:4])
    return build.add_bias(product, op.input(6))


def _dynamic_product(op: mo.Op, build: mo.Builder) -> mo.Data:
    a, scale, zero = build.op_with_outputs("DynamicQuantizeLinear", 3, op.inputs[0])
    return build.add_bias(
        _scaled_product(build, [a, op.inputs[1], zero, op.input(3)], [scale, op.inputs[2]]), op.input(4)
    )


integer_product = contrib_op(
    "MatMulIntegerToFloat",
    shape=_product_shape,
    dtype=lambda op: op.inputs[2].dtype,
    decompose=_integer_product,
    traits=_TRAITS,
)
dynamic_product = contrib_op("DynamicQuantizeMatMul", shape=_product_shape, decompose=_dynamic_product, traits=_TRAITS)


def _lstm_shapes(op: mo.Op) -> list[tuple[mo.Dim | None, ...] | None]:
    (steps, batch, _), directions = operand(op, 0, 3), operand(op, 1, 3)[0]
    state = (directions, batch, fixed(operand(op, 1)[2]) // 4)
    return [(steps, *state), state, state][: len(op.outputs)]  # type: ignore[return-value]


dynamic_lstm = contrib_op(
    "DynamicQuantizeLSTM", shape=_lstm_shapes, index_operands={4: lambda op: (1, size_of(op, 0, 0))}, traits=_TRAITS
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
