"""Ops that cut parts from a tensor."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np

from mo.errors import ShapeError
from mo.graph import Dim, Op, dims
from mo.graph.tensor import Array
from mo.ops.axes import Axes, along, numbered
from mo.ops.operands import Unknown, agree, axes_of, axis_of, elements, ints, require, result_shape, scalar, shape
from mo.ops.orders import renumbered
from mo.ops.record import PartialShape, Trait, define, same_as_input
from mo.ops.symbolic import define_moving

FAR = 2**31 - 1  # exporters write this, or more, for "to the end"


class SliceRange(NamedTuple):
    """The positions start, start + step, ... that a Slice takes along one axis."""

    start: Dim
    count: Dim  # type: ignore[assignment]
    step: int


def sliced_axes(op: Op) -> tuple[int, ...]:
    listed = ints(op.inputs[3]) if op.input(3) else range(len(elements(op.inputs[1])))
    return axes_of(op, listed, len(shape(op.inputs[0])))


def slice_spans(op: Op) -> dict[int, SliceRange | None]:
    """What a Slice takes along each axis that it names, with None where that is known only at run time."""
    x, starts, ends = shape(op.inputs[0]), elements(op.inputs[1]), elements(op.inputs[2])
    axes = sliced_axes(op)
    steps = elements(op.inputs[4]) if op.input(4) else [1] * len(starts)
    if 0 in steps or not len(starts) == len(ends) == len(axes) == len(steps):
        raise ShapeError(f"{op} needs as many starts as ends, axes and steps, and no step of 0")
    return {axis: _span(x[axis], *rest) for axis, *rest in zip(axes, starts, ends, steps, strict=True)}


def _span(size: Dim, start: Dim | None, end: Dim | None, step: Dim | None) -> SliceRange | None:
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
    return SliceRange(
        first, dims.maximum(dims.ceil_divide(stop - first if step > 0 else first - stop, abs(step)), 0), step
    )


def _position(index: Dim, size: Dim, least: int, most: Dim) -> Dim | None:
    if isinstance(index, int) and abs(index) >= FAR and not isinstance(size, int):
        return most if index > 0 else dims.minimum(least, most)
    if (from_front := dims.at_least(index, 0)) is None:
        return None
    return dims.minimum(index if from_front else dims.maximum(index + size, least), most)


def _slice_shape(op: Op) -> PartialShape:
    x = shape(op.inputs[0])
    try:
        counts = {axis: None if span is None else span.count for axis, span in slice_spans(op).items()}
    except Unknown:
        return (None,) * len(x)
    return tuple(counts.get(axis, size) for axis, size in enumerate(x))


def _cut_axes(op: Op) -> list[int]:
    return [axis for axis, span in slice_spans(op).items() if span != (0, shape(op.inputs[0])[axis], 1)]


def _slice(op: Op, x: Array, *_: Array | None) -> Array:
    slices = [slice(None)] * x.ndim
    for axis, span in slice_spans(op).items():
        if span is None or not isinstance(span.start, int) or not isinstance(span.count, int):
            raise Unknown
        stop = span.start + span.count * span.step
        slices[axis] = slice(span.start, None if stop < 0 else stop, span.step) if span.count else slice(0)
    return x[tuple(slices)]


define_moving(
    "Slice",
    size_operands=[1, 2, 4],
    shape=_slice_shape,
    axes=Axes(across=_cut_axes, reordered=lambda op, order: {3: renumbered(sliced_axes(op), order)}),
    evaluate=_slice,
)


def _split_shapes(op: Op) -> list[PartialShape | None]:
    x, count = shape(op.inputs[0]), len(op.outputs)
    axis = axis_of(op, op["axis"], len(x))
    parts: list[Dim | None]
    if (sizes := op.input(1)) is not None and sizes.shape != (0,):
        parts = elements(sizes) if sizes.shape == (count,) else [None] * count
        if None not in parts and agree(op, sum(filter(None, parts)), x[axis]) is None:
            raise ShapeError(f"{op} cannot cut axis {axis} of {dims.show(x)} into parts of {dims.show(parts)}")
    else:
        part = dims.ceil_divide(x[axis], count)
        parts = [*[part] * (count - 1), x[axis] - part * (count - 1)]
        if isinstance(parts[-1], int) and parts[-1] < 0:
            raise ShapeError(f"{op} cannot cut axis {axis} of {dims.show(x)} into {count} parts")
        if dims.at_least(part * (count - 1), x[axis] + 1):
            raise ShapeError(f"{op} cannot cut axis {axis} of {dims.show(x)} into {count} parts: it is too short")
    return [(*x[:axis], part, *x[axis + 1 :]) for part in parts]


def _split(op: Op, x: Array, _: Array | None = None) -> list[Array]:
    axis = axis_of(op, op["axis"], x.ndim)
    ends = itertools.accumulate(result_shape(op, index)[axis] for index in range(len(op.outputs) - 1))
    return np.split(x, list(ends), axis)


define_moving("Split", size_operands=[1], shape=_split_shapes, axes=along("axis"), evaluate=_split)


def _triangle(op: Op, x: Array, diagonal: Array | None = None) -> Array:
    require(x.ndim >= 2 and x.dtype.kind != "O")
    offset = 0 if diagonal is None else max(-x.shape[-2], min(scalar(diagonal), x.shape[-1]))
    return (np.triu if op["upper"] else np.tril)(x, offset) if x.size else x


define(
    "Trilu",
    Trait.MOVES_DATA,
    shape=same_as_input,
    axes=Axes(across=lambda op: numbered(op.inputs[0])[-2:]),
    evaluate=_triangle,
)
