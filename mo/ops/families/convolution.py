"""Convolution and deconvolution, which are evaluated one position of the kernel at a time."""

from __future__ import annotations

import math

import numpy as np

from mo.errors import ShapeError
from mo.graph import Data, Dim, Op, Shape, dims
from mo.graph.tensor import Array
from mo.ops.axes import BY_SAMPLE
from mo.ops.families.windows import Index, Window, explicit_pads, padded_image, require_cheap, weights_of
from mo.ops.operands import agree, elements, require, result_shape, shape
from mo.ops.record import PartialShape, Trait, define
from mo.ops.reference import by_reference


def _check_channels(op: Op, x: Shape, weight: Data, expected: Dim) -> None:
    if agree(op, x[1], expected) is None:
        hint = ""
        if x[-1] == expected:
            hint = "\n  The input looks channels-last, but ONNX's convolutions take channels first."
        raise ShapeError(
            f"{op} cannot take input {dims.show(x)}: its weights {dims.show(weight.shape)} "
            f"expect {expected} channels on axis 1, not {x[1]}{hint}"
        )


def _with_bias(y: Array, bias: Array | None) -> Array:
    require(bias is None or bias.size == y.shape[1])
    return y if bias is None else y + bias.reshape(y.shape[1], *[1] * (y.ndim - 2))


def _convolution_shape(op: Op) -> PartialShape:
    window, weight = Window.of(op), weights_of(op)
    x = window.image_shape(weight)
    if weight.shape is not None:
        _check_channels(op, x, weight, weight.shape[1] * op["group"])
    sizes = []
    for axis, (size, stride) in enumerate(zip(x[2:], window.strides, strict=True)):
        last_start = size - 1 if window.is_same else size + (window.padding(axis) - window.extent(axis))
        if op.type == "DeformConv" and stride > 1 and not dims.at_least(-stride, last_start):
            last_start = dims.maximum(last_start, 0)  # here, as in a pool, the runtime divides toward zero
        sizes.append(window.require_room(x, last_start // stride + 1))
    return (x[0], weight.shape[0] if weight.shape else None, *sizes)


def _convolution(op: Op, x: Array, weight: Array, bias: Array | None = None) -> Array:
    window, groups, shape = Window.of(op), op["group"], result_shape(op)
    require(window.kernel == weight.shape[2:] and x.size and weight.size and groups > 0 and not len(weight) % groups)
    require_cheap(math.prod(shape) * weight[0].size, weight[0, 0].size, x.size + math.prod(shape))
    image = padded_image(x, explicit_pads(op), 0)
    filters = weight.reshape(groups, -1, *weight.shape[1:])
    total = np.zeros(())
    for tap, met in window.taps(shape[2:]):
        total = total + filters[tap] @ image[met].reshape(len(x), groups, weight.shape[1], -1)
    return _with_bias(total.reshape(shape), bias)


def _convolution_products(op: Op) -> Shape:
    return *shape(op.inputs[0] if op.type == "ConvTranspose" else op.output), *shape(weights_of(op))[1:]


define(
    "Conv",
    Trait.WEIGHTED,
    shape=_convolution_shape,
    axes=BY_SAMPLE,
    evaluate=_convolution,
    products=_convolution_products,
)
define("ConvInteger QLinearConv", shape=_convolution_shape, axes=BY_SAMPLE, products=_convolution_products)
define("DeformConv", shape=_convolution_shape, evaluate=by_reference(1 << 9), products=_convolution_products)


def _deconvolution_shape(op: Op) -> PartialShape:
    window, weight = Window.of(op), op.inputs[1]
    x = window.image_shape(weight)
    if weight.shape is not None:
        _check_channels(op, x, weight, weight.shape[0])
    sizes = []
    for axis, (size, stride) in enumerate(zip(x[2:], window.strides, strict=True)):
        full = window.full_size(axis, size)
        if op.get("output_shape"):
            sizes.append(op["output_shape"][axis - len(window.kernel)])
        elif window.is_same:
            sizes.append(dims.minimum(size * stride, full))
        else:
            sizes.append(window.require_room(x, full - window.padding(axis)))
    return (x[0], weight.shape[1] * op["group"] if weight.shape else None, *sizes)


def _deconvolution(op: Op, x: Array, weight: Array, bias: Array | None = None) -> Array:
    window, groups, shape, pads = Window.of(op), op["group"], result_shape(op), explicit_pads(op)
    require(window.kernel == weight.shape[2:] and x.size and weight.size and groups > 0 and not len(weight) % groups)
    require(min(pads) >= 0)
    require_cheap(x.size * weight[0].size, weight[0, 0].size, x.size + math.prod(shape))
    image = padded_image(np.zeros(shape), pads, 0)
    filters = weight.reshape(groups, -1, *weight.shape[1:]).swapaxes(1, 2)
    grouped = x.astype(np.float64).reshape(len(x), groups, x.shape[1] // groups, -1)
    for tap, met in window.taps(x.shape[2:]):
        image[met] += (filters[tap] @ grouped).reshape(*shape[:2], *x.shape[2:])
    kept: Index = (..., *(slice(before, before + size) for before, size in zip(pads, shape[2:], strict=False)))
    return _with_bias(image[kept], bias)


define(
    "ConvTranspose",
    Trait.WEIGHTED,
    shape=_deconvolution_shape,
    axes=BY_SAMPLE,
    evaluate=_deconvolution,
    products=_convolution_products,
)


def _columns_to_image_shape(op: Op) -> PartialShape:
    (batch, rows, _), block = shape(op.inputs[0]), elements(op.inputs[2])
    channels = None if None in block else rows // dims.product(filter(None, block))
    return (batch, channels, *elements(op.inputs[1]))


define("Col2Im", size_operands=[1, 2], shape=_columns_to_image_shape, axes=BY_SAMPLE, evaluate=by_reference(1 << 12))
