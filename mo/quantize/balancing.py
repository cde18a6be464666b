"""Channels of very different sizes share one scale badly. Divide each by a factor, and have the weights undo that."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from mo.graph import Data
from mo.graph.tensor import Array
from mo.quantize.grids import scale_and_zero
from mo.quantize.layers import Layer
from mo.quantize.plan import Activation, Plan

_STRENGTHS = (0.3, 0.5, 0.7, 0.9)  # how much of the channels' unevenness goes into the weights
_LEAST_GAIN = 1.3  # in the power of the error, to be worth a Mul
_WIDEST_SPREAD = 64  # a channel that was nearly idle on the samples may not stay so
_UNSEEN_PRICE = 16  # a peak has neighbours, whose errors all have its sign, and so do not average out
_WEIGHT_NOISE = 0.5  # what is left of it once the weights are rounded against the data


def balance(plan: Plan, of_results: bool) -> None:
    """Either the tensors that a layer makes as integers, or the others."""
    placement, readers = plan.placement(), defaultdict[Data, list[Layer]](list)
    for layer in plan.quantized:
        readers[layer.input].append(layer)
    uses = Counter(layer.weights for layer in plan.layers if not layer.is_table)
    for data, found in plan.activations.items():
        if (data in placement.writers) != of_results or data not in placement.tensors or not found.seen.power.any():
            continue
        layers = readers[data]
        touching = [*layers, placement.writers[data]] if of_results else layers
        if any(layer.channel_axis != found.axis for layer in touching):
            continue  # weights can only undo factors that lie along their own channels
        is_free = all(x.quantizes_input and uses[x.weights] == 1 for x in layers)
        if is_free and placement.may_balance(data) and data.rank and not found.dtype.is_float:
            found.balance = _best_balance(found, layers)


def _best_balance(found: Activation, layers: list[Layer]) -> Array | None:
    seen, peak = found.seen, found.seen.peak
    floor = min(peak.max() / _WIDEST_SPREAD, np.median(peak[peak > 0]) / 2)
    peaks, runners_up = np.maximum(peak, floor), np.maximum(seen.runner_up, floor)
    matrices = {layer: np.abs(layer.matrix()) for layer in layers}
    # How much an error in each channel matters. Where no weights tell, take each to matter alike for its size.
    reach = np.zeros(len(peaks)) if layers else 1 / peaks.astype(np.float64)
    for layer, matrix in matrices.items():
        reach += np.bincount(layer.channels.ravel(), np.einsum("gkn,gkn->gk", matrix, matrix).ravel())
    if not reach.any():
        return None
    norms = np.sqrt(np.maximum(reach, reach.max() / _WIDEST_SPREAD**2))

    def noise(factors: Array, strength: float) -> float:
        step, _ = scale_and_zero((seen.low / factors).min(), (seen.high / factors).max(), found.dtype)
        total = float(step) ** 2 * float((reach * seen.activity) @ factors**2) / 12
        for layer, matrix in matrices.items():
            steps = (matrix * factors[layer.channels][:, :, None]).max(1) / 127
            total += _WEIGHT_NOISE * np.square(steps).sum(1) @ (seen.power / factors**2)[layer.channels].sum(1) / 12
        # What each channel's peak would lose had its sample not been seen tells what unseen samples will lose.
        limits = (peaks / factors).max() * factors * (runners_up / peaks) ** strength
        return total + _UNSEEN_PRICE * float(reach @ np.maximum(peaks - limits, 0) ** 2) / seen.count

    choices = {strength: peaks**strength / norms ** (1 - strength) for strength in _STRENGTHS}
    noises = {strength: noise(factors, strength) for strength, factors in choices.items()}
    best = choices[strength := min(noises, key=noises.__getitem__)]
    is_worthwhile = noises[strength] * _LEAST_GAIN < noise(np.ones_like(best), 0)
    return (best / np.median(best)).astype(np.float32) if is_worthwhile else None
