"""Reading Mul, Add, Sub, Div, Neg and BatchNormalization with constant operands as `x * scale + shift`."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

import mo

from ..common import Array, element_count

AFFINE_OPS = ("Mul", "Add", "Sub", "Div", "Neg", "BatchNormalization")

_LARGEST_SHIFT = {"bfloat16": 2, "float16": 16, "float": 2**11, "double": 2**20}
# The smallest magnitudes that keep all their digits.
_SMALLEST = {"bfloat16": 2.0**-124, "float16": 2.0**-12, "float": 2.0**-124, "double": 2.0**-1020}
_MOST_ELEMENTS = 2**16


@dataclass(frozen=True)
class Affine:
    """`x * scale + shift`, where the constants are float64 and broadcast as NumPy's do."""

    x: mo.Data
    scale: Array
    shift: Array

    @functools.cached_property
    def scales(self) -> bool:
        return bool((self.scale != 1).any())

    @functools.cached_property
    def shifts(self) -> bool:
        return bool(self.shift.any())

    @property
    def is_mergeable(self) -> bool:
        """Whether its constants may be merged with others. Two steps that may can add up to one that may not."""
        is_finite = self.scale.size and self.shift.size and np.isfinite(self.scale).all()
        return bool(is_finite) and is_small_shift(self.shift, self.x)

    def then(self, later: Affine) -> Affine:
        """This step followed by `later`, as one."""
        return Affine(self.x, self.scale * later.scale, self.shift * later.scale + later.shift)

    def is_along(self, axis: int, size: int) -> bool:
        """Whether the constants vary along no other axis than this one, which is counted from the end."""
        constants = (self.scale, self.shift)
        return all(x.size == 1 or (x.ndim >= -axis and x.size == x.shape[axis] == size) for x in constants)

    def along(self, axis: int, size: int) -> tuple[Array, Array]:
        """The scale and the shift as vectors for that axis."""
        if not self.is_along(axis, size):
            raise mo.Unknown
        scale, shift = (x.reshape(-1) if x.size == size else np.full(size, x.item()) for x in (self.scale, self.shift))
        return scale, shift


def affine_step(op: mo.Op | None) -> Affine | None:
    """What `op` does, if it is affine and keeps its operand's shape."""
    if op is None or op.type not in AFFINE_OPS or len(op.outputs) > 1:
        return None
    varying = [data for data in op.inputs if not data.is_constant]
    dtype = op.output.dtype
    if len(varying) != 1 or dtype is None or not dtype.is_float or dtype.bits < 16:
        return None
    x = varying[0]
    if x.shape is None or x.shape != op.output.shape:
        return None
    if any(element_count(data) > _MOST_ELEMENTS for data in op.inputs if data.is_constant):
        return None
    constants = [np.asarray(data.value, np.float64) for data in op.inputs if data is not x]
    with np.errstate(all="ignore"):
        found = _coefficients(op, x, constants)
    if found is None:
        return None
    scale, shift = found
    step = Affine(x, np.asarray(scale, np.float64), np.asarray(shift, np.float64))
    return step if step.is_mergeable else None


def is_small_shift(shift: Array, x: mo.Data) -> bool:
    """A large shift may be there to round, to mask or to remove a mean. Moving it would lose precision."""
    return x.dtype is not None and bool((np.abs(shift) <= _LARGEST_SHIFT[x.dtype.name]).all())


def would_round_away_input(response: Array, x: mo.Data, precision: str) -> bool:
    """Whether a layer in that --precision would lose the digits of a model's input, if its bias took in the mean."""
    while move := x.made_by("Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze", "Concat", "Slice", "Gather"):
        x = move.inputs[0]
    limit = _LARGEST_SHIFT[{"fp16": "float16", "bf16": "bfloat16"}.get(precision, "double")]
    return x.producer is None and bool((np.abs(response) > limit).any())


def _coefficients(op: mo.Op, x: mo.Data, constants: list[Array]) -> tuple[Any, Any] | None:
    is_first = op.inputs[0] is x
    match op.type:
        case "Neg":
            return -1, 0
        case "Mul":
            return constants[0], 0
        case "Add":
            return 1, constants[0]
        case "Sub":
            return (1, -constants[0]) if is_first else (-1, constants[0])
        case "Div" if is_first:
            return 1 / constants[0], 0
        case "BatchNormalization" if is_first and not op["training_mode"]:
            gamma, beta, mean, variance = (each.reshape(-1, *[1] * ((x.rank or 0) - 2)) for each in constants)
            scale = gamma / np.sqrt(variance + op["epsilon"])
            return scale, beta - mean * scale
    return None


def affine_chain(data: mo.Data) -> tuple[Affine, int] | None:
    """What the affine ops that lead up to `data` do together, and how many they are. Only the last may be shared."""
    chain = affine_step(data.producer)
    if chain is None:
        return None
    length = 1
    while chain.x.sole_user and (earlier := affine_step(chain.x.producer)):
        pairs = ((earlier.scale, chain.scale), (earlier.shift, chain.scale), (earlier.shift, chain.shift))
        if any(np.broadcast(a, b).size > max(a.size, b.size) for a, b in pairs):
            break  # the merged constant would be larger than either
        merged = earlier.then(chain)
        if not merged.is_mergeable:
            break
        chain = merged
        length += 1
    return chain, length


def cast_constant(values: Array, like: mo.Data, axis: tuple[int, ...] | None = None) -> Array:
    """`values` in the type of `like`. Raises `Unknown` if one overflows, or if all along `axis` underflow."""
    assert like.dtype is not None
    with np.errstate(all="ignore"):
        rounded = values.astype(like.dtype.numpy, copy=False)
    if not np.isfinite(rounded).all():
        raise mo.Unknown
    largest = np.maximum(values.max(axis, initial=0), -values.min(axis, initial=0))
    if np.any((largest > 0) & (largest < _SMALLEST[like.dtype.name])):
        raise mo.Unknown
    return rounded
