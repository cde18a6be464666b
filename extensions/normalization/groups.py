"""GroupNormalization, which exporters write as another normalization between two Reshapes."""

from __future__ import annotations

import math

import numpy as np

import mo
from mo.patterns import constant, ops, optional, tensor

from ..affine.steps import cast_constant
from ..common import Array, comes_transposed, fixed, is_half, is_single_or_half, reshaped, shape

x = tensor("x").where(is_single_or_half)
scale, bias, group_scale, group_bias = map(constant, ("scale", "bias", "group_scale", "group_bias"))
grouped = reshaped(x)
normal = ops["mo::Standardize"](grouped) | ops.InstanceNormalization(grouped, group_scale, group_bias)


@mo.rule(reshaped(optional(optional(normal * scale) + bias)), before="choose_layout")
def fuse_group_normalization(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Standardizing each group of channels is GroupNormalization, or InstanceNormalization for groups of one."""
    data = match[x]
    inner = match.op(normal)
    sizes = shape(data)
    parts = shape(match[grouped])
    kept = [axis for axis in range(len(parts)) if axis not in inner.get("axes", range(2, len(parts)))]
    if len(sizes) < 3 or match.root.output.shape != sizes or match.root.inputs[0].shape != parts:
        return None
    if len(kept) != 2 or kept[0] != 0 or parts[0] != sizes[0]:
        return None
    if group_scale not in match and data.may_be_empty_from(1):  # InstanceNormalization crashes on an empty group
        return None
    groups = fixed(parts[kept[1]])
    axis = _channel_axis(sizes, math.prod(parts[1 : kept[1]]), groups)
    channels = fixed(sizes[axis])
    if groups != channels and is_half(data) and not build.context.target_supports(mo.Feature.HALF_GROUP_NORMALIZATION):
        return None  # it would be decomposed again, with Casts

    gain, offset = _scale_and_bias(match, kept[1], channels)
    order = [0, axis, *(other for other in range(1, len(sizes)) if other != axis)]
    back = tuple(np.argsort(order).tolist())
    if math.prod(sizes[1:axis]) != 1 and not comes_transposed(data, back):
        return None
    operands = [build.Transpose(data, perm=order), cast_constant(gain, data), cast_constant(offset, data)]
    if groups == channels:
        result = build.InstanceNormalization(*operands, epsilon=inner["epsilon"])
    else:
        result = build.GroupNormalization(*operands, num_groups=groups, epsilon=inner["epsilon"])
    return build.Transpose(result, perm=back)


def _scale_and_bias(match: mo.Match, group_axis: int, channels: int) -> tuple[Array, Array]:
    """All the matched scales and biases together, as one of each for every channel."""
    parts = shape(match[grouped])
    gain = np.ones(channels)
    offset = np.zeros(channels)
    if group_scale in match:
        group_size = channels // fixed(parts[group_axis])
        gain = _values(match[group_scale]).repeat(group_size)
        offset = _values(match[group_bias]).repeat(group_size)
    if scale in match:
        factor = _per_channel(match[scale], parts, group_axis, channels)
        gain = gain * factor
        offset = offset * factor
    if bias in match:
        offset = offset + _per_channel(match[bias], parts, group_axis, channels)
    return gain, offset


def _channel_axis(sizes: mo.Shape, positions_before: mo.Dim, groups: int) -> int:
    """The axis that the groups divide, given how many positions of a sample come before it."""
    placed = (axis for axis in range(1, len(sizes)) if math.prod(sizes[1:axis]) == positions_before)
    fitting = [axis for axis in placed if isinstance(size := sizes[axis], int) and groups and not size % groups]
    if not fitting or 0 in sizes:
        raise mo.Unknown
    return fitting[-1]


def _values(data: mo.Data) -> Array:
    return np.asarray(data.value, np.float64)


def _per_channel(data: mo.Data, parts: mo.Shape, group_axis: int, channels: int) -> Array:
    """A constant that applies to the grouped tensor, as one number for each channel."""
    groups = fixed(parts[group_axis])
    values = _values(data)
    sizes = (1,) * (len(parts) - values.ndim) + values.shape
    table = (*sizes, 1)[group_axis : group_axis + 2]
    if math.prod(table) != values.size or table[1] not in (1, channels // groups):
        raise mo.Unknown
    return np.broadcast_to(values.reshape(table), (groups, channels // groups)).reshape(-1)
