"""Activations, arithmetic, comparisons and casts."""

from __future__ import annotations

import functools

import numpy as np

from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import FLOATS, INTEGERS, MOVABLE, NUMBERS, Objection, converts
from mo.graph import Op, dtypes

# Each with the attributes that become its alpha and beta.
_ACTIVATIONS = {
    "Relu": ("RELU",),
    "Sigmoid": ("SIGMOID",),
    "Tanh": ("TANH",),
    "Softsign": ("SOFTSIGN",),
    "LeakyRelu": ("LEAKY_RELU", "alpha"),
    "Elu": ("ELU", "alpha"),
    "ThresholdedRelu": ("THRESHOLDED_RELU", "alpha"),
    "Selu": ("SELU", "alpha", "gamma"),
    "HardSigmoid": ("HARD_SIGMOID", "alpha", "beta"),
}
_FLOAT_UNARY = "Exp Log Sqrt Sin Cos Tan Sinh Cosh Asin Acos Atan Asinh Acosh Atanh Ceil Floor Erf Round"
_BINARY = {"Add": "SUM", "Sum": "SUM", "Mul": "PROD"}  # the others go by their own names
_NARROW = (dtypes.UINT8, dtypes.INT8)


@converts(*_ACTIVATIONS, types=FLOATS)
def activation(op: Op, net: Layers) -> Operand:
    kind, *attributes = _ACTIVATIONS[op.type]
    settings = {setting: op[name] for setting, name in zip(("alpha", "beta"), attributes, strict=False)}
    return net.activation(kind, op.inputs[0], **settings)


@converts("Softplus", types=FLOATS)
def softplus(op: Op, net: Layers) -> Operand:
    return net.activation("SOFTPLUS", op.inputs[0], alpha=1, beta=1)


@converts("Gelu", types=FLOATS)
def gelu(op: Op, net: Layers) -> Operand:
    return net.activation("GELU_TANH" if op["approximate"] == "tanh" else "GELU_ERF", op.inputs[0])


@converts("PRelu", types=FLOATS)
def parametric_relu(op: Op, net: Layers) -> Operand:
    return net.add("parametric_relu", *net.aligned(*op.inputs))


@converts("Clip", types=NUMBERS)
def clip(op: Op, net: Layers) -> Operand:
    x, low, high = op.inputs[0], op.input(1), op.input(2)
    if net.dtype(x).is_float and low and high and low.value is not None and high.value is not None:
        least, most = float(low.value.item()), float(high.value.item())
        if np.isfinite([least, most]).all():
            return net.activation("CLIP", x, alpha=min(least, most), beta=most)
    raised = net.binary("MAX", x, low) if low else x
    return net.binary("MIN", raised, high) if high else raised


@converts(*_FLOAT_UNARY.split(), "Reciprocal", types=FLOATS)
@converts("Abs", "Sign", types=NUMBERS)
@converts("Not")
def unary(op: Op, net: Layers) -> Operand:
    return net.unary("RECIP" if op.type == "Reciprocal" else op.type.upper(), op.inputs[0])


@converts("Neg", types=NUMBERS)
def negate(op: Op, net: Layers) -> Operand:
    x = op.inputs[0]
    return net.unary("NEG", x) if net.dtype(x).is_float else net.binary("SUB", 0, x)


@converts("IsNaN", types=FLOATS)
def is_nan(op: Op, net: Layers) -> Operand:
    x = op.inputs[0]
    if net.edition.has("UnaryOperation", "ISNAN"):
        return net.unary("ISNAN", x)
    # Not as x != x, which the builder may fold.
    return net.unary("NOT", net.binary("OR", net.binary("LESS", x, 1), net.binary("GREATER", x, 0)))


@converts("IsInf", types=FLOATS)
def is_infinite(op: Op, net: Layers) -> Operand:
    x, positive, negative = op.inputs[0], op["detect_positive"], op["detect_negative"]
    if positive and negative:
        return net.unary("ISINF", x)
    if positive or negative:
        return net.binary("EQUAL", x, np.inf if positive else -np.inf)
    return net.expand(np.array(False), net.shape(x))


@converts("Add", "Sub", "Mul", "Div", "Sum", "Max", "Min", "Greater", "Less", "Equal", types=NUMBERS)
@converts("And", "Or", "Xor")
def binary(op: Op, net: Layers) -> Operand:
    return functools.reduce(functools.partial(net.binary, _BINARY.get(op.type, op.type.upper())), op.inputs)


@converts("Mean", types=FLOATS)
def mean(op: Op, net: Layers) -> Operand:
    return net.binary("DIV", functools.reduce(functools.partial(net.binary, "SUM"), op.inputs), len(op.inputs))


@converts("GreaterOrEqual", "LessOrEqual", types=NUMBERS)
def compare_or_equal(op: Op, net: Layers) -> Operand:
    strict, opposite = ("GREATER", "LESS") if op.type == "GreaterOrEqual" else ("LESS", "GREATER")
    if net.dtype(op.inputs[0]).is_integer:  # with no NaN to mind
        return net.unary("NOT", net.binary(opposite, *op.inputs))
    return net.binary("OR", net.binary(strict, *op.inputs), net.binary("EQUAL", *op.inputs))


@converts("Pow", types=FLOATS)
def power(op: Op, net: Layers) -> Operand:
    base, exponent = op.inputs
    return net.binary("POW", base, net.cast(exponent, net.dtype(base)))


@converts("Mod", types=INTEGERS)
def remainder(op: Op, net: Layers) -> Operand:
    a, b = op.inputs
    quotient = net.binary("DIV" if op["fmod"] else "FLOOR_DIV", a, b)
    return net.binary("SUB", a, net.binary("PROD", quotient, b))


@converts("Where", typed_input=1)
def where(op: Op, net: Layers) -> Operand:
    return net.select(*op.inputs)


def _check_cast(op: Op) -> Objection:
    if op.output.dtype not in MOVABLE + _NARROW:
        return f"TensorRT makes {op.output.dtype} only by quantizing"
    return None


@converts("Cast", "CastLike", types=MOVABLE + _NARROW, check=_check_cast)
def cast(op: Op, net: Layers) -> Operand:
    x, target = op.inputs[0], op.output.dtype or net.dtype(op.inputs[1])
    # uint8 converts only to and from float32 and float16.
    if dtypes.UINT8 in (ends := {net.dtype(x), target}) and ends.isdisjoint(FLOATS[:2]) and len(ends) > 1:
        if target is dtypes.UINT8 and net.dtype(x).is_integer:  # integers wrap around, and floats do not
            x = net.binary("SUB", x, net.binary("PROD", net.binary("FLOOR_DIV", x, 256), 256))
        return net.cast(net.cast(x, dtypes.FLOAT32), target)
    return net.cast(x, target)


@converts("Identity", types=None)
def identity(op: Op, net: Layers) -> Operand:
    return op.inputs[0]
