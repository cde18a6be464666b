"""Undoing a model's own quantization, so that --quantize can redo it for a target with only symmetric kernels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mo.graph import Data, Graph, Op, dtypes
from mo.middle.padding import is_never_negative
from mo.middle.pairs import QdqParams, moved_operands, pair_before
from mo.quantize.trained_quantizers import broadcast_parameters, codes_of_constant
from mo.transform import Builder, Context, graph_transform
from mo.transform.capabilities import Feature

if TYPE_CHECKING:
    from mo.measure.graph_copy import GraphCopy

_CLIPS = ((0.0, 6.0), (-1.0, 1.0))  # quantizers drop these, and a Relu, where the range of a pair does their work
_AVERAGING = ("AveragePool", "GlobalAveragePool", "ReduceMean")
_SEARCH_DEPTH = 8  # the ops to look back through for the bounds of a tensor


@dataclass(frozen=True)
class RemovedQuantization:
    """What `remove_quantization` leaves on the context for `quantize`."""

    original: GraphCopy  # the graph as it was, to measure against
    ranges: dict[Data, tuple[float, float]]  # of the tensors that were quantized


@graph_transform()
def remove_quantization(graph: Graph, context: Context) -> None:
    """With --quantize, turn a quantized model back into floats if the target needs another form. Its ranges stay."""
    if not context.options.quantize or context.target.supports(Feature.ASYMMETRIC_QUANTIZATION):
        return
    ops = [op for op in graph.walk() if op.type == "DequantizeLinear" and not _is_narrower(op, context)]
    if not ops or (context.options.quantize == "int8" and _is_all_symmetric(ops, context)):
        return
    from mo.measure.graph_copy import GraphCopy  # which a plain compile need not import

    removed = RemovedQuantization(GraphCopy(context), {})
    context.results.put(removed)
    # These look at the quantizers around each op, so they come before any is removed.
    activation_params = {op: QdqParams.of(op) for op in ops if _stored_constant(op.inputs[0]) is None}
    clamps = {op: _implied_clamp(*pair) for op in activation_params if (pair := pair_before(op.output))}
    for op in ops:
        build = context.builder(op)
        if op in activation_params:
            floats = _float_activation(op, build, clamp=clamps.get(op))
        else:
            floats = _float_weights(op, build)
        if params := activation_params.get(op):
            data = floats or op.output
            low, high = removed.ranges.get(data, params.range)
            removed.ranges[data] = min(low, params.range[0]), max(high, params.range[1])
        if floats:
            build.replace(op.output, floats)
        build.finish()


def _float_activation(op: Op, build: Builder, clamp: tuple[float, float] | None) -> Data | None:
    floats = _quantizer_input(op)
    if floats is None or clamp is None:
        return floats
    low, high = clamp
    return build.Relu(floats) if high == math.inf else build.Clip(floats, low, high)


def _is_narrower(op: Op, context: Context) -> bool:
    """Whether it is in FP8 or four bits, and the target takes it as it is."""
    return op.inputs[0].dtype is not dtypes.INT8 and context.target.is_legal(op)


def _is_all_symmetric(ops: list[Op], context: Context) -> bool:
    """Whether activations are quantized, and all is symmetric but for biases and the model's own integer inputs."""

    def is_symmetric(op: Op) -> bool:
        zero_point = op.input(2)
        is_shifted = (
            zero_point
            and zero_point.dtype is dtypes.UINT8
            and zero_point.uniform_value == 128
            and op.inputs[1].is_constant
        )
        return is_shifted or op.inputs[0].dtype is dtypes.INT32 or context.target.is_legal(op)

    pairs = [op for op in ops if _quantizer_input(op) and _stored_constant(op.inputs[0]) is None]
    return bool(pairs) and all(map(is_symmetric, [*pairs, *(op for op in ops if _stored_constant(op.inputs[0]))]))


def _quantizer_input(op: Op) -> Data | None:
    """What went into the quantizer that this DequantizeLinear undoes."""
    if pair := pair_before(op.output):
        return pair[0]
    if quantizer := op.inputs[0].made_by("DynamicQuantizeLinear"):
        return quantizer.inputs[0] if op.inputs == quantizer.outputs else None
    quantizer = op.inputs[0].made_by("QuantizeLinear")
    if quantizer is None or quantizer.inputs[1:] != op.inputs[1:] or quantizer.inputs[0].dtype is not op.output.dtype:
        return None
    return quantizer.inputs[0] if all(quantizer[name] == op[name] for name in ("axis", "block_size")) else None


def _stored_constant(codes: Data) -> Data | None:
    """The constant that these codes are, or that they are quantized from, as after quantization-aware training."""
    quantizer = codes.made_by("QuantizeLinear")
    source = quantizer.inputs[0] if quantizer else codes
    return source if source.is_constant else None


def _float_weights(op: Op, build: Builder) -> Data | None:
    codes = op.inputs[0]
    quantizer = codes.producer
    source = _stored_constant(codes)
    parameters = (*op.inputs[1:], *(quantizer.inputs[1:] if quantizer else ()))
    if not source or source.value is None or not all(x.is_constant for x in parameters):
        return None
    if codes.dtype is None or not codes.dtype.is_integer or op.output.dtype is None:
        return None
    values = codes_of_constant(quantizer) if quantizer else source.value.astype(np.float32)
    scale, zero_point = broadcast_parameters(op, values.shape)
    return build.constant((values - zero_point) * scale, op.output.dtype)


def _implied_clamp(data: Data, params: QdqParams) -> tuple[float, float] | None:
    """The bounds of the Relu or Clip that a Q/DQ pair on `data` seems to have replaced."""
    low, high = params.range
    matching = (clip for clip in _CLIPS if np.allclose(clip, (low, high), rtol=0, atol=params.scale))
    clamp_low, clamp_high = next(matching, (0.0, math.inf))
    if clamp_low == 0 and low != 0:
        return None
    least, most = _bounds(data, _SEARCH_DEPTH)
    if least < clamp_low - params.scale or most > clamp_high + params.scale:
        return clamp_low, clamp_high
    return None


def _bounds(data: Data, depth: int) -> tuple[float, float]:
    """What is known to bound its values. No Relu was dropped from a model's input, so that fits any bounds."""
    if (op := data.producer) is None:
        return 0, 0
    if params := QdqParams.of(data.made_by("DequantizeLinear")):
        return params.range
    if op.type == "Clip":
        low, high = (limit.uniform_value if (limit := op.input(index)) else None for index in (1, 2))
        return -math.inf if low is None else low, math.inf if high is None else high
    blends = op.type in _AVERAGING or (op.type == "Resize" and op["mode"] == "linear")
    operands = range(1) if blends else moved_operands(op)
    if depth and operands:
        lows, highs = zip(*(_bounds(op.inputs[index], depth - 1) for index in operands), strict=True)
        return min(lows), max(highs)
    if is_never_negative(data):
        return 0, math.inf
    return -math.inf, math.inf
