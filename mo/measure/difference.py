"""How far apart two values are."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mo.graph import dims, dtypes
from mo.graph.tensor import Array

FLOOR = 1e-6  # a smaller difference always passes, since a saturated Sigmoid yields only noise
_USUAL_TOLERANCE = 2e-4  # a tighter one lowers the floor with it
_HUGE, _MASKED = 1e7, -9000
_MOST_SLICES, _LEAST_IN_SLICE, _APART = 512, 8, 32


@dataclass(frozen=True)
class TensorDiff:
    """Where a value of another type or shape counts as wrong throughout, by an infinite amount."""

    wrong: int = 0  # elements outside the tolerance
    total: int = 0
    largest: float = 0  # the largest absolute difference
    is_discrete: bool = False  # as indices are, where the size of a difference means nothing
    text: str = ""
    relative: float = 0  # the norm of the difference over that of the wanted value; if discrete, the share that differ

    @property
    def some_tolerance_accepts(self) -> bool:
        """Whether some tolerance would accept it."""
        return not self.is_discrete and math.isfinite(self.largest)

    @property
    def is_infinite(self) -> bool:
        """Whether one is a number and the other is not, although both have one shape."""
        return self.total > 1 and math.isinf(self.largest)

    def is_within(self, noise: TensorDiff) -> bool:
        """Whether rounding, which moved the source by `noise`, could have caused this."""
        is_small = self.largest <= 2 * noise.largest or (self.is_discrete and math.isfinite(self.largest))
        is_a_near_miss = not self.is_discrete and self.wrong <= self.total / 200  # where the noise just passed
        return (self.wrong <= 2 * noise.wrong or is_a_near_miss) and is_small


def has_substance(value: Any) -> bool:
    """Whether agreeing with this value shows anything."""
    if isinstance(value, list):
        return any(map(has_substance, value))
    if not isinstance(value, np.ndarray):
        return value is not None
    return bool(np.isfinite(value).any() if _is_inexact(value) else value.size)


def measure(got: Any, wanted: Any, tolerance: float, only_finite: bool = False, by_slices: bool = False) -> TensorDiff:
    """With `only_finite`, anything will do where `wanted` is infinite or NaN.

    With `by_slices`, a row or column of far smaller or larger values, as scores and boxes are, has its own scale.
    """
    if _form(got) != _form(wanted):
        return TensorDiff(
            1, 1, math.inf, text=f"is {_form(got)}, but the source gives {_form(wanted)}", relative=math.inf
        )
    if isinstance(wanted, dict):
        got, wanted = (np.array([mapping[key] for key in wanted]) for mapping in (got, wanted))
    if isinstance(wanted, list):
        gaps = [measure(a, b, tolerance, only_finite, by_slices) for a, b in zip(got, wanted, strict=True)]
        return max(gaps, key=lambda gap: (gap.wrong, gap.largest), default=TensorDiff())
    if wanted is None or not wanted.size:
        return TensorDiff()
    if _is_inexact(wanted):
        return _measure_floats(got, wanted, tolerance, only_finite, by_slices)
    wrong = np.asarray(got != wanted)
    if not wrong.any():
        return TensorDiff(total=wanted.size)
    largest = float(np.abs(got.astype(float) - wanted.astype(float)).max()) if wanted.dtype.kind in "iu" else 1
    return TensorDiff(
        int(wrong.sum()), wanted.size, largest, True, _example(got, wanted, wrong, wrong), float(wrong.mean())
    )


def measure_in_any_order(got: Array, wanted: Array, tolerance: float) -> TensorDiff:
    """For arrays of one size and type whose elements need not be in the same places."""
    in_place = measure(got.ravel(), wanted.ravel(), tolerance, only_finite=True)
    return (
        measure(np.sort(got, None), np.sort(wanted, None), tolerance, only_finite=True) if in_place.wrong else in_place
    )


def decibels(relative: float) -> float | None:
    """Signal over error, or None if there is no error."""
    return round(-20 * math.log10(relative), 1) if 0 < relative < math.inf else None


def _measure_floats(got: Array, wanted: Array, tolerance: float, only_finite: bool, by_slices: bool) -> TensorDiff:
    if np.array_equal(got, wanted):
        return TensorDiff(total=wanted.size)
    wide = np.result_type(np.float32, wanted.dtype if wanted.dtype.kind in "fc" else np.float32)
    a, b = np.atleast_1d(got.astype(wide, copy=False), wanted.astype(wide, copy=False))
    with np.errstate(all="ignore"):
        sizes, distance = np.abs(b), np.abs(a - b)
        if not np.isfinite(distance.max()):
            finite = np.isfinite(b)
            sizes, distance = np.where(finite, sizes, 0), np.nan_to_num(distance, nan=np.inf, posinf=np.inf)
            distance[~finite if only_finite else (a == b) | (np.isnan(a) & np.isnan(b))] = 0
        typical, floor = _typical_size(b), FLOOR * min(tolerance / _USUAL_TOLERANCE, 1)
        scale = _capped_by_slices(typical, sizes) if by_slices and distance.max() > floor else typical
        wrong = distance > tolerance * sizes + (tolerance * scale + floor)
        if by_slices and wrong.any():
            wrong &= distance > tolerance * (sizes + _loud_slices(typical, b))
        error, signal = (math.sqrt(np.einsum("i,i", x, x, dtype=np.float64)) for x in (distance.ravel(), sizes.ravel()))
    text = _example(a, b, wrong, np.where(wrong, distance, 0)) if wrong.any() else ""
    return TensorDiff(int(wrong.sum()), b.size, float(distance.max()), text=text, relative=error / max(signal, FLOOR))


def _typical_size(values: Array) -> float:
    """The median, without zeros or what looks like a mask, so that huge values do not hide faults in the rest."""
    for sample in (values.ravel()[:: 1 + 2 * (values.size >> 14)], values):
        sizes = np.abs(sample)
        if (kept := sizes[(sizes > 0) & (sizes < _HUGE) & (sample.real > _MASKED)]).size:
            return float(np.median(kept))
    return 0


def _capped_by_slices(typical: float, sizes: Array) -> Any:
    scale: Any = typical
    for axis in (axis for axis, size in enumerate(sizes.shape) if 1 < size <= _MOST_SLICES):
        peaks = sizes.max(tuple(other for other in range(sizes.ndim) if other != axis), keepdims=True)
        if sizes.size >= _LEAST_IN_SLICE * peaks.size and (is_small := (peaks > 0) & (peaks < typical / _APART)).any():
            scale = np.minimum(scale, np.where(is_small, peaks, typical))
    return scale


def _loud_slices(typical: float, values: Array) -> Any:
    """The typical size in each row or column where that is far above the tensor's, and elsewhere 0."""
    sizes = np.where((np.abs(values) < _HUGE) & (values.real > _MASKED), np.abs(values), 0)
    scale: Any = 0
    for axis in (axis for axis, size in enumerate(sizes.shape) if 1 < size <= _MOST_SLICES):
        if sizes.size >= _LEAST_IN_SLICE * sizes.shape[axis]:
            own = np.median(sizes, tuple(other for other in range(sizes.ndim) if other != axis), keepdims=True)
            scale = np.maximum(scale, np.where(own > _APART * typical, own, 0))
    return scale


def _example(got: Array, wanted: Array, wrong: Array, badness: Array) -> str:
    place = np.unravel_index(badness.argmax(), badness.shape)
    a, b = (f"{x[place]:.7g}" if x.dtype.kind == "f" else str(x[place]) for x in (got, wanted))
    return (
        f"differs in {wrong.sum():,} of {wrong.size:,} values: "
        f"at {dims.show(map(int, place))} it is {a}, but the source gives {b}"
    )


def _is_inexact(array: Array) -> bool:
    return dtypes.from_numpy(array.dtype).kind in ("float", "complex")


def _form(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{dtypes.from_numpy(value.dtype)}{dims.show(value.shape)}"
    if isinstance(value, dict):
        return f"a map of {sorted(value)}"
    return "nothing" if value is None else f"a sequence of {len(value)}"
