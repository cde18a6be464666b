"""Avoiding kernels that are slow for some shapes."""

from __future__ import annotations

import mo

from ..common import is_single, shape

_NORMALIZATIONS = ("LayerNormalization", "RMSNormalization", "mo::Standardize")


@mo.rule("Add", tunable=True)
def sum_before_normalization(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Write a residual Add as Sum, which the runtime does not fuse into its slower SkipLayerNormalization."""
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
