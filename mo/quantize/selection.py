"""Mixed precision: choose a point on the curve of error against time and size, and measure it.

Noise is the power of the error over that of the signal, so the SQNR in dB is -10 log10(noise). The noise of several
layers roughly adds up, which gives the curve. Each point that is measured corrects it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mo.errors import MismatchError
from mo.quantize.error_meter import LEAST_NOISE, WORST_NOISE, Counterparts, ErrorMeter, ErrorsByOutput, worst_noise
from mo.quantize.language_models import sqnr_for_target_divergence
from mo.quantize.plan import QuantizationPlan
from mo.quantize.sensitivity import Sensitivities, drop_unreached_layers, measure_sensitivities
from mo.quantize.widening import Mix, widening_order
from mo.quantize.writing import insert_quantizers


class _AccuracyGoal(NamedTuple):
    min_sqnr: float  # in dB, whatever that costs
    fair_sqnr: float  # in dB; each dB that is missing counts as `_SHORTFALL_COST`, beside the noise's own cost
    target_sqnr: float  # in dB; more is worth nothing
    noise_cost: float  # the percent of time that a noise of 0.01, which is 20 dB, counts as
    size_worth: float  # the percent of time that 1% of size is worth


_DEFAULT_GOALS = {
    "int8": _AccuracyGoal(15, 25, 30, 16, 0.25),
    "fp8": _AccuracyGoal(15, 25, 30, 16, 0.25),
    "int4": _AccuracyGoal(8, 8, 20, 4, 1),
}
_SHORTFALL_COST = 0.08  # in `Mix.cost`, so 8% of time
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
    caches: frozenset[str] = frozenset()  # the outputs that a decoder's next step takes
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
    enough = min(goal.target_sqnr, sqnr_for_target_divergence(meter, errors))
    goal = goal._replace(target_sqnr=max(enough, goal.min_sqnr))

    has_minimum = worst_noise(errors) <= _noise_at(goal.min_sqnr, plan)
    is_good_enough = has_minimum and meter.visible_noise(errors) <= _noise_at(goal.target_sqnr, plan)
    if plan.quantized and (options.report or not is_good_enough):
        search = _Search(plan, meter, goal, errors, measure_sensitivities(plan, meter, errors, branch_samples))
        chosen = search.mixes[0] if is_good_enough else search.choose()
        chosen.apply()
        errors = search.measured[chosen]
        curve = search.curve(chosen)
    return MeasuredAccuracy(
        errors,
        goal.min_sqnr,
        choosers=tuple(map(str, meter.choosers)),
        pinned_outputs=tuple(meter.pinned_outputs),
        caches=frozenset(meter.caches),
        pins=meter.pins(),
        behind_choices=meter.behind_choices(),
        curve=curve,
    )


def _measure_quantized_graph(plan: QuantizationPlan, meter: ErrorMeter) -> ErrorsByOutput:
    """As it would be written. Where the target is ONNX Runtime, its integer kernels do the arithmetic."""
    return meter.measure(lambda copy: insert_quantizers(plan, copy), plan.is_measured_as_deployed)


def _noise_at(sqnr: float, plan: QuantizationPlan) -> float:
    """The most that may be measured, for the result to keep this SQNR."""
    is_measured_as_deployed = plan.is_measured_as_deployed and plan.context.options.precision == "fp32"
    spare = 0 if is_measured_as_deployed else _SPARE_DECIBELS
    return 10 ** (-(sqnr + spare) / 10)


class _Noises(NamedTuple):
    stated: float  # of the worst output
    worst: float  # that, or what a language model's KL divergence counts as. The minimum goes by it.
    mean: float  # the knee goes by this, as a high percentile of few samples is too erratic


class _Search:
    """Measure the mix that looks best, correct the curve by it, and repeat. Only a measured mix is ever chosen."""

    def __init__(
        self,
        plan: QuantizationPlan,
        meter: ErrorMeter,
        goal: _AccuracyGoal,
        errors: ErrorsByOutput,
        sensitivities: Sensitivities,
    ) -> None:
        """`errors` are those of the plan as it stands, which is the first mix."""
        self._plan = plan
        self._meter = meter
        self._goal = goal
        self._baseline = sensitivities.baseline
        self.mixes = widening_order(plan, sensitivities.by_form, goal.size_worth)
        self.measured = {self.mixes[0]: errors}
        self._is_asked = plan.context.options.min_snr is not None
        unremovable = 0 if self._is_asked else 2 * self._baseline
        self._noise_limit = _noise_at(goal.min_sqnr, plan) + unremovable
        self._fair_noise = _noise_at(goal.fair_sqnr, plan) + unremovable
        # The target is a stated SQNR. In a mean, it is as much less noise as the first mix's mean is.
        mean, stated = self._noises(errors).mean, meter.visible_noise(errors)
        mean_share = mean / stated if mean < stated < math.inf else 1
        self._target_noise = mean_share * _noise_at(goal.target_sqnr, plan) + unremovable + LEAST_NOISE

    def choose(self) -> Mix:
        while mix := self._worth_measuring():
            mix.apply()
            self.measured[mix] = _measure_quantized_graph(self._plan, self._meter)
        curve = self._corrected_curve()
        if best := self._best_of(self.measured, curve, self._noise_limit):
            return best
        if not self._is_asked:
            return self.mixes[-1]
        least_noise = min(curve[mix].worst for mix in self.measured)
        raise MismatchError(
            f"--min_snr {self._goal.min_sqnr:g} cannot be met with any layer quantized: "
            f"the best was {-10 * math.log10(least_noise):.1f} dB\n"
            "  Ask for less, or leave out --min_snr to see what can be had."
        )

    def curve(self, chosen: Mix) -> tuple[CurvePoint, ...]:
        return tuple(
            CurvePoint(noises.stated, mix.time, mix.size, mix in self.measured, mix is chosen)
            for mix, noises in self._corrected_curve().items()
        )

    def _worth_measuring(self) -> Mix | None:
        curve = self._corrected_curve()
        allowed = [mix for mix in self.mixes if mix.is_quantized or not self._is_asked]
        untried = [mix for mix in allowed if mix not in self.measured]
        candidate = self._best_of(untried, curve, self._noise_limit * _MARGIN ** (len(self.measured) - 1))
        best = self._best_of(self.measured, curve, self._noise_limit)
        if best is None:
            widest = untried[-1] if untried and untried[-1] is allowed[-1] else None
            return candidate or widest
        if candidate is None or len(self.measured) >= _MOST_MEASURED:
            return None
        gain = self._loss(best, curve[best]) - self._loss(candidate, curve[candidate])
        return candidate if gain >= _LEAST_GAIN else None

    def _best_of(self, mixes: Iterable[Mix], curve: Mapping[Mix, _Noises], noise_limit: float) -> Mix | None:
        within_limit = [mix for mix in mixes if curve[mix].worst <= noise_limit]
        return min(within_limit, key=lambda mix: self._loss(mix, curve[mix]), default=None)

    def _loss(self, mix: Mix, noises: _Noises) -> float:
        """Its least is the knee of the curve: where less error stops being worth what it costs."""
        if self._is_asked:
            return mix.cost
        noise = max(noises.mean, self._target_noise)
        missing_decibels = max(10 * math.log10(noise / max(self._fair_noise, self._target_noise)), 0)
        return mix.cost + self._goal.noise_cost * noise + _SHORTFALL_COST * missing_decibels

    def _noises(self, errors: ErrorsByOutput) -> _Noises:
        stated, divergence = worst_noise(errors), self._meter.divergence_noise(errors)
        means = [stats.winsorized_noise for stats in self._meter.visible(errors).values()]
        return _Noises(stated, max(stated, divergence), max([*means, divergence]))

    def _corrected_curve(self) -> dict[Mix, _Noises]:
        by_field = zip(*map(self._noises, self.measured.values()), strict=True)
        curves = [self._corrected(dict(zip(self.measured, noises, strict=True))) for noises in by_field]
        return dict(zip(self.mixes, map(_Noises, *curves), strict=True))

    def _corrected(self, measured: Mapping[Mix, float]) -> list[float]:
        """Each mix's sum of sensitivities, times what that sum was off by in the measured mixes on either side."""
        sums = np.array([mix.noise for mix in self.mixes]) + self._baseline + LEAST_NOISE
        known = [index for index, mix in enumerate(self.mixes) if mix in measured]
        found = np.array([min(measured[self.mixes[index]], WORST_NOISE) for index in known])
        progress = -np.log(np.minimum.accumulate(sums))
        log_factors = np.interp(progress, progress[known], np.log((found + LEAST_NOISE) / sums[known]))
        expected = sums * np.exp(log_factors)
        expected[-1] = self._baseline
        expected[known] = found
        return list(map(float, expected))
