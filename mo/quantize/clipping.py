"""The range of each activation: clipped to where its squared error is least, or found at run time."""

from __future__ import annotations

import itertools

import numpy as np

from mo.graph.tensor import Array
from mo.quantize.parameters import scale_and_zero_point
from mo.quantize.plan import Activation, QuantizationPlan
from mo.quantize.statistics import observe

_BINS = 2048
_RANGE_FRACTIONS = np.linspace(1, 0.3, 15)
_CLIPPING_PENALTY = 4  # rare large values mean more than their squares tell, and unseen samples have more of them
# Dynamic quantization must divide the squared error by this. A batch shares one range, and fewer runtimes fuse it.
_LEAST_DYNAMIC_GAIN = 2


def clip_ranges(plan: QuantizationPlan) -> None:
    placement = plan.placement()
    histograms = {
        data: _Histogram(activation)
        for data, activation in plan.activations.items()
        if data in placement.tensors and not activation.dtype.is_float  # fp8 gains nothing from a narrower range
    }
    for values in observe(plan.context, plan.dataset, histograms, "choosing ranges"):
        for data, value in values.items():
            histograms[data].add(value)

    for data, histogram in histograms.items():
        if not histogram.counts.any():
            continue
        activation = plan.activations[data]
        activation.clipped_range = histogram.best_range()
        static_error = histogram.squared_error(*activation.clipped_range)
        is_dynamic_better = histogram.dynamic_error * _LEAST_DYNAMIC_GAIN < static_error
        activation.is_dynamic = is_dynamic_better and not placement.is_integer(data)


class _Histogram:
    """Of an activation's values after smoothing. Zeros are left out, since they are exact in any range."""

    def __init__(self, activation: Activation) -> None:
        self._activation = activation
        self._low, self._high = activation.range
        self.counts = np.zeros(_BINS)
        self.dynamic_error = 0.0  # the squared error if each sample has its own range

    def add(self, value: Array) -> None:
        width = self._high - self._low
        if not value.size or not width:
            return
        value = self._activation.smoothed(value).ravel()
        positions = (value - np.float32(self._low)) * np.float32((_BINS - 1) / width) + np.float32(0.5)
        self.counts += np.bincount(positions.astype(np.intp).clip(0, _BINS - 1), minlength=_BINS)
        nonzero = np.count_nonzero(value)
        bin_of_zero = round(-self._low * (_BINS - 1) / width)
        self.counts[bin_of_zero] -= value.size - nonzero
        step, _ = scale_and_zero_point(value.min(), value.max(), self._activation.dtype)
        self.dynamic_error += float(step) ** 2 / 12 * int(nonzero)

    def squared_error(self, low: float, high: float) -> float:
        """Of rounding and clipping, if this is the range."""
        centres = np.linspace(self._low, self._high, _BINS)
        step, _ = scale_and_zero_point(low, high, self._activation.dtype)
        clipping_errors = np.square(centres - centres.clip(low, high))
        return float(self.counts @ (float(step) ** 2 / 12 + _CLIPPING_PENALTY * clipping_errors))

    def best_range(self) -> tuple[float, float]:
        if self._activation.dtype.kind == "uint":  # asymmetric, so each end is chosen by itself
            lows = dict.fromkeys(self._low * _RANGE_FRACTIONS)
            highs = dict.fromkeys(self._high * _RANGE_FRACTIONS)
            ranges = list(itertools.product(lows, highs))
        else:
            ranges = [(-top, top) for top in max(self._high, -self._low) * _RANGE_FRACTIONS]
        return min(ranges, key=lambda ends: self.squared_error(*ends))
