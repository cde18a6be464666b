"""Means and variances, however they are spelled.

mo::Standardize(x; axes, epsilon) is (x - mean) / sqrt(variance + epsilon). It holds in any layout, so which of ONNX's
normalizations it becomes is decided later.
"""

from __future__ import annotations

import mo
from mo.patterns import Pattern, number, ops, optional, tensor

from ..common import is_half, is_single_or_half, padded_shape, reshaped, shape
from .scales import unit_scale

x = tensor("x").where(is_single_or_half)
scale, bias, epsilon = tensor("scale"), tensor("bias"), number("epsilon")
_averages: dict[Pattern, Pattern] = {}  # each reduction, and its result in the shape that is used


def _average(inner: Pattern) -> Pattern:
    reduction = ops["ReduceMean", "GlobalAveragePool"](inner, ...)
    return _averages.setdefault(reduction, optional(reshaped(reduction)))


def _common_axes(match: mo.Match) -> tuple[int, ...]:
    """The axes of x that all the averages in the match are over."""
    sizes, found = shape(match[x]), set()
    for reduction, result in _averages.items():
        if reduction in match:
            axes = _reduced_axes(match.op(reduction))
            kept = tuple(1 if axis in axes else size for axis, size in enumerate(sizes))
            if shape(match.op(reduction).inputs[0]) != sizes or padded_shape(match[result], len(sizes)) != kept:
                raise mo.Unknown
            found.add(axes)
    if len(found) != 1 or () in found:
        raise mo.Unknown
    return found.pop()


def _reduced_axes(op: mo.Op) -> tuple[int, ...]:
    rank = len(shape(op.inputs[0]))
    if op.type == "GlobalAveragePool":
        return tuple(range(2, rank))
    listed = op.inputs[1].ints if op.input(1) else ()
    if listed is None or (not listed and op["noop_with_empty_axes"]):
        raise mo.Unknown
    return tuple(sorted({axis % rank for axis in listed or range(rank)}))


def _scaled_and_shifted(match: mo.Match, build: mo.Builder, result: mo.Data) -> mo.Data:
    result = build.Mul(result, match[scale]) if scale in match else result
    return build.Add(result, match[bias]) if bias in match else result


_mean, _mean_square = _average(x), _average(x**2)
_centred = x - _mean
_spread = _average(_centred**2 | (_mean - x) ** 2)
_plain_variance = _spread | _mean_square - _mean**2 | _spread - _average(_centred) ** 2
_variance = _plain_variance | ops.Max(_plain_variance, 0) | ops.Relu(_plain_variance) | ops.Clip(_plain_variance, 0)
_inverse = (_variance + epsilon) ** -0.5


def _standardized(factor: Pattern) -> Pattern:
    return _centred * factor | optional(x * factor - _mean * factor + bias)


@mo.rule(_standardized(_inverse) | _standardized(_inverse * scale), before="choose_layout")
def fuse_standardization(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Subtracting the mean and dividing by the standard deviation is one op."""
    if match[epsilon] < 0:
        return None
    result = build.op("mo::Standardize", match[x], axes=_common_axes(match), epsilon=match[epsilon])
    return _scaled_and_shifted(match, build, result)


_inverse_root = (_mean_square + epsilon) ** -0.5


@mo.rule(x * _inverse_root | x * _inverse_root * scale, after="fuse_standardization", before="choose_layout")
def fuse_rms_normalization(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Dividing by the root mean square over the last axes is RMSNormalization."""
    data, axes = match[x], _common_axes(match)
    sizes = shape(data)[axes[0] :]
    if len(axes) != len(sizes) or match[epsilon] < 0:
        return None
    if is_half(data) and not build.context.target_has("RMSNormalization"):  # it would be written out with Casts
        return None
    ones = unit_scale(build, "RMSNormalization", data, len(axes))
    result = build.RMSNormalization(data, ones, axis=-len(axes), epsilon=match[epsilon])
    return _scaled_and_shifted(match, build, result)
