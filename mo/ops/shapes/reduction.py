"""Ops that summarise axes."""

from __future__ import annotations

from mo.graph import Op, Shape
from mo.ops import families
from mo.ops.operands import Unknown, axes_of, axis_of, elements, ints, shape
from mo.ops.shapes.table import PartialShape, shape_of


def reduced_axes(op: Op) -> tuple[int, ...]:
    """The axes that a reduction, ArgMin or ArgMax summarises, in ascending order."""
    rank = len(shape(op.inputs[0]))
    if op.type in ("ArgMax", "ArgMin"):
        return (axis_of(op, op["axis"], rank),)
    listed = ints(op.inputs[1]) if op.input(1) else ()
    if not listed:
        return () if op["noop_with_empty_axes"] else tuple(range(rank))
    return tuple(sorted(set(axes_of(op, listed, rank))))


@shape_of(*families.REDUCTIONS, "ArgMax", "ArgMin")
def _reduction(op: Op) -> PartialShape | None:
    x: Shape = shape(op.inputs[0])
    try:
        axes = reduced_axes(op)
    except Unknown:
        return (None,) * len(x) if op["keepdims"] else None
    if op["keepdims"]:
        return tuple(1 if axis in axes else size for axis, size in enumerate(x))
    return tuple(size for axis, size in enumerate(x) if axis not in axes)


@shape_of("TopK")
def _top_k(op: Op) -> list[PartialShape | None]:
    x = shape(op.inputs[0])
    axis = axis_of(op, op["axis"], len(x))
    count = elements(op.inputs[1])[0] if op.inputs[1].shape == (1,) else None
    return [(*x[:axis], count, *x[axis + 1 :])] * 2
