"""Mixed precision: choose a point on the curve of error against time and size, and measure it.

Noise is the power of the error over that of the signal, so the SQNR in dB is -10 log10(noise). The noise of several
layers roughly adds up, which gives the curve. Each point that is measured corrects it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mo.errors import MismatchError
from mo.quantize.error_meter import LEAST_NOISE, WORST_NOISE, Counterparts, ErrorMeter, ErrorsByOutput, worst_noise
from mo.quantize.language_models import sqnr_for_target_divergence
from mo.quantize.plan import QuantizationPlan
from mo.quantize.sensitivity import drop_unreached_layers, measure_sensitivities
from mo.quantize.widening import Mix, widening_order
from mo.quantize.writing import insert_quantizers


class _AccuracyGoal(NamedTuple):
    min_sqnr: float  # in dB, whatever that costs
    target_sqnr: float  # in dB; more is worth nothing
    error_worth: float  # in between, the percent of time that it is worth to take 1% off the relative error
    size_worth: float  # the percent of time that 1% of size is worth


_DEFAULT_GOALS = {
    "int8": _AccuracyGoal(15, 30, 4, 0.25),
    "fp8": _AccuracyGoal(15, 30, 4, 0.25),
    "int4": _AccuracyGoal(8, 20, 1.5, 1),
}
_SPARE_DECIBELS = 0.5  # where the result has other arithmetic than the graph that is measured
_MOST_MEASURED = 4  # mixes, once one has the minimum SQNR
_LEAST_GAIN = 0.02  # in `Mix.cost`, for which another mix is worth measuring
_MARGIN = 0.95  # each mix that is measured lowers the aim by this, so that near misses do not go on


class CurvePoint(NamedTuple):
    """A mix of forms that could have been chosen. Its time and size are estimates, over the float model's."""

    noise: float
    time: float
    size: float
    is_measured: bool  # or else its noise is an estimate too
    is_chosen: bool


@dataclass(frozen=True)
class MeasuredAccuracy:
    """Of the quantized graph on the held-out samples. The defaults stand for one that was not measured."""

    errors: ErrorsByOutput = field(default_factory=dict)
    min_sqnr: float = 0  # in dB: what every output must keep
    choosers: tuple[str, ...] = ()  # the ops, such as a TopK, whose choices were taken from the float graph
    pinned_outputs: tuple[str, ...] = ()  # those that depend on such choices, or on random ops
    pins: tuple[Counterparts, ...] = ()  # the choices and random values themselves
    behind_choices: dict[str, Counterparts] = field(default_factory=dict)  # by their keys in `errors`
    curve: tuple[CurvePoint, ...] = ()  # empty if the first plan was good enough, and no report asks for it


def select_precisions(plan: QuantizationPlan) -> MeasuredAccuracy:
    """MismatchError if --min_snr cannot be met with any layer quantized."""
    if not plan.dataset.held_out or not (plan.quantized or plan.is_requantizing):
        return MeasuredAccuracy()
    options = plan.context.options
    goal = _DEFAULT_GOALS[plan.kind]
    if options.min_snr is not None:
        goal = goal._replace(min_sqnr=options.min_snr, target_sqnr=options.min_snr)
    meter = ErrorMeter(plan.context, plan.dataset)
    branch_samples = drop_unreached_layers(plan, meter)
    errors = _measure_quantized_graph(plan, meter)
    curve: tuple[CurvePoint, ...] = ()
    enough = min(goal.target_sqnr, sqnr_for_target_divergence(plan.context, errors))
    goal = goal._replace(target_sqnr=max(enough, goal.min_sqnr))

    is_good_enough = worst_noise(errors) <= _noise_at(goal.target_sqnr, plan)
    if plan.quantized and (options.report or not is_good_enough):
        sensitivities = measure_sensitivities(plan, meter, errors, branch_samples)
        mixes = widening_order(plan, sensitivities.by_form, goal.size_worth)
        search = _Search(plan, goal, mixes, errors, sensitivities.baseline)
        chosen = mixes[0] if is_good_enough else search.choose(meter)
        chosen.apply()
        errors = search.measured[chosen]
        curve = search.curve(chosen)
    return MeasuredAccuracy(
        errors,
        goal.min_sqnr,
        choosers=tuple(map(str, meter.choosers)),
        pinned_outputs=tuple(meter.pinned_outputs),
        pins=meter.pins(),
        behind_choices=meter.behind_choices(),
        curve=curve,
    )


def _measure_quantized_graph(plan: QuantizationPlan, meter: ErrorMeter) -> ErrorsByOutput:
    """As it would be written. Where the target is ONNX Runtime, its integer kernels do the arithmetic."""
    runs = plan.dataset.reference_runs(plan.dataset.held_out, "measuring the error")
    as_deployed = plan.context.target.runs_on_onnx_runtime
    with meter.loaded(lambda copy: insert_quantizers(plan, copy), as_deployed) as model:
        return model.errors(runs, with_divergence=True)


def _noise_at(sqnr: float, plan: QuantizationPlan) -> float:
    """The most that may be measured, for the result to keep this SQNR."""
    is_measured_as_deployed = plan.context.target.runs_on_onnx_runtime and plan.context.options.precision == "fp32"
    spare = 0 if is_measured_as_deployed else _SPARE_DECIBELS
    return 10 ** (-(sqnr + spare) / 10)


class _Search:
    """Measure the mix that looks best, correct the curve by it, and repeat. Only a measured mix is ever chosen."""

    def __init__(
        self, plan: QuantizationPlan, goal: _AccuracyGoal, mixes: list[Mix], errors: ErrorsByOutput, baseline: float
    ) -> None:
        """`errors` are those of the first mix, and `baseline` is the noise of the last."""
        self._plan = plan
        self._goal = goal
        self._mixes = mixes
        self._baseline = baseline
        self._is_asked = plan.context.options.min_snr is not None
        unremovable = 0 if self._is_asked else 2 * baseline
        self._noise_limit = _noise_at(goal.min_sqnr, plan) + unremovable
        self._target_noise = _noise_at(goal.target_sqnr, plan) + unremovable
        self.measured = {mixes[0]: errors}

    def choose(self, meter: ErrorMeter) -> Mix:
        while mix := self._worth_measuring():
            mix.apply()
            self.measured[mix] = _measure_quantized_graph(self._plan, meter)
        if best := self._best_measured():
            return best
        if not self._is_asked:
            return self._mixes[-1]
        least_noise = min(map(self._measured_noise, self.measured))
        raise MismatchError(
            f"--min_snr {self._goal.min_sqnr:g} cannot be met with any layer quantized: "
            f"the best was {-10 * math.log10(least_noise):.1f} dB\n"
            "  Ask for less, or leave out --min_snr to see what can be had."
        )

    def curve(self, chosen: Mix) -> tuple[CurvePoint, ...]:
        return tuple(
            CurvePoint(noise, mix.time, mix.size, mix in self.measured, mix is chosen)
            for mix, noise in self._expected_noises().items()
        )

    def _worth_measuring(self) -> Mix | None:
        allowed = [mix for mix in self._mixes if mix.is_quantized or not self._is_asked]
        limit = self._noise_limit * _MARGIN ** (len(self.measured) - 1)
        expected = self._expected_noises()
        hopeful = {mix: expected[mix] for mix in allowed if mix not in self.measured and expected[mix] <= limit}
        candidate = self._best_of(hopeful)
        best = self._best_measured()
        if best is None:
            last_resort = None if allowed[-1] in self.measured else allowed[-1]
            return candidate or last_resort
        if candidate is None or len(self.measured) >= _MOST_MEASURED:
            return None
        gain = self._loss(best, expected[best]) - self._loss(candidate, expected[candidate])
        return candidate if gain >= _LEAST_GAIN else None

    def _best_measured(self) -> Mix | None:
        """Of those that have the minimum SQNR."""
        noises = {mix: self._measured_noise(mix) for mix in self.measured}
        return self._best_of({mix: noise for mix, noise in noises.items() if noise <= self._noise_limit})

    def _best_of(self, noises: Mapping[Mix, float]) -> Mix | None:
        return min(noises, key=lambda mix: self._loss(mix, noises[mix]), default=None)

    def _loss(self, mix: Mix, noise: float) -> float:
        """Its least is the knee of the curve: where less error stops being worth what it costs."""
        return mix.cost + self._goal.error_worth * math.sqrt(max(noise, self._target_noise))

    def _measured_noise(self, mix: Mix) -> float:
        return min(worst_noise(self.measured[mix]), WORST_NOISE)

    def _expected_noises(self) -> dict[Mix, float]:
        """Each mix's sum of sensitivities, times what that sum was off by in the measured mixes on either side."""
        sums = np.array([mix.noise for mix in self._mixes]) + self._baseline + LEAST_NOISE
        known = [index for index, mix in enumerate(self._mixes) if mix in self.measured]
        found = np.array([self._measured_noise(self._mixes[index]) for index in known])
        log_factors = np.interp(range(len(sums)), known, np.log((found + LEAST_NOISE) / sums[known]))
        expected = sums * np.exp(log_factors)
        expected[-1] = self._baseline
        expected[known] = found
        return dict(zip(self._mixes, expected.tolist(), strict=True))
