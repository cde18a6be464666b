"""Reading an op's operands. Each reader raises `Unknown` when the answer is not known yet, or best left to run time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mo.errors import ShapeError
from mo.graph import Data, Dim, Op, Shape, dims
from mo.graph.tensor import Array

LARGEST_DIM = 40  # in atoms; a longer expression becomes a symbol, so that depth costs no more than linear time
MOST_ELEMENTS = 64  # the largest tensor whose elements are followed as dims
MOST_NEW_ELEMENTS = 1 << 22  # how far a result may outgrow the operands, even if it is only a step to a smaller one
MOST_PRODUCTS = 1 << 30  # multiplications in one op


class Unknown(Exception):
    """Something that the answer depends on is known only at run time.

    In a rule, it means "does not apply", and a message given to it is the reason that `--explain` shows.
    """


def require(condition: Any) -> None:
    if not condition:
        raise Unknown


def shape(data: Data) -> Shape:
    if data.shape is None:
        raise Unknown
    return data.shape


def ranked_shape(op: Op, index: int, least: int, most: float | None = None) -> Shape:
    """The shape of an operand that must have `least` axes, or up to `most`."""
    found = shape(op.inputs[index])
    if not least <= len(found) <= (most or least):
        wanted = least if most is None else f"at least {least}" if most == math.inf else f"{least} to {most}"
        raise ShapeError(f"{op} cannot take input {dims.show(found)}: it needs {wanted} axes")
    return found


def result_shape(op: Op, index: int = 0) -> tuple[int, ...]:
    if (found := dims.static(op.outputs[index].shape)) is None:
        raise Unknown
    return found


def is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def can_broadcast(x: Array, to: Sequence[int]) -> bool:
    return x.ndim <= len(to) and all(size in (1, other) for size, other in zip(x.shape[::-1], to[::-1], strict=False))


def scalar(x: Array) -> Any:
    require(x.size == 1)
    return x.item()


def symbolic(data: Data) -> Array | None:
    """A small tensor of whole numbers as an object array of dims, where None is an unknown element."""
    tensor = data.tensor
    if data.symbolic is None and tensor is not None and tensor.size <= MOST_ELEMENTS and tensor.dtype.bits >= 8:
        if tensor.dtype.kind in ("string", "complex"):
            return None
        items = tensor.array.reshape(-1).tolist()
        if not tensor.dtype.is_float or all(map(_is_whole, items)):
            data.symbolic = np.array([int(item) for item in items], object).reshape(tensor.shape)
    return data.symbolic


def _is_whole(number: float) -> bool:
    """No integer stands for -0.0, whose sign shows in a quotient."""
    return abs(number) < 2**24 and number == int(number) and bool(number or math.copysign(1, number) > 0)


def elements(data: Data) -> list[Dim | None]:
    """The elements of a vector of sizes, each as far as it is known."""
    if data.tensor is not None:
        return [int(item) for item in data.tensor.array.flat]
    if data.symbolic is not None:
        return list(data.symbolic.flat)
    count = dims.product(shape(data))
    if not isinstance(count, int) or count > MOST_ELEMENTS:
        raise Unknown
    return [None] * count


def known_elements(data: Data) -> list[Dim]:
    found = elements(data)
    known = [item for item in found if item is not None]
    if len(known) < len(found):
        raise Unknown
    return known


def ints(data: Data) -> tuple[int, ...]:
    if (found := dims.static(tuple(known_elements(data)))) is None:
        raise Unknown
    return found


def axis_of(op: Op, axis: int, rank: int) -> int:
    """`axis` counted from the front."""
    if not -rank <= axis < rank:
        raise ShapeError(f"{op} names axis {axis}, but there are only {rank} axes")
    return axis % rank


def axes_of(op: Op, axes: Sequence[int], rank: int) -> tuple[int, ...]:
    return tuple(axis_of(op, axis, rank) for axis in axes)


def size_along(op: Op, index: int, axis: int) -> Dim:
    """The size of one axis of an operand."""
    require(op.input(index))
    sizes = shape(op.inputs[index])
    require(-len(sizes) <= axis < len(sizes))
    return sizes[axis]


def positions(index: int, axis: int) -> Callable[[Op], tuple[Dim, Dim]]:
    """The range of indices into one axis of an operand, for `index_operands`."""
    return lambda op: (0, size_along(op, index, axis) - 1)


def listed_axes(op: Op, listed: tuple[int, ...] | None) -> tuple[int, ...]:
    """The axes that an op names, or all of its input's."""
    rank = len(shape(op.inputs[0]))
    return tuple(range(rank)) if listed is None else axes_of(op, listed, rank)


def trailing_axes(op: Op) -> tuple[int, ...]:
    """Those from the attribute `axis` on."""
    rank = len(shape(op.inputs[0]))
    return tuple(range(axis_of(op, op["axis"], rank), rank))


def agree(op: Op, a: Dim, b: Dim) -> Dim | None:
    """The size of two dims that `op` needs equal, or None if they cannot be."""
    if a == b:
        return a
    if dims.equal(a, b) is False:
        return None
    if op.graph.parent is None:
        op.graph.model.facts.learn_equal(a, b)
    return min(a, b, key=dims.size)


def common_size(op: Op, first: Dim, *others: Dim) -> Dim:
    """For a shape rule: the size of dims that the op needs equal. From then on they are known to be."""
    for other in others:
        if (agreed := agree(op, first, other)) is None:
            operands = ", ".join(dims.show(data.shape) for data in op.inputs if data)
            raise ShapeError(
                f"{op} cannot take inputs {operands}: it needs one size where they have {first} and {other}"
            )
        first = agreed
    return first


def require_positive(op: Op, dim: Dim) -> None:
    if op.graph.parent is None and not isinstance(dim, int):
        op.graph.model.facts.learn_positive(dim)
