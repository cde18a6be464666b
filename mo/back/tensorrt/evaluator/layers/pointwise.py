"""Layers that compute each element from the elements at the same place."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array, round_to
from mo.back.tensorrt.evaluator.layer import CannotEvaluate, NetworkLayer, along, kernel

_ERF_STEPS = 1024  # table entries per unit
_ERF_LIMIT = 4  # from here on, erf rounds to 1 in float32


@functools.cache
def _erf_table() -> tuple[Array, Array]:
    points = np.arange(_ERF_LIMIT * _ERF_STEPS + 1) / _ERF_STEPS
    values = np.array([math.erf(point) for point in points], np.float32)
    return values, (2 / math.sqrt(math.pi) * np.exp(-(points**2))).astype(np.float32)


def erf(x: Array) -> Array:
    """NumPy has none. Two Taylor terms about the nearest entry of a table are exact to float32's last digits."""
    values, slopes = _erf_table()
    size = np.minimum(np.abs(x), _ERF_LIMIT)
    nearest = np.rint(size * _ERF_STEPS)
    point, index = nearest / _ERF_STEPS, nearest.astype(np.intp)
    offset = size - point
    return np.copysign(
        values.take(index, mode="clip") + slopes.take(index, mode="clip") * offset * (1 - point * offset), x
    )


def divide(a: Array, b: Array) -> Array:
    """Integers round towards zero."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _floor_divide(a: Array, b: Array) -> Array:
    return np.floor(a / b) if a.dtype.kind == "f" else a // b


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f" or b.dtype.kind == "f":
        return np.power(a, b).astype(a.dtype, copy=False)
    whole = np.power(a, np.abs(b))
    return np.where((b >= 0) | (np.abs(a) == 1), whole, 0)


_ACTIVATIONS: dict[str, Callable[[Array, float, float], Array]] = {
    "RELU": lambda x, alpha, beta: np.maximum(x, 0),
    "SIGMOID": lambda x, alpha, beta: 1 / (1 + np.exp(-x)),
    "TANH": lambda x, alpha, beta: np.tanh(x),
    "LEAKY_RELU": lambda x, alpha, beta: np.where(x >= 0, x, alpha * x),
    "ELU": lambda x, alpha, beta: np.where(x >= 0, x, alpha * np.expm1(x)),
    "SELU": lambda x, alpha, beta: beta * np.where(x > 0, x, alpha * np.expm1(x)),
    "SOFTSIGN": lambda x, alpha, beta: x / (1 + np.abs(x)),
    "SOFTPLUS": lambda x, alpha, beta: alpha * np.logaddexp(beta * x, 0),
    "CLIP": lambda x, alpha, beta: np.maximum(alpha, np.minimum(beta, x)),
    "HARD_SIGMOID": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "SCALED_TANH": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "THRESHOLDED_RELU": lambda x, alpha, beta: np.where(x > alpha, x, 0),
    "GELU_ERF": lambda x, alpha, beta: 0.5 * x * (1 + erf(math.sqrt(0.5) * x)),
    "GELU_TANH": lambda x, alpha, beta: 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (0.044715 * x * x * x + x))),
}

_UNARY: dict[str, Callable[[Array], Array]] = {
    "EXP": np.exp,
    "LOG": np.log,
    "SQRT": np.sqrt,
    "RECIP": np.reciprocal,
    "ABS": np.abs,
    "NEG": np.negative,
    "SIN": np.sin,
    "COS": np.cos,
    "TAN": np.tan,
    "SINH": np.sinh,
    "COSH": np.cosh,
    "ASIN": np.arcsin,
    "ACOS": np.arccos,
    "ATAN": np.arctan,
    "ASINH": np.arcsinh,
    "ACOSH": np.arccosh,
    "ATANH": np.arctanh,
    "CEIL": np.ceil,
    "FLOOR": np.floor,
    "ERF": erf,
    "NOT": np.logical_not,
    "SIGN": np.sign,
    "ROUND": np.rint,
    "ISINF": np.isinf,
    "ISNAN": np.isnan,
}

_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "SUM": np.add,
    "PROD": np.multiply,
    "MAX": np.maximum,
    "MIN": np.minimum,
    "SUB": np.subtract,
    "DIV": divide,
    "POW": _power,
    "FLOOR_DIV": _floor_divide,
    "AND": np.logical_and,
    "OR": np.logical_or,
    "XOR": np.logical_xor,
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "LESS": np.less,
}


@kernel("CAST", "ICastLayer")
@kernel("IDENTITY", "IIdentityLayer")
def cast(layer: NetworkLayer, x: Array) -> Array:
    return round_to(x, layer.outputs[0].dtype)


@kernel("ACTIVATION", "IActivationLayer")
def activation(layer: NetworkLayer, x: Array) -> Array:
    api = layer.api
    return _ACTIVATIONS[api.type.name](x, api.alpha, api.beta).astype(x.dtype, copy=False)


@kernel("PARAMETRIC_RELU", "IParametricReLULayer")
def parametric_relu(layer: NetworkLayer, x: Array, slopes: Array) -> Array:
    return np.where(x >= 0, x, x * slopes)


@kernel("UNARY", "IUnaryLayer")
def unary(layer: NetworkLayer, x: Array) -> Array:
    return _UNARY[layer.api.op.name](x)


@kernel("ELEMENTWISE", "IElementWiseLayer")
def elementwise(layer: NetworkLayer, a: Array, b: Array) -> Array:
    return _BINARY[layer.api.op.name](a, b)


@kernel("SELECT", "ISelectLayer")
def select(layer: NetworkLayer, condition: Array, then: Array, otherwise: Array) -> Array:
    return np.where(condition, then, otherwise)


@kernel("SCALE", "IScaleLayer")
def scale(layer: NetworkLayer, x: Array) -> Array:
    mode, axis = layer.api.mode.name, layer.api.channel_axis
    for attribute, apply in (("scale", np.multiply), ("shift", np.add), ("power", np.power)):
        weights = layer.weights(attribute)
        if weights.size:
            x = apply(x, weights.reshape(x.shape[axis:]) if mode == "ELEMENTWISE" else along(weights, axis, x.ndim))
    return x


@kernel("ASSERTION", "IAssertionLayer")
def assertion(layer: NetworkLayer, condition: Array) -> tuple[()]:
    if not condition.all():
        raise CannotEvaluate(f"it fails on these inputs: {layer.api.message}")
    return ()
