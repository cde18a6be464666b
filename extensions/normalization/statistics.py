"""Means and variances, however they are spelled.

mo::Standardize(x; axes, epsilon) is (x - mean) / sqrt(variance + epsilon). It holds in any layout, so which of ONNX's
normalizations it becomes is decided later.
"""

from __future__ import annotations

import math

import mo
from mo.patterns import Pattern, number, ops, optional, tensor

from ..common import fill_value, is_half, is_single_or_half, padded_shape, reshaped, shape
from .scales import stays_fused, unit_scale

x = tensor("x").where(is_single_or_half)
scale = tensor("scale")
bias = tensor("bias")
epsilon = number("epsilon")
_averages: dict[Pattern, Pattern] = {}  # each reduction, and its result in the shape that is used


def _average(inner: Pattern) -> Pattern:
    reduction = ops["ReduceMean", "GlobalAveragePool"](inner, ...)
    return _averages.setdefault(reduction, optional(reshaped(reduction)))


def _common_axes(match: mo.Match) -> tuple[int, ...]:
    """The axes of x that all the averages in the match are over."""
    sizes = shape(match[x])
    found = set()
    for reduction, result in _averages.items():
        if reduction in match:
            axes = mo.reduced_axes(match.op(reduction))
            kept = tuple(1 if axis in axes else size for axis, size in enumerate(sizes))
            if shape(match.op(reduction).inputs[0]) != sizes or padded_shape(match[result], len(sizes)) != kept:
                raise mo.Unknown
            found.add(axes)
    if len(found) != 1 or () in found:
        raise mo.Unknown
    return found.pop()


def _scaled_and_shifted(match: mo.Match, build: mo.Builder, result: mo.Data) -> mo.Data:
    result = build.Mul(result, match[scale]) if scale in match else result
    return build.Add(result, match[bias]) if bias in match else result


_mean = _average(x)
_mean_square = _average(x**2)
_centred = x - _mean
_mean_squared_deviation = _average(_centred**2 | (_mean - x) ** 2)
_plain_variance = _mean_squared_deviation | _mean_square - _mean**2 | _mean_squared_deviation - _average(_centred) ** 2
_variance = _plain_variance | ops.Max(_plain_variance, 0) | ops.Relu(_plain_variance) | ops.Clip(_plain_variance, 0)
_inverse_std = (_variance + epsilon) ** -0.5


def _standardized(factor: Pattern) -> Pattern:
    return _centred * factor | optional(x * factor - _mean * factor + bias)


@mo.rule(_standardized(_inverse_std) | _standardized(_inverse_std * scale), before="choose_layout")
def fuse_standardization(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Subtracting the mean and dividing by the standard deviation is one op."""
    if match[epsilon] < 0:
        return None
    result = build.op("mo::Standardize", match[x], axes=_common_axes(match), epsilon=match[epsilon])
    return _scaled_and_shifted(match, build, result)


_ones = tensor("ones").where(lambda data: fill_value(data) == 1)
_zeros = tensor("zeros").where(lambda data: fill_value(data) == 0)
count = number("count")
_batch_mean = ops.ReduceMean(x, ..., keepdims=1)
_squares = ops.ReduceSumSquare(x - _batch_mean, ..., keepdims=0)


@mo.rule(
    ops.BatchNormalization(x, _ones, _zeros, reshaped(_batch_mean), ops.Div(_squares, count)),
    before="choose_layout",
)
def fuse_batch_statistics(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """A BatchNormalization by its input's own mean and variance standardizes it. Keras 2 normalizes layers so."""
    sizes = shape(match[x])
    axes = (0, *range(2, len(sizes)))
    if any(mo.reduced_axes(match.op(each)) != axes for each in (_batch_mean, _squares)) or len(match.root.outputs) > 1:
        return None
    if match[count] != math.prod(sizes[axis] for axis in axes) or match.root["training_mode"]:
        return None
    return build.op("mo::Standardize", match[x], axes=axes, epsilon=match.root["epsilon"])


_rows = reshaped(x)
_standardized_rows = ops["mo::Standardize"](_rows)


@mo.rule(reshaped(_standardized_rows), before="choose_layout")
def standardize_without_flattening(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """The last axis can be standardized where it is, with no reshape to rows and back."""
    op = match.op(_standardized_rows)
    sizes = shape(match[x])
    rows = shape(match[_rows])
    long_axes = [axis for axis, size in enumerate(rows) if size != 1]
    if (
        not long_axes
        or [axis for axis in long_axes if axis in op["axes"]] != long_axes[-1:]
        or (rows[long_axes[-1]],) != sizes[-1:]
    ):
        return None
    (result,) = build.copy(op, [match[x]], axes=(len(sizes) - 1,))
    return build.reshape(result, shape(match.root.output))


_inverse_rms = (_mean_square + epsilon) ** -0.5


@mo.rule(x * _inverse_rms | x * _inverse_rms * scale, after="fuse_standardization", before="choose_layout")
def fuse_rms_normalization(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Dividing by the root mean square over the last axes is RMSNormalization."""
    data = match[x]
    axes = _common_axes(match)
    sizes = shape(data)[axes[0] :]
    if len(axes) != len(sizes) or 0 in sizes or match[epsilon] < 0:
        return None
    if is_half(data) and not stays_fused(build, "RMSNormalization"):  # it would be written out with Casts
        return None
    ones = unit_scale(build, "RMSNormalization", data, len(axes))
    result = build.RMSNormalization(data, ones, axis=-len(axes), epsilon=match[epsilon])
    return _scaled_and_shifted(match, build, result)
