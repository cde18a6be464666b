"""The order in which to widen layers, from the all-quantized plan to the float model.

To widen a layer is to move it up its ladder of forms, which ends in float32. The order is greedy: first the moves that
remove most noise for the time and size that they cost. It is worked out from estimates, with no run of the model.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mo.quantize.costs import LayerCost, drop_slower_layers, estimate, model_time
from mo.quantize.ladder_errors import NoiseByForm
from mo.quantize.layers import WeightedLayer
from mo.quantize.placement import QuantizerPlacement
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
    layer: WeightedLayer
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
    steps: list[tuple[dict[WeightedLayer, tuple[Sequence[QuantizedForm], str]], float, LayerCost]] = []
    layers = plan.quantized
    spent = 0.0
    while True:
        placement = plan.placement()
        size = sum(estimate(layer, layer.form, plan, placement).bytes for layer in plan.layers)
        total = LayerCost(model_time(plan), size)
        noise = sum(noises[layer][layer.form] for layer in layers if layer.form)
        steps.append(({layer: (tuple(layer.forms), layer.reason) for layer in layers}, noise, total))
        if not plan.quantized:
            break
        prices = LayerCost(1 / total.time, size_worth / total.bytes)
        moves = [_best_move(layer, noises[layer], plan, placement, prices) for layer in plan.quantized]
        spent += _take_best(moves, _FIRST_STEP + _STEP_GROWTH * spent, noise / 2)
        drop_slower_layers(plan)

    in_float = total
    mixes = []
    for ladders, noise, total in steps:
        time = total.time / in_float.time
        size = total.bytes / in_float.bytes
        mixes.append(Mix(ladders, noise, time, size, math.log(time) + size_worth * math.log(size)))
    mixes[0].apply()
    return mixes


def _best_move(
    layer: WeightedLayer,
    noises: Mapping[QuantizedForm, float],
    plan: QuantizationPlan,
    placement: QuantizerPlacement,
    prices: LayerCost,
) -> _Move:
    """It may skip rungs that gain little."""
    assert layer.form is not None
    now = estimate(layer, layer.form, plan, placement)
    moves = []
    for rungs, form in enumerate([*layer.forms[1:], None], 1):
        then = estimate(layer, form, plan, placement)
        cost = prices.time * (then.time - now.time) + prices.bytes * (then.bytes - now.bytes)
        noise_removed = noises[layer.form] - (noises[form] if form else 0)
        moves.append(_Move(layer, rungs, max(cost, _LEAST_COST), noise_removed))
    return max(moves, key=lambda move: move.value)


def _take_best(moves: list[_Move], allowance: float, enough_noise: float) -> float:
    """At least one, and then until the allowance is spent or enough noise is removed. Return what they cost."""
    spent = removed = 0.0
    for move in sorted(moves, key=lambda each: -each.value):
        if spent and (spent + move.cost > allowance or removed >= enough_noise):
            break
        move.layer.forms = move.layer.forms[move.rungs :]
        move.layer.reason = "it loses less at no cost" if move.cost == _LEAST_COST else "it is among the most sensitive"
        spent += move.cost
        removed += move.noise_removed
    return spent
