"""Mixed precision: widen the layers that add most noise for what they save, until the outputs are good enough.

To widen a layer is to move it to its next form: from int4 to int8, or back to float. Noise is the power of the error
over that of the signal, so the SQNR in dB is -10 log10(noise). The noise of several layers roughly adds up.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from mo.errors import MismatchError
from mo.quantize.costs import drop_slower_layers, multiplications, time_saved
from mo.quantize.error_meter import Counterparts, ErrorMeter, ErrorsByOutput, worst_noise
from mo.quantize.layers import WeightedLayer
from mo.quantize.plan import QuantizationPlan
from mo.quantize.sensitivity import measure_sensitivities
from mo.quantize.writing import insert_quantizers


class _AccuracyGoal(NamedTuple):
    min_sqnr: float  # in dB, whatever that costs
    target_sqnr: float  # in dB, if it comes cheaply
    allowance: float  # the share of the saving in time and size that may be given up to reach the target


_DEFAULT_GOALS = {
    "int8": _AccuracyGoal(15, 30, 0.2),
    "fp8": _AccuracyGoal(15, 30, 0.2),
    "int4": _AccuracyGoal(8, 20, 0.02),
}
_SIZE_WORTH = 0.25  # of saving every byte, where saving all the time is worth 1
_LEAST_RETURN = 1.5  # above the minimum SQNR, each share of the saving that is given up must remove this much noise
_SPARE_DECIBELS = 0.5  # where the result has other arithmetic than the graph that is measured
_MARGIN = 0.9  # each round aims this much lower, since sensitivities do not quite add up and measuring takes time


@dataclass(frozen=True)
class MeasuredAccuracy:
    """Of the quantized graph on the held-out samples. The defaults stand for one that was not measured."""

    errors: ErrorsByOutput = field(default_factory=dict)
    min_sqnr: float = 0  # in dB: what every output must keep
    choosers: tuple[str, ...] = ()  # the ops, such as a TopK, whose choices were taken from the float graph
    pinned_outputs: tuple[str, ...] = ()  # those that depend on such choices, or on random ops
    pins: tuple[Counterparts, ...] = ()  # the choices and random values themselves
    behind_choices: dict[str, Counterparts] = field(default_factory=dict)  # by their keys in `errors`


def select_precisions(plan: QuantizationPlan) -> MeasuredAccuracy:
    """MismatchError if --min_snr cannot be met with any layer quantized."""
    if not plan.dataset.held_out or not (plan.quantized or plan.is_requantizing):
        return MeasuredAccuracy()
    asked = plan.context.options.min_snr
    goal = _DEFAULT_GOALS[plan.kind] if asked is None else _AccuracyGoal(asked, asked, 0)
    meter = ErrorMeter(plan.context, plan.dataset)
    baseline_noise = measure_sensitivities(plan, meter)
    widener = _Widener(plan, goal, baseline_noise)
    while True:
        errors = _measure_quantized_graph(plan, meter)
        noise = worst_noise(errors)
        if noise <= widener.target_noise or not widener.widen(noise):
            return MeasuredAccuracy(
                errors,
                goal.min_sqnr,
                choosers=tuple(map(str, meter.choosers)),
                pinned_outputs=tuple(meter.pinned_outputs),
                pins=meter.pins(),
                behind_choices=meter.behind_choices(),
            )
        drop_slower_layers(plan)
        if asked is not None and not plan.quantized:
            raise MismatchError(
                f"--min_snr {asked:g} cannot be met with any layer quantized: "
                f"the best was {-10 * math.log10(noise):.1f} dB\n"
                "  Ask for less, or leave out --min_snr to see what can be had."
            )


def _measure_quantized_graph(plan: QuantizationPlan, meter: ErrorMeter) -> ErrorsByOutput:
    """As it would be written. Where the target is ONNX Runtime, its integer kernels do the arithmetic."""
    [errors] = meter.measure(
        lambda copy: insert_quantizers(plan, copy),
        plan.dataset.held_out,
        "measuring the error",
        as_deployed=plan.context.target.runs_on_onnx_runtime,
        with_divergence=True,
    )
    return errors


@dataclass(frozen=True, eq=False)
class _Widening:
    """A layer's move to its next form."""

    layer: WeightedLayer
    noise_removed: float
    cost: float  # the share of the whole saving that is given up


class _Widener:
    def __init__(self, plan: QuantizationPlan, goal: _AccuracyGoal, baseline_noise: float) -> None:
        options = plan.context.options
        is_measured_as_deployed = plan.context.target.runs_on_onnx_runtime and options.precision == "fp32"
        spare = 0 if is_measured_as_deployed else _SPARE_DECIBELS
        self.target_noise = 10 ** (-(goal.target_sqnr + spare) / 10)
        self._noise_limit = 10 ** (-(goal.min_sqnr + spare) / 10)
        if options.min_snr is None:
            # No widening removes the baseline.
            self.target_noise += 2 * baseline_noise
            self._noise_limit += 2 * baseline_noise
        self._allowance = goal.allowance
        self._margin = _MARGIN
        self._candidates = _ranked_widenings(plan)

    def widen(self, noise: float) -> bool:
        """One round: widen as many layers as should bring this measured noise to the target. False if none may be."""
        self._candidates = [each for each in self._candidates if each.layer.form]
        # What the sensitivities add up to, and what that sum must fall to for the measured noise to fall far enough.
        remaining = sum(each.noise_removed for each in self._candidates)
        if math.isfinite(noise):
            target = remaining * self._margin * self.target_noise / noise
            limit = remaining * self._margin * self._noise_limit / noise
        else:
            target = limit = remaining / 2

        has_widened = False
        for candidate in list(self._candidates):
            if candidate is not next(each for each in self._candidates if each.layer is candidate.layer):
                continue  # a better widening of the same layer was passed over
            is_needed = noise > self._noise_limit and (remaining > limit or not has_widened)
            is_wanted = remaining > target or not has_widened
            is_affordable = candidate.cost <= self._allowance
            is_good_value = candidate.noise_removed >= _LEAST_RETURN * candidate.cost * remaining
            if is_needed or (is_wanted and is_affordable and is_good_value):
                candidate.layer.widen("it is among the most sensitive")
                remaining -= candidate.noise_removed
                self._allowance -= candidate.cost
                self._candidates.remove(candidate)
                has_widened = True
        self._margin *= _MARGIN
        return has_widened


def _ranked_widenings(plan: QuantizationPlan) -> list[_Widening]:
    """Those that remove most noise for their cost come first. Each further bit is taken to quarter a layer's noise."""
    placement = plan.placement()
    all_multiplications = sum(multiplications(layer, plan) for layer in plan.layers) or 1
    all_bits = sum(layer.weights.size * layer.dtype.bits for layer in plan.quantized)
    widenings = []
    for layer in plan.quantized:
        # For each of its forms, and then for float.
        bits = [form.weights.bits for form in layer.forms]
        noises = [layer.sensitivity / 4 ** (each - bits[0]) for each in bits]
        bits.append(layer.dtype.bits)
        noises.append(0)
        for index in range(len(layer.forms)):
            cost = _SIZE_WORTH * layer.weights.size * (bits[index + 1] - bits[index]) / all_bits
            if index == 0:
                cost += max(time_saved(layer, plan, placement), 0) / all_multiplications
            widenings.append(_Widening(layer, noises[index] - noises[index + 1], cost))
    whole_saving = sum(each.cost for each in widenings)
    shares = [_Widening(each.layer, each.noise_removed, each.cost / whole_saving) for each in widenings]
    return sorted(shares, key=lambda each: -each.noise_removed / each.cost)
