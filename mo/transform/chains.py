"""Reading the graph's sums and products without regard to their order or brackets."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from mo.graph import Data, DType, Op, dtypes

_MOST_OPS = 6  # in one sum or product
_TOLERANCES: dict[DType | None, float] = {
    dtypes.FLOAT32: 1e-5,  # people write 1.4142 for the root of 2, and 0.166667 for a sixth
    dtypes.FLOAT16: 2**-10,
    dtypes.BFLOAT16: 2**-7,
    dtypes.FLOAT64: 2**-50,
}


class Part(NamedTuple):
    """A term of a sum, or a factor of a product."""

    data: Data
    weight: float  # its sign in a sum, or its exponent in a product
    reader: Op | None


Flattening: TypeAlias = tuple[tuple[Part, ...], tuple[Op, ...]]


def flattenings(data: Data, is_sum: bool, most_variables: int) -> Iterator[Flattening]:
    """Each way to see `data` as parts, with the ops that combine them. Those that take in more ops come first."""
    operands = _addends if is_sum else _factors

    def extend(done: tuple[Part, ...], pending: tuple[Part, ...], ops: tuple[Op, ...]) -> Iterator[Flattening]:
        if not pending:
            yield done, ops
            return
        part, rest = pending[0], pending[1:]
        op = part.data.producer
        if op is not None and len(ops) < _MOST_OPS and (inner := operands(op, part.weight)):
            yield from extend(done, (*inner, *rest), (*ops, op))
        if len({each.data for each in (*done, part) if not each.data.is_constant}) <= most_variables:
            yield from extend((*done, part), rest, ops)

    return extend((), (Part(data, 1, None),), ())


def _addends(op: Op, sign: float) -> list[Part]:
    if op.type in ("Add", "Sum"):
        return [Part(data, sign, op) for data in op.inputs]
    if op.type == "Sub":
        return [Part(op.inputs[0], sign, op), Part(op.inputs[1], -sign, op)]
    return [Part(op.inputs[0], -sign, op)] if op.type == "Neg" else []


def _factors(op: Op, power: float) -> list[Part]:
    """A Neg gives its operand alone. `negations` counts them."""
    kind = op.type
    is_integer = power == int(power)
    if kind == "Mul" and is_integer:
        return [Part(data, power, op) for data in op.inputs]
    if kind == "Neg" and power % 2 == 1:
        return [Part(op.inputs[0], power, op)]
    if kind not in ("Div", "Reciprocal", "Pow", "Sqrt"):
        return []
    if kind == "Div" and any(data.dtype and not data.dtype.is_float for data in op.inputs):
        return []
    if kind == "Div" and (is_integer or number_in(op.inputs[0], op) == 1):
        return [Part(op.inputs[0], power, op), Part(op.inputs[1], -power, op)]
    exponent = number_in(op.inputs[1], op) if kind == "Pow" else {"Reciprocal": -1, "Sqrt": 0.5}.get(kind)
    if not exponent or not math.isfinite(exponent):
        return []
    # The root of a square, and the square of a root, are not the number itself below 0.
    is_exact = exponent == -1 or (is_integer and (exponent == int(exponent) or abs(power) == 1))
    return [Part(op.inputs[0], power * exponent, op)] if is_exact else []


def negations(ops: tuple[Op, ...]) -> int:
    return sum(op.type == "Neg" for op in ops)


def number_in(data: Data, reader: Op | None) -> float | None:
    """The number that fills a constant, unless the constant also broadcasts `reader` to a larger shape."""
    if data.tensor is None:
        return None
    if data.shape and reader is not None:
        shape = reader.output.shape
        if shape is None or not any(other.shape == shape for other in reader.inputs if other is not data):
            return None
    value = data.uniform_value
    if value is None or isinstance(value, int):
        return value
    return float(value)


def is_close(found: float, wanted: float, dtype: DType | None) -> bool:
    """Whether a number of this type is `wanted`, as nearly as it would be written. Only 0 is close to 0."""
    if dtype is not None and not dtype.is_float:
        return found == wanted
    return math.isclose(found, wanted, rel_tol=_TOLERANCES.get(dtype, _TOLERANCES[dtypes.FLOAT32]))
