"""The range of each activation: clipped to where it loses least, or left to be found at run time."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field

import numpy as np

from mo.graph import Data
from mo.graph.tensor import Array
from mo.quantize.grids import scale_and_zero
from mo.quantize.placement import Placement
from mo.quantize.plan import Activation, Plan
from mo.transform import Context

_BINS = 2048
_SHRINKS = np.linspace(1, 0.3, 15)
_CLIPPING_PRICE = 4  # rare large values mean more than their power tells, and unseen samples have more of them
_RUN_TIME_GAIN = 2  # in the power of the error. A batch shares its range, and more runtimes fuse a fixed one.


@dataclass
class _Histogram:
    activation: Activation
    edges: tuple[float, float]
    counts: Array = field(default_factory=lambda: np.zeros(_BINS))
    run_time_loss: float = 0  # the squared error if each sample has its own range

    def add(self, value: Array) -> None:
        if value.size and (width := self.edges[1] - self.edges[0]):
            value = self.activation.balanced(value).ravel()
            bins = ((value - np.float32(self.edges[0])) * np.float32((_BINS - 1) / width) + np.float32(0.5)).astype(
                np.intp
            )
            counts, zeros = np.bincount(bins.clip(0, _BINS - 1), minlength=_BINS), value.size - np.count_nonzero(value)
            step, _ = scale_and_zero(value.min(), value.max(), self.activation.dtype)
            self.counts += counts
            self.counts[round(-self.edges[0] * (_BINS - 1) / width)] -= zeros  # which are exact in any range
            self.run_time_loss += float(step) ** 2 / 12 * (value.size - zeros)

    def loss(self, low: float, high: float) -> float:
        centres, (step, _) = np.linspace(*self.edges, _BINS), scale_and_zero(low, high, self.activation.dtype)
        beyond = np.square(centres - centres.clip(low, high))
        return float(self.counts @ (float(step) ** 2 / 12 + _CLIPPING_PRICE * beyond))


def choose_ranges(plan: Plan, context: Context) -> None:
    placement = plan.placement()
    for data, histogram in _histograms(plan, placement, context).items():
        found = histogram.activation
        found.clipped = _best_range(histogram)
        is_better = histogram.run_time_loss * _RUN_TIME_GAIN < histogram.loss(*found.clipped)
        found.has_run_time_range = is_better and not placement.is_integer(data)


def _histograms(plan: Plan, placement: Placement, context: Context) -> dict[Data, _Histogram]:
    """A float type's steps grow with its values, so it gains nothing from a narrower range."""
    placed = placement.tensors
    found = {
        data: _Histogram(x, x.range) for data, x in plan.activations.items() if data in placed and not x.dtype.is_float
    }
    for values in plan.samples.observe(context, found, "choosing ranges"):
        for data, value in values.items():
            found[data].add(value)
    return {data: each for data, each in found.items() if each.counts.any()}


def _best_range(histogram: _Histogram) -> tuple[float, float]:
    low, high = histogram.edges
    if histogram.activation.dtype.kind == "uint":
        ranges = list(itertools.product(dict.fromkeys(low * _SHRINKS), dict.fromkeys(high * _SHRINKS)))
    else:
        ranges = [(-top, top) for top in max(high, -low) * _SHRINKS]
    return min(ranges, key=lambda ends: histogram.loss(*ends))
