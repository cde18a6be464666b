"""Normalizations. The order of ops is PyTorch's, which ONNX Runtime fuses again when it loads the model."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mo.export.lowering.decomposition import decomposition_of
from mo.export.lowering.pieces import dtype
from mo.graph import Data, Op, dims, dtypes
from mo.ops.history.changes import PER_ELEMENT_NORMALIZATION, PER_GROUP_NORMALIZATION
from mo.ops.operands import axis_of, shape
from mo.transform import Builder


def _in_stash_type(op: Op, build: Builder) -> Data:
    """The input, widened if `stash_type` asks for statistics in more bits than it has."""
    x = op.inputs[0]
    stash = dtypes.from_code(op.get("stash_type", dtypes.FLOAT32.code))
    return build.cast(x, stash) if stash.bits > dtype(x).bits else x


def _trailing_axes(op: Op) -> range:
    if (axis := op["axis"]) < 0:
        return range(axis, 0)
    rank = len(shape(op.inputs[0]))
    return range(axis_of(op, axis, rank) - rank, 0)


def _root_mean_square(build: Builder, x: Data, axes: Sequence[int], epsilon: float) -> Data:
    return build.Sqrt(build.Add(build.ReduceMean(build.Pow(x, build.constant(2, x.dtype)), list(axes)), epsilon))


def standardized(build: Builder, x: Data, axes: Sequence[int], epsilon: float) -> tuple[Data, Data, Data]:
    """The result, the mean and the standard deviation."""
    mean = build.ReduceMean(x, list(axes))
    centred = build.Sub(x, mean)
    deviation = _root_mean_square(build, centred, axes, epsilon)
    return build.Div(centred, deviation), mean, deviation


def _affine(build: Builder, x: Data, scale: Data, bias: Data | None) -> Data:
    return build.add_bias(build.Mul(x, scale), bias)


@decomposition_of("mo::Standardize")
def _standardize(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    return standardized(build, x, [axis - (x.rank or 0) for axis in op["axes"]], op["epsilon"])[0]


@decomposition_of("LayerNormalization")
def _layer_normalization(op: Op, build: Builder) -> list[Data]:
    normalized, mean, deviation = standardized(build, _in_stash_type(op, build), _trailing_axes(op), op["epsilon"])
    result = _affine(build, build.cast(normalized, dtype(op.output)), op.inputs[1], op.input(2))
    if len(op.outputs) == 1:
        return [result]
    stash = dtypes.from_code(op["stash_type"])
    return [result, build.cast(mean, stash), build.cast(build.Reciprocal(deviation), stash)]


@decomposition_of("RMSNormalization")
def _rms_normalization(op: Op, build: Builder) -> Data:
    x = _in_stash_type(op, build)
    scale = op.inputs[1]
    normalized = build.Div(x, _root_mean_square(build, x, _trailing_axes(op), op["epsilon"]))
    return build.Mul(build.cast(normalized, dtype(scale)), scale)


@decomposition_of("GroupNormalization", PER_GROUP_NORMALIZATION)
def _group_normalization(op: Op, build: Builder) -> Data:
    x, scale, bias = op.inputs
    groups = op["num_groups"]
    epsilon = op.get("epsilon", 1e-5)
    wide = _in_stash_type(op, build)
    channels = shape(x)[1]
    if (
        op.type == PER_GROUP_NORMALIZATION
        and isinstance(channels, int)
        and build.context.target_has("GroupNormalization")
    ):
        scale, bias = (build.Gather(data, np.arange(groups).repeat(channels // groups)) for data in (scale, bias))
        return build.GroupNormalization(x, scale, bias, **op.attrs)
    grouped = _in_groups(build, wide, groups)
    kind = dtype(wide)
    per_group = [scale, bias] if op.type == PER_GROUP_NORMALIZATION else _per_group(build, [scale, bias], groups)
    neutral = [build.constant(np.full(groups, value), kind) for value in (1, 0)]
    inner = [build.cast(data, kind) for data in per_group] if per_group else neutral
    if kind is dtypes.FLOAT64:  # ONNX Runtime has no InstanceNormalization of doubles
        normalized = standardized(build, grouped, range(2, len(shape(grouped))), epsilon)[0]
        normalized = channel_affine(build, normalized, inner) if per_group else normalized
    else:
        normalized = build.InstanceNormalization(grouped, *inner, epsilon=epsilon)
    restored = build.cast(_out_of_groups(build, normalized, x), dtype(x))
    return restored if per_group else channel_affine(build, restored, [scale, bias])


@decomposition_of(PER_ELEMENT_NORMALIZATION)
def _batch_normalization_of_each_element(op: Op, build: Builder) -> Data | None:
    if len(op.outputs) > 1:
        return None  # it is training
    x, scale, bias, mean, variance = op.inputs
    factor = build.Div(scale, build.Sqrt(build.Add(variance, op["epsilon"])))
    return _affine(build, x, factor, build.Sub(bias, build.Mul(mean, factor)))


def _per_group(build: Builder, vectors: Sequence[Data], groups: int) -> list[Data] | None:
    """One number for each group, if these are constants that do not vary within one."""
    tables = [value.reshape(groups, -1) for data in vectors if (value := data.value) is not None]
    if len(tables) < len(vectors) or any((table != table[:, :1]).any() for table in tables):
        return None
    return [build.constant(table[:, 0]) for table in tables]


def channel_affine(build: Builder, x: Data, vectors: Sequence[Data]) -> Data:
    column = [-1] + [1] * (len(shape(x)) - 2)
    scale, bias = (build.Reshape(data, column) for data in vectors)
    return _affine(build, x, scale, bias)


def _in_groups(build: Builder, x: Data, groups: int) -> Data:
    batch, channels, *spatial = shape(x)
    members = dims.product([channels // groups, *spatial])
    limit = build.context.rank_limit
    may_add_axis = isinstance(channels, int) and (limit is None or len(shape(x)) < limit)
    if isinstance(members, int) or dims.at_least(batch, 1) or not may_add_axis:
        return build.reshape(x, (batch, groups, members))
    # A -1 has no answer when the batch is empty. With one more axis, each dynamic size can be copied by a 0 instead.
    return build.reshape(build.Unsqueeze(x, [1]), (batch, groups, channels // groups, *spatial))


def _out_of_groups(build: Builder, grouped: Data, x: Data) -> Data:
    batch, channels, *spatial = shape(x)
    if len(shape(grouped)) == 3:
        return build.reshape(grouped, shape(x), near=[x])
    return build.Squeeze(build.reshape(grouped, (batch, 1, channels, *spatial)), [1])
