"""The range of each activation: clipped to where its squared error is least, or found at run time."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mo.graph import DType
from mo.graph.tensor import Array
from mo.quantize.parameters import scale_and_zero_point
from mo.quantize.plan import Activation, QuantizationPlan
from mo.quantize.statistics import ValueSketch

_RANGE_FRACTIONS = np.linspace(1, 0.3, 15)
# Rare large values mean more than their squares tell, and unseen samples have more of them. So the error of clipping
# counts several times, and most for a MatMul, since a transformer depends on its outliers.
_CONV_CLIPPING_PENALTY = 3
_MATMUL_CLIPPING_PENALTY = 12
# Dynamic quantization must divide the squared error by this. A batch shares one range, and fewer runtimes fuse it.
_LEAST_DYNAMIC_GAIN = 2


class _ClippedRange(NamedTuple):
    low: float
    high: float
    squared_error: float  # of rounding and clipping


def clip_ranges(plan: QuantizationPlan) -> None:
    placement = plan.placement()
    for data, layer in placement.tensors.items():
        activation = plan.activations.get(data)
        if activation is None or activation.dtype.is_float:  # fp8 gains nothing from a narrower range
            continue
        sketches = [sketch.divided_by(activation.divisor) for sketch in activation.statistics.sketches]
        if not any(sketch.nonzero_count for sketch in sketches):
            continue
        penalty = _CONV_CLIPPING_PENALTY if layer.is_convolution else _MATMUL_CLIPPING_PENALTY
        best = _best_range(activation, sketches, penalty)
        activation.clipped_range = best.low, best.high
        is_dynamic_better = _dynamic_error(sketches, activation.dtype) * _LEAST_DYNAMIC_GAIN < best.squared_error
        activation.is_dynamic = is_dynamic_better and not placement.is_integer(data)


def _best_range(activation: Activation, sketches: list[ValueSketch], penalty: float) -> _ClippedRange:
    values = np.concatenate([sketch.values.ravel() for sketch in sketches])
    counts = np.concatenate([sketch.counts.repeat(sketch.values.shape[1]) for sketch in sketches])
    low, high = activation.range
    if activation.dtype.kind == "uint":  # asymmetric, so each end is chosen by itself
        lows = low * _RANGE_FRACTIONS[:, None]
        highs = high * _RANGE_FRACTIONS
    else:
        highs = max(high, -low) * _RANGE_FRACTIONS
        lows = -highs
    clipping_errors = _errors_above(highs, values, counts) + _errors_above(-lows, -values, counts)
    rounded_count = sum(sketch.nonzero_count for sketch in sketches)
    errors = _rounding_error(lows, highs, activation.dtype) * rounded_count + penalty * clipping_errors
    best = errors.argmin()
    return _ClippedRange(*(float(each.flat[best]) for each in np.broadcast_arrays(lows, highs, errors)))


def _errors_above(limits: Array, values: Array, counts: Array) -> Array:
    """For each limit, the squared error of clipping the values that exceed it."""
    in_tail = values > limits.min()
    tail, tail_counts = values[in_tail].astype(np.float64), counts[in_tail]
    errors = [np.square(np.maximum(tail - limit, 0)) @ tail_counts for limit in limits.flat]
    return np.reshape(errors, limits.shape)


def _dynamic_error(sketches: list[ValueSketch], dtype: DType) -> float:
    """The squared error if each sample has its own range."""
    return sum(
        float(_rounding_error(sketch.values.min(), sketch.values.max(), dtype)) * sketch.nonzero_count
        for sketch in sketches
    )


def _rounding_error(low: Array, high: Array, dtype: DType) -> Array:
    """The mean square, for a value other than zero, which is exact in any range."""
    step, _ = scale_and_zero_point(low, high, dtype)
    return np.square(step, dtype=np.float64) / 12
