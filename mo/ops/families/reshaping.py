"""Ops that change a shape and nothing else, or read one. No labels can say how axes are split and merged."""

from __future__ import annotations

import math

import numpy as np

from mo.errors import ShapeError
from mo.graph import Dim, Op, Shape, dims
from mo.graph.tensor import Array
from mo.ops.families.arithmetic import define_unary
from mo.ops.operands import Unknown, agree, axes_of, elements, ints, require, require_positive, result_shape, shape
from mo.ops.record import PartialShape, Trait, define
from mo.ops.symbolic import define_moving, held_dims


def _reshape(op: Op, x: Array, *_: Array) -> Array:
    require(x.size == math.prod(result_shape(op)))
    return x.reshape(result_shape(op))


def _reshape_shape(op: Op) -> PartialShape:
    x, target = op.inputs[0].shape, elements(op.inputs[1])
    sizes = [_target_size(op, x, target, axis) for axis in range(len(target))]
    open_axes = [axis for axis, size in enumerate(sizes) if size is None]
    if x is None or len(open_axes) > 1:
        return tuple(sizes)
    total, rest = dims.product(x), dims.product(size for size in sizes if size is not None)
    if not open_axes:
        fits = agree(op, total, rest) is not None
    else:
        is_inferred = target[open_axes[0]] == -1
        if is_inferred and not op["allowzero"]:  # with that, ONNX Runtime infers it from the sizes that are not 0
            require_positive(op, rest)
        fits = not (isinstance(total, int) and isinstance(rest, int) and rest and total % rest)
        if rest != 0 and (is_inferred or dims.at_least(rest, 1)):
            sizes[open_axes[0]] = total // rest
    if not fits:
        raise ShapeError(
            f"{op} cannot turn {dims.show(x)} into {dims.show(target)}: the numbers of elements differ\n"
            "  The target was probably fixed at export, for an input of another size."
        )
    return tuple(sizes)


def _target_size(op: Op, x: Shape | None, target: list[Dim | None], axis: int) -> Dim | None:
    """What one entry of a Reshape's target means. An entry that is 0 at run time copies the input's size."""
    entry = target[axis]
    if entry is None or not dims.at_least(entry, 0):
        return None
    if op["allowzero"] or op.graph.model.facts.is_positive(entry):
        return entry
    if x is None:
        return None
    if entry == 0:
        if axis >= len(x):
            raise ShapeError(f"{op} cannot copy axis {axis} of {dims.show(x)} into {dims.show(target)}")
        return x[axis]
    if axis >= len(x):
        require_positive(op, entry)  # there is no size to copy
        return entry
    others = [x[at] if size == 0 and at < len(x) else size for at, size in enumerate(target) if at != axis]
    if _copies_into_empty_result(op, x, target, axis):
        return None
    # If an axis that is split into blocks has no whole one, a copied size makes too many elements: the source fails.
    blocks = [size for size in others if isinstance(size, int) and size > 1]
    if None not in others and -1 not in others and any(size // block == entry for size in x for block in blocks):
        return entry
    for factor in dims.factors(entry):
        copies_zero = dims.at_least(factor, 1) or _vanishes_with(x[axis], factor)
        # Or the input is empty and the result is not, so the source fails, unless two sizes are 0 at once.
        fails = _vanishes_with(dims.product(x), factor) and all(
            size is not None and size != -1 and not _vanishes_with(size, factor) for size in others
        )
        if not (copies_zero or fails):
            return None
    return entry


def _copies_into_empty_result(op: Op, x: Shape, target: list[Dim | None], axis: int) -> bool:
    """Whether this entry copies a size while another keeps the result empty, so that the source does not fail."""
    zeros = [at for at, entry in enumerate(target[: len(x)]) if entry is not None and _is_zero_when_smallest(op, entry)]
    stay_zero = [at for at in zeros if _is_zero_when_smallest(op, x[at])]
    return axis in zeros and axis not in stay_zero and bool(stay_zero)


def _is_zero_when_smallest(op: Op, size: Dim) -> bool:
    """Whether a size is 0 although no input of the model is empty, as `n - 1` and `n // 2` are for an `n` of 1."""
    if op.graph.model.facts.is_positive(size):
        return False
    try:
        return dims.substitute(size, {symbol: max(symbol.low, 1) for symbol in dims.symbols(size)}) == 0
    except ZeroDivisionError:
        return False


def _vanishes_with(dim: Dim, factor: Dim) -> bool:
    return factor in dims.factors(dim) or dims.exact_divide(dim, factor) is not None


def _flatten_shape(op: Op) -> PartialShape:
    if (x := op.inputs[0].shape) is None:
        return None, None
    return dims.product(x[: op["axis"]]), dims.product(x[op["axis"] :])


def squeezed_axes(op: Op) -> tuple[int, ...]:
    x = shape(op.inputs[0])
    if op.input(1) is None:
        if any(dims.equal(size, 1) is None for size in x):
            raise Unknown
        return tuple(axis for axis, size in enumerate(x) if size == 1)
    if not (listed := ints(op.inputs[1])):
        raise Unknown  # ONNX Runtime then squeezes every axis of size 1, and onnx's inference none
    return axes_of(op, listed, len(x))


def _squeeze_shape(op: Op) -> Shape:
    x, axes = shape(op.inputs[0]), squeezed_axes(op)
    for axis in axes:
        if agree(op, x[axis], 1) is None:
            raise ShapeError(f"{op} cannot remove axis {axis} of {dims.show(x)}: its size is {x[axis]}, not 1")
    return tuple(size for axis, size in enumerate(x) if axis not in axes)


def _unsqueeze_shape(op: Op) -> PartialShape:
    x, listed = shape(op.inputs[0]), elements(op.inputs[1])
    rank = len(x) + len(listed)
    if not all(isinstance(axis, int) for axis in listed):
        return (None,) * rank
    axes, remaining = axes_of(op, ints(op.inputs[1]), rank), list(x)
    return tuple(1 if axis in axes else remaining.pop(0) for axis in range(rank))


define_moving("Reshape", Trait.RESHAPE, evaluate=_reshape, shape=_reshape_shape, size_operands=[1])
define_moving("Flatten", Trait.RESHAPE, evaluate=_reshape, shape=_flatten_shape)
define_moving("Squeeze", Trait.RESHAPE, evaluate=_reshape, shape=_squeeze_shape)
define_moving("Unsqueeze", Trait.RESHAPE, evaluate=_reshape, shape=_unsqueeze_shape)
define_unary("Identity", lambda op, x: x, Trait.MOVES_DATA, symbolic=held_dims)


def _told(op: Op, sizes: Shape) -> Shape:
    """The sizes that a Shape gives."""
    return sizes[op["start"] : op.get("end")]


define(
    "Shape",
    Trait.READS_SHAPE,
    shape=lambda op: (None if op.inputs[0].shape is None else len(_told(op, op.inputs[0].shape)),),
    evaluate=lambda op, x: np.array(_told(op, x.shape), np.int64),
    symbolic=lambda op: _told(op, shape(op.inputs[0])),
)
define(
    "Size",
    Trait.READS_SHAPE,
    shape=lambda op: (),
    evaluate=lambda op, x: np.array(x.size, np.int64),
    symbolic=lambda op: dims.product(shape(op.inputs[0])),
)
