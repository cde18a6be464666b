"""The table, and what its entries are made of.

An entry answers: if this input or result of the op had its axes in this order, which order would the others have, and
how is the op then built? It returns None, or raises `Unknown`, if the op cannot work that way.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from mo.graph import Data, Dim, DType, Op
from mo.ops.axes.orders import Order, renumbered
from mo.ops.operands import Unknown
from mo.ops.table import OpTable


class End(NamedTuple):
    """One end of an edge: an input or a result of an op."""

    op: Op
    at: int
    is_result: bool

    @property
    def data(self) -> Data:
        return (self.op.outputs if self.is_result else self.op.inputs)[self.at]


class Maker(Protocol):
    """As much of a builder as an entry needs."""

    def op(self, op_type: str, /, *operands: Any, **attributes: Any) -> Data: ...
    def copy(self, op: Op, inputs: Sequence[Any] | None = None, /, **changes: Any) -> tuple[Data, ...]: ...
    def constant(self, value: Any, dtype: DType | None = None) -> Data: ...
    def reshape(self, data: Data, shape: Sequence[Dim], near: Sequence[Data] = ()) -> Data: ...


Rebuild: TypeAlias = Callable[[Maker, list[Data]], Sequence[Data]]


@dataclass(slots=True)
class Move:
    """An op in another layout."""

    inputs: Mapping[int, Order]  # by position; an input that is not listed stays as it is
    results: Mapping[int, Order]
    rebuild: Rebuild  # is given all inputs, the listed ones in their new order, and may raise `Unknown`
    slowdown: float = 0  # in Transposes of the op's smallest tensor; below zero if the op gets faster
    extra_ops: int = 0
    afterwards: Callable[[Maker], None] | None = None  # edits the ops of `edited`, once the move is certain
    edited: Sequence[Op] = ()

    def order_at(self, end: End) -> Order | None:
        return (self.results if end.is_result else self.inputs).get(end.at)


Entry: TypeAlias = Callable[[Op, End, Order], Move | None]
axes_of: OpTable[Entry] = OpTable("axes")


def alike(op: Op, order: Order, rebuild: Rebuild, inputs: Sequence[int] = (0,)) -> Move:
    """The move in which `inputs` and all results take one order."""
    return Move(dict.fromkeys(inputs, order), dict.fromkeys(range(len(op.outputs)), order), rebuild)


def axes_in(*attributes: str, inputs: Sequence[int] | None = (0,)) -> Entry:
    """An entry for an op whose `attributes` each name an axis or several, and which treats all other axes alike.

    The results, and the inputs at the positions `inputs` (None for all), must have one rank.
    """

    def entry(op: Op, end: End, order: Order) -> Move:
        changes = renumbered_attributes(op, attributes, order)
        moving = range(len(op.inputs)) if inputs is None else inputs
        return alike(op, order, lambda build, operands: build.copy(op, operands, **changes), moving)

    return entry


def renumbered_attributes(op: Op, names: Sequence[str], order: Order) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for name in names:
        value = op.get(name)
        axes = (value,) if isinstance(value, int) else value
        if not isinstance(axes, tuple) or not all(axis in range(-len(order), len(order)) for axis in axes):
            raise Unknown
        moved = renumbered(axes, order)
        changes[name] = moved[0] if isinstance(value, int) else moved
    return changes


def picked(build: Maker, vector: Data, positions: Sequence[int]) -> Data:
    """The elements of a vector with one for each axis, such as sizes or scales, at `positions`."""
    if (value := vector.value) is not None:
        return build.constant(value[list(positions)], vector.dtype)
    return build.op("Gather", vector, list(positions), axis=0)


def with_operand(operands: Sequence[Any], at: int, value: Any) -> list[Any]:
    padded = [*operands, *[None] * (at + 1 - len(operands))]
    return [*padded[:at], value, *padded[at + 1 :]]
