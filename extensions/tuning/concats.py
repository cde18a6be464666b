"""Doing without the copy that a Concat or a Split of channels makes."""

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
    if not is_dense_conv(op):
        return None
    parts = _concatenated_parts(build, op.inputs[0])
    if len(parts) < 2 or build.context.must_be_exact(op.output):
        return None
    weights = array_of(op.inputs[1])
    total = None
    for part, channels in zip(parts, _channel_ranges(parts), strict=True):
        bias = op.input(2) if total is None else None
        term = build.copy(op, [part, weights[:, channels], bias])[0]
        total = term if total is None else build.Add(term, total)  # which the runtime does within the Conv
    return total


@mo.rule("Split", tunable=True)
def split_conv(op: mo.Op, build: mo.Builder) -> list[mo.Data] | None:
    """A Split of a Conv's channels is one Conv for each part."""
    whole = op.inputs[0]
    if op["axis"] not in (1, -3) or not all(map(is_feature_map, op.outputs)):
        return None
    others = [user for user in whole.users if user is not op]
    if not all(is_channel_concat(user) and user.graph is op.graph for user in others):
        raise mo.Unknown("the whole tensor is needed too")
    chain = _chain_from_conv(whole)
    parts = [_chain_on_channels(build, chain, channels) for channels in _channel_ranges(list(op.outputs))]
    renewed = {whole: parts} | {old: [new] for old, new in zip(op.outputs, parts, strict=True)}
    for concat in [each for each in op.graph.ops if each in others]:
        operands = [part for data in concat.inputs for part in renewed.get(data, [data])]
        renewed[concat.output] = operands
        build.replace(concat.output, build.Concat(*operands, axis=1))
    return parts


def _concatenated_parts(build: mo.Builder, data: mo.Data) -> list[mo.Data]:
    """Tensors whose Concat is `data`. Channelwise ops after a Concat are applied to each of its parts."""
    op = data.producer
    if op and is_channel_concat(op):
        return [part for each in op.inputs for part in _concatenated_parts(build, each)]
    if op is None or not data.sole_user or (source := _separable_input(op)) is None:
        return [data]
    parts = _concatenated_parts(build, source)
    if len(parts) == 1:
        return [data]
    pairs = zip(parts, _channel_ranges(parts), strict=True)
    return [on_channels(build, op, {source: part}, channels) for part, channels in pairs]


def _chain_from_conv(data: mo.Data) -> list[mo.Op]:
    """A dense Conv and the channelwise ops that lead from it to `data`, and to nothing else."""
    chain: list[mo.Op] = []
    while op := data.producer:
        chain.insert(0, op)
        if is_dense_conv(op):
            return chain
        source = _separable_input(op)
        if source is None or not source.sole_user:
            break
        data = source
    raise mo.Unknown("its channels do not come from one Conv that serves nothing else")


def _chain_on_channels(build: mo.Builder, chain: list[mo.Op], channels: Array) -> mo.Data:
    renewed: dict[mo.Data, mo.Data] = {}
    for op in chain:
        renewed[op.output] = on_channels(build, op, renewed, channels)
    return renewed[chain[-1].output]


def _separable_input(op: mo.Op) -> mo.Data | None:
    """The one feature map that an op reads, if it treats each channel alone."""
    inputs = channelwise_inputs(op)
    return inputs[0] if len(inputs) == 1 and group_width(op) == 1 else None


def _channel_ranges(parts: list[mo.Data]) -> list[Array]:
    ends = np.cumsum([channel_count(part) for part in parts])
    return np.split(np.arange(ends[-1]), ends[:-1])
