"""What the fusions share."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

from numpy.typing import NDArray

import mo
from mo.patterns import Pattern, ops

Array: TypeAlias = NDArray[Any]

RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
CHANNELS_FIRST = (0, 3, 1, 2)  # as the `perm` of a Transpose
CHANNELS_LAST = (0, 2, 3, 1)
MOST_GROWTH = 1024  # elements that a fusion may add to the file
_MOST_STEPS_BACK = 8

shape, fixed = mo.known_shape, mo.fixed_size  # short, for the arithmetic on sizes that most fusions do


def is_single_or_half(data: mo.Data) -> bool:
    """Runtimes have few fused kernels for other types, and an attribute could not hold a double's constants."""
    return data.dtype is not None and data.dtype.name in ("float", "float16")


def is_single(data: mo.Data) -> bool:
    return data.dtype is not None and data.dtype.name == "float"


def is_half(data: mo.Data) -> bool:
    return data.dtype is not None and data.dtype.name == "float16"


def is_boolean(data: mo.Data) -> bool:
    return data.dtype is not None and data.dtype.name == "bool"


def reshaped(inner: Pattern) -> Pattern:
    return ops[RESHAPES](inner, ...)


def element_count(data: mo.Data) -> int:
    return math.prod(map(fixed, shape(data)))


def padded_shape(data: mo.Data, rank: int) -> mo.Shape:
    """The shape as broadcasting sees it."""
    return (1,) * (rank - len(shape(data))) + shape(data)


def comes_transposed(data: mo.Data, perm: tuple[int, ...]) -> bool:
    """Whether `data` comes from a Transpose by `perm`, perhaps through ops that keep its layout.

    If so, Transposes that are put around a fused op will cancel with it. Otherwise they only add to the work.
    """
    for _ in range(_MOST_STEPS_BACK):
        op = data.producer
        if op is None:
            return False
        if op.type == "Transpose":
            return bool(op.get("perm") == perm)
        keeps_axes = op.type in ("Concat", "Pad", "Resize", "Slice")
        earlier = next((each for each in op.inputs if keeps_axes or each.shape == data.shape), None)
        if earlier is None:
            return False
        data = earlier
    return False


def fill_value(data: mo.Data) -> float | None:
    """The number in every element, if that is known, whatever the shape."""
    while op := data.made_by("Expand", *RESHAPES):
        data = op.inputs[0]
    if op := data.made_by("ConstantOfShape"):
        return op["value"].array.item() if op.get("value") else 0
    return data.uniform_value
