"""Ops that pick elements by position."""

from __future__ import annotations

from mo.graph import Op
from mo.ops.axes.orders import Order, narrowed, renumbered, widened
from mo.ops.axes.table import End, Move, alike, axes_in, axes_of, with_operand
from mo.ops.operands import axis_of, elements, ints, shape

axes_of("GatherElements", "ScatterElements")(axes_in("axis", inputs=None))


@axes_of("Slice")
def _slice(op: Op, end: End, order: Order) -> Move:
    axes = renumbered(ints(op.inputs[3]) if op.input(3) else range(len(elements(op.inputs[1]))), order)
    return alike(op, order, lambda build, operands: build.copy(op, with_operand(operands, 3, axes)))


@axes_of("Gather")
def _gather(op: Op, end: End, order: Order) -> Move | None:
    """The axes that the indices bring must stay together, in their order."""
    table, rank, count = op.inputs[0], len(shape(op.inputs[0])), len(shape(op.inputs[1]))
    widening = table.made_by("DequantizeLinear", "Cast")
    if (widening.inputs[0] if widening else table).is_constant:
        return None  # looking up columns instead of rows would only hide the Transpose
    axis = axis_of(op, op["axis"], rank)
    if len(order) != (rank + count - 1 if end.is_result else rank):
        return None
    if count == 0:
        kept = [other for other in range(rank) if other != axis]
        before = widened(order, kept, rank) if end.is_result else order
        after = narrowed(before, kept)
    else:
        firsts = [at for at in range(rank + count - 1) if not axis < at < axis + count]
        before = narrowed(order, firsts) if end.is_result else order
        after = tuple(firsts[at] + step for at in before for step in range(count if at == axis else 1))
    return Move({0: before}, {0: after}, lambda build, operands: build.copy(op, operands, axis=before.index(axis)))
