"""Whether TensorRT's nearest Resize takes the pixels that ONNX Runtime takes.

Both find positions in float32, but ONNX Runtime divides by the scale and TensorRT multiplies by its inverse. A position
that falls exactly between two pixels can then round either way, as from 8 to 28 or with a scale of 55.
"""

from __future__ import annotations

import functools
import itertools
import math
from fractions import Fraction

import numpy as np

from mo.graph import Dim, dims
from mo.graph.tensor import Array

_MOST_POSITIONS = 2**23  # compared for one axis, over all of its lengths
_MOST_LENGTHS = 4096
_HALF = np.float32(0.5)


def takes_same_pixels(old: Dim, new: Dim, transformation: str, rounding: str) -> bool:
    """For an axis, at every length in its range. False also if there are too many lengths to compare."""
    scale = _fixed_scale(old, new)
    if scale is not None and transformation not in ("align_corners", "half_pixel_symmetric"):
        if math.log2(scale).is_integer():  # both are exact
            return True
        # Positions depend on the scale alone, so the longest axis has them all.
        most = dims.bounds(new)[1]
        longest = math.ceil(min(most, 2 * _MOST_POSITIONS) / scale.numerator)
        lengths = {(longest * scale.denominator, longest * scale.numerator)}
    else:
        lengths = _possible_lengths(old, new)
    if not lengths or sum(after for _, after in lengths) > _MOST_POSITIONS:
        return False
    return all(_agree(before, after, transformation, rounding) for before, after in lengths)


def _fixed_scale(old: Dim, new: Dim) -> Fraction | None:
    """The ratio of two dynamic lengths, if it is the same throughout their range."""
    if isinstance(old, int) or isinstance(new, int):
        return None
    scale = Fraction(max(dims.terms(new).values(), key=abs), max(dims.terms(old).values(), key=abs))
    return scale if scale > 0 and new * scale.denominator == old * scale.numerator else None


def _possible_lengths(old: Dim, new: Dim) -> set[tuple[int, int]]:
    """Each pair of an old and a new length, or none if there are too many."""
    symbols = list(dict.fromkeys([*dims.symbols(old), *dims.symbols(new)]))
    if math.prod(symbol.high - symbol.low + 1 for symbol in symbols) > _MOST_LENGTHS:
        return set()
    found = set()
    for values in itertools.product(*(range(symbol.low, int(symbol.high) + 1) for symbol in symbols)):
        known: dict[dims.Atom, Dim] = dict(zip(symbols, values, strict=True))
        try:
            before, after = dims.substitute(old, known), dims.substitute(new, known)
        except ZeroDivisionError:  # the model does not run at these sizes
            continue
        if not isinstance(before, int) or not isinstance(after, int):
            return set()
        found.add((before, after))
    return found


@functools.lru_cache(_MOST_LENGTHS)
def _agree(old: int, new: int, transformation: str, rounding: str) -> bool:
    if old <= 1 or new <= 0 or (new == 1 and transformation in ("align_corners", "pytorch_half_pixel")):
        return True
    outputs = np.arange(new, dtype=np.float32)
    scale, inverse = np.float32(new / old), np.float32(old / new)
    if transformation == "align_corners":
        wanted = outputs * np.float32(old - 1) / np.float32(new - 1)
        taken = outputs * np.float32((old - 1) / (new - 1))
    elif transformation == "asymmetric":
        wanted, taken = outputs / scale, outputs * inverse
    else:
        if transformation == "half_pixel_symmetric" and scale * np.float32(old) != new:  # which shifts the positions
            return False
        wanted, taken = (outputs + _HALF) / scale - _HALF, (outputs + _HALF) * inverse - _HALF
    return np.array_equal(_pixels(wanted, old, rounding), _pixels(taken, old, rounding))


def _pixels(positions: Array, length: int, rounding: str) -> Array:
    if rounding == "round_prefer_floor":
        pixels = np.ceil(positions - _HALF)
    elif rounding == "round_prefer_ceil":
        pixels = np.floor(positions + _HALF)
    else:
        pixels = np.floor(positions) if rounding == "floor" else np.ceil(positions)
    return np.clip(pixels, 0, length - 1)
