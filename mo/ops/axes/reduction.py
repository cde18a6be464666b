"""Ops that summarise or normalise along axes."""

from __future__ import annotations

from collections.abc import Sequence

from mo.graph import Data, Op, Shape
from mo.ops import families
from mo.ops.axes.orders import Order, identity, narrowed, permuted, renumbered, widened
from mo.ops.axes.table import End, Maker, Move, alike, axes_in, axes_of
from mo.ops.operands import axis_of, ints, shape
from mo.ops.shapes.reduction import reduced_axes

# What leaving the last axes costs, in Transposes. ONNX Runtime runs a Softmax on an inner axis by transposing there
# and back, so that move must save two. It fuses a norm only on the last axes, so that move must save one.
_INNER_SOFTMAX = 1.5
_INNER_NORM = 0.75

axes_of("TopK", "LpNormalization")(axes_in("axis"))


@axes_of(*families.REDUCTIONS, "ArgMax", "ArgMin")
def _reduction(op: Op, end: End, order: Order) -> Move | None:
    rank, axes = len(shape(op.inputs[0])), reduced_axes(op)
    kept = [axis for axis in range(rank) if op["keepdims"] or axis not in axes]
    if len(order) != (len(kept) if end.is_result else rank):
        return None
    full = widened(order, kept, rank) if end.is_result else order
    moved = sorted(renumbered(axes, full))

    def rebuild(build: Maker, operands: list[Data]) -> Sequence[Data]:
        if op.type in families.REDUCTIONS:
            return build.copy(op, [operands[0], moved] if moved else operands)
        return build.copy(op, operands, axis=moved[0])

    return Move({0: full}, {0: narrowed(full, kept)}, rebuild)


@axes_of("CumSum")
def _cumulative(op: Op, end: End, order: Order) -> Move:
    (axis,) = renumbered(ints(op.inputs[1]), order)
    return alike(op, order, lambda build, operands: build.copy(op, [operands[0], axis]))


@axes_of(*families.SOFTMAXES)
def _softmax(op: Op, end: End, order: Order) -> Move | None:
    x = shape(op.inputs[0])
    if len(order) != len(x) or (move := axes_in("axis")(op, end, order)) is None:
        return None
    move.slowdown = _INNER_SOFTMAX * _leaves_last_axes(x, [axis_of(op, op["axis"], len(x))], order)
    return move


@axes_of("mo::Standardize")
def _standardize(op: Op, end: End, order: Order) -> Move:
    axes = sorted(renumbered(op["axes"], order))
    move = alike(op, order, lambda build, operands: build.copy(op, operands, axes=axes))
    move.slowdown = _INNER_NORM * _leaves_last_axes(shape(op.inputs[0]), op["axes"], order)
    return move


@axes_of("LayerNormalization", "RMSNormalization")
def _layer_normalization(op: Op, end: End, order: Order) -> Move | None:
    """Only the axes before the normalised ones may change places."""
    rank = len(shape(op.inputs[0]))
    axis = axis_of(op, op["axis"], rank)
    if order[axis:] != identity(rank)[axis:] or any(x and len(shape(x)) > rank - axis for x in op.inputs[1:]):
        return None
    return axes_in()(op, end, order)


def _leaves_last_axes(sizes: Shape, axes: Sequence[int], order: Order) -> int:
    """1 if `axes` stop being the last ones in memory, -1 if they become so, and else 0."""

    def are_last(order: Order) -> bool:
        is_listed = [axis in axes for axis, size in zip(order, permuted(sizes, order), strict=True) if size != 1]
        return is_listed == sorted(is_listed)

    return are_last(identity(len(order))) - are_last(order)
