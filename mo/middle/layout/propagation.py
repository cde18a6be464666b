"""Propagate an order of axes through one op: whether it can work in that order, and at what cost."""

from __future__ import annotations

import math

from mo.middle.layout import special_moves
from mo.middle.layout.moves import Endpoint, Move, derived_move
from mo.ops import families
from mo.ops.operands import Unknown
from mo.ops.orders import Order
from mo.transform.capabilities import Capabilities

_SPECIAL_MOVES = {
    **dict.fromkeys(families.RESHAPES, special_moves.through_reshape),
    "Gather": special_moves.through_gather,
    "MatMul": special_moves.as_convolution,
}


def propagate_order(end: Endpoint, order: Order, target: Capabilities) -> Move | None:
    """The move that gives the tensor at `end` this `order`, or None if its op cannot work so."""
    op = end.op
    try:
        move = None if op.bodies else derived_move(end, order)
        if move is None and op.type in _SPECIAL_MOVES:
            move = _SPECIAL_MOVES[op.type](end, order)
        if move is None or move.order_at(end) != order:
            return None
        for tensors, orders in ((op.inputs, move.inputs), (op.outputs, move.outputs)):
            if any(tensors[at].rank != len(wanted) for at, wanted in orders.items()):
                return None
        move.slowdown = target.slowdown(op, move.inputs.get(0, order), move.new_type or op.type)
    except Unknown:
        return None
    return None if move.slowdown == math.inf else move
