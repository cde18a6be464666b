"""Squeeze-and-excitation in ops that stay in the blocked layout."""

from __future__ import annotations

import mo

from ..common import fixed, shape
from .channelwise import channelwise_inputs, is_feature_map


@mo.rule("ReduceMean", tunable=True, after="enlarge_gate")
def pool_spatial_mean(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A mean over height and width is GlobalAveragePool."""
    return as_pool(op, build)


def as_pool(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    data = op.inputs[0]
    if not is_feature_map(data) or mo.reduced_axes(op) != (2, 3) or data.may_be_empty_from(2):
        return None
    pooled = build.GlobalAveragePool(data)
    return pooled if op["keepdims"] else build.Squeeze(pooled, [2, 3])


@mo.rule("Mul", tunable=True, after="pad_channels")
def enlarge_gate(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Resize a gate of one value for each channel to the map that it scales, so that the Mul need not broadcast."""
    if not all(is_feature_map(data) and not data.is_constant for data in op.inputs):
        return None
    data, gate = op.inputs if shape(op.inputs[1])[2:] == (1, 1) else op.inputs[::-1]
    height, width = map(fixed, shape(data)[2:])
    if shape(gate) != (*shape(data)[:2], 1, 1) or height * width <= 1:
        return None
    pools = {}
    for mean in [user for user in data.users if user.type == "ReduceMean" and user.graph is op.graph]:
        if pooled := as_pool(mean, build):  # else the map would leave the blocked layout all the same
            pools[mean.output] = pooled
    gate = pools.get(gate, gate)
    if not _comes_from_conv(gate):
        gate = build.AveragePool(gate, kernel_shape=[1, 1])  # changes no value, but enters the blocked layout
    scales = build.constant([1.0, 1.0, height, width])
    modes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for old, new in pools.items():
        build.replace(old, new)
    return build.Mul(data, build.Resize(gate, None, scales, **modes))


def _comes_from_conv(gate: mo.Data) -> bool:
    """Whether it is a Conv's result, or that after one activation."""
    op = gate.producer
    if op and len(op.inputs) == 1 and channelwise_inputs(op):
        op = op.inputs[0].producer
    return op is not None and op.type == "Conv"
