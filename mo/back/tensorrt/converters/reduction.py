"""Ops that work along whole axes: reductions, top K, running sums and Softmax."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import FLOATS, LARGEST_K, NUMBERS, Objection, converts, needs_constant, needs_layer
from mo.graph import Dim, Op, dtypes
from mo.ops.operands import ints

_REDUCTIONS = {"ReduceSum": "SUM", "ReduceMean": "AVG", "ReduceMax": "MAX", "ReduceMin": "MIN", "ReduceProd": "PROD"}


@converts(*_REDUCTIONS, types=NUMBERS, check=needs_constant(1, "axes"))
def reduce(op: Op, net: Layers) -> Operand:
    x = op.inputs[0]
    axes = ints(op.inputs[1]) if op.input(1) else ()
    if not net.shape(x) or (not axes and op["noop_with_empty_axes"]):
        return x
    return net.reduce(_REDUCTIONS[op.type], x, axes or range(len(net.shape(x))), bool(op["keepdims"]))


def _top(net: Layers, x: Operand, axis: int, k: Dim, largest: bool) -> list[Operand]:
    if len(shape := net.shape(x)) == 1:  # the layer takes no vectors
        return [net.reshape(y, net.shape(y)[:1]) for y in _top(net, net.reshape(x, (*shape, 1)), 0, k, largest)]
    if (axis := axis % len(shape)) < len(shape) - 4:  # nor an axis before the last four
        order = list(range(len(shape)))
        order[axis], order[-1] = order[-1], axis
        return [net.transpose(y, order) for y in _top(net, net.transpose(x, order), -1, k, largest)]
    kind = net.trt.TopKOperation.MAX if largest else net.trt.TopKOperation.MIN
    fixed, inputs = (k, {}) if isinstance(k, int) else (1, {1: net.size(k, dtypes.INT32)})
    layer = net.layer("topk", net.tensor(x), kind, fixed, net.mask(x, [axis]), inputs=inputs)
    return [layer.get_output(0), layer.get_output(1)]


def _check_top_k(op: Op) -> Objection:
    k = op.inputs[1].ints
    return f"TensorRT's TopK takes at most {LARGEST_K} elements" if k and k[0] > LARGEST_K else None


@converts("TopK", types=NUMBERS, check=_check_top_k)
def top_k(op: Op, net: Layers) -> list[Operand]:
    values, indices = _top(net, op.inputs[0], op["axis"], net.elements(op.inputs[1])[0], op["largest"])
    return [values, net.cast(indices, dtypes.INT64) if op.outputs[1].user_count else None]


@converts("ArgMax", "ArgMin", types=NUMBERS)
def index_of_extreme(op: Op, net: Layers) -> Operand:
    x, shape = op.inputs[0], net.shape(op.inputs[0])
    axis = op["axis"] % len(shape)
    if op["select_last_index"]:
        x = net.slice_axis(x, axis, shape[axis] - 1, shape[axis], -1)
    index = net.cast(_top(net, x, axis, 1, op.type == "ArgMax")[1], dtypes.INT64)
    if op["select_last_index"]:
        index = net.binary("SUB", net.size(shape[axis] - 1), index)
    return index if op["keepdims"] else net.reshape(index, shape[:axis] + shape[axis + 1 :])


@converts("CumSum", types=NUMBERS, check=needs_constant(1, "axis"), requires=needs_layer("cumulative"))
def running_sum(op: Op, net: Layers) -> Operand:
    x = op.inputs[0]
    axis = net.tensor(np.int32(ints(op.inputs[1])[0] % len(net.shape(x))))
    return net.add("cumulative", x, axis, net.trt.CumulativeOperation.SUM, bool(op["exclusive"]), bool(op["reverse"]))


@converts("Softmax", types=FLOATS)
def softmax(op: Op, net: Layers) -> Operand:
    x, shape = op.inputs[0], net.shape(op.inputs[0])
    if len(shape) == 1:  # the layer takes no vectors
        return net.reshape(net.add("softmax", net.tensor(net.reshape(x, (1, *shape))), axes=0b10), shape)
    return net.add("softmax", x, axes=net.mask(x, [op["axis"]]))


@converts("LogSoftmax", types=FLOATS)
def log_softmax(op: Op, net: Layers) -> Operand:
    """Not the log of a Softmax, which is minus infinity wherever that underflows."""
    x, axes = op.inputs[0], [op["axis"]]
    shifted = net.binary("SUB", x, net.reduce("MAX", x, axes))
    return net.binary("SUB", shifted, net.unary("LOG", net.reduce("SUM", net.unary("EXP", shifted), axes)))
