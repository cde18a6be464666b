"""Convs, and the ops between them that treat each channel alone, rebuilt for a selection of their channels."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

import mo

from ..common import Array, fixed, is_single, padded_shape, shape

_ELEMENTWISE = (
    *("Add", "Sub", "Mul", "Div", "Sum", "Max", "Min", "Abs", "Neg", "Erf", "Clip", "Relu", "LeakyRelu", "PRelu"),
    *("Elu", "Selu", "Gelu", "Sigmoid", "HardSigmoid", "Swish", "HardSwish", "Mish", "Softplus", "Tanh"),
)
_POOLS = ("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
_WITH_CHANNEL_PARAMETERS = ("Conv", "BatchNormalization", "InstanceNormalization")


def is_feature_map(data: mo.Data) -> bool:
    """Whether the blocked layout could hold it: float32 [N, C, H, W], with a fixed number of channels."""
    return is_single(data) and data.rank == 4 and isinstance(shape(data)[1], int) and shape(data)[1] != 0


def channel_count(data: mo.Data) -> int:
    return fixed(shape(data)[1])


def array_of(data: mo.Data) -> Array:
    """The value of a constant. For any other tensor the rule declines."""
    if data.value is None:
        raise mo.Unknown("an operand is not constant")
    return data.value


def has_constant_parameters(op: mo.Op) -> bool:
    return all(data.is_constant for data in op.inputs[1:] if data)


def is_dense_conv(op: mo.Op) -> bool:
    """Whether it is a 2-D Conv of one group, with constant weights."""
    return op.type == "Conv" and op["group"] == 1 and is_feature_map(op.inputs[0]) and has_constant_parameters(op)


def is_channel_concat(op: mo.Op) -> bool:
    return op.type == "Concat" and op["axis"] in (1, -3) and len(op.inputs) > 1 and all(map(is_feature_map, op.inputs))


def group_width(op: mo.Op) -> int:
    """How many neighbouring channels an op mixes, for one that has `channelwise_inputs`."""
    return channel_count(op.inputs[1]) if op.type == "Conv" else 1


def channelwise_inputs(op: mo.Op) -> list[mo.Data]:
    """The inputs whose channels become the same channels of the result, singly or in groups. Empty for other ops."""
    if len(op.outputs) != 1 or not op.inputs or not is_feature_map(op.output):
        return []
    channels = channel_count(op.output)
    if op.type in _ELEMENTWISE:
        variables = [data for data in op.inputs if data and not data.is_constant]
        if any(data.shape is None for data in variables):
            return []
        inputs = [data for data in variables if padded_shape(data, 4)[1] != 1]
    elif _works_within_channels(op):
        inputs = [op.inputs[0]]
    else:
        return []
    if all(is_feature_map(data) and channel_count(data) == channels for data in inputs):
        return inputs
    return []


def _works_within_channels(op: mo.Op) -> bool:
    if not has_constant_parameters(op):
        return False
    if op.type == "Conv":
        return bool(op["group"] > 1)
    if op.type == "ReduceMean":
        axes = op.inputs[1].ints if op.input(1) else None
        return bool(axes) and all(axis in (2, 3, -2, -1) for axis in axes or ())
    if op.type == "Pad":
        pads = op.inputs[1].ints or ()
        return op.input(3) is None and pads[1::4] == (0, 0)
    if op.type == "Resize":
        is_plain = op.get("axes") is None and op["coordinate_transformation_mode"] != "tf_crop_and_resize"
        if op.input(3):
            return is_plain and op["keep_aspect_ratio_policy"] == "stretch"
        return is_plain and bool(array_of(op.inputs[2])[1] == 1)
    return op.type in (*_POOLS, *_WITH_CHANNEL_PARAMETERS)


def on_channels(build: mo.Builder, op: mo.Op, inputs: Mapping[mo.Data, mo.Data], channels: Array) -> mo.Data:
    """These `channels` of the result of a channelwise op or a dense Conv. `inputs` replaces what it reads."""
    operands: list[mo.Data | Array | None] = []
    for index in range(len(op.inputs)):
        data = op.input(index)
        if data is None or data in inputs or not data.is_constant:
            operands.append(data and inputs.get(data, data))
        elif op.type in _WITH_CHANNEL_PARAMETERS and index > 0:
            operands.append(array_of(data)[channels])
        elif op.type in _ELEMENTWISE and padded_shape(data, 4)[1] != 1:
            operands.append(np.take(array_of(data), channels, axis=-3))
        elif op.type == "Resize" and index == 3:
            batch, _, height, width = array_of(data)
            operands.append(np.array([batch, len(channels), height, width], np.int64))
        else:
            operands.append(data)
    if op.type == "Conv" and op["group"] > 1:
        return build.copy(op, operands, group=len(channels) // group_width(op))[0]
    return build.copy(op, operands)[0]
