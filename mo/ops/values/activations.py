"""Activation functions, computed as doubles."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops.values.table import require, value_of


def _erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.flat), np.float64, x.size).reshape(x.shape)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _gelu(op: Op, x: Array) -> Array:
    if op["approximate"] == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + _erf(x / math.sqrt(2))) / 2


_FUNCTIONS: dict[str, Callable[[Op, Array], Array]] = {
    "Celu": lambda op, x: np.maximum(x, 0) + np.minimum(op["alpha"] * np.expm1(x / op["alpha"]), 0),
    "Elu": lambda op, x: np.where(x < 0, op["alpha"] * np.expm1(x), x),
    "Erf": lambda op, x: _erf(x),
    "Gelu": _gelu,
    "HardSigmoid": lambda op, x: np.clip(op["alpha"] * x + op["beta"], 0, 1),
    "HardSwish": lambda op, x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu": lambda op, x: np.where(x < 0, op["alpha"] * x, x),
    "Mish": lambda op, x: x * np.tanh(np.logaddexp(x, 0)),
    "Selu": lambda op, x: op["gamma"] * np.where(x > 0, x, op["alpha"] * np.expm1(x)),
    "Shrink": lambda op, x: np.where(x < -op["lambd"], x + op["bias"], np.where(x > op["lambd"], x - op["bias"], 0)),
    "Sigmoid": lambda op, x: _sigmoid(x),
    "Softplus": lambda op, x: np.logaddexp(x, 0),
    "Softsign": lambda op, x: x / (1 + np.abs(x)),
    "Swish": lambda op, x: x * _sigmoid(op["alpha"] * x),
    "ThresholdedRelu": lambda op, x: np.where(x > op["alpha"], x, 0),
}


@value_of(*_FUNCTIONS)
def _activation(op: Op, x: Array) -> Array:
    require(x.dtype.kind == "f")
    return np.asarray(_FUNCTIONS[op.type](op, x.astype(np.float64)), x.dtype)


@value_of("Relu")
def _relu(op: Op, x: Array) -> Array:
    return np.maximum(x, 0)


@value_of("PRelu")
def _parametric_relu(op: Op, x: Array, slope: Array) -> Array:
    return np.where(x < 0, x * slope, x)
