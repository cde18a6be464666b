"""How each op follows a permutation: what must change in it when its tensors have their axes in another order."""

from __future__ import annotations

from mo.graph import Op
from mo.ops.axes import indexing, linear, movement, reduction, reshaping  # noqa: F401 (they fill the table)
from mo.ops.axes.elementwise import broadcasting
from mo.ops.axes.orders import Order
from mo.ops.axes.table import End, Move, axes_of
from mo.ops.operands import Unknown

__all__ = ["End", "Move", "axes_of", "follow"]


def follow(end: End, order: Order) -> Move | None:
    """How the op at `end` works with that tensor in `order`, if it can."""
    op = end.op
    try:
        move = None if op.bodies else _ask(op, end, order)
    except Unknown:
        return None
    if move is None or move.order_at(end) != order:
        return None
    for tensors, orders in ((op.inputs, move.inputs), (op.outputs, move.results)):
        if any(tensors[at].rank != len(wanted) for at, wanted in orders.items()):
            return None
    return move


def _ask(op: Op, end: End, order: Order) -> Move | None:
    if (definition := op.graph.model.definitions.get(op.type)) is None:
        entry = axes_of.find(op)
        return entry(op, end, order) if entry else None
    # An extension's op says "elementwise", or lists the attributes that hold axes.
    if definition.axes is None:
        return None
    return broadcasting(op, order, attributes=() if definition.axes == "elementwise" else definition.axes)
