"""Ops that rearrange, join, cut, pad or resample whole tensors."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from mo.errors import ShapeError
from mo.graph import Dim, Op, Shape, dims
from mo.ops.operands import Unknown, agree, axes_of, axis_of, elements, ints, shape
from mo.ops.shapes.table import PartialShape, shape_of


def permutation(op: Op) -> tuple[int, ...]:
    """A Transpose's `perm`, which by default reverses the axes."""
    return op.get("perm") or tuple(reversed(range(len(shape(op.inputs[0])))))


def listed_axes(op: Op, listed: tuple[int, ...] | None) -> tuple[int, ...]:
    """The axes that an op names, or all of its input's."""
    rank = len(shape(op.inputs[0]))
    return tuple(range(rank)) if listed is None else axes_of(op, listed, rank)


@shape_of("Transpose")
def _transpose(op: Op) -> PartialShape:
    perm, x = permutation(op), op.inputs[0].shape
    if x is None:
        return (None,) * len(perm)
    if sorted(perm) != list(range(len(x))):
        raise ShapeError(f"{op} cannot take input {dims.show(x)}: perm {list(perm)} does not order its {len(x)} axes")
    return tuple(x[axis] for axis in perm)


@shape_of("Concat")
def _concat(op: Op) -> PartialShape:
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
    result[axis] = sum(x[axis] for x in shapes) if is_complete else None
    return tuple(result)


@shape_of("Split")
def _split(op: Op) -> list[PartialShape | None]:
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


def pad_amounts(op: Op) -> list[tuple[Dim | None, Dim | None]]:
    """What a Pad adds before and after each axis of its input."""
    axes = listed_axes(op, ints(op.inputs[3]) if op.input(3) else None)
    pads = elements(op.inputs[1])
    if len(pads) != 2 * len(axes):
        raise ShapeError(f"{op} cannot pad {dims.show(op.inputs[0].shape)} by {dims.show(pads)}: each axis takes two")
    amounts = dict(zip(axes, zip(pads, pads[len(axes) :], strict=False), strict=True))
    return [amounts.get(axis, (0, 0)) for axis in range(len(shape(op.inputs[0])))]


@shape_of("Pad")
def _pad(op: Op) -> PartialShape:
    x = shape(op.inputs[0])
    try:
        amounts = pad_amounts(op)
    except Unknown:
        return (None,) * len(x)
    padded = tuple(None if a is None or b is None else size + a + b for size, (a, b) in zip(x, amounts, strict=True))
    if any(isinstance(size, int) and size < 0 for size in padded):
        raise ShapeError(f"{op} cannot turn {dims.show(x)} into {dims.show(padded)}: it cuts off more than there is")
    return padded


@shape_of("Tile")
def _tile(op: Op) -> PartialShape:
    x = shape(op.inputs[0])
    repeats = elements(op.inputs[1]) if op.inputs[1].shape == (len(x),) else [None] * len(x)
    return tuple(None if times is None else size * times for size, times in zip(x, repeats, strict=True))


@shape_of("Resize")
def _resize(op: Op) -> PartialShape:
    x, axes = shape(op.inputs[0]), listed_axes(op, op.get("axes"))
    scales, sizes = op.input(2), op.input(3)
    found: list[Dim | None] = [None] * len(axes)
    if sizes is not None and sizes.shape == (len(axes),):
        if op["keep_aspect_ratio_policy"] == "stretch":
            found = elements(sizes)
    elif (
        scales
        and (factors := scales.value) is not None
        and op["coordinate_transformation_mode"] != "tf_crop_and_resize"
    ):
        found = [_scaled(x[axis], factor) for axis, factor in zip(axes, factors.tolist(), strict=True)]
    resized = dict(zip(axes, found, strict=True))
    return tuple(resized.get(axis, size) for axis, size in enumerate(x))


def _scaled(size: Dim, factor: float) -> Dim | None:
    ratio = Fraction(factor)
    if isinstance(size, int):
        exact = int(size * ratio)
        return exact if exact == int(np.float32(size) * np.float32(factor)) else None  # runtimes differ in precision
    return size * ratio.numerator // ratio.denominator if ratio.denominator <= 64 else None


def _require_multiple(op: Op, axis: int, divisor: int) -> None:
    x = shape(op.inputs[0])
    if isinstance(size := x[axis], int) and size % divisor:
        raise ShapeError(
            f"{op} cannot take input {dims.show(x)}: with blocks of {op['blocksize']}, "
            f"axis {axis} must be a multiple of {divisor}"
        )


@shape_of("DepthToSpace")
def _depth_to_space(op: Op) -> Shape:
    (batch, channels, height, width), block = shape(op.inputs[0]), op["blocksize"]
    _require_multiple(op, 1, block**2)
    return batch, channels // block**2, height * block, width * block


@shape_of("SpaceToDepth")
def _space_to_depth(op: Op) -> Shape:
    (batch, channels, height, width), block = shape(op.inputs[0]), op["blocksize"]
    _require_multiple(op, 2, block)
    _require_multiple(op, 3, block)
    return batch, channels * block**2, height // block, width // block
