"""Doing without the copies that a Concat or a Split of channels makes."""

from __future__ import annotations

import numpy as np

import mo

from ..common import Array
from .channelwise import (
    array_of,
    channel_count,
    channelwise_inputs,
    group_width,
    is_channel_concat,
    is_dense_conv,
    is_feature_map,
    on_channels,
)


@mo.rule("Conv", tunable=True, after="split_conv")
def distribute_conv_over_concat(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A Conv of a Concat is a sum of Convs, one for each part."""
    if not is_dense_conv(op) or build.context.must_be_exact(op.output):
        return None
    parts = _parts(build, op.inputs[0])
    if len(parts) < 2:
        return None
    weights = array_of(op.inputs[1])
    total = None
    for part, channels in zip(parts, _channel_ranges(parts), strict=True):
        bias = op.input(2) if total is None else None
        term = build.copy(op, [part, weights[:, channels], bias])[0]
        total = term if total is None else build.Add(term, total)  # which the runtime does within the Conv
    return total


def _parts(build: mo.Builder, data: mo.Data) -> list[mo.Data]:
    """Tensors whose Concat is `data`. Channelwise ops after a Concat are applied to each of its parts."""
    op = data.producer
    if op is None:
        return [data]
    if is_channel_concat(op):
        return [part for each in op.inputs for part in _parts(build, each)]
    inputs = _separable_inputs(op)
    if len(inputs) != 1 or not data.sole_user:
        return [data]
    parts = _parts(build, inputs[0])
    if len(parts) == 1:
        return [data]
    pairs = zip(parts, _channel_ranges(parts), strict=True)
    return [on_channels(build, op, {inputs[0]: part}, channels) for part, channels in pairs]


def _separable_inputs(op: mo.Op) -> list[mo.Data]:
    inputs = channelwise_inputs(op)
    return inputs if inputs and group_width(op) == 1 else []


def _channel_ranges(parts: list[mo.Data]) -> list[Array]:
    ends = np.cumsum([channel_count(part) for part in parts])
    return np.split(np.arange(ends[-1]), ends[:-1])


@mo.rule("Split", tunable=True)
def split_conv(op: mo.Op, build: mo.Builder) -> list[mo.Data] | None:
    """A Split of a Conv's channels is one Conv for each part."""
    whole = op.inputs[0]
    if op["axis"] not in (1, -3) or not all(map(is_feature_map, op.outputs)):
        return None
    steps: list[mo.Op] = []  # from the Conv to the Split
    data = whole
    while data.producer and len(inputs := _separable_inputs(data.producer)) == 1 and inputs[0].sole_user:
        steps.insert(0, data.producer)
        data = inputs[0]
    conv = data.producer
    if conv is None or conv.graph is not op.graph or not is_dense_conv(conv):
        return None
    parts = []
    for channels in _channel_ranges(list(op.outputs)):
        previous = conv
        part = on_channels(build, conv, {}, channels)
        for step in steps:
            part = on_channels(build, step, {previous.output: part}, channels)
            previous = step
        parts.append(part)
    others = [user for user in whole.users if user is not op]
    if not all(map(is_channel_concat, others)):
        raise mo.Unknown("the Conv's whole result is needed too")
    for concat in dict.fromkeys(others):
        operands = [part for data in concat.inputs for part in (parts if data is whole else [data])]
        renewed = dict(zip(op.outputs, parts, strict=True))
        build.replace(concat.output, build.Concat(*(renewed.get(data, data) for data in operands), axis=1))
    return parts
