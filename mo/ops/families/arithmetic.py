"""Elementwise arithmetic, comparisons and logic. Integers wrap around, as they do at run time."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mo.graph import Dim, Op, Shape, dims
from mo.graph.tensor import Array
from mo.ops.axes import BROADCAST, SAME_AXES, Axes, broadcast_labels
from mo.ops.operands import MOST_NEW_ELEMENTS, is_integer, require, result_shape, scalar, shape
from mo.ops.record import Trait, define, same_as_input
from mo.ops.reference import by_reference
from mo.ops.shapes import broadcast_shapes
from mo.ops.symbolic import dim_by_dim, elementwise_dims, held_dims, truth


def _broadcast_shape(op: Op) -> Shape:
    return broadcast_shapes(op, map(shape, op.inputs))


def define_unary(op_type: str, evaluate: Callable[..., Any], traits: Trait = Trait.NONE, **parts: Any) -> None:
    traits |= Trait.ELEMENTWISE | Trait.UNARY
    define(op_type, traits, shape=same_as_input, axes=SAME_AXES, evaluate=evaluate, **parts)


def define_broadcasting(op_type: str, evaluate: Callable[..., Any], traits: Trait = Trait.NONE, **parts: Any) -> None:
    traits |= Trait.ELEMENTWISE | Trait.BROADCASTING
    define(op_type, traits, shape=_broadcast_shape, axes=BROADCAST, evaluate=evaluate, **parts)


def _exact(function: Callable[..., Any]) -> Callable[..., Array]:
    return lambda op, *operands: function(*operands)


def _real(function: Callable[..., Any]) -> Callable[..., Array]:
    def evaluate(op: Op, x: Array) -> Array:
        require(x.dtype.kind == "f")
        # NumPy's float32 routines differ from one processor to the next; rounding a double all but hides that.
        return function(x.astype(np.float64)).astype(x.dtype)

    return evaluate


def _is_infinite(op: Op, x: Array) -> Array:
    x = x.astype(np.float64)
    return (np.isposinf(x) & bool(op["detect_positive"])) | (np.isneginf(x) & bool(op["detect_negative"]))


define_unary("Abs", _exact(np.abs), symbolic=elementwise_dims(lambda a: dims.maximum(a, -a)))
define_unary("Neg", _exact(np.negative), symbolic=elementwise_dims(operator.neg))
define_unary("Not", _exact(np.logical_not), symbolic=elementwise_dims(lambda a: 1 - a))
define_unary("BitwiseNot", _exact(np.invert), Trait.TYPE_BOUND)
define_unary("Sign", _exact(np.sign), Trait.STEPS)
define_unary("IsNaN", _exact(np.isnan))
define_unary("IsInf", _is_infinite)
define_unary("Ceil", _real(np.ceil), Trait.STEPS, exact_operands=[0], symbolic=held_dims)
define_unary("Floor", _real(np.floor), Trait.STEPS, exact_operands=[0], symbolic=held_dims)
define_unary("Round", _real(np.rint), Trait.STEPS, exact_operands=[0], symbolic=held_dims)
define_unary("Reciprocal", _real(np.reciprocal), Trait.DIVIDES)
define_unary("Sqrt", _real(np.sqrt), Trait.DIVIDES)
define_unary("Exp", _real(np.exp), Trait.GROWS)
define_unary("Expm1", _real(np.expm1), Trait.GROWS)
define_unary("Log", _real(np.log), Trait.BOUNDED | Trait.DIVIDES)
define_unary("Log1p", _real(np.log1p))
define_unary("Sin", _real(np.sin), Trait.BOUNDED, exact_operands=[0])
define_unary("Cos", _real(np.cos), Trait.BOUNDED, exact_operands=[0])
define_unary("Tan", _real(np.tan), exact_operands=[0])
define_unary("Sinh", _real(np.sinh), Trait.GROWS)
define_unary("Cosh", _real(np.cosh), Trait.GROWS)
define_unary("Tanh", _real(np.tanh), Trait.BOUNDED)
define_unary("Asin", _real(np.arcsin))
define_unary("Acos", _real(np.arccos))
define_unary("Atan", _real(np.arctan))
define_unary("Asinh", _real(np.arcsinh))
define_unary("Acosh", _real(np.arccosh))
define_unary("Atanh", _real(np.arctanh))


def _define_operator(op_type: str, on_arrays: np.ufunc, on_dims: Callable[..., Dim | None], traits: Trait) -> None:
    define_broadcasting(op_type, _exact(on_arrays), traits, symbolic=elementwise_dims(on_dims))


_define_operator("Add", np.add, operator.add, Trait.COMMUTATIVE)
_define_operator("Sub", np.subtract, operator.sub, Trait.NONE)
_define_operator("Mul", np.multiply, operator.mul, Trait.COMMUTATIVE)
_define_operator("And", np.logical_and, operator.and_, Trait.COMMUTATIVE)
_define_operator("Or", np.logical_or, operator.or_, Trait.COMMUTATIVE)
_define_operator("Xor", np.logical_xor, operator.xor, Trait.COMMUTATIVE)
_define_operator("Equal", np.equal, lambda a, b: truth(dims.equal(a, b)), Trait.COMPARISON | Trait.COMMUTATIVE)
_define_operator("Less", np.less, lambda a, b: truth(dims.at_least(a, b), negated=True), Trait.COMPARISON)
_define_operator("Greater", np.greater, lambda a, b: truth(dims.at_least(b, a), negated=True), Trait.COMPARISON)
_define_operator("LessOrEqual", np.less_equal, lambda a, b: truth(dims.at_least(b, a)), Trait.COMPARISON)
_define_operator("GreaterOrEqual", np.greater_equal, lambda a, b: truth(dims.at_least(a, b)), Trait.COMPARISON)
define_broadcasting("BitwiseAnd", _exact(np.bitwise_and), Trait.COMMUTATIVE | Trait.TYPE_BOUND)
define_broadcasting("BitwiseOr", _exact(np.bitwise_or), Trait.COMMUTATIVE | Trait.TYPE_BOUND)
define_broadcasting("BitwiseXor", _exact(np.bitwise_xor), Trait.COMMUTATIVE | Trait.TYPE_BOUND)


def _variadic(combine: np.ufunc) -> Callable[..., Array]:
    def evaluate(op: Op, *operands: Array) -> Array:
        require((len(operands) - 8) * math.prod(result_shape(op)) <= MOST_NEW_ELEMENTS)
        return functools.reduce(combine, operands)

    return evaluate


define_broadcasting("Max", _variadic(np.maximum), Trait.SELECTS, symbolic=elementwise_dims(dims.maximum))
define_broadcasting("Min", _variadic(np.minimum), Trait.SELECTS, symbolic=elementwise_dims(dims.minimum))
define_broadcasting("Sum", _variadic(np.add), symbolic=elementwise_dims(lambda *items: sum(items)))
define_broadcasting("Mean", lambda op, *operands: _variadic(np.add)(op, *operands) / len(operands))


def _require_divisible(a: Array, b: Array) -> None:
    """Both of these trap in a processor's integer division."""
    require(b.all())
    require(a.dtype.kind == "u" or not ((a == np.iinfo(a.dtype).min) & (b == -1)).any())


def _divide(op: Op, a: Array, b: Array) -> Array:
    if not is_integer(a):
        return a / b
    _require_divisible(a, b)
    return (a - np.fmod(a, b)) // b


def _divide_toward_zero(a: Dim, b: Dim) -> Dim | None:
    if (exact := dims.exact_divide(a, b)) is not None:
        return exact
    signs = [1 if dims.at_least(dim, 0) else -1 if dims.at_least(0, dim) else 0 for dim in (a, b)]
    return signs[0] * signs[1] * ((a * signs[0]) // (b * signs[1])) if all(signs) and b != 0 else None


def _divide_dims(op: Op) -> Array:
    is_integer = op.output.dtype is not None and op.output.dtype.is_integer
    return dim_by_dim(_divide_toward_zero if is_integer else dims.exact_divide, held_dims(op, 0), held_dims(op, 1))


define_broadcasting("Div", _divide, Trait.DIVIDES, symbolic=_divide_dims)


def _modulo(op: Op, a: Array, b: Array) -> Array:
    if is_integer(a):
        _require_divisible(a, b)
    return np.fmod(a, b) if op["fmod"] else np.mod(a, b)


def _modulo_dims(op: Op) -> Array:
    def remainder(a: Dim, b: Dim) -> Dim | None:
        return a % b if dims.at_least(b, 1) and (not op["fmod"] or dims.at_least(a, 0)) else None

    return dim_by_dim(remainder, held_dims(op, 0), held_dims(op, 1))


define_broadcasting("Mod", _modulo, Trait.STEPS, exact_operands=[0, 1], symbolic=_modulo_dims)


def _power(op: Op, base: Array, exponent: Array) -> Array:
    real = np.power(base.astype(np.float64), exponent.astype(np.float64))
    if not is_integer(base):
        return real.astype(base.dtype)
    require((np.abs(real) < float(np.iinfo(base.dtype).max)).all())
    if is_integer(exponent) and (exponent >= 0).all():
        return np.power(base.astype(np.int64), exponent.astype(np.int64))
    require((np.abs(real) < 2**53).all())
    return np.trunc(real).astype(base.dtype)


def _shift(op: Op, x: Array, by: Array) -> Array:
    require(((by >= 0) & (by < 8 * x.dtype.itemsize)).all())
    return x << by if op["direction"] == "LEFT" else x >> by


define_broadcasting("Pow", _power, Trait.GROWS | Trait.DIVIDES)
define_broadcasting("BitShift", _shift, Trait.TYPE_BOUND)


def _where_dims(op: Op) -> Array:
    def choose(condition: int | None, yes: Dim | None, no: Dim | None) -> Dim | None:
        return yes if condition == 1 or yes == no else no if condition == 0 else None

    return np.asarray(np.frompyfunc(choose, 3, 1)(held_dims(op, 0), held_dims(op, 1), held_dims(op, 2)), object)


define_broadcasting("Where", _exact(np.where), Trait.SELECTS, symbolic=_where_dims)


def _clip(op: Op, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
    if x.dtype.kind == "f":
        # A bound that is left out is the type's largest finite number to some runtimes, and none at all to others.
        require((low is not None and high is not None) or not np.isinf(x).any())
        require(not any(bound is not None and np.isnan(bound).any() for bound in (low, high)))
    x = x if low is None else np.maximum(x, scalar(low))
    return x if high is None else np.minimum(x, scalar(high))


define("Clip", Trait.ELEMENTWISE | Trait.SELECTS, shape=same_as_input, axes=SAME_AXES, evaluate=_clip)
define("StringConcat", axes=Axes(broadcast_labels, broadcasts=True), evaluate=by_reference(1 << 14))
