"""Dims flowing as values through shape arithmetic.

A value is a NumPy array of objects, so that NumPy does the indexing and the dims do the arithmetic. Booleans are 0 and
1. A float tensor takes part while it holds whole numbers, and holds them exactly.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mo.graph import Dim, Op, dims, dtypes
from mo.graph.tensor import Array
from mo.ops.operands import LARGEST_DIM, MOST_ELEMENTS, Unknown, require, symbolic
from mo.ops.record import Trait, define, record_of

_WIDE = (dtypes.INT64, dtypes.INT32, dtypes.FLOAT32, dtypes.FLOAT64)
_MAKE_NEGATIVE_ZERO = ("Neg", "Mul", "Div", "Mod", "ReduceProd")
_MOST_OPERANDS = 8
_LARGEST_SIZE = 16_000_000  # of one open axis, where floats hold it. This leaves float32 room to add some padding.


def symbolic_results(op: Op) -> Sequence[Array | None]:
    rule = record_of(op).symbolic
    if rule is None or any(not _is_small(data.shape) for data in op.outputs):
        return ()
    try:
        found = rule(op)
    except Unknown:
        return ()
    results = [np.asarray(value, object) for value in (found if isinstance(found, list) else [found])]
    if op.type in _MAKE_NEGATIVE_ZERO and op.output.dtype in _WIDE[2:] and 0 in results[0]:
        return ()
    pairs = zip(results, op.outputs, strict=False)
    return [value if value.shape == data.shape and _fits(value, data.dtype) else None for value, data in pairs]


def _is_small(found: dims.Shape | None) -> bool:
    sizes = dims.static(found)
    return sizes is not None and all(0 <= size < 2**31 for size in sizes) and math.prod(sizes) <= MOST_ELEMENTS


def _fits(value: Array, dtype: dtypes.DType | None) -> bool:
    """Whether the element type holds these numbers exactly, and any of them is known."""
    known = [item for item in value.flat if item is not None]
    if dtype is dtypes.BOOL:
        return bool(known)
    if dtype not in _WIDE or not known:
        return False
    if dtype.is_float and not all(is_exact_in(dtype, item) for item in known):
        return False
    limit = 2**24 if dtype.is_float else 2 ** (dtype.bits - 1)
    return all(
        -limit <= item < limit if isinstance(item, int) else max(map(abs, item.terms.values())) < 2**20
        for item in known
    ) and all(dims.size(item) <= LARGEST_DIM for item in known)


def is_exact_in(dtype: dtypes.DType, size: Dim) -> bool:
    """Whether a float holds the size. A product of sizes, or a multiple of one, soon has too many digits."""
    factors = math.gcd(*dims.terms(size).values()) or 1
    digits = size // (factors & -factors)  # a power of two costs none
    capped = {
        x: dims.symbol(low=x.low, high=max(x.low, _LARGEST_SIZE)) for x in dims.symbols(digits) if x.high == math.inf
    }
    low, high = dims.bounds(dims.substitute(digits, dict(capped.items())))
    return bool(max(-low, high) <= 2 ** (np.finfo(dtype.numpy).nmant + 1))


def held_dims(op: Op, index: int = 0) -> Array:
    if (value := symbolic(op.inputs[index])) is None:
        raise Unknown
    return value


def dim_by_dim(function: Callable[..., Dim | None], *values: Array) -> Array:
    def guarded(*items: Dim | None) -> Dim | None:
        return None if None in items else function(*items)

    return np.asarray(np.frompyfunc(guarded, len(values), 1)(*values), object)


def truth(answer: bool | None, negated: bool = False) -> int | None:
    return None if answer is None else int(answer != negated)


def elementwise_dims(function: Callable[..., Dim | None]) -> Callable[[Op], Array]:
    """The symbolic rule of an op that applies `function` to an element of each operand."""

    def rule(op: Op) -> Array:
        require(len(op.inputs) <= _MOST_OPERANDS)
        return dim_by_dim(function, *(held_dims(op, index) for index in range(len(op.inputs))))

    return rule


def define_moving(op_type: str, traits: Trait = Trait.NONE, *, evaluate: Callable[..., Any], **parts: Any) -> None:
    """For an op that moves its first operand's elements. By default its evaluator moves dims as it does numbers."""
    parts.setdefault("symbolic", lambda op: evaluate(op, held_dims(op)))
    define(op_type, traits | Trait.MOVES_DATA, evaluate=evaluate, **parts)
