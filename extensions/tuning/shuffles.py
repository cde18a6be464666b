"""Transposes of small or scattered pieces, as Gathers that copy long runs of elements."""

from __future__ import annotations

import math

import numpy as np

import mo

from ..common import CHANNELS_FIRST, CHANNELS_LAST, RESHAPES, Array, fixed, is_single, shape
from .channelwise import is_feature_map
from .moves import MOVES, Moves


@mo.rule(*MOVES, tunable=True)
def gather_shuffled_channels(op: mo.Op, build: mo.Builder) -> list[mo.Data] | None:
    """A channel shuffle, with any Split that follows it, is one Gather for each result."""
    if not all(map(is_feature_map, op.outputs)) or not _ends_moves(op):
        return None
    results = []
    for data in op.outputs:
        moves = Moves(data)
        source = moves.source
        if not is_feature_map(source) or not any(step.type in RESHAPES for step, _ in moves.steps):
            return None
        if (shape(data)[0], *shape(data)[2:]) != (shape(source)[0], *shape(source)[2:]) or 0 in shape(data):
            return None
        sizes = moves.sizes(shape(source))
        indices = moves.indices()
        channels = indices[0, :, 0, 0] // math.prod(sizes[2:]) % sizes[1]
        if not np.array_equal(indices, np.arange(math.prod(sizes)).reshape(sizes)[:, channels]):
            return None
        results.append(build.Gather(source, channels, axis=1))
    return results


def _ends_moves(op: mo.Op) -> bool:
    return any(user.type not in (*MOVES, "Shape") for data in op.outputs for user in data.users)


@mo.rule("Reshape", "Transpose", tunable=True)
def gather_patches(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Cutting a feature map into patches or windows of tokens, or joining them, is a Gather of whole pixels."""
    if not is_single(op.output) or not _ends_moves(op):
        return None
    moves = Moves(op.output)
    source, result = moves.source, op.output
    if not any(step.type == "Transpose" and len(shape(data)) > 4 for step, data in moves.steps):
        return None
    sizes = moves.sizes(shape(source))
    counted = np.arange(math.prod(sizes)).reshape(sizes)
    indices = moves.indices()
    if not counted.size == indices.size > 0:
        return None
    # The runtime makes a Transpose to or from channels-last part of the copy that leaves or enters the blocked layout.
    if is_feature_map(source) and shape(result)[-1] == shape(source)[1]:
        batch, channels, height, width = shape(source)
        order = _pixel_order(counted.transpose(CHANNELS_LAST), indices, batch=sizes[0])
        if order is not None:
            pixels = build.Transpose(source, perm=CHANNELS_LAST)
            pixels = build.reshape(pixels, (batch, fixed(height) * fixed(width), channels))
            return build.reshape(build.Gather(pixels, order, axis=1), shape(result))
    if is_feature_map(result) and shape(source)[-1] == shape(result)[1]:
        batch, channels, height, width = shape(result)
        order = _pixel_order(counted, indices.transpose(CHANNELS_LAST), batch=len(indices))
        if order is not None:
            pixels = build.reshape(source, (batch, fixed(height) * fixed(width), channels))
            return build.Transpose(build.Gather(pixels, order.reshape(indices.shape[2:]), axis=1), perm=CHANNELS_FIRST)
    return None


def _pixel_order(before: Array, after: Array, batch: int) -> Array | None:
    """The order of the pixels of `before` that gives `after`, in every sample. Both have their channels last."""
    before = before.reshape(batch, -1, before.shape[-1])
    after = after.reshape(before.shape)
    order = np.argsort(before[0, :, 0])[np.argsort(np.argsort(after[0, :, 0]))]
    return order if np.array_equal(before[:, order], after) else None
