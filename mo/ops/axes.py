"""How the axes of an op's tensors go together. Layout moves and batch tracking are both derived from this.

Each axis has a label, as in Einsum, and axes with one label run together. The op treats each slice along a label apart
from the others, unless it works across that label. An axis labelled None is worked across, and must stay where it is.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from mo.graph import Data, Op
from mo.ops.operands import require, shape
from mo.ops.orders import Order, identity, renumbered

Labels: TypeAlias = tuple[Hashable, ...]


class Labelling(NamedTuple):
    """The labels of each operand and result. One that has none, or is left off the end, goes with no other."""

    inputs: Sequence[Labels]
    outputs: Sequence[Labels]


class Picked(NamedTuple):
    """The elements at these positions of an operand that holds a value for each axis, such as sizes or pads."""

    positions: Sequence[int]

    @staticmethod
    def in_both_halves(order: Order) -> Picked:
        """For a vector that holds every axis's beginning, then every axis's end."""
        return Picked([*order, *(len(order) + axis for axis in order)])


Changes: TypeAlias = Mapping[str | int, Any]
"""New values for attributes, by name, and for operands, by position."""


def numbered(data: Data) -> Order:
    return identity(len(shape(data)))


def like_first(op: Op) -> Labelling:
    """The results have the axes of the first operand."""
    labels = numbered(op.inputs[0])
    return Labelling([labels], [labels] * len(op.outputs))


def like_all(op: Op) -> Labelling:
    """The results and all operands have the same axes."""
    labels = numbered(op.output)
    require(all(data.rank == len(labels) for data in op.inputs))
    return Labelling([labels] * len(op.inputs), [labels] * len(op.outputs))


def broadcast_labels(op: Op, labels: Labels | None = None) -> Labelling:
    """Each operand has the last axes of the results."""
    labels = numbered(op.output) if labels is None else labels
    missing = [len(labels) - len(shape(data)) if data else len(labels) for data in op.inputs]
    require(min(missing, default=0) >= 0 and all(data.rank == len(labels) for data in op.outputs))
    return Labelling([labels[count:] for count in missing], [labels] * len(op.outputs))


def leading(data: Data) -> Labels:
    """Only the first axis is taken slice by slice."""
    return (0, *[None] * (len(shape(data)) - 1)) if data else ()


def unchanged(op: Op, order: Order) -> Changes:
    return {}


class Axes(NamedTuple):
    """
    Attributes:
        labels: The op's own axes are those of its tensor with the most, a result if there is a tie.
        across: The labels along which it mixes elements. Unlike an axis labelled None, these may change places.
        reordered: What changes in the op when its axes are put in an order, or None if it cannot run in that one.
            Without this, it keeps its layout.
        broadcasts: Whether an operand may lack leading axes, and whether one slice of it serves for all.
    """

    labels: Callable[[Op], Labelling] = like_first
    across: Callable[[Op], Iterable[Hashable]] = lambda op: ()
    reordered: Callable[[Op, Order], Changes | None] | None = None
    broadcasts: bool = False


SAME_AXES = Axes(reordered=unchanged)
BROADCAST = Axes(broadcast_labels, reordered=unchanged, broadcasts=True)
BY_SAMPLE = Axes(lambda op: Labelling([leading(op.inputs[0])], [leading(op.output)]))


def named_axes(op: Op, attribute: str, rank: int) -> list[int]:
    """The axis or axes that an attribute holds, counted from the front."""
    value = op.get(attribute)
    axes = (value,) if isinstance(value, int) else value
    require(isinstance(axes, tuple) and all(axis in range(-rank, rank) for axis in axes))
    return [axis % rank for axis in axes]


def renumbered_attributes(op: Op, order: Order, attributes: Sequence[str] = ("axis",)) -> Changes:
    moved = {name: renumbered(named_axes(op, name, len(order)), order) for name in attributes}
    return {name: axes[0] if isinstance(op[name], int) else axes for name, axes in moved.items()}


def along(*attributes: str, labels: Callable[[Op], Labelling] = like_first, broadcasts: bool = False) -> Axes:
    """For an op that works across the axes that its `attributes` name, and treats all others alike."""
    return Axes(
        labels,
        across=lambda op: [axis for name in attributes for axis in named_axes(op, name, len(shape(op.output)))],
        reordered=functools.partial(renumbered_attributes, attributes=attributes),
        broadcasts=broadcasts,
    )
