"""Quantizers. None folds, since runtimes look for them."""

from __future__ import annotations

from mo.graph import DType, Op, dtypes
from mo.ops.axes import Axes, Changes, like_all, like_first, named_axes, numbered, renumbered_attributes
from mo.ops.operands import require, shape
from mo.ops.orders import Order
from mo.ops.record import Trait, define, same_as_input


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
    if op["block_size"] and op.inputs[0].is_constant:
        return None  # in the other order, ONNX Runtime may fuse such weights into a MatMul that rounds its input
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
