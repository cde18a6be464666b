"""Ops that make, rearrange, join, cut or pad whole tensors."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops import families
from mo.ops.operands import axis_of
from mo.ops.shapes.movement import listed_axes, permutation
from mo.ops.values.table import require, result_shape, value_of


@value_of("Identity")
def _identity(op: Op, x: Any) -> Any:
    return x


@value_of("Dropout")
def _dropout(op: Op, x: Array, *_: Array | None) -> list[Array]:
    require(not families.is_random(op))
    require(len(op.outputs) == 1 or op.graph.model.opsets.get("", 0) >= 12)  # the mask was undefined before
    return [x, np.broadcast_to(True, x.shape)]


@value_of(*families.RESHAPES)
def _reshape(op: Op, x: Array, *_: Array) -> Array:
    return x.reshape(result_shape(op))


@value_of("Shape")
def _shape(op: Op, x: Array) -> Array:
    return np.array(x.shape[op["start"] : op.get("end")], np.int64)


@value_of("Size")
def _size(op: Op, x: Array) -> Array:
    return np.array(x.size, np.int64)


@value_of("ConstantOfShape")
def _constant_of_shape(op: Op, _: Array) -> Array:
    fill = op["value"].array.reshape(()) if "value" in op.attrs else np.float32(0)
    return np.broadcast_to(fill, result_shape(op))


@value_of("EyeLike")
def _eye(op: Op, x: Array) -> Array:
    rows, columns = x.shape
    return np.eye(rows, columns, op["k"], np.uint8)


@value_of("Range")
def _range(op: Op, start: Array, limit: Array, step: Array) -> Array:
    # Adding up the steps, rather than multiplying, rounds as ONNX Runtime does.
    steps = np.full(result_shape(op), step.item(), start.dtype)
    steps[:1] = start.item()
    return np.cumsum(steps, dtype=start.dtype)


@value_of("Expand")
def _expand(op: Op, x: Array, _: Array) -> Array:
    return np.broadcast_to(x, result_shape(op))


@value_of("Tile")
def _tile(op: Op, x: Array, repeats: Array) -> Array:
    return np.tile(x, repeats.tolist()) if math.prod(result_shape(op)) else np.empty(result_shape(op), x.dtype)


@value_of("Transpose")
def _transpose(op: Op, x: Array) -> Array:
    return x.transpose(permutation(op))


@value_of("Concat")
def _concat(op: Op, *parts: Array) -> Array:
    return np.concatenate(parts, op["axis"])


@value_of("Split")
def _split(op: Op, x: Array, _: Array | None = None) -> list[Array]:
    axis = axis_of(op, op["axis"], x.ndim)
    ends = itertools.accumulate(result_shape(op, index)[axis] for index in range(len(op.outputs) - 1))
    return np.split(x, list(ends), axis)


@value_of("Pad")
def _pad(op: Op, x: Array, pads: Array, fill: Array | None = None, axes: Array | None = None) -> Array:
    listed = listed_axes(op, None if axes is None else tuple(axes.tolist()))
    amounts = np.zeros((x.ndim, 2), np.int64)
    amounts[list(listed)] = pads.reshape(2, -1).T
    cuts, added = np.maximum(-amounts, 0), np.maximum(amounts, 0)
    require((cuts.sum(1) <= x.shape).all())
    x = x[tuple(slice(before, size - after) for size, (before, after) in zip(x.shape, cuts, strict=True))]
    if not added.any():
        return x
    if op["mode"] == "constant":
        require(x.dtype.kind != "O" or fill is not None)
        padded = np.full(result_shape(op), 0 if fill is None else fill.reshape(()), x.dtype)
        padded[tuple(slice(before, before + size) for size, before in zip(x.shape, added[:, 0], strict=True))] = x
        return padded
    # Runtimes differ on what they repeat once a side has been cut, or the input has run out.
    require(not cuts.any() and x.size)
    require(op["mode"] == "edge" or (added.max(1) + (op["mode"] == "reflect") <= x.shape).all())
    return np.pad(x, added, op["mode"])


@value_of("CenterCropPad")
def _center_crop_pad(op: Op, x: Array, _: Array) -> Array:
    def middle(size: int, other: int) -> slice:
        start = max(size - other, 0) // 2
        return slice(start, start + min(size, other))

    result = np.zeros(result_shape(op), x.dtype)
    result[tuple(map(middle, result.shape, x.shape))] = x[tuple(map(middle, x.shape, result.shape))]
    return result


@value_of("Trilu")
def _triangle(op: Op, x: Array, diagonal: Array | None = None) -> Array:
    require(x.ndim >= 2 and x.dtype.kind != "O")
    offset = 0 if diagonal is None else max(-x.shape[-2], min(diagonal.item(), x.shape[-1]))
    return (np.triu if op["upper"] else np.tril)(x, offset) if x.size else x


@value_of("DepthToSpace")
def _depth_to_space(op: Op, x: Array) -> Array:
    (batch, _, height, width), block = x.shape, op["blocksize"]
    if op["mode"] == "DCR":
        blocks = x.reshape(batch, block, block, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, -1, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(result_shape(op))


@value_of("SpaceToDepth")
def _space_to_depth(op: Op, x: Array) -> Array:
    (batch, channels, height, width), block = x.shape, op["blocksize"]
    blocks = x.reshape(batch, channels, height // block, block, width // block, block)
    order = (0, 3, 5, 1, 2, 4) if op.get("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(order).reshape(result_shape(op))


@value_of("ReverseSequence")
def _reverse_sequence(op: Op, x: Array, lengths: Array) -> Array:
    axes = op["batch_axis"], op["time_axis"]
    rows = np.moveaxis(x, axes, (0, 1))
    require(lengths.shape == rows.shape[:1] and ((lengths >= 0) & (lengths <= rows.shape[1])).all())
    times, ends = np.arange(rows.shape[1]), lengths[:, None]
    turned = rows[np.arange(len(rows))[:, None], np.where(times < ends, ends - 1 - times, times)]
    return np.moveaxis(turned, (0, 1), axes)
