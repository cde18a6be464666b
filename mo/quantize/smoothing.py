"""Channels of very different sizes share one scale badly. Divide each by a factor, and have the weights undo that.

On a layer's input this is SmoothQuant, and costs a Mul. On the result of a quantized layer it is cross-layer
equalization, and is free, as the division goes into that layer's own weights.
"""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from mo.graph import Data, DType
from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer
from mo.quantize.parameters import scale_and_zero_point
from mo.quantize.placement import QuantizerPlacement
from mo.quantize.plan import QuantizationPlan
from mo.quantize.statistics import ChannelStatistics

_ALPHAS = (0.3, 0.5, 0.7, 0.9)  # SmoothQuant's migration strength: how much of the unevenness goes into the weights
_LEAST_GAIN = 1.3  # the factor by which the squared error must fall to be worth a Mul
_WIDEST_SPREAD = 64  # between the scales of two channels. One that was nearly idle on the samples may not stay so.
_CLIPPING_PENALTY = 16  # a peak has neighbours, whose errors all have its sign, and so do not average out
_ERROR_LEFT_BY_GPTQ = 0.5  # of the squared error of the weights
_LARGEST_WEIGHT_CODE = 127


def equalize_channels(plan: QuantizationPlan) -> None:
    placement = plan.placement()
    _smooth(plan, placement, list(placement.producers))


def migrate_outliers(plan: QuantizationPlan) -> None:
    placement = plan.placement()
    _smooth(plan, placement, [data for data in placement.tensors if data not in placement.producers])


def _smooth(plan: QuantizationPlan, placement: QuantizerPlacement, tensors: list[Data]) -> None:
    readers_of = defaultdict[Data, list[WeightedLayer]](list)
    for layer in plan.quantized:
        readers_of[layer.input].append(layer)
    uses_of_weights = Counter(layer.weights for layer in plan.layers if not layer.is_table)

    for data in tensors:
        activation = plan.activations.get(data)
        if activation is None or activation.dtype.is_float or not data.rank or not placement.may_smooth(data):
            continue
        readers = readers_of[data]
        if not all(_undoes_smoothing(layer) and uses_of_weights[layer.weights] == 1 for layer in readers):
            continue
        axes = {layer.channel_axis for layer in readers}
        if data in placement.producers:
            axes.add(placement.producers[data].channel_axis)
        if len(axes) != 1:
            continue  # weights can only undo factors that lie along their own channels
        axis = axes.pop()
        statistics = activation.statistics_by_axis.get(axis)
        if statistics is not None and statistics.mean_square.any():
            activation.axis = axis
            activation.smoothing_scale = _ScaleSearch(statistics, activation.dtype, readers).best_scale()


def _undoes_smoothing(layer: WeightedLayer) -> bool:
    return layer.quantizes_input or (layer.form is not None and layer.form.is_storage_only)


class _ScaleSearch:
    """Estimates the squared error at the outputs of a tensor's readers, for a few smoothing scales."""

    def __init__(self, statistics: ChannelStatistics, dtype: DType, readers: list[WeightedLayer]) -> None:
        self._statistics = statistics
        self._dtype = dtype
        self._magnitudes = {layer: np.abs(layer.matrix()) for layer in readers}
        peaks = statistics.peak
        floor = min(peaks.max() / _WIDEST_SPREAD, np.median(peaks[peaks > 0]) / 2)
        self._peaks = np.maximum(peaks, floor)
        self._second_peaks = np.maximum(statistics.second_peak, floor)
        self._importance = self._channel_importance()

    def best_scale(self) -> Array | None:
        """None if no scale gains enough."""
        if not self._importance.any():
            return None
        weight_norms = np.sqrt(np.maximum(self._importance, self._importance.max() / _WIDEST_SPREAD**2))
        scales = {alpha: self._peaks**alpha / weight_norms ** (1 - alpha) for alpha in _ALPHAS}
        errors = {alpha: self._error(scale, alpha) for alpha, scale in scales.items()}
        best_alpha = min(errors, key=errors.__getitem__)
        scale = scales[best_alpha]
        if errors[best_alpha] * _LEAST_GAIN < self._error(np.ones_like(scale), 0):
            return (scale / np.median(scale)).astype(np.float32)
        return None

    def _channel_importance(self) -> Array:
        """How much an error in each channel matters: the sum of the squares of the weights that multiply it."""
        if not self._magnitudes:  # no weights tell, so take each channel to matter alike for its size
            return 1 / self._peaks.astype(np.float64)
        importance = np.zeros(len(self._peaks))
        for layer, matrix in self._magnitudes.items():
            importance += np.bincount(layer.row_channels.ravel(), np.einsum("gkn,gkn->gk", matrix, matrix).ravel())
        return importance

    def _error(self, scale: Array, alpha: float) -> float:
        """Rounding to a multiple of `step` has a mean squared error of step² / 12."""
        statistics = self._statistics
        step, _ = scale_and_zero_point((statistics.low / scale).min(), (statistics.high / scale).max(), self._dtype)
        error = float(step) ** 2 * float((self._importance * statistics.nonzero_share) @ scale**2) / 12

        for layer, matrix in self._magnitudes.items():
            weight_steps = (matrix * scale[layer.row_channels][:, :, None]).max(1) / _LARGEST_WEIGHT_CODE
            input_power = (statistics.mean_square / scale**2)[layer.row_channels].sum(1)
            error += _ERROR_LEFT_BY_GPTQ * np.square(weight_steps).sum(1) @ input_power / 12

        # Leave-one-out: what each peak would lose had its sample not been seen tells what unseen samples will lose.
        limits = (self._peaks / scale).max() * scale * (self._second_peaks / self._peaks) ** alpha
        clipped = np.maximum(self._peaks - limits, 0)
        return error + _CLIPPING_PENALTY * float(self._importance @ clipped**2) / statistics.count
