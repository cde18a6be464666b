"""Elementwise arithmetic, comparisons and logic. Integers wrap around, as they do at run time."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops.values.table import MOST_NEW_ELEMENTS, is_integer, require, result_shape, value_of

_ANY_TYPE: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseNot": np.invert,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Sign": np.sign,
    "Sub": np.subtract,
    "Where": np.where,
    "Xor": np.logical_xor,
}

_FLOATS_ONLY: dict[str, Callable[..., Any]] = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Log": np.log,
    "Log1p": np.log1p,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}

_VARIADIC: dict[str, Callable[..., Any]] = {"Max": np.maximum, "Min": np.minimum, "Sum": np.add, "Mean": np.add}


@value_of(*_ANY_TYPE)
def _exact(op: Op, *operands: Array) -> Array:
    return _ANY_TYPE[op.type](*operands)


@value_of(*_FLOATS_ONLY)
def _real_function(op: Op, x: Array) -> Array:
    require(x.dtype.kind == "f")
    # NumPy's float32 routines differ from one processor to the next; rounding a double all but hides that.
    return _FLOATS_ONLY[op.type](x.astype(np.float64)).astype(x.dtype)


@value_of(*_VARIADIC)
def _variadic(op: Op, *operands: Array) -> Array:
    require((len(operands) - 8) * math.prod(result_shape(op)) <= MOST_NEW_ELEMENTS)
    total = functools.reduce(_VARIADIC[op.type], operands)
    return total / len(operands) if op.type == "Mean" else total


def _require_divisible(a: Array, b: Array) -> None:
    """Both of these trap in a processor's integer division."""
    require(b.all())
    require(a.dtype.kind == "u" or not ((a == np.iinfo(a.dtype).min) & (b == -1)).any())


@value_of("Div")
def _divide(op: Op, a: Array, b: Array) -> Array:
    if not is_integer(a):
        return a / b
    _require_divisible(a, b)
    return (a - np.fmod(a, b)) // b


@value_of("Mod")
def _modulo(op: Op, a: Array, b: Array) -> Array:
    if is_integer(a):
        _require_divisible(a, b)
    return np.fmod(a, b) if op["fmod"] else np.mod(a, b)


@value_of("Pow")
def _power(op: Op, base: Array, exponent: Array) -> Array:
    real = np.power(base.astype(np.float64), exponent.astype(np.float64))
    if not is_integer(base):
        return real.astype(base.dtype)
    require((np.abs(real) < float(np.iinfo(base.dtype).max)).all())
    if is_integer(exponent) and (exponent >= 0).all():
        return np.power(base.astype(np.int64), exponent.astype(np.int64))
    require((np.abs(real) < 2**53).all())
    return np.trunc(real).astype(base.dtype)


@value_of("BitShift")
def _shift(op: Op, x: Array, by: Array) -> Array:
    require(((by >= 0) & (by < 8 * x.dtype.itemsize)).all())
    return x << by if op["direction"] == "LEFT" else x >> by


@value_of("IsInf")
def _is_infinite(op: Op, x: Array) -> Array:
    x = x.astype(np.float64)
    return (np.isposinf(x) & bool(op["detect_positive"])) | (np.isneginf(x) & bool(op["detect_negative"]))


@value_of("Clip")
def _clip(op: Op, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    if x.dtype.kind == "f":
        # A bound that is left out is the type's largest finite number to some runtimes, and none at all to others.
        require((low is not None and high is not None) or not np.isinf(x).any())
        require(not any(bound is not None and np.isnan(bound).any() for bound in (low, high)))
    x = x if low is None else np.maximum(x, low.reshape(()))
    return x if high is None else np.minimum(x, high.reshape(()))
