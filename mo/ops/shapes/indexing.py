"""Ops that pick elements by position."""

from __future__ import annotations

from typing import NamedTuple

from mo.errors import ShapeError
from mo.graph import Dim, Op, Shape, dims
from mo.ops.operands import Unknown, axes_of, axis_of, elements, ints, shape
from mo.ops.shapes.table import PartialShape, shape_of

FAR = 2**31 - 1  # exporters write this, or more, for "to the end"


class Span(NamedTuple):
    """The positions start, start + step, ... that a Slice takes along one axis."""

    start: Dim
    count: Dim  # type: ignore[assignment]
    step: int


def slice_spans(op: Op) -> dict[int, Span | None]:
    """What a Slice takes along each axis that it names, with None where that is known only at run time."""
    x, starts, ends = shape(op.inputs[0]), elements(op.inputs[1]), elements(op.inputs[2])
    axes = axes_of(op, ints(op.inputs[3]) if op.input(3) else range(len(starts)), len(x))
    steps = elements(op.inputs[4]) if op.input(4) else [1] * len(starts)
    if 0 in steps or not len(starts) == len(ends) == len(axes) == len(steps):
        raise ShapeError(f"{op} needs as many starts as ends, axes and steps, and no step of 0")
    return {axis: _span(x[axis], *rest) for axis, *rest in zip(axes, starts, ends, steps, strict=True)}


def _span(size: Dim, start: Dim | None, end: Dim | None, step: Dim | None) -> Span | None:
    if not isinstance(step, int) or start is None or end is None:
        return None
    if step > 0:
        first, stop = _position(start, size, 0, size), _position(end, size, 0, size)
    elif isinstance(end, int) and end >= FAR:
        return None  # ONNX Runtime then runs to the beginning, where ONNX's text takes nothing
    else:
        first, stop = _position(start, size, 0, size - 1), _position(end, size, -1, size - 1)
    if first is None or stop is None:
        return None
    return Span(first, dims.maximum(dims.ceil_divide(stop - first if step > 0 else first - stop, abs(step)), 0), step)


def _position(index: Dim, size: Dim, least: int, most: Dim) -> Dim | None:
    if isinstance(index, int) and abs(index) >= FAR and not isinstance(size, int):
        return most if index > 0 else dims.minimum(least, most)
    if (from_front := dims.at_least(index, 0)) is None:
        return None
    return dims.minimum(index if from_front else dims.maximum(index + size, least), most)


@shape_of("Slice")
def _slice(op: Op) -> PartialShape:
    x = shape(op.inputs[0])
    try:
        counts = {axis: None if span is None else span.count for axis, span in slice_spans(op).items()}
    except Unknown:
        return (None,) * len(x)
    return tuple(counts.get(axis, size) for axis, size in enumerate(x))


@shape_of("Gather")
def _gather(op: Op) -> Shape:
    x = shape(op.inputs[0])
    axis = axis_of(op, op["axis"], len(x))
    return (*x[:axis], *shape(op.inputs[1]), *x[axis + 1 :])


@shape_of("GatherElements")
def _gather_elements(op: Op) -> Shape:
    return shape(op.inputs[1])


@shape_of("GatherND")
def _gather_nd(op: Op) -> Shape:
    *leading, depth = shape(op.inputs[1])
    if not isinstance(depth, int):
        raise Unknown
    return (*leading, *shape(op.inputs[0])[op["batch_dims"] + depth :])


@shape_of("OneHot")
def _one_hot(op: Op) -> PartialShape:
    x, (depth,) = shape(op.inputs[0]), elements(op.inputs[1])
    axis = axis_of(op, op["axis"], len(x) + 1)
    return (*x[:axis], depth, *x[axis:])


@shape_of("AffineGrid")
def _affine_grid(op: Op) -> PartialShape:
    batch, _, *sizes = elements(op.inputs[1])
    return (batch, *sizes, len(sizes))


@shape_of("Col2Im")
def _columns_to_image(op: Op) -> PartialShape:
    (batch, rows, _), block = shape(op.inputs[0]), elements(op.inputs[2])
    channels = None if None in block else rows // dims.product(filter(None, block))
    return (batch, channels, *elements(op.inputs[1]))


@shape_of("NonZero")
def _non_zero(op: Op) -> PartialShape:
    return op.inputs[0].rank or None, None  # runtimes disagree about a scalar
