"""Propagate an order of axes through one op: whether it can work in that order, and at what cost."""

from __future__ import annotations

import math

from mo.graph import Op
from mo.middle.layout import special_moves
from mo.middle.layout.moves import Endpoint, Move, derived_move
from mo.ops import families
from mo.ops.operands import Unknown
from mo.ops.orders import Order
from mo.ops.record import Trait, has_trait
from mo.transform.capabilities import Capabilities

_SPECIAL_MOVES = {
    **dict.fromkeys(families.RESHAPES, special_moves.through_reshape),
    "Gather": special_moves.through_gather,
    "MatMul": special_moves.as_convolution,
}


def propagate_order(end: Endpoint, order: Order, target: Capabilities) -> Move | None:
    """The move that gives the tensor at `end` this `order`, or None if its op cannot work so."""
    op = end.op
    if target.runs_on_onnx_runtime and _is_kept_from_float_matmul(op):
        return None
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


def _is_kept_from_float_matmul(op: Op) -> bool:
    """Whether it dequantizes weights that reach a MatMul on float activations only through a Transpose.

    Without the Transpose, ONNX Runtime would fuse the two into a MatMulNBits, which rounds the activations to int8.
    """
    if op.type != "DequantizeLinear" or not op.inputs[0].is_constant:
        return False
    transposed = [user.output for user in op.output.users if user.type == "Transpose"]
    for matmul in (user for data in transposed for user in data.users if user.type == "MatMul"):
        before = matmul.inputs[0].producer
        while before is not None and has_trait(before, Trait.MOVES_DATA):
            before = before.inputs[0].producer
        if before is None or before.type != "DequantizeLinear":
            return True
    return False
