"""The order in which to widen layers, from the all-quantized plan to the float model.

To widen a layer is to move it up its ladder of forms, which ends in float32. The order is greedy: first the moves that
remove most noise for the time and size that they cost. It is worked out from estimates, with no run of the model.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from mo.quantize.costs import drop_slower_layers, estimate, model_time
from mo.quantize.ladder_errors import NoiseByForm
from mo.quantize.layers import WeightedLayer
from mo.quantize.plan import QuantizationPlan
from mo.transform.capabilities import QuantizedForm

# The moves of one step may together cost this much, and this share of what all before them cost. So the number of
# steps does not grow with the layers, and they are finest where most choices fall.
_FIRST_STEP = 0.01
_STEP_GROWTH = 0.08
_LEAST_COST = 1e-6  # what a move that is free counts as


@dataclass(frozen=True, eq=False)
class Mix:
    """A form for each layer, and what is expected of that."""

    ladders: Mapping[WeightedLayer, tuple[Sequence[QuantizedForm], str]]  # each layer's `forms` and `reason`
    noise: float  # the sum of the layers'
    time: float  # over that of the float model
    size: float  # of the layers' weights, over that in float
    cost: float  # time and size in one figure. It is a logarithm, so 0.01 more is like 1% more time.

    @property
    def is_quantized(self) -> bool:
        """Weights that are stored in 16 bits do not count."""
        return any(forms and forms[0].weights.bits <= 8 for forms, _ in self.ladders.values())

    def apply(self) -> None:
        for layer, (forms, reason) in self.ladders.items():
            layer.forms = list(forms)
            layer.reason = reason


class _Move(NamedTuple):
    rungs: int
    cost: float
    noise_removed: float

    @property
    def value(self) -> float:
        return self.noise_removed / self.cost


def widening_order(plan: QuantizationPlan, noises: NoiseByForm, size_worth: float) -> list[Mix]:
    """The first mix is the plan as it stands, and as it is left. The last has every layer in float.

    1% of size counts as much as `size_worth` percent of time.
    """
    layers = plan.quantized
    placement = plan.placement()
    float_size = sum(estimate(layer, None, plan, placement).bytes for layer in plan.layers)
    mixes = []
    spent = 0.0
    while True:
        step = _Step(plan, noises, size_worth)
        ladders = {layer: (tuple(layer.forms), layer.reason) for layer in layers}
        size = step.size / float_size
        mixes.append(Mix(ladders, step.noise, step.time, size, math.log(step.time) + size_worth * math.log(size)))
        if not plan.quantized:
            break
        spent += step.take(_FIRST_STEP + _STEP_GROWTH * spent)
        drop_slower_layers(plan)
    mixes[0].apply()
    return [replace(mix, time=mix.time / mixes[-1].time) for mix in mixes]


class _Step:
    """From the plan as it stands to the next mix. Its moves are all priced beside the neighbours' present forms."""

    def __init__(self, plan: QuantizationPlan, noises: NoiseByForm, size_worth: float) -> None:
        self._plan = plan
        self._noises = noises
        self._size_worth = size_worth
        self._placement = plan.placement()
        self.noise = sum(noises[layer][layer.form] for layer in plan.layers if layer.form)
        self.time = model_time(plan) or 1
        self.size = sum(estimate(layer, layer.form, plan, self._placement).bytes for layer in plan.layers)

    def take(self, allowance: float) -> float:
        """Make the best moves, until the allowance is spent or the noise is halved. Return what they cost."""
        layers = self._plan.quantized
        queue = [self._entry(number, layer) for number, layer in enumerate(layers)]
        heapq.heapify(queue)
        spent = removed = 0.0
        while queue and removed <= self.noise / 2:
            _, number, move = heapq.heappop(queue)
            if spent and spent + move.cost > allowance:
                break
            layer = layers[number]
            layer.forms = layer.forms[move.rungs :]
            layer.reason = "it loses less at no cost" if move.cost == _LEAST_COST else "it is among the most sensitive"
            spent += move.cost
            removed += move.noise_removed
            if layer.form:
                heapq.heappush(queue, self._entry(number, layer))
        return spent

    def _entry(self, number: int, layer: WeightedLayer) -> tuple[float, int, _Move]:
        """For the queue: the layer's best move, which may skip rungs that gain little."""
        assert layer.form is not None
        noises = self._noises[layer]
        now = estimate(layer, layer.form, self._plan, self._placement)
        moves = []
        for rungs, form in enumerate([*layer.forms[1:], None], 1):
            then = estimate(layer, form, self._plan, self._placement)
            cost = (then.time - now.time) / self.time + self._size_worth * (then.bytes - now.bytes) / self.size
            noise_removed = noises[layer.form] - (noises[form] if form else 0)
            moves.append(_Move(rungs, max(cost, _LEAST_COST), noise_removed))
        best = max(moves, key=lambda move: move.value)
        return -best.value, number, best
