"""Activations and arithmetic. Each form equals its op to within float32 rounding, also for infinite inputs."""

from __future__ import annotations

import functools

import numpy as np

from mo.export.lowering.arithmetic import clip_as_max_and_min
from mo.export.lowering.pieces import dtype
from mo.export.substitutes.search import substitute_for
from mo.graph import Data, Op, dtypes
from mo.ops.operands import Unknown, require
from mo.transform import Builder

_MODEST_BOUND = 8  # a difference from such a bound is rounded by less than 1e-6
_MOST_FACTORS = 8

_ERF_SATURATES = 4
_ERF_COEFFICIENTS = (4.51351884, 6.57699078, -0.188808929, -10.2517890, 23.5176132, -25.1057006, 10.6676302)
"""A minimax fit: erf(4 t) is tanh(t p(t^2)) to within 6e-8 for |t| <= 1. The lowest power comes first."""


def _number(data: Data | None) -> float:
    """The value of a constant that holds one number."""
    if data is None or data.tensor is None or data.tensor.size != 1 or data.uniform_value is None:
        raise Unknown
    return data.uniform_value


@substitute_for("HardSigmoid")
def _hard_sigmoid(op: Op, build: Builder) -> Data:
    return build.Clip(build.Add(build.Mul(op.inputs[0], op["alpha"]), op["beta"]), 0, 1)


@substitute_for("Relu")
def _relu(op: Op, build: Builder) -> Data:
    return build.Max(op.inputs[0], 0)


substitute_for("Clip")(clip_as_max_and_min)


@substitute_for("Clip", floats_only=True)
def _clip_as_relus(op: Op, build: Builder) -> Data:
    """This is exact only to the rounding of a distance from a bound, so the bounds must be small whole numbers."""
    x = op.inputs[0]
    low = _number(op.input(1)) if op.input(1) else -np.inf
    high = _number(op.input(2)) if op.input(2) else np.inf
    require(low < high)
    require(all(np.isinf(bound) or (abs(bound) <= _MODEST_BOUND and bound == int(bound)) for bound in (low, high)))
    if np.isfinite(low):
        x = build.Add(build.Relu(build.Add(x, -low)), low)
    if np.isfinite(high):
        x = build.Sub(high, build.Relu(build.Sub(high, x))) if high else build.Neg(build.Relu(build.Neg(x)))
    return x


@substitute_for("Max", "Min", floats_only=True)
def _bound_as_clip(op: Op, build: Builder) -> Data:
    require(len(op.inputs) == 2)
    x, bound = sorted(op.inputs, key=lambda data: data.is_constant)
    require(x.shape == op.output.shape)
    # A bound that is left out would be the largest finite number.
    return build.Clip(x, _number(bound), np.inf) if op.type == "Max" else build.Clip(x, -np.inf, _number(bound))


@substitute_for("Max", "Min", floats_only=True)
def _opposite_extreme(op: Op, build: Builder) -> Data:
    return build.Neg(build.op("Min" if op.type == "Max" else "Max", *map(build.Neg, op.inputs)))


@substitute_for("Max", "Min")
def _extreme_as_where(op: Op, build: Builder) -> Data:
    """A NaN in either operand comes through: a comparison with it is false, and it does not equal itself."""
    comparison = "Greater" if op.type == "Max" else "Less"

    def extreme(a: Data, b: Data) -> Data:
        chosen = build.Where(build.op(comparison, b, a), b, a)
        is_number = b.value is not None and bool((b.value == b.value).all())
        return chosen if is_number or not dtype(b).is_float else build.Where(build.Equal(b, b), chosen, b)

    return functools.reduce(extreme, sorted(op.inputs, key=lambda data: data.is_constant))


def _slope(op: Op, build: Builder) -> Data:
    return op.inputs[1] if op.type == "PRelu" else build.constant(op["alpha"], dtype(op.output))


@substitute_for("LeakyRelu")
def _leaky_relu_as_prelu(op: Op, build: Builder) -> Data:
    return build.PRelu(op.inputs[0], _slope(op, build))


@substitute_for("PRelu", floats_only=True)
def _prelu_as_leaky_relu(op: Op, build: Builder) -> Data | None:
    slope = op.inputs[1].uniform_value
    return None if slope is None else build.LeakyRelu(op.inputs[0], alpha=slope)


@substitute_for("LeakyRelu", "PRelu", floats_only=True)
def _leaky_as_max(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    slope = _slope(op, build)
    require(slope.value is not None and ((slope.value > 0) & (slope.value <= 1)).all())
    return build.Max(x, build.Mul(x, slope))


@substitute_for("LeakyRelu", "PRelu", floats_only=True)
def _leaky_as_two_halves(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    return build.Add(build.Relu(x), build.Mul(build.Min(x, 0), _slope(op, build)))


@substitute_for("Elu", "Selu")
def _exponential_unit(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    below_zero = build.Mul(build.Add(build.Exp(build.Min(x, 0)), -1), op["alpha"])
    result = build.Add(build.Relu(x), below_zero)
    return build.Mul(result, op["gamma"]) if op.type == "Selu" else result


@substitute_for("Softplus")
def _softplus(op: Op, build: Builder) -> Data:
    """ONNX's own definition, log(exp(x) + 1), overflows."""
    x = op.inputs[0]
    return build.Add(build.Relu(x), build.Log(build.Add(build.Exp(build.Neg(build.Abs(x))), 1)))


@substitute_for("Sigmoid")
def _sigmoid_by_exp(op: Op, build: Builder) -> Data:
    return build.Reciprocal(build.Add(build.Exp(build.Neg(op.inputs[0])), 1))


@substitute_for("Sigmoid")
def _sigmoid_by_tanh(op: Op, build: Builder) -> Data:
    return build.Add(build.Mul(build.Tanh(build.Mul(op.inputs[0], 0.5)), 0.5), 0.5)


@substitute_for("Tanh")
def _tanh(op: Op, build: Builder) -> Data:
    return build.Add(build.Mul(build.Sigmoid(build.Mul(op.inputs[0], 2)), 2), -1)


@substitute_for("Erf", floats_only=True)
def _erf(op: Op, build: Builder) -> Data:
    require(op.output.dtype is not dtypes.FLOAT64)
    t = build.Clip(build.Mul(op.inputs[0], 1 / _ERF_SATURATES), -1, 1)
    square = build.Mul(t, t)
    total = build.constant(_ERF_COEFFICIENTS[-1], t.dtype)
    for coefficient in reversed(_ERF_COEFFICIENTS[:-1]):
        total = build.Add(build.Mul(square, total), coefficient)
    return build.Tanh(build.Mul(t, total))


@substitute_for("Cos")
def _cos(op: Op, build: Builder) -> Data:
    """Halving is exact, whereas adding pi / 2 would round a large angle."""
    sine = build.Sin(build.Mul(op.inputs[0], 0.5))
    return build.Add(build.Mul(build.Mul(sine, sine), -2), 1)


@substitute_for("Ceil", "Floor")
def _opposite_rounding(op: Op, build: Builder) -> Data:
    return build.Neg(build.op("Floor" if op.type == "Ceil" else "Ceil", build.Neg(op.inputs[0])))


@substitute_for("Abs", floats_only=True)
def _abs_as_max(op: Op, build: Builder) -> Data:
    return build.Max(op.inputs[0], build.Neg(op.inputs[0]))


@substitute_for("Abs", floats_only=True)
def _abs_as_relus(op: Op, build: Builder) -> Data:
    return build.Add(build.Relu(op.inputs[0]), build.Relu(build.Neg(op.inputs[0])))


@substitute_for("Neg")
def _neg_as_mul(op: Op, build: Builder) -> Data:
    return build.Mul(op.inputs[0], -1)


@substitute_for("Neg")
def _neg_as_sub(op: Op, build: Builder) -> Data:
    """From minus zero, so that a zero changes its sign."""
    return build.Sub(-0.0, op.inputs[0])


@substitute_for("Add", "Sub")
def _with_negated_operand(op: Op, build: Builder) -> Data:
    require(dtype(op.output).kind != "uint")
    return build.op("Sub" if op.type == "Add" else "Add", op.inputs[0], build.Neg(op.inputs[1]))


@substitute_for("Sum", "Mean")
def _sum(op: Op, build: Builder) -> Data:
    total = functools.reduce(build.Add, op.inputs)
    return build.Div(total, len(op.inputs)) if op.type == "Mean" else total


@substitute_for("Div", floats_only=True)
def _div(op: Op, build: Builder) -> Data:
    x, divisor = op.inputs
    if divisor.value is not None:
        with np.errstate(all="ignore"):
            require(np.allclose(np.reciprocal(divisor.value) * divisor.value, 1, rtol=1e-2))  # it does not overflow
    return build.Mul(x, build.Reciprocal(divisor))


@substitute_for("Reciprocal")
def _reciprocal(op: Op, build: Builder) -> Data:
    return build.Div(1, op.inputs[0])


@substitute_for("Reciprocal", "Sqrt")
def _as_power(op: Op, build: Builder) -> Data:
    return build.Pow(op.inputs[0], build.constant(0.5 if op.type == "Sqrt" else -1, op.output.dtype))


@substitute_for("Pow", floats_only=True)
def _power_of_a_number(op: Op, build: Builder) -> Data:
    """For exponents that are small multiples of a half."""
    x = op.inputs[0]
    exponent = _number(op.inputs[1])
    require(x.shape == op.output.shape and 0 < abs(exponent) <= _MOST_FACTORS and 2 * exponent == int(2 * exponent))
    factors = [x] * int(abs(exponent))
    if exponent != int(exponent):
        factors.append(build.Sqrt(x))
    product = functools.reduce(build.Mul, factors)
    return product if exponent > 0 else build.Reciprocal(product)


_MIRRORED = {"Greater": "Less", "Less": "Greater", "GreaterOrEqual": "LessOrEqual", "LessOrEqual": "GreaterOrEqual"}


@substitute_for(*_MIRRORED)
def _mirrored_comparison(op: Op, build: Builder) -> Data:
    return build.op(_MIRRORED[op.type], op.inputs[1], op.inputs[0])


@substitute_for("And", "Or")
def _by_de_morgan(op: Op, build: Builder) -> Data:
    return build.Not(build.op("Or" if op.type == "And" else "And", *map(build.Not, op.inputs)))


@substitute_for("Not")
def _not(op: Op, build: Builder) -> Data:
    return build.Cast(build.Sub(1, build.Cast(op.inputs[0], to=dtypes.FLOAT32)), to=dtypes.BOOL)
