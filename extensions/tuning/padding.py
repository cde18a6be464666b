"""Rounding channel counts up to whole blocks, so that the ops between two Convs stay in the blocked layout.

The added channels are copies of real ones, so no op meets a value that it did not meet before. The Convs that read them
give them weights of zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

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


@mo.rule(
    "Conv", "Gather", tunable=True, after=["gather_shuffled_channels", "split_conv", "distribute_conv_over_concat"]
)
def pad_channels(op: mo.Op, build: mo.Builder) -> None:
    """Pad the channels between Convs to a multiple of the runtime's block size."""
    if not _takes_any_channels(op):
        return
    padding = _Padding(op.graph, build.context.channel_block_size)
    if not padding.is_needed(op.inputs[0]):
        return
    region = _connected(op.inputs[0], padding.padded_neighbours)
    if not any(data.made_by("Conv", "Gather") for data in region):
        raise mo.Unknown("no Conv makes these channels, so padding them would take a copy")
    ops = [each for each in op.graph.ops if not region.isdisjoint((*each.inputs, *each.outputs))]
    readers = [each for each in ops if _takes_any_channels(each) and each.inputs[0] in region]
    if op is readers[-1]:  # so that a region is one site, and the sites that follow are still there
        _rebuild(build, ops, {data: padding.channels(data) for data in region})


def _takes_any_channels(op: mo.Op) -> bool:
    """Whether a change of its constants lets it read channels from any place, and write them in any order."""
    if op.type == "Gather":
        indices = op.inputs[1]
        return is_feature_map(op.inputs[0]) and op["axis"] in (1, -3) and indices.is_constant and indices.rank == 1
    return is_dense_conv(op)


def _connected(start: mo.Data, neighbours: Callable[[mo.Data], Iterable[mo.Data]]) -> set[mo.Data]:
    found = {start}
    pending = [start]
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += new
    return found


class _Padding:
    """For each tensor, the real channel that each channel of its padded form holds."""

    def __init__(self, graph: mo.Graph, block: int) -> None:
        self._graph = graph
        self._block = block
        self._channels: dict[mo.Data, Array] = {}

    def is_needed(self, data: mo.Data) -> bool:
        return len(self.channels(data)) > channel_count(data)

    def channels(self, data: mo.Data) -> Array:
        if data not in self._channels:
            alike = _connected(data, self._with_same_channels)
            producers = [each.producer for each in alike if each.producer and each.producer.graph is self._graph]
            self._channels |= dict.fromkeys(alike, self._chosen(channel_count(data), producers))
        return self._channels[data]

    def padded_neighbours(self, data: mo.Data) -> list[mo.Data]:
        concats = filter(is_channel_concat, self._ops_at(data))
        joined = [each for op in concats for each in (*op.inputs, op.output) if self.is_needed(each)]
        return self._with_same_channels(data) + joined

    def _ops_at(self, data: mo.Data) -> list[mo.Op]:
        return [op for op in (data.producer, *data.users) if op and op.graph is self._graph]

    def _with_same_channels(self, data: mo.Data) -> list[mo.Data]:
        found = []
        for op in self._ops_at(data):
            inputs = channelwise_inputs(op)
            if inputs and data in (*inputs, op.output):
                found += [*inputs, op.output]
        return found

    def _chosen(self, count: int, producers: list[mo.Op]) -> Array:
        """The padding comes at the end, or after each part of a Concat."""
        width = math.lcm(*(group_width(op) for op in producers if channelwise_inputs(op)))
        options = [self._of_concat(op) for op in producers if is_channel_concat(op)]
        if not options:
            return np.arange(count + -count % math.lcm(self._block, width)) % count
        if any(not np.array_equal(each, options[0]) for each in options) or (width > 1 and len(options[0]) > count):
            raise mo.Unknown("the parts of a Concat do not line up with another Concat's, or with a Conv's groups")
        return options[0]

    def _of_concat(self, concat: mo.Op) -> Array:
        parts = []
        start = 0
        for data in concat.inputs:
            parts.append(start + self.channels(data))
            start += channel_count(data)
        return np.concatenate(parts)


def _rebuild(build: mo.Builder, ops: list[mo.Op], channels: dict[mo.Data, Array]) -> None:
    """Ops that know nothing of channels get the real ones through a Gather, which is dropped where there are none."""
    padded: dict[mo.Data, mo.Data] = {}
    replacements: dict[mo.Data, mo.Data] = {}

    def read(data: mo.Data) -> mo.Data:
        if data not in channels:
            return replacements.get(data, data)
        if data not in padded:
            padded[data] = build.Gather(data, channels[data], axis=1)
        return padded[data]

    def places(data: mo.Data) -> Array:
        """Where each real channel is."""
        return np.unique(channels.get(data, np.arange(channel_count(data))), return_index=True)[1]

    for op in ops:
        if _takes_any_channels(op):
            source = op.inputs[0]
            wanted = channels.get(op.output, np.arange(channel_count(op.output)))
            result = _reading(build, op, read(source), places(source), wanted)
        elif is_channel_concat(op) and op.output in channels:
            result = build.Concat(*map(read, op.inputs), axis=1)
        elif (inputs := channelwise_inputs(op)) and op.output in channels:
            result = on_channels(build, op, {data: read(data) for data in inputs}, channels[op.output])
        else:
            continue
        if op.output in channels:
            padded[op.output] = result
            result = build.Gather(result, places(op.output), axis=1)
        replacements[op.output] = result
    for old, new in replacements.items():
        build.replace(old, new)


def _reading(build: mo.Builder, op: mo.Op, source: mo.Data, places: Array, wanted: Array) -> mo.Data:
    """The `wanted` channels of a Conv or Gather whose input channels are now at these `places` of `source`."""
    if op.type == "Gather":
        return build.Gather(source, places[array_of(op.inputs[1])[wanted]], axis=1)
    weights = array_of(op.inputs[1])[wanted]
    spread = np.zeros((len(wanted), channel_count(source), *weights.shape[2:]), weights.dtype)
    spread[:, places] = weights
    bias = array_of(op.inputs[2])[wanted] if op.input(2) else None
    return build.copy(op, [source, spread, bias])[0]


@mo.rule("Conv", tunable=True, after="pad_channels")
def join_conv_groups(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Join a Conv's narrow groups into groups of whole blocks, with block-diagonal weights."""
    groups = op["group"]
    if groups == 1 or not is_feature_map(op.inputs[0]):
        return None
    weights = array_of(op.inputs[1])
    outputs, inputs = len(weights) // groups, weights.shape[1]  # of one group
    block = build.context.channel_block_size
    joined = block // math.gcd(block, inputs, outputs)
    if inputs == outputs == 1 or joined == 1:
        return None
    joined = next((count for count in range(joined, groups, joined) if groups % count == 0), groups)
    wide = np.zeros((len(weights), joined, *weights.shape[1:]), weights.dtype)
    filters = np.arange(len(weights))
    wide[filters, filters // outputs % joined] = weights
    wide = wide.reshape(len(weights), joined * inputs, *weights.shape[2:])
    return build.copy(op, [op.inputs[0], wide, op.input(2)], group=groups // joined)[0]
