"""Batch, layer, instance, group and local response normalization."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import FLOATS, Objection, converts
from mo.graph import Op, Shape, dims, dtypes
from mo.ops.operands import shape


def _per_channel(net: Layers, x: Operand, values: Operand) -> Operand:
    return net.reshape(values, (1, *net.shape(values), *[1] * (len(net.shape(x)) - 2))[-len(net.shape(x)) :])


def _only_first_result(op: Op) -> Objection:
    if op.get("training_mode") or any(data.user_count for data in op.outputs[1:]):
        return "TensorRT's normalization gives no statistics"
    return None


@converts("BatchNormalization", types=FLOATS, check=_only_first_result)
def batch_normalization(op: Op, net: Layers) -> Operand:
    x, dtype = op.inputs[0], net.dtype(op.inputs[0])
    if all(data.is_constant for data in op.inputs[1:]):
        gain, bias, mean, variance = (np.asarray(data.value, np.float64) for data in op.inputs[1:])
        factor = gain / np.sqrt(variance + op["epsilon"])
        shift = bias - mean * factor
        if len(net.shape(x)) >= 4 and dtype is not dtypes.BFLOAT16:
            weights = [net.weights(net.cast(values, dtype)) for values in (shift, factor, np.empty(0))]
            return net.add("scale_nd", x, net.trt.ScaleMode.CHANNEL, *weights, 1)
    else:
        gain, bias, mean, variance = (net.cast(data, dtypes.FLOAT32) for data in op.inputs[1:])
        factor = net.binary("DIV", gain, net.unary("SQRT", net.binary("SUM", variance, op["epsilon"])))
        shift = net.binary("SUB", bias, net.binary("PROD", mean, factor))
    factor, shift = (_per_channel(net, x, net.cast(values, dtype)) for values in (factor, shift))
    return net.binary("SUM", net.binary("PROD", x, factor), shift)


def _normalize(
    op: Op, net: Layers, x: Operand, axes: Sequence[int], gain: Operand, bias: Operand, groups: int = 1
) -> Operand:
    kind = "normalization_v2" if net.edition.has_layer("normalization_v2") else "normalization"
    return net.add(kind, *net.aligned(x, gain, bias), net.mask(x, axes), epsilon=op["epsilon"], num_groups=groups)


def _filled(net: Layers, x: Operand, value: int, sizes: Shape) -> Operand:
    fixed, dtype = dims.static(sizes), net.dtype(x).numpy
    return net.expand(np.array(value, dtype), sizes) if fixed is None else np.full(fixed, value, dtype)


@converts("LayerNormalization", types=FLOATS, check=_only_first_result)
def layer_normalization(op: Op, net: Layers) -> Operand:
    gain, bias = op.inputs[1], op.input(2)
    x = net.cast(op.inputs[0], net.dtype(gain))
    axes = range(len(net.shape(x)))[op["axis"] :]
    sizes = net.shape(x)[op["axis"] :]
    if all(net.shape(each) == sizes for each in op.inputs[1:]):
        return _normalize(op, net, x, axes, gain, bias or _filled(net, x, 0, sizes))
    y = net.binary("PROD", _normalize(op, net, x, axes, _filled(net, x, 1, sizes), _filled(net, x, 0, sizes)), gain)
    return net.binary("SUM", y, bias) if bias else y


def _check_standardize(op: Op) -> Objection:
    x, axes = shape(op.inputs[0]), op["axes"]
    return None if axes == tuple(range(axes[0], len(x))) else "TensorRT normalizes over the last axes only"


@converts("mo::Standardize", types=FLOATS, check=_check_standardize)
def standardize(op: Op, net: Layers) -> Operand:
    x, axes = op.inputs[0], op["axes"]
    before = net.shape(x)
    # Over an image's pixels it is an instance normalization, whose weights do not grow with the image.
    sizes = (before[1], *[1] * len(axes)) if axes[0] == 2 and len(axes) > 1 else before[axes[0] :]
    return _normalize(op, net, x, axes, _filled(net, x, 1, sizes), _filled(net, x, 0, sizes))


@converts("InstanceNormalization", "GroupNormalization", types=FLOATS)
def group_normalization(op: Op, net: Layers) -> Operand:
    before = net.shape(op.inputs[0])
    x = net.reshape(op.inputs[0], before + (1,) * (4 - len(before)))
    axes, groups = range(2, len(net.shape(x))), op.get("num_groups")
    gain, bias = (_per_channel(net, x, data) for data in op.inputs[1:])
    if groups is None or groups == before[1]:
        y = _normalize(op, net, x, axes, gain, bias)
    elif groups > 1 and net.edition.has_layer("normalization_v2"):
        y = _normalize(op, net, x, axes, gain, bias, groups)
    else:
        # The first version of the layer has weights for each group, and one group means no grouping to either.
        rows = net.reshape(x, (before[0], groups, dims.product(before[1:]) // groups, 1))
        plain = _normalize(op, net, rows, (2, 3), *(_filled(net, x, value, (groups, 1, 1)) for value in (1, 0)))
        y = net.binary("SUM", net.binary("PROD", net.reshape(plain, net.shape(x)), gain), bias)
    return y if len(before) >= 4 else net.reshape(y, net.shape(y)[: len(before)])


def _check_local_response(op: Op) -> Objection:
    if len(shape(op.inputs[0])) != 4 or op["size"] not in range(1, 16, 2) or op["beta"] < 0.01 or op["bias"] < 1e-5:
        return "TensorRT's LRN takes images, and odd windows of up to 15 channels"
    return None


@converts("LRN", types=FLOATS, check=_check_local_response)
def local_response(op: Op, net: Layers) -> Operand:
    return net.add("lrn", op.inputs[0], op["size"], op["alpha"], op["beta"], op["bias"])
