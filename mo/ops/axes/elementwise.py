"""Ops that work element by element."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from mo.graph import Data, Op
from mo.graph.tensor import LARGE
from mo.ops import families
from mo.ops.axes.orders import Order, narrowed, renumbered, widened
from mo.ops.axes.table import End, Maker, Move, alike, axes_in, axes_of, picked, renumbered_attributes
from mo.ops.operands import shape

axes_of(*families.UNARY, "Clip", "CastLike")(axes_in())


@axes_of(*families.BROADCASTING)
def _elementwise(op: Op, end: End, order: Order) -> Move | None:
    return broadcasting(op, order)


def broadcasting(
    op: Op, order: Order, inputs: Sequence[int] | None = None, attributes: Sequence[str] = ()
) -> Move | None:
    """The move of an op whose `inputs`, by default all, broadcast to its result, and whose `attributes` name axes."""
    rank = len(shape(op.output))
    if inputs is None:
        inputs = [at for at, data in enumerate(op.inputs) if data]
    if len(order) > rank or any(len(shape(op.inputs[at])) > rank for at in inputs):
        return None
    if len(order) < rank:
        order = widened(order, range(rank - len(order), rank), rank)
    changes = renumbered_attributes(op, attributes, order)
    orders: dict[int, Order] = {}
    gaps: dict[int, list[int]] = {}
    for at in inputs:
        sizes = shape(op.inputs[at])
        if len(sizes) == rank:
            orders[at] = order
        elif any(size != 1 for size in sizes):
            orders[at], gaps[at] = _aligned(order, len(sizes))

    def rebuild(build: Maker, operands: list[Data]) -> Sequence[Data]:
        aligned = [_spread(build, x, gaps[at]) if gaps.get(at) else x for at, x in enumerate(operands)]
        return build.copy(op, aligned, **changes)

    extra = sum(bool(axes) and not _is_weight(op.inputs[at]) for at, axes in gaps.items())
    return Move(orders, dict.fromkeys(range(len(op.outputs)), order), rebuild, extra_ops=extra)


@functools.cache
def _aligned(order: Order, rank: int) -> tuple[Order, list[int]]:
    """For an operand that has only the last `rank` axes: its order, and the axes that it must then be given."""
    missing = len(order) - rank
    gaps = sorted(renumbered(range(missing), order))
    return narrowed(order, range(missing, len(order))), [] if gaps == list(range(missing)) else gaps


def _is_weight(data: Data) -> bool:
    """Whether this is a constant, or one behind its QuantizeLinear and DequantizeLinear."""
    for op_type in ("DequantizeLinear", "QuantizeLinear"):
        if (op := data.made_by(op_type)) and not op.get("block_size") and op.inputs[1].shape is not None:
            data = op.inputs[0]
    return data.is_constant


def _spread(build: Maker, data: Data, gaps: list[int]) -> Data:
    """`data` with axes of size 1 at `gaps`."""
    if (op := data.producer) is not None and _is_weight(data):
        # The reader must still find the DequantizeLinear right before it, or it cannot run in integers.
        places = [axis for axis in range(len(shape(data)) + len(gaps)) if axis not in gaps]
        changes = {} if _is_per_tensor(op) else {"axis": places[op["axis"]]}
        return build.copy(op, [_spread(build, op.inputs[0], gaps), *op.inputs[1:]], **changes)[0]
    if data.tensor is None or data.tensor.nbytes > LARGE:  # folding knows when a large constant may be copied
        return build.op("Unsqueeze", data, gaps)
    sizes = list(data.tensor.shape)
    for axis in gaps:
        sizes.insert(axis, 1)
    return build.reshape(data, sizes)


@axes_of("Expand")
def _expand(op: Op, end: End, order: Order) -> Move | None:
    move = broadcasting(op, order, [0])
    if move is None or op.inputs[1].shape != (op.output.rank,):
        return None
    plain, full = move.rebuild, move.results[0]
    move.rebuild = lambda build, operands: plain(build, [operands[0], picked(build, operands[1], full)])
    return move


@axes_of("ConstantOfShape")
def _constant_of_shape(op: Op, end: End, order: Order) -> Move:
    return alike(op, order, lambda build, operands: build.copy(op, [picked(build, operands[0], order)]), ())


@axes_of("QuantizeLinear", "DequantizeLinear")
def _quantization(op: Op, end: End, order: Order) -> Move | None:
    if any(data.dtype is None or data.dtype.bits < 8 for data in (op.inputs[0], op.output)):
        return None  # few runtimes can transpose these
    if op.get("block_size"):
        return axes_in("axis", inputs=None)(op, end, order)
    return (axes_in() if _is_per_tensor(op) else axes_in("axis"))(op, end, order)


def _is_per_tensor(op: Op) -> bool:
    return shape(op.inputs[1]) in ((), (1,))
