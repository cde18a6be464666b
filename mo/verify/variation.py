"""Judging an output by how much it varies, where that is little beside its offset.

A latitude of 48.85 ± 0.005 is within 0.02% of its value whatever the model computes, so a tolerance that is relative
to the value says nothing of it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mo.graph.tensor import Array
from mo.measure.difference import ABSOLUTE_TOLERANCE, TensorDiff, describe_worst

_OFFSET_RATIO = 16  # a value that is this many times its variation is mostly offset
_ROUNDING_OF_OFFSET = 8e-6  # some tens of float32 roundings, which the offset suffers however little the value varies
# In an output of a few columns, such as a regression's, each has its own variation. In a larger one, some elements
# would hardly move by chance, so the largest variation stands for all.
_MAX_COLUMNS = 16
_MIN_VALUES_PER_COLUMN = 3


def compare_to_variation(
    actual: Array, expected: Array, others: Sequence[Array], open_axes: tuple[int, ...], tolerance: float
) -> TensorDiff | None:
    """The difference if it is too large for how much the output varies, and else None.

    `others` are the source's values on other samples. The variation is taken over all, and along `open_axes`.
    """
    with np.errstate(all="ignore"):
        magnitudes = np.abs(expected)
        errors = np.abs(actual - expected)
        wrong = errors > _ROUNDING_OF_OFFSET * magnitudes + ABSOLUTE_TOLERANCE
        if not wrong.any():
            return None
        scale = _OFFSET_RATIO * _variation(expected, others, open_axes)
        wrong &= (scale > 0) & (scale < magnitudes) & (errors > tolerance * scale)
        if not wrong.any():
            return None
        relative = float((errors / scale)[wrong].max())
    text = describe_worst(actual, expected, wrong, np.where(wrong, errors, 0))
    return TensorDiff(int(wrong.sum()), expected.size, float(errors[wrong].max()), text=text, relative=relative)


def _variation(expected: Array, others: Sequence[Array], open_axes: tuple[int, ...]) -> Array:
    """The range of each element, in a shape that broadcasts to the output's. It is 0 if there is only one value."""
    low = expected.min(open_axes, keepdims=True)
    high = expected.max(open_axes, keepdims=True)
    value_count = expected.size
    for other in others:
        if other.ndim != expected.ndim or not other.size:
            continue
        other_low = other.min(open_axes, keepdims=True)
        if other_low.shape == low.shape:
            low = np.minimum(low, other_low)
            high = np.maximum(high, other.max(open_axes, keepdims=True))
            value_count += other.size
    ranges = np.nan_to_num(high - low, nan=0, posinf=0)
    if ranges.size <= _MAX_COLUMNS and value_count >= _MIN_VALUES_PER_COLUMN * ranges.size:
        return np.asarray(ranges)
    return np.asarray(ranges.max())
