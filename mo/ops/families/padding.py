"""Ops that add borders to a tensor, or take them off."""

from __future__ import annotations

import numpy as np

from mo.errors import ShapeError
from mo.graph import Dim, Op, dims
from mo.graph.tensor import Array
from mo.ops.axes import Axes, Changes, Picked
from mo.ops.operands import Unknown, elements, ints, listed_axes, require, result_shape, scalar, shape
from mo.ops.orders import Order, renumbered
from mo.ops.record import PartialShape, define
from mo.ops.symbolic import define_moving, held_dims


def pad_amounts(op: Op) -> list[tuple[Dim | None, Dim | None]]:
    """What a Pad adds before and after each axis of its input."""
    axes = listed_axes(op, ints(op.inputs[3]) if op.input(3) else None)
    pads = elements(op.inputs[1])
    if len(pads) != 2 * len(axes):
        raise ShapeError(f"{op} cannot pad {dims.show(op.inputs[0].shape)} by {dims.show(pads)}: each axis takes two")
    amounts = dict(zip(axes, zip(pads, pads[len(axes) :], strict=False), strict=True))
    return [amounts.get(axis, (0, 0)) for axis in range(len(shape(op.inputs[0])))]


def _pad_shape(op: Op) -> PartialShape:
    x = shape(op.inputs[0])
    try:
        amounts = pad_amounts(op)
    except Unknown:
        return (None,) * len(x)
    padded = tuple(None if a is None or b is None else size + a + b for size, (a, b) in zip(x, amounts, strict=True))
    if any(isinstance(size, int) and size < 0 for size in padded):
        raise ShapeError(f"{op} cannot turn {dims.show(x)} into {dims.show(padded)}: it cuts off more than there is")
    return padded


def _padded_axes(op: Op) -> list[int]:
    return [axis for axis, amounts in enumerate(pad_amounts(op)) if amounts != (0, 0)]


def _pad_reordered(op: Op, order: Order) -> Changes:
    return {3: renumbered(ints(op.inputs[3]), order)} if op.input(3) else {1: Picked.in_both_halves(order)}


def _pad(op: Op, x: Array, pads: Array | None, fill: Array | None = None, axes: Array | None = None) -> Array:
    require(all(isinstance(amount, int) for pair in pad_amounts(op) for amount in pair))
    amounts = np.array(pad_amounts(op), np.int64).reshape(-1, 2)
    cuts, added = np.maximum(-amounts, 0), np.maximum(amounts, 0)
    require((cuts.sum(1) <= x.shape).all())
    x = x[tuple(slice(before, size - after) for size, (before, after) in zip(x.shape, cuts, strict=True))]
    if not added.any():
        return x
    if op["mode"] == "constant":
        require(x.dtype.kind != "O" or fill is not None)
        padded = np.full(result_shape(op), 0 if fill is None else scalar(fill), x.dtype)
        padded[tuple(slice(before, before + size) for size, before in zip(x.shape, added[:, 0], strict=True))] = x
        return padded
    # Runtimes differ on what they repeat once a side has been cut, or the input has run out.
    require(not cuts.any() and x.size)
    require(op["mode"] == "edge" or (added.max(1) + (op["mode"] == "reflect") <= x.shape).all())
    return np.pad(x, added, op["mode"])


def _pad_dims(op: Op) -> Array:
    require(op["mode"] == "constant" and (op.input(2) is None or op.inputs[2].uniform_value == 0))
    return _pad(op, held_dims(op), None, np.zeros((), object))


define_moving(
    "Pad",
    size_operands=[1],
    shape=_pad_shape,
    axes=Axes(across=_padded_axes, reordered=_pad_reordered),
    evaluate=_pad,
    symbolic=_pad_dims,
)


def _center_crop_pad(op: Op, x: Array, _: Array) -> Array:
    def middle(size: int, other: int) -> slice:
        start = max(size - other, 0) // 2
        return slice(start, start + min(size, other))

    result = np.zeros(result_shape(op), x.dtype)
    result[tuple(map(middle, result.shape, x.shape))] = x[tuple(map(middle, x.shape, result.shape))]
    return result


define("CenterCropPad", evaluate=_center_crop_pad)
