"""How far apart two values are."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mo.graph import dims, dtypes
from mo.graph.tensor import Array

ABSOLUTE_TOLERANCE = 1e-6  # a smaller difference always passes, since a saturated Sigmoid yields only noise
# The relative tolerance for arithmetic in each type. One tighter than float32's lowers the absolute tolerance with it.
RELATIVE_TOLERANCES = {dtypes.FLOAT32: 2e-4, dtypes.FLOAT16: 2e-2, dtypes.BFLOAT16: 1e-1}
# Values beyond these are taken for a mask's, and do not count toward a tensor's typical magnitude.
_HUGE = 1e7
_MASKED = -9000
# A slice is all elements with one index on one axis, such as a detector's row of scores. It has a scale of its own
# if its magnitude is this many times above or below the tensor's.
_SCALE_RATIO = 32
_MAX_SLICES = 512
_MIN_SLICE_SIZE = 8


class TensorDiff(NamedTuple):
    """How a value differs from the expected one. Another type or shape is wrong throughout, by an infinite amount."""

    wrong: int = 0  # elements outside the tolerance
    total: int = 0
    largest: float = 0  # the largest absolute difference
    is_discrete: bool = False  # as indices are, where the size of a difference means nothing
    text: str = ""  # it completes "output 'y' ..."
    relative: float = 0  # the norm of the difference over that of the expected value, or the share that differ

    @property
    def some_tolerance_accepts(self) -> bool:
        return not self.is_discrete and math.isfinite(self.largest)

    def is_within(self, noise: TensorDiff) -> bool:
        """Whether rounding, which moved the source by `noise`, could have caused this."""
        is_small = self.largest <= 2 * noise.largest or (self.is_discrete and math.isfinite(self.largest))
        is_a_near_miss = not self.is_discrete and self.wrong <= self.total / 200  # where the noise just passed
        return (self.wrong <= 2 * noise.wrong or is_a_near_miss) and is_small


def is_informative(value: Any) -> bool:
    """Whether agreeing with this value shows anything, as it does not if that is empty, or all NaN and infinities."""
    if isinstance(value, list):
        return any(map(is_informative, value))
    if not isinstance(value, np.ndarray):
        return value is not None
    return bool(np.isfinite(value).any() if _is_inexact(value) else value.size)


def has_non_finite(value: Any) -> bool:
    """Whether it is a tensor that holds NaN or an infinity."""
    return isinstance(value, np.ndarray) and _is_inexact(value) and not np.isfinite(value).all()


def compare_values(
    actual: Any, expected: Any, tolerance: float, only_finite: bool = False, by_slices: bool = False
) -> TensorDiff:
    """Compare two tensors, sequences or maps. Floats may differ by `tolerance`, and other types must be equal.

    With `only_finite`, anything will do where `expected` is infinite or NaN.

    With `by_slices`, a row or column of far smaller or larger values, as scores and boxes are, has its own scale.
    """
    if _type_and_shape(actual) != _type_and_shape(expected):
        return TensorDiff(
            1,
            1,
            math.inf,
            text=f"is {_type_and_shape(actual)}, but the source gives {_type_and_shape(expected)}",
            relative=math.inf,
        )
    if isinstance(expected, dict):
        actual, expected = (np.array([mapping[key] for key in expected]) for mapping in (actual, expected))
    if isinstance(expected, list):
        diffs = [compare_values(a, b, tolerance, only_finite, by_slices) for a, b in zip(actual, expected, strict=True)]
        return max(diffs, key=lambda diff: (diff.wrong, diff.largest), default=TensorDiff())
    if expected is None or not expected.size:
        return TensorDiff()
    if _is_inexact(expected):
        return _compare_floats(actual, expected, tolerance, only_finite, by_slices)
    wrong = np.asarray(actual != expected)
    if not wrong.any():
        return TensorDiff(total=expected.size)
    largest = float(np.abs(actual.astype(float) - expected.astype(float)).max()) if expected.dtype.kind in "iu" else 1
    return TensorDiff(
        int(wrong.sum()),
        expected.size,
        largest,
        True,
        describe_worst(actual, expected, wrong, wrong),
        float(wrong.mean()),
    )


def compare_sorted(actual: Array, expected: Array, tolerance: float) -> TensorDiff:
    """For arrays of one size and type whose elements need not be in the same places."""
    in_place = compare_values(actual.ravel(), expected.ravel(), tolerance, only_finite=True)
    if not in_place.wrong:
        return in_place
    return compare_values(np.sort(actual, None), np.sort(expected, None), tolerance, only_finite=True)


def decibels(relative: float) -> float | None:
    """The SQNR of a relative error, or None if there is no error."""
    return round(-20 * math.log10(relative), 1) if 0 < relative < math.inf else None


def _compare_floats(actual: Array, expected: Array, tolerance: float, only_finite: bool, by_slices: bool) -> TensorDiff:
    """An element passes if |actual - expected| <= tolerance * (|expected| + typical magnitude) + absolute tolerance."""
    if np.array_equal(actual, expected):
        return TensorDiff(total=expected.size)
    wide = np.result_type(np.float32, expected.dtype if expected.dtype.kind in "fc" else np.float32)
    actual, expected = np.atleast_1d(actual.astype(wide, copy=False), expected.astype(wide, copy=False))
    with np.errstate(all="ignore"):
        magnitudes, errors = _magnitudes_and_errors(actual, expected, only_finite)
        largest = float(errors.max())
        relative = _norm(errors) / max(_norm(magnitudes), ABSOLUTE_TOLERANCE)
        typical = _typical_magnitude(expected)
        absolute_tolerance = ABSOLUTE_TOLERANCE * min(tolerance / RELATIVE_TOLERANCES[dtypes.FLOAT32], 1)
        scale = typical
        if by_slices and largest > absolute_tolerance:
            scale = _scales_of_small_slices(typical, magnitudes)
        if largest <= tolerance * np.min(scale) + absolute_tolerance:  # what even an expected 0 is allowed
            return TensorDiff(0, expected.size, largest, relative=relative)
        wrong = errors > tolerance * magnitudes + (tolerance * scale + absolute_tolerance)
        if by_slices and wrong.any():
            wrong &= errors > tolerance * (magnitudes + _scales_of_large_slices(typical, expected))
    text = describe_worst(actual, expected, wrong, np.where(wrong, errors, 0)) if wrong.any() else ""
    return TensorDiff(int(np.count_nonzero(wrong)), expected.size, largest, text=text, relative=relative)


def _magnitudes_and_errors(actual: Array, expected: Array, only_finite: bool) -> tuple[Array, Array]:
    """|expected| and |actual - expected|. A NaN or an infinity is no error if both have it, and else infinite."""
    magnitudes = np.abs(expected)
    errors = np.abs(actual - expected)
    if np.isfinite(errors.max()):
        return magnitudes, errors
    is_finite = np.isfinite(expected)
    errors = np.nan_to_num(errors, nan=np.inf, posinf=np.inf)
    if only_finite:
        errors[~is_finite] = 0
    else:
        errors[(actual == expected) | (np.isnan(actual) & np.isnan(expected))] = 0
    return np.where(is_finite, magnitudes, 0), errors


def _norm(values: Array) -> float:
    flat = values.ravel()
    return math.sqrt(np.einsum("i,i", flat, flat, dtype=np.float64))


def _typical_magnitude(values: Array) -> float:
    """The median, without zeros or what looks like a mask, so that huge values do not hide faults in the rest."""
    for sample in (values.ravel()[:: 1 + 2 * (values.size >> 14)], values):
        magnitudes = np.abs(sample)
        if (kept := magnitudes[(magnitudes > 0) & (magnitudes < _HUGE) & (sample.real > _MASKED)]).size:
            return _median(kept)
    return 0


def _median(values: Array) -> float:
    """Of finite values, which it reorders. np.median partitions at three places, and takes several times as long."""
    middle = values.size // 2
    values.partition(middle)
    lower = values[middle] if values.size % 2 else values[:middle].max()
    return float((lower + values[middle]) / 2)


def _slicings(array: Array) -> Iterator[tuple[int, ...]]:
    """For each axis whose slices may have scales of their own, the axes to reduce over."""
    for axis, size in enumerate(array.shape):
        if 1 < size <= _MAX_SLICES and array.size >= _MIN_SLICE_SIZE * size:
            yield tuple(other for other in range(array.ndim) if other != axis)


def _scales_of_small_slices(typical: float, magnitudes: Array) -> Any:
    """The largest magnitude in each slice where that is far below the tensor's typical one, and elsewhere `typical`."""
    scale: Any = typical
    for axes in _slicings(magnitudes):
        peaks = magnitudes.max(axes, keepdims=True)
        is_small = (peaks > 0) & (peaks < typical / _SCALE_RATIO)
        if is_small.any():
            scale = np.minimum(scale, np.where(is_small, peaks, typical))
    return scale


def _scales_of_large_slices(typical: float, values: Array) -> Any:
    """The median magnitude in each slice where that is far above the tensor's, and elsewhere 0."""
    magnitudes = np.where((np.abs(values) < _HUGE) & (values.real > _MASKED), np.abs(values), 0)
    scale: Any = 0
    for axes in _slicings(magnitudes):
        medians = np.median(magnitudes, axes, keepdims=True)
        scale = np.maximum(scale, np.where(medians > _SCALE_RATIO * typical, medians, 0))
    return scale


def describe_worst(actual: Array, expected: Array, wrong: Array, errors: Array) -> str:
    place = np.unravel_index(errors.argmax(), errors.shape)
    a, b = (f"{x[place]:.7g}" if x.dtype.kind == "f" else str(x[place]) for x in (actual, expected))
    return (
        f"differs in {wrong.sum():,} of {wrong.size:,} values: "
        f"at {dims.show(map(int, place))} it is {a}, but the source gives {b}"
    )


def _is_inexact(array: Array) -> bool:
    return dtypes.from_numpy(array.dtype).kind in ("float", "complex")


def _type_and_shape(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{dtypes.from_numpy(value.dtype)}{dims.show(value.shape)}"
    if isinstance(value, dict):
        return f"a map of {sorted(value)}"
    return "nothing" if value is None else f"a sequence of {len(value)}"
