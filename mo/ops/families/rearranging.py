"""Ops that reorder, join or repeat whole tensors."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np

from mo.errors import ShapeError
from mo.graph import Dim, Op, Shape, dims
from mo.graph.tensor import Array
from mo.ops.axes import BY_SAMPLE, Axes, Changes, Labelling, Picked, along, like_all, numbered
from mo.ops.operands import Unknown, agree, axis_of, elements, ints, require, result_shape, shape, symbolic
from mo.ops.orders import Order
from mo.ops.record import PartialShape, Trait, define
from mo.ops.shapes import broadcast_shapes
from mo.ops.symbolic import define_moving

_MOST_ATOMS = 256  # a longer sum of dims proves nothing, and makes a chain of Concats quadratic


def permutation(op: Op) -> tuple[int, ...]:
    """A Transpose's `perm`, which by default reverses the axes."""
    return op.get("perm") or tuple(reversed(range(len(shape(op.inputs[0])))))


def _transpose_shape(op: Op) -> PartialShape:
    perm, x = permutation(op), op.inputs[0].shape
    if x is None:
        return (None,) * len(perm)
    if sorted(perm) != list(range(len(x))):
        raise ShapeError(f"{op} cannot take input {dims.show(x)}: perm {list(perm)} does not order its {len(x)} axes")
    return tuple(x[axis] for axis in perm)


define_moving(
    "Transpose",
    shape=_transpose_shape,
    axes=Axes(lambda op: Labelling([numbered(op.inputs[0])], [permutation(op)])),
    evaluate=lambda op, x: x.transpose(permutation(op)),
)


def _concat_shape(op: Op) -> PartialShape:
    shapes = [data.shape for data in op.inputs if data.shape is not None]
    # ONNX Runtime does not hold an empty operand to the others' sizes.
    filled = [x for x in shapes if 0 not in x] or shapes
    if not filled:
        raise Unknown
    axis = axis_of(op, op["axis"], len(filled[0]))
    binding = [x for x in filled if len(x) != len(filled[0]) or dims.at_least(x[axis], 1)] or filled[-1:]
    result: list[Dim | None] = list(binding[0])
    for x in binding[1:]:
        if len(x) == len(result):
            result = [a if at == axis else agree(op, a, x[at]) for at, a in enumerate(result) if a is not None]
        if len(x) != len(result) or None in result:
            raise ShapeError(
                f"{op} cannot join {dims.show(binding[0])} and {dims.show(x)}: only axis {axis} may differ\n"
                "  If the model scales an image down and up again, its input must be a multiple of the whole stride."
            )
    is_complete = len(shapes) == len(op.inputs) and all(len(x) == len(result) for x in shapes)
    lengths = Counter(x[axis] for x in shapes if is_complete)
    is_told = is_complete and sum(map(dims.size, lengths)) <= _MOST_ATOMS
    result[axis] = sum(length * times for length, times in lengths.items()) if is_told else None
    return tuple(result)


def joined(op: Op, *parts: Array) -> Array:
    """Runtimes pass over an empty part whatever its other sizes are, and NumPy does not."""
    require(parts and -parts[0].ndim <= op["axis"] < parts[0].ndim)
    axis = op["axis"] % parts[0].ndim
    require(len({(x.ndim, *x.shape[:axis], *x.shape[axis + 1 :]) for x in parts}) == 1)
    return np.concatenate(parts, axis)


def _concat_dims(op: Op) -> Array:
    parts = [symbolic(data) for data in op.inputs]
    sizes = [dims.static(data.shape) for data in op.inputs]
    if None in sizes:
        raise Unknown
    filled = [np.full(size or (), None, object) if x is None else x for x, size in zip(parts, sizes, strict=True)]
    return joined(op, *filled)


define_moving(
    "Concat",
    shape=_concat_shape,
    axes=along("axis", labels=like_all),
    evaluate=joined,
    symbolic=_concat_dims,
)


def _expand_shape(op: Op) -> PartialShape:
    x, target = shape(op.inputs[0]), elements(op.inputs[1])
    if any(isinstance(size, int) and size < 0 for size in target):
        return (None,) * max(len(x), len(target))
    stand_in = dims.symbol()
    result = broadcast_shapes(op, [x, tuple(stand_in if size is None else size for size in target)])
    return tuple(None if stand_in.atom in dims.symbols(size) else size for size in result)


def _expand_labels(op: Op) -> Labelling:
    labels = numbered(op.output)
    return Labelling([labels[len(labels) - len(shape(op.inputs[0])) :]], [labels])


def _each_axis_reordered(op: Op, order: Order) -> Changes | None:
    """For an op whose second operand has a number for each axis."""
    return {1: Picked(order)} if op.inputs[1].shape == (len(order),) else None


define_moving(
    "Expand",
    size_operands=[1],
    shape=_expand_shape,
    axes=Axes(_expand_labels, reordered=_each_axis_reordered, broadcasts=True),
    evaluate=lambda op, x, *_: np.broadcast_to(x, result_shape(op)),
)


def _tile_shape(op: Op) -> PartialShape:
    x = shape(op.inputs[0])
    repeats = elements(op.inputs[1]) if op.inputs[1].shape == (len(x),) else [None] * len(x)
    return tuple(None if times is None else size * times for size, times in zip(x, repeats, strict=True))


def _tiled_axes(op: Op) -> list[int]:
    return [axis for axis, times in enumerate(elements(op.inputs[1])) if times != 1]


def _tile(op: Op, x: Array, *_: Array) -> Array:
    require(op.inputs[1].shape == (x.ndim,) and min(ints(op.inputs[1]), default=0) >= 0)
    return np.tile(x, ints(op.inputs[1])) if math.prod(result_shape(op)) else np.empty(result_shape(op), x.dtype)


define_moving(
    "Tile",
    size_operands=[1],
    shape=_tile_shape,
    axes=Axes(across=_tiled_axes, reordered=_each_axis_reordered),
    evaluate=_tile,
)


def _require_multiple(op: Op, axis: int, divisor: int) -> None:
    x = shape(op.inputs[0])
    if isinstance(size := x[axis], int) and size % divisor:
        raise ShapeError(
            f"{op} cannot take input {dims.show(x)}: with blocks of {op['blocksize']}, "
            f"axis {axis} must be a multiple of {divisor}"
        )


def _depth_to_space_shape(op: Op) -> Shape:
    (batch, channels, height, width), block = shape(op.inputs[0]), op["blocksize"]
    _require_multiple(op, 1, block**2)
    return batch, channels // block**2, height * block, width * block


def _depth_to_space(op: Op, x: Array) -> Array:
    (batch, _, height, width), block = x.shape, op["blocksize"]
    require(x.size)
    if op["mode"] == "DCR":
        blocks = x.reshape(batch, block, block, -1, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, -1, block, block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(result_shape(op))


def _space_to_depth_shape(op: Op) -> Shape:
    (batch, channels, height, width), block = shape(op.inputs[0]), op["blocksize"]
    _require_multiple(op, 2, block)
    _require_multiple(op, 3, block)
    return batch, channels * block**2, height // block, width // block


def _space_to_depth(op: Op, x: Array) -> Array:
    (batch, channels, height, width), block = x.shape, op["blocksize"]
    blocks = x.reshape(batch, channels, height // block, block, width // block, block)
    order = (0, 3, 5, 1, 2, 4) if op.get("mode", "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    return blocks.transpose(order).reshape(result_shape(op))


define("DepthToSpace", Trait.MOVES_DATA, shape=_depth_to_space_shape, axes=BY_SAMPLE, evaluate=_depth_to_space)
define("SpaceToDepth", Trait.MOVES_DATA, shape=_space_to_depth_shape, axes=BY_SAMPLE, evaluate=_space_to_depth)
