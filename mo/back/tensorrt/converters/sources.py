"""Ops that make a tensor from sizes: shapes, fills, ranges and random numbers."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import FLOATS, MOVABLE, NUMBERS, Objection, converts, needs_fixed_rank
from mo.graph import DType, Op, Shape, dims, dtypes


@converts("Shape", types=None)
def shape(op: Op, net: Layers) -> Operand:
    return net.sizes(net.shape(op.inputs[0])[op["start"] : op.get("end")])


@converts("Size", types=None)
def size(op: Op, net: Layers) -> Operand:
    return net.size(dims.product(net.shape(op.inputs[0])))


def _check_constant_of_shape(op: Op) -> Objection:
    return needs_fixed_rank(op) if op.output.dtype in MOVABLE else f"its layer does not make {op.output.dtype}"


@converts("ConstantOfShape", check=_check_constant_of_shape)
def constant_of_shape(op: Op, net: Layers) -> Operand:
    value = op["value"].array.reshape(()) if op.get("value") else np.float32(0)
    return net.expand(value, net.elements(op.inputs[0]))


def _fill(net: Layers, kind: str, sizes: Shape, dtype: DType, alpha: Operand, beta: Operand) -> Operand:
    fixed = dims.static(sizes)
    inputs = {1: alpha, 2: beta} if fixed is not None else {0: net.sizes(sizes), 1: alpha, 2: beta}
    operation = getattr(net.trt.FillOperation, kind)
    return net.add("fill", fixed or (), operation, net.edition.data_type(dtype), inputs=inputs)


def count_up(net: Layers, count: dims.Dim, dtype: DType = dtypes.INT64) -> Operand:
    """0, 1, ..., count - 1."""
    return _fill(net, "LINSPACE", (count,), dtype, np.array(0, dtype.numpy), np.ones(1, dtype.numpy))


@converts("Range", types=NUMBERS)
def range_(op: Op, net: Layers) -> Operand:
    dtype = net.dtype(op.inputs[0])
    wide = dtypes.FLOAT32 if dtype.is_float else dtype
    sizes = net.result_shape(op.output)
    if sizes is None and dtype.is_integer:
        (first,), (end,), (step,) = map(net.elements, op.inputs)
        sizes = (dims.maximum(-((first - end) // step), 0),)
    start, delta = net.cast(op.inputs[0], wide), net.cast(op.inputs[2], wide)
    if sizes is None:
        steps = net.unary("CEIL", net.binary("DIV", net.binary("SUB", net.cast(op.inputs[1], wide), start), delta))
        sizes = (dims.maximum(net.elements(steps)[0], 0),)
    return net.cast(_fill(net, "LINSPACE", sizes, wide, net.reshape(start, ()), net.reshape(delta, (1,))), dtype)


def _check_random(op: Op) -> Objection:
    return None if op.output.dtype in FLOATS else f"its layer does not make {op.output.dtype}"


@converts("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", types=None, check=_check_random)
def random(op: Op, net: Layers) -> Operand:
    """TensorRT takes no seed."""
    kind, *names = ("RANDOM_NORMAL", "mean", "scale") if "Normal" in op.type else ("RANDOM_UNIFORM", "low", "high")
    sizes = net.shape(op.inputs[0]) if op.inputs else op["shape"]
    drawn = _fill(net, kind, sizes, dtypes.FLOAT32, *(np.float32(op[name]) for name in names))
    return net.cast(drawn, net.dtype(op.output))
