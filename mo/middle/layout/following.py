"""Whether an op can follow one of its tensors into another layout, and at what price."""

from __future__ import annotations

import math

from mo.middle.layout import special_moves
from mo.middle.layout.moves import Endpoint, Move, derived_move
from mo.ops import families
from mo.ops.operands import Unknown
from mo.ops.orders import Order
from mo.transform.capabilities import Capabilities

_SPECIAL = {
    **dict.fromkeys(families.RESHAPES, special_moves.through_reshape),
    "Gather": special_moves.through_gather,
    "MatMul": special_moves.as_convolution,
}


def follow(end: Endpoint, order: Order, target: Capabilities) -> Move | None:
    """How the op at `end` works with that tensor in `order`, if it can."""
    op = end.op
    try:
        move = None if op.bodies else derived_move(end, order)
        if move is None and op.type in _SPECIAL:
            move = _SPECIAL[op.type](end, order)
        if move is None or move.order_at(end) != order:
            return None
        for tensors, orders in ((op.inputs, move.inputs), (op.outputs, move.results)):
            if any(tensors[at].rank != len(wanted) for at, wanted in orders.items()):
                return None
        move.slowdown = target.slowdown(op, move.inputs.get(0, order), move.becomes or op.type)
    except Unknown:
        return None
    return None if move.slowdown == math.inf else move
