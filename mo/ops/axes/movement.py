"""Ops that join, cut, pad, repeat or resample whole tensors."""

from __future__ import annotations

from collections.abc import Sequence

from mo.graph import Data, Op
from mo.ops.axes.orders import Order, renumbered
from mo.ops.axes.table import End, Maker, Move, alike, axes_in, axes_of, picked, with_operand
from mo.ops.operands import ints, shape
from mo.ops.shapes.movement import listed_axes

axes_of("Concat")(axes_in("axis", inputs=None))
axes_of("Split")(axes_in("axis"))


def _both_halves(order: Order) -> list[int]:
    """Positions in a vector that holds every axis's beginning, then every axis's end."""
    return [*order, *(len(order) + axis for axis in order)]


@axes_of("Pad")
def _pad(op: Op, end: End, order: Order) -> Move:
    if op.input(3):
        axes = op.inputs[3]
        moved = renumbered(ints(axes), order)
        return alike(op, order, lambda build, operands: build.copy(op, with_operand(operands, 3, moved)))

    def rebuild(build: Maker, operands: list[Data]) -> Sequence[Data]:
        return build.copy(op, with_operand(operands, 1, picked(build, operands[1], _both_halves(order))))

    return alike(op, order, rebuild)


@axes_of("Tile")
def _tile(op: Op, end: End, order: Order) -> Move:
    return alike(op, order, lambda build, operands: build.copy(op, [operands[0], picked(build, operands[1], order)]))


@axes_of("Resize")
def _resize(op: Op, end: End, order: Order) -> Move | None:
    x, y = shape(op.inputs[0]), shape(op.output)
    if len(order) != len(x) or op.output.dtype is None:
        return None
    listed = listed_axes(op, op.get("axes"))
    resized = {axis for axis in listed if x[axis] != y[axis]}
    if (scales := op.input(2)) and (factors := scales.value) is not None and factors.size:
        resized = {axis for axis, factor in zip(listed, factors.flat, strict=True) if factor != 1}
    if op["coordinate_transformation_mode"] == "tf_crop_and_resize":
        resized = set(listed)
    # Runtimes interpolate only behind a batch and a channel axis, and round integers differently in each layout.
    is_usual = not resized & set(order[:2])
    if op["mode"] != "nearest" and not (is_usual and op.output.dtype.is_float):
        return None

    def rebuild(build: Maker, operands: list[Data]) -> Sequence[Data]:
        if op.get("axes"):
            return build.copy(op, operands, axes=renumbered(listed, order))
        for at, positions in ((1, _both_halves(order)), (2, list(order)), (3, list(order))):
            if at < len(operands) and operands[at] and shape(operands[at]) == (len(positions),):
                operands[at] = picked(build, operands[at], positions)
        return build.copy(op, operands)

    vectors = [shape(data) for data in op.inputs[1:] if data]
    if not all(len(sizes) == 1 and isinstance(sizes[0], int) for sizes in vectors):
        return None
    move = alike(op, order, rebuild)
    move.slowdown = 0 if is_usual or resized & {0, 1} else 1
    return move
