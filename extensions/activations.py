"""Activations that exporters spell out."""

from __future__ import annotations

import math

import mo
from mo.patterns import Pattern, constant, number, ops, tensor

from .common import is_single_or_half, shape

x = tensor("x").where(is_single_or_half)
alpha = number("alpha")
beta = number("beta")


def _gelu_of(odd: Pattern) -> Pattern:
    """x, times a function that is taken from between -1 and 1 to between 0 and 1."""
    return x * (odd + 1) * 0.5 | x * (0.5 * odd + 0.5)


@mo.rule(_gelu_of(ops.Erf(x / math.sqrt(2))) | x * (1 - ops.Erf(-x / math.sqrt(2))) * 0.5, before="choose_layout")
def fuse_gelu(match: mo.Match, build: mo.Builder) -> mo.Data:
    """x * (1 + erf(x / sqrt(2))) / 2 is Gelu."""
    return build.Gelu(match[x])


_SLOPE = math.sqrt(2 / math.pi)
_CUBIC = 0.044715
_cubic = _SLOPE * (x + _CUBIC * x**3) | _SLOPE * x * (1 + _CUBIC * x**2) | _SLOPE * x + _SLOPE * _CUBIC * x**3


@mo.rule(_gelu_of(ops.Tanh(_cubic)), before="choose_layout")
def fuse_tanh_gelu(match: mo.Match, build: mo.Builder) -> mo.Data:
    """The approximation of Gelu by tanh is Gelu with approximate="tanh"."""
    return build.Gelu(match[x], approximate="tanh")


@mo.rule(x * ops.Sigmoid(alpha * x), before="choose_layout")
def fuse_swish(match: mo.Match, build: mo.Builder) -> mo.Data:
    """x * sigmoid(alpha * x) is Swish."""
    return build.Swish(match[x], alpha=match[alpha])


@mo.rule(x * ops.Tanh(ops.Softplus(x)), before="choose_layout")
def fuse_mish(match: mo.Match, build: mo.Builder) -> mo.Data:
    """x * tanh(softplus(x)) is Mish."""
    return build.Mish(match[x])


_sixth_of_relu6 = ops.Clip(x + 3, 0, 6) / 6


@mo.rule(_sixth_of_relu6 | ops.Clip((x + 3) / 6 | alpha * x + beta, 0, 1), before="choose_layout")
def fuse_hard_sigmoid(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """A line that is clipped to between 0 and 1 is HardSigmoid, as is relu6(x + 3) / 6."""
    if len(match.ops) == 1 or build.context.must_be_exact(match.root.output):
        return None
    slope, offset = (match[alpha], match[beta]) if alpha in match else (1 / 6, 0.5)
    return build.HardSigmoid(match[x], alpha=slope, beta=offset)


@mo.rule(x * ops.HardSigmoid(x, alpha=1 / 6, beta=0.5) | x * _sixth_of_relu6, before="choose_layout")
def fuse_hard_swish(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """x * relu6(x + 3) / 6 is HardSwish."""
    return None if build.context.must_be_exact(match.root.output) else build.HardSwish(match[x])


slope = constant("slope")
_positive = ops.Relu(x) | ops.Max(x, 0)
_negative = slope * ops.Min(x, 0) | -slope * ops.Relu(-x) | slope * (x - ops.Abs(x)) / 2
_is_positive = ops["Greater", "GreaterOrEqual"](x, 0)
_is_negative = ops["Less", "LessOrEqual"](x, 0)
_as_max = ops.Max(x, slope * x)


@mo.rule(
    _positive + _negative | ops.Where(_is_positive, x, slope * x) | ops.Where(_is_negative, slope * x, x) | _as_max,
    before="choose_layout",
)
def fuse_leaky_relu(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """x where it is positive, and a multiple of x where it is not, is LeakyRelu, PRelu or one Max."""
    slopes = match[slope].value
    if slopes is None or (slopes.ndim and shape(match[x]) != match.root.output.shape):
        return None
    if _as_max in match and not (slopes <= 1).all():
        return None
    scalings = [op.type for op in match.ops if op.type in ("Mul", "Div")]
    if scalings != ["Mul"] and build.context.must_be_exact(match.root.output):
        return None
    if (same := match[slope].uniform_value) is not None:
        return build.LeakyRelu(match[x], alpha=same)
    if build.context.target_supports(mo.Feature.FAST_PRELU):
        return build.PRelu(match[x], match[slope])
    if _as_max in match:
        return None
    if (slopes <= 1).all() and slopes.all():  # an infinite x times a slope of 0 would make the Max NaN
        return build.Max(match[x], build.Mul(match[x], match[slope]))
    # Only Where is slower still.
    return build.PRelu(match[x], match[slope]) if match.root.type == "Where" else None
