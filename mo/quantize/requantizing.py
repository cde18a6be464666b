"""Undoing a model's own quantization, so that --quantize can redo it in the form that TensorRT speeds up."""

from __future__ import annotations

import math

import numpy as np

from mo.graph import Data, Graph, Op, dtypes
from mo.graph.tensor import Array
from mo.middle.padding import is_never_negative
from mo.middle.pairs import QdqParams, moved_operands, pair_before
from mo.ops.families.quantization import is_per_tensor
from mo.transform import Builder, Context, graph_transform

_CLIPS = ((0.0, 6.0), (-1.0, 1.0))  # quantizers drop these, and a Relu, where the range of a pair does their work
_AVERAGING = ("AveragePool", "GlobalAveragePool", "ReduceMean")
_FARTHEST = 8


@graph_transform(backend="tensorrt")
def remove_quantization(graph: Graph, context: Context) -> None:
    """With --quantize, turn a model that is quantized in another form back into floats, and keep its ranges."""
    if not context.options.quantize:
        return
    ops = [op for op in graph.walk() if op.type == "DequantizeLinear" and not _is_narrower(op, context)]
    if context.options.quantize == "int8" and _suits_tensorrt(ops, context):
        return
    grids = {op: QdqParams.of(op) for op in ops if _stored(op.inputs[0]) is None}
    clamps = {op: _clamp(*pair) for op in grids if (pair := pair_before(op.output))}
    for op in ops:
        build = context.builder(op)
        if op not in grids:
            floats = _weights(op, build)
        elif (floats := _unrounded(op)) and (clamp := clamps.get(op)):
            floats = build.Relu(floats) if clamp[1] == math.inf else build.Clip(floats, *clamp)
        if grid := grids.get(op):
            low, high = context.known_ranges.get(floats or op.output, grid.range)
            context.known_ranges[floats or op.output] = min(low, grid.range[0]), max(high, grid.range[1])
        if floats:
            build.replace(op.output, floats)
        build.finish()


def _is_narrower(op: Op, context: Context) -> bool:
    """Whether it is in FP8 or four bits, and TensorRT takes it as it is."""
    return op.inputs[0].dtype is not dtypes.INT8 and context.target.is_legal(op)


def _suits_tensorrt(ops: list[Op], context: Context) -> bool:
    """Whether activations are quantized, and all is symmetric but for biases and the model's own integer inputs."""

    def is_symmetric(op: Op) -> bool:
        zero = op.input(2)
        is_shifted = zero and zero.dtype is dtypes.UINT8 and zero.uniform_value == 128 and op.inputs[1].is_constant
        return is_shifted or op.inputs[0].dtype is dtypes.INT32 or context.target.is_legal(op)

    pairs = [op for op in ops if _unrounded(op) and _stored(op.inputs[0]) is None]
    return bool(pairs) and all(map(is_symmetric, [*pairs, *(op for op in ops if _stored(op.inputs[0]))]))


def _unrounded(op: Op) -> Data | None:
    """What went into the quantizer that this DequantizeLinear undoes."""
    if pair := pair_before(op.output):
        return pair[0]
    if first := op.inputs[0].made_by("DynamicQuantizeLinear"):
        return first.inputs[0] if op.inputs == first.outputs else None
    first = op.inputs[0].made_by("QuantizeLinear")
    if first is None or first.inputs[1:] != op.inputs[1:] or first.inputs[0].dtype is not op.output.dtype:
        return None
    return first.inputs[0] if all(first[name] == op[name] for name in ("axis", "block_size")) else None


def _stored(codes: Data) -> Data | None:
    """The constant that they are, or that they are rounded from, as after quantization-aware training."""
    first = codes.made_by("QuantizeLinear")
    source = first.inputs[0] if first else codes
    return source if source.is_constant else None


def _weights(op: Op, build: Builder) -> Data | None:
    codes, first = op.inputs[0], op.inputs[0].producer
    source = _stored(codes)
    parameters = (*op.inputs[1:], *(first.inputs[1:] if first else ()))
    if not source or source.value is None or not all(x.is_constant for x in parameters):
        return None
    if codes.dtype is None or not codes.dtype.is_integer or op.output.dtype is None:
        return None
    values = source.value.astype(np.float32)
    if first:
        scale, zero = _spread(first, values.shape)
        lowest = -(2 ** (codes.dtype.bits - 1)) if codes.dtype.kind == "int" else 0
        values = np.clip(np.rint(values / scale) + zero, lowest, lowest + 2**codes.dtype.bits - 1)
    scale, zero = _spread(op, values.shape)
    return build.constant((values - zero) * scale, op.output.dtype)


def _spread(op: Op, sizes: tuple[int, ...]) -> list[Array]:
    """The scale and the zero point, in shapes that broadcast against `sizes`."""

    def spread(parameter: Data | None) -> Array:
        values = np.asarray(parameter.value if parameter else 0).astype(np.float32)
        if values.size == 1 or (is_per_tensor(op) and not op["block_size"]):
            return values.reshape(())
        axis = op["axis"] % len(sizes)
        if op["block_size"]:
            return values.take(np.arange(sizes[axis]) // op["block_size"], axis)
        return values.reshape(-1, *[1] * (len(sizes) - axis - 1))

    return [spread(op.inputs[1]), spread(op.input(2))]


def _clamp(data: Data, grid: QdqParams) -> tuple[float, float] | None:
    """The limits of the activation that a pair on this grid seems to stand in for."""
    low, high = grid.range
    found = next((x for x in _CLIPS if np.allclose(x, (low, high), rtol=0, atol=grid.scale)), (0.0, math.inf))
    least, most = _bounds(data, _FARTHEST)
    if found[0] == 0 and low != 0:
        return None
    return found if least < found[0] - grid.scale or most > found[1] + grid.scale else None


def _bounds(data: Data, reach: int) -> tuple[float, float]:
    """A model's input has had no activation, so it counts as within any bounds."""
    if (op := data.producer) is None:
        return 0, 0
    if grid := QdqParams.of(data.made_by("DequantizeLinear")):
        return grid.range
    if op.type == "Clip":
        low, high = (limit.uniform_value if (limit := op.input(at)) else None for at in (1, 2))
        return -math.inf if low is None else low, math.inf if high is None else high
    blends = op.type in _AVERAGING or (op.type == "Resize" and op["mode"] == "linear")
    if reach and (places := range(1) if blends else moved_operands(op)):
        lows, highs = zip(*(_bounds(op.inputs[at], reach - 1) for at in places), strict=True)
        return min(lows), max(highs)
    return 0 if is_never_negative(data) else -math.inf, math.inf
