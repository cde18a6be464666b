"""Avoiding kernels that are slow for some shapes."""

from __future__ import annotations

import numpy as np

import mo

from ..common import element_count, fixed, is_single, shape
from .channelwise import array_of, channel_count, channelwise_inputs, group_width

_NORMALIZATIONS = ("LayerNormalization", "RMSNormalization", "mo::Standardize")
_FEWEST_WEIGHTS = 2**18  # of a Gemm whose time shows in the model's
_LEAST_PADDING = 3


@mo.rule("Add", tunable=True)
def sum_before_normalization(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Write a residual Add as Sum, which the runtime does not fuse into its slower SkipLayerNormalization."""
    return as_sum(op, build)


def as_sum(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    if not is_single(op.output) or not any(user.type in _NORMALIZATIONS for user in op.output.users):
        return None
    first, second = op.inputs
    if first.rank != 3 or second.rank != 3:  # it fuses no others, and a bias is better left to a Gemm
        return None
    return build.Sum(first, second)


@mo.rule("Softmax", tunable=True)
def write_out_softmax(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Write out a Softmax over any axis but the last, for which its kernel transposes the tensor twice."""
    (data,) = op.inputs
    sizes = shape(data)
    axis = op["axis"] % len(sizes)
    if not is_single(data) or axis == len(sizes) - 1 or not isinstance(sizes[axis], int) or sizes[axis] == 0:
        return None
    if build.context.must_be_exact(op.output):
        return None
    powers = build.Exp(build.Sub(data, build.ReduceMax(data, [axis], keepdims=1)))
    return build.Div(powers, build.ReduceSum(powers, [axis], keepdims=1))


@mo.rule("Gemm", tunable=True, after="pad_channels")
def convolve_single_row(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A large Gemm of one row, such as a classifier, is a 1x1 Conv, whose kernel reads the weights faster."""
    data, weights = op.inputs[:2]
    rows = shape(data)[0]
    if not is_single(data) or op["transA"] or op["alpha"] != 1 or op["beta"] != 1 or not weights.sole_user:
        return None
    if (isinstance(rows, int) and rows != 1) or element_count(weights) < _FEWEST_WEIGHTS:
        return None
    filters = array_of(weights) if op["transB"] else array_of(weights).T
    bias = array_of(op.inputs[2]) if op.input(2) else np.zeros(len(filters), np.float32)
    if bias.shape not in ((len(filters),), (1, len(filters))) or build.context.must_be_exact(op.output):
        return None
    pixel = build.Unsqueeze(data, [2, 3])
    return build.Squeeze(build.Conv(pixel, filters[:, :, None, None], bias.ravel()), [2, 3])


@mo.rule("Conv", tunable=True, after="pad_channels")
def pad_before_depthwise_conv(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Pad a narrow map ahead of a wide depthwise Conv, whose kernel takes the columns near an edge one at a time."""
    if not channelwise_inputs(op) or group_width(op) != 1:
        return None
    top, left, bottom, right = op.get("pads") or (0, 0, 0, 0)
    is_narrow = fixed(shape(op.output)[3]) <= 5 * (left + right)
    if min(left, right) < _LEAST_PADDING or not is_narrow:
        return None
    channels = channel_count(op.output)
    ones = np.ones((channels, 1, 1, 1), np.float32)
    padded = build.Conv(op.inputs[0], ones, group=channels, pads=[0, left, 0, right])  # a Pad would leave the layout
    return build.copy(op, [padded, *op.inputs[1:]], pads=[top, 0, bottom, 0])[0]
