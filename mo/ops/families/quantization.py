"""Quantizers, and the ops of its own that ONNX Runtime's quantizer writes. None folds, since runtimes look for them."""

from __future__ import annotations

import math

from mo.graph import DType, Op, Shape, dtypes
from mo.ops.axes import Axes, Changes, like_all, like_first, named_axes, numbered, renumbered_attributes
from mo.ops.operands import axis_of, ranked_shape, require, shape, size_along
from mo.ops.orders import Order
from mo.ops.record import Trait, define, same_as_input
from mo.ops.shapes import broadcast_shapes


def is_per_tensor(op: Op) -> bool:
    return shape(op.inputs[1]) in ((), (1,))


def _scaled_axes(op: Op) -> list[int]:
    """Those along which the scale varies."""
    return [] if is_per_tensor(op) and not op["block_size"] else named_axes(op, "axis", len(shape(op.output)))


def _across(op: Op) -> list[int]:
    require(not op["block_size"])  # a batch would need copies of scales and zero points of types that nothing copies
    return _scaled_axes(op)


def _reordered(op: Op, order: Order) -> Changes | None:
    if any(data.dtype is None or data.dtype.bits < 8 for data in (op.inputs[0], op.output)):
        return None  # few runtimes can transpose these
    return renumbered_attributes(op, order) if _scaled_axes(op) else {}


def _quantized_type(op: Op) -> DType | None:
    if zero_point := op.input(2):
        return zero_point.dtype
    return dtypes.from_code(op["output_dtype"]) if op["output_dtype"] else dtypes.UINT8


def _dequantized_type(op: Op) -> DType | None:
    return dtypes.from_code(op["output_dtype"]) if op["output_dtype"] else op.inputs[1].dtype


_TRAITS = Trait.QUANTIZATION | Trait.TYPE_BOUND | Trait.EXACT_CONSTANTS
_AXES = Axes(lambda op: like_all(op) if op["block_size"] else like_first(op), _across, _reordered)
define("QuantizeLinear", _TRAITS | Trait.STEPS, dtype=_quantized_type, shape=same_as_input, axes=_AXES)
define("DequantizeLinear", _TRAITS, dtype=_dequantized_type, shape=same_as_input, axes=_AXES)
define("DynamicQuantizeLinear", Trait.QUANTIZATION | Trait.STEPS, axes=Axes(across=lambda op: numbered(op.inputs[0])))


def _broadcast_shape(op: Op) -> Shape:
    require(len(op.inputs) > 3)
    return broadcast_shapes(op, [shape(op.inputs[0]), shape(op.inputs[3])])


def _global_pool_shape(op: Op) -> Shape:
    x = ranked_shape(op, 0, 3, math.inf)
    ones = (1,) * (len(x) - 2)
    return (x[0], *ones, x[-1]) if op.get("channels_last") else (*x[:2], *ones)


def _concat_shape(op: Op) -> Shape:
    parts = [shape(data) for data in op.inputs[2::3]]
    require("axis" in op.attrs and len(set(map(len, parts))) == 1)
    axis = axis_of(op, op["axis"], len(parts[0]))
    return *parts[0][:axis], sum(part[axis] for part in parts), *parts[0][axis + 1 :]


# Without their shapes, nothing after these is known.
define("com.microsoft::QLinearSigmoid com.microsoft::QLinearLeakyRelu", shape=same_as_input)
define("com.microsoft::QLinearSoftmax", shape=same_as_input)
define("com.microsoft::QLinearAdd com.microsoft::QLinearMul", shape=_broadcast_shape)
define("com.microsoft::QLinearGlobalAveragePool", shape=_global_pool_shape)
define("com.microsoft::QLinearConcat", shape=_concat_shape)
define("com.microsoft::DynamicQuantizeLSTM", index_operands={4: lambda op: (1, size_along(op, 0, 0))})
