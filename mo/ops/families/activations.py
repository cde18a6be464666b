"""Activation functions, computed as doubles."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from mo.graph import Op, dims
from mo.graph.tensor import Array
from mo.ops.families.arithmetic import define_broadcasting, define_unary
from mo.ops.operands import require
from mo.ops.record import Trait, define
from mo.ops.reference import by_reference
from mo.ops.symbolic import elementwise_dims


def _activation(op_type: str, function: Callable[[Op, Array], Array], traits: Trait = Trait.NONE) -> None:
    def evaluate(op: Op, x: Array) -> Array:
        require(x.dtype.kind == "f")
        return np.asarray(function(op, x.astype(np.float64)), x.dtype)

    define_unary(op_type, evaluate, traits)


def _erf(x: Array) -> Array:
    return np.fromiter(map(math.erf, x.flat), np.float64, x.size).reshape(x.shape)


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _gelu(op: Op, x: Array) -> Array:
    if op["approximate"] == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + _erf(x / math.sqrt(2))) / 2


def _shrink(op: Op, x: Array) -> Array:
    return np.where(x < -op["lambd"], x + op["bias"], np.where(x > op["lambd"], x - op["bias"], 0))


_activation("Celu", lambda op, x: np.maximum(x, 0) + np.minimum(op["alpha"] * np.expm1(x / op["alpha"]), 0))
_activation("Elu", lambda op, x: np.where(x < 0, op["alpha"] * np.expm1(x), x))
_activation("Erf", lambda op, x: _erf(x), Trait.BOUNDED)
_activation("Gelu", _gelu)
_activation("HardSigmoid", lambda op, x: np.clip(op["alpha"] * x + op["beta"], 0, 1), Trait.BOUNDED)
_activation("HardSwish", lambda op, x: x * np.clip(x / 6 + 0.5, 0, 1))
_activation("LeakyRelu", lambda op, x: np.where(x < 0, op["alpha"] * x, x))
_activation("Mish", lambda op, x: x * np.tanh(np.logaddexp(x, 0)))
_activation("Selu", lambda op, x: op["gamma"] * np.where(x > 0, x, op["alpha"] * np.expm1(x)))
_activation("Shrink", _shrink, Trait.STEPS)
_activation("Sigmoid", lambda op, x: _sigmoid(x), Trait.BOUNDED)
_activation("Softplus", lambda op, x: np.logaddexp(x, 0))
_activation("Softsign", lambda op, x: x / (1 + np.abs(x)))
_activation("Swish", lambda op, x: x * _sigmoid(op["alpha"] * x))
_activation("ThresholdedRelu", lambda op, x: np.where(x > op["alpha"], x, 0), Trait.STEPS)
define_unary(
    "Relu", lambda op, x: np.maximum(x, 0), Trait.SELECTS, symbolic=elementwise_dims(lambda a: dims.maximum(a, 0))
)
define_broadcasting("PRelu", lambda op, x, slope: np.where(x < 0, x * slope, x))
define("GeGLU SwiGLU", evaluate=by_reference(1 << 16))
