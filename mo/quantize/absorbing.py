"""Absorb SmoothQuant's Mul into the ops before it, so that it costs no pass over the activations."""

from __future__ import annotations

from typing import NamedTuple

from mo.graph import Data, Op
from mo.transform import Context

_NORMALIZATIONS = ("LayerNormalization", "RMSNormalization")
_MOST_DEPTH = 6


class _Operand(NamedTuple):
    op: Op
    input_index: int


def absorb_scale(mul: Op, context: Context) -> None:
    """`mul` scales the channels of its first input by positive constants. It stays if nothing can take them."""
    x, factors = mul.inputs
    assert factors.tensor is not None
    operands = _operands_to_scale(x, -len(factors.tensor.shape), factors.tensor.size, _MOST_DEPTH)
    if not operands or x.graph is not mul.graph:
        return
    build = context.builder(mul)
    for op, index in operands:
        operand = op.inputs[index]
        if operand.value is None:
            scaled = build.Mul(operand, factors)
        else:
            scaled = build.constant(operand.value * factors.tensor.array, operand.dtype)
        op.graph.set_input(op, index, scaled)
    build.replace(mul.output, x)
    build.finish()


def _operands_to_scale(data: Data, axis: int, channels: int, depth: int) -> list[_Operand]:
    """Small operands that, if each is scaled along `axis`, scale `data` and nothing else. Empty if there are none."""
    op = data.producer
    if op is None or not depth or data.user_count != 1 or not _has_channels(data, axis, channels):
        return []

    def through(operand: Data) -> list[_Operand]:
        return _operands_to_scale(operand, axis, channels, depth - 1) if operand.graph is op.graph else []

    if op.type in _NORMALIZATIONS:
        parameters = [index for index in (1, 2) if op.input(index)]
        is_along_channels = axis == -1 and all(_has_channels(op.inputs[i], axis, channels) for i in parameters)
        if is_along_channels and all(op.inputs[index].is_constant for index in parameters):
            return [_Operand(op, index) for index in parameters]
    if op.type == "Relu":
        return through(op.inputs[0])
    if op.type == "Mul":
        for index, operand in enumerate(op.inputs):
            if _is_one_value_per_channel(operand, axis):
                return [_Operand(op, index)]
        return through(op.inputs[0]) or through(op.inputs[1])
    if op.type == "Add":
        for index, bias in enumerate(op.inputs):
            if bias.is_constant and (others := through(op.inputs[1 - index])):
                return [_Operand(op, index), *others]
    return []


def _has_channels(data: Data, axis: int, channels: int) -> bool:
    return data.shape is not None and len(data.shape) >= -axis and data.shape[axis] == channels


def _is_one_value_per_channel(data: Data, axis: int) -> bool:
    """A constant, or the gate of a squeeze-and-excitation block."""
    if data.is_constant:
        return True
    return axis < -1 and data.shape is not None and all(size == 1 for size in data.shape[axis + 1 :])
