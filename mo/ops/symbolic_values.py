"""Dims flowing as values through shape arithmetic.

A value is a NumPy array of objects, so that NumPy does the indexing and the dims do the arithmetic. Booleans are 0 and
1. A float tensor takes part while it holds whole numbers. Sizes are taken to fit int32, and to be exact in float32.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mo.graph import Dim, Op, dims, dtypes
from mo.graph.graph import constant
from mo.graph.tensor import Array
from mo.ops import families
from mo.ops.operands import LARGEST_DIM, MOST_ELEMENTS, Unknown, axis_of, ints, shape, symbolic
from mo.ops.shapes.indexing import slice_spans
from mo.ops.shapes.movement import pad_amounts, permutation
from mo.ops.table import OpTable

_flow: OpTable[Callable[[Op], Any]] = OpTable("symbolic")
_WIDE = (dtypes.INT64, dtypes.INT32, dtypes.FLOAT32, dtypes.FLOAT64)
_MAKE_NEGATIVE_ZERO = ("Neg", "Mul", "Div", "Mod", "ReduceProd")


def symbolic_results(op: Op) -> Sequence[Array | None]:
    rule = _flow.built_in.get(op.type)
    if rule is None or any(not _is_small(data.shape) for data in op.outputs):
        return ()
    try:
        found = rule(op)
    except (Unknown, IndexError, ValueError, ZeroDivisionError):  # the last three would fail at run time too
        return ()
    results = [np.asarray(value, object) for value in (found if isinstance(found, list) else [found])]
    if op.type in _MAKE_NEGATIVE_ZERO and op.output.dtype in _WIDE[2:] and 0 in results[0]:
        return ()
    pairs = zip(results, op.outputs, strict=True)
    return [value if value.shape == data.shape and _fits(value, data.dtype) else None for value, data in pairs]


def _is_small(found: dims.Shape | None) -> bool:
    return (sizes := dims.static(found)) is not None and math.prod(sizes) <= MOST_ELEMENTS


def _fits(value: Array, dtype: dtypes.DType | None) -> bool:
    """Whether the element type holds these numbers exactly, and any of them is known."""
    known = [item for item in value.flat if item is not None]
    if dtype is dtypes.BOOL:
        return bool(known)
    if dtype not in _WIDE or not known:
        return False
    limit = 2**24 if dtype.is_float else 2 ** (dtype.bits - 1)
    return all(
        -limit <= item < limit if isinstance(item, int) else max(map(abs, item.terms.values())) < 2**20
        for item in known
    ) and all(dims.size(item) <= LARGEST_DIM for item in known)


def _value(op: Op, index: int = 0) -> Array:
    if (value := symbolic(op.inputs[index])) is None:
        raise Unknown
    return value


def _sizes(op: Op) -> tuple[int, ...]:
    return dims.static(op.output.shape) or ()


@_flow("Shape")
def _shape(op: Op) -> Array:
    return np.array(shape(op.inputs[0])[op["start"] : op.get("end")], object)


@_flow("Size")
def _size(op: Op) -> Dim:
    return dims.product(shape(op.inputs[0]))


@_flow("ConstantOfShape")
def _constant_of_shape(op: Op) -> Array:
    if "value" not in op.attrs or (fill := symbolic(constant(op["value"]))) is None or op.output.dtype in _WIDE[2:]:
        raise Unknown
    return np.full(_sizes(op), fill.item(), object)


@_flow("Range")
def _range(op: Op) -> Array:
    (step,) = ints(op.inputs[2]) if symbolic(op.inputs[2]) is not None else (None,)
    if step is None or (start := _value(op).item()) is None:
        raise Unknown
    return np.array([start + step * index for index in range(_sizes(op)[0])], object)


@_flow(*families.RESHAPES, "Identity")
def _reshape(op: Op) -> Array:
    return _value(op).reshape(_sizes(op))


@_flow("Floor", "Ceil", "Round")
def _already_whole(op: Op) -> Array:
    return _value(op)


@_flow("Cast", "CastLike")
def _cast(op: Op) -> Array:
    if op.output.dtype is dtypes.BOOL:
        return _each(lambda dim: _truth(dims.equal(dim, 0), negated=True), _value(op))
    return _value(op)


@_flow("Expand")
def _expand(op: Op) -> Array:
    return np.broadcast_to(_value(op), _sizes(op))


@_flow("Tile")
def _tile(op: Op) -> Array:
    return np.tile(_value(op), ints(op.inputs[1]))


@_flow("Pad")
def _pad(op: Op) -> Array:
    amounts = np.array(pad_amounts(op))
    if op["mode"] != "constant" or amounts.dtype.kind != "i" or (op.input(2) and op.inputs[2].uniform_value != 0):
        raise Unknown
    value, result = _value(op), np.zeros(_sizes(op), object)
    if (amounts < 0).any():
        raise Unknown
    result[tuple(slice(before, before + size) for before, size in zip(amounts[:, 0], value.shape, strict=True))] = value
    return result


@_flow("Transpose")
def _transpose(op: Op) -> Array:
    return _value(op).transpose(permutation(op))


@_flow("Gather")
def _gather(op: Op) -> Any:
    value, indices = _value(op), np.array(ints(op.inputs[1]), np.int64)
    return np.take(value, indices.reshape(_value(op, 1).shape), op["axis"])


@_flow("Slice")
def _slice(op: Op) -> Array:
    value = _value(op)
    for axis, span in slice_spans(op).items():
        if span is None or not isinstance(span.start, int) or not isinstance(span.count, int):
            raise Unknown
        value = np.take(value, span.start + span.step * np.arange(span.count), axis)
    return value


@_flow("Concat")
def _concat(op: Op) -> Array:
    parts = [symbolic(data) for data in op.inputs]
    sizes = [dims.static(data.shape) for data in op.inputs]
    if None in sizes:
        raise Unknown
    filled = [np.full(size or (), None, object) if x is None else x for x, size in zip(parts, sizes, strict=True)]
    return np.concatenate(filled, op["axis"])


@_flow("Split")
def _split(op: Op) -> list[Array]:
    value = _value(op)
    axis = axis_of(op, op["axis"], value.ndim)
    ends = itertools.accumulate((dims.static(data.shape) or ())[axis] for data in op.outputs[:-1])
    return np.split(value, list(ends), axis)


@_flow("ReduceProd", "ReduceSum")
def _reduce_to_one(op: Op) -> Array:
    items = list(_value(op).flat)
    if None in items or np.prod(_sizes(op)) != 1:
        raise Unknown
    return np.full(_sizes(op), dims.product(items) if op.type == "ReduceProd" else sum(items), object)


@_flow("Where")
def _where(op: Op) -> Array:
    def choose(condition: int | None, yes: Dim | None, no: Dim | None) -> Dim | None:
        return yes if condition == 1 or yes == no else no if condition == 0 else None

    return np.asarray(np.frompyfunc(choose, 3, 1)(_value(op, 0), _value(op, 1), _value(op, 2)), object)


def _each(function: Callable[..., Dim | None], *values: Array) -> Array:
    def guarded(*items: Dim | None) -> Dim | None:
        return None if None in items else function(*items)

    return np.asarray(np.frompyfunc(guarded, len(values), 1)(*values), object)


def _truth(answer: bool | None, negated: bool = False) -> int | None:
    return None if answer is None else int(answer != negated)


def _divide_toward_zero(a: Dim, b: Dim) -> Dim | None:
    if (exact := dims.exact_divide(a, b)) is not None:
        return exact
    signs = [1 if dims.at_least(dim, 0) else -1 if dims.at_least(0, dim) else 0 for dim in (a, b)]
    return signs[0] * signs[1] * ((a * signs[0]) // (b * signs[1])) if all(signs) else None


@_flow("Div")
def _divide(op: Op) -> Array:
    is_integer = op.output.dtype is not None and op.output.dtype.is_integer
    return _each(_divide_toward_zero if is_integer else dims.exact_divide, _value(op, 0), _value(op, 1))


@_flow("Mod")
def _modulo(op: Op) -> Array:
    def remainder(a: Dim, b: Dim) -> Dim | None:
        return a % b if dims.at_least(b, 1) and (not op["fmod"] or dims.at_least(a, 0)) else None

    return _each(remainder, _value(op, 0), _value(op, 1))


_ELEMENTWISE: dict[str, Callable[..., Dim | None]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Abs": lambda a: dims.maximum(a, -a),
    "Relu": lambda a: dims.maximum(a, 0),
    "Min": dims.minimum,
    "Max": dims.maximum,
    "Sum": lambda *items: functools.reduce(operator.add, items),
    "Equal": lambda a, b: _truth(dims.equal(a, b)),
    "GreaterOrEqual": lambda a, b: _truth(dims.at_least(a, b)),
    "LessOrEqual": lambda a, b: _truth(dims.at_least(b, a)),
    "Less": lambda a, b: _truth(dims.at_least(a, b), negated=True),
    "Greater": lambda a, b: _truth(dims.at_least(b, a), negated=True),
    "Not": lambda a: 1 - a,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
}


@_flow(*_ELEMENTWISE)
def _elementwise(op: Op) -> Array:
    if len(op.inputs) > 8:
        raise Unknown
    return _each(_ELEMENTWISE[op.type], *(_value(op, index) for index in range(len(op.inputs))))
