"""Whose fault it is when the models disagree. ONNX Runtime rounds too, so its run of the source is not the truth.

The referee runs only the source again, so it works alike for every target and flag, whole or cut into pieces:

1. In float64. A result that is as close to that as the source's own float32 run is has no fault.
2. With noise the size of rounding (perturbation trials). If each value of the result is one that some trial gave, a tie
   broke the other way. If the trials only move the source as far, the source is ill-conditioned there.
"""

from __future__ import annotations

import contextlib
import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mo.measure.difference import TensorDiff
from mo.measure.runtime import CannotRun, Values
from mo.ops.record import Trait, types_with
from mo.verify.comparator import Comparator
from mo.verify.model_pair import ModelPair
from mo.verify.pairing import TensorPair, is_discontinuous
from mo.verify.pieces import Observation
from mo.verify.tolerances import FP32

log = logging.getLogger("mo")

# Beyond this relative error in the source's own run, its rounding is part of what it computes, as in (x + 2^23) - 2^23.
_LARGEST_DRIFT = 0.02
_FEW_VALUES = 0.25  # unless only such a share of its values is off, as where an exponential underflows early
# In each trial, a tie has about an even chance to break the other way. The trials end after so many that bring nothing.
_FRUITLESS_TRIALS = 10
_FRUITLESS_TRIALS_IF_COSTLY = 2
_MAX_TRIALS = 32
_QUANTIZING = {*types_with(Trait.QUANTIZATION)} - {"DequantizeLinear"}


@dataclass
class Ruling:
    """Each suspect is in one of these. A diff is what is left of the difference."""

    accurate: dict[TensorPair, TensorDiff] = field(default_factory=dict)  # by the float64 run
    tied: dict[TensorPair, TensorDiff] = field(default_factory=dict)
    ill_conditioned: list[TensorPair] = field(default_factory=list)  # nothing can be said of these
    wrong: list[TensorPair] = field(default_factory=list)


class Referee:
    def __init__(self, models: ModelPair, comparator: Comparator) -> None:
        self._models = models
        self._comparator = comparator

    def rule(self, run: Observation, suspects: list[TensorPair]) -> Ruling:
        """`suspects` are pairs that are outside their tolerance in `run`."""
        ruling = Ruling(accurate=self._accurate(run, suspects))
        if remaining := [pair for pair in suspects if pair not in ruling.accurate]:
            self._run_trials(run, remaining, ruling)
        return ruling

    def _accurate(self, run: Observation, suspects: list[TensorPair]) -> dict[TensorPair, TensorDiff]:
        if not suspects:
            return {}
        log.info("verifying: running the source in float64")
        try:
            exact = self._models.run_source(run.scenario, suspects, in_float64=True)
        except CannotRun:
            return {}
        accurate = {}
        for pair, of_result in self._comparator.diffs(suspects, exact, run.actual, run.scenario.is_extreme).items():
            of_source = self._between_sources(pair, run, exact[pair.source], run.expected[pair.source])
            # On extreme inputs ONNX Runtime may be far off, as its Sigmoid reaches 0 early. Where the models cannot be
            # cut to show that, the float64 run decides alone.
            trusts_float64 = run.scenario.is_extreme and not self._models.can_cut
            if _is_as_accurate(of_result, of_source) or (trusts_float64 and not of_result.wrong):
                accurate[pair] = of_result
        return accurate

    def _run_trials(self, run: Observation, suspects: list[TensorPair], ruling: Ruling) -> None:
        log.info("verifying: measuring how far rounding moves the source")
        perturbation = max(self._comparator.precision(pair).perturbation for pair in suspects)
        # For each pair that may hold a tie: of all the values that the source gave, those nearest to the result's.
        nearest = {pair: run.expected[pair.source] for pair in suspects if self._may_hold_tie(pair, run)}
        unmatched = {pair: run.diffs[pair].wrong for pair in nearest}
        within_noise: set[TensorPair] = set()
        last_progress = 0
        # Equal values, as in a silence, cross an edge between levels together, which noise on each seldom brings about.
        # So in 16 bits, further trials move the edges alone.
        can_move_edges = perturbation > FP32.perturbation and "QuantizeLinear" in self._models.reference.model.op_types
        moves_edges = False
        patience = _FRUITLESS_TRIALS_IF_COSTLY if run.scenario.is_costly else _FRUITLESS_TRIALS
        with contextlib.suppress(CannotRun):
            for trial in range(1, _MAX_TRIALS + 1):
                # Asking for the same tensors each time keeps the same session loaded.
                if moves_edges:
                    perturbed = self._models.run_source(run.scenario, suspects, scale_perturbation=perturbation)
                else:
                    perturbed = self._models.run_source(run.scenario, suspects, perturbation)
                within_noise.update(pair for pair in suspects if self._is_within_noise(pair, run, perturbed))
                for pair in [pair for pair in nearest if pair.source in perturbed]:
                    nearest[pair] = self._nearer(pair, run, nearest[pair], perturbed[pair.source])
                    values = {pair.source: nearest[pair]}
                    diff = self._comparator.diffs([pair], values, run.actual, run.scenario.is_extreme)[pair]
                    if not diff.wrong:
                        ruling.tied[pair] = diff
                        del nearest[pair]
                    elif diff.wrong <= 0.75 * unmatched[pair]:
                        unmatched[pair] = diff.wrong
                        last_progress = trial
                is_settled = not nearest and all(pair in within_noise or pair in ruling.tied for pair in suspects)
                if is_settled:
                    break
                if trial - last_progress == patience:
                    if moves_edges or not can_move_edges:
                        break
                    moves_edges = True
                    last_progress = trial
        untied = [pair for pair in suspects if pair not in ruling.tied]
        ruling.ill_conditioned = [pair for pair in untied if pair in within_noise]
        ruling.wrong = [pair for pair in untied if pair not in within_noise]

    def _may_hold_tie(self, pair: TensorPair, run: Observation) -> bool:
        """Models that can be cut show a tie more surely that way. That leaves those within a quantized op."""
        source = self._models.pairing.source
        cuts = {cut.source for cut in run.scenario.overrides if cut is not pair}
        names = source.ancestors([pair.source], stop_at=cuts) - cuts
        nodes = [source.producer[name] for name in names if name in source.producer]
        if any(node.type in _QUANTIZING or node.proto.op_type.startswith(("QLinear", "QGemm")) for node in nodes):
            return True
        return not self._models.can_cut and any(map(is_discontinuous, nodes))

    def _nearer(self, pair: TensorPair, run: Observation, first: Any, second: Any) -> Any:
        """Element by element, the one of two values of the source that is nearer to the result's."""
        actual = run.actual[pair.result]
        if not all(isinstance(value, np.ndarray) and value.dtype.kind in "biuf" for value in (first, second, actual)):
            return first
        if in_both_layouts := self._comparator.override(pair, first, actual):
            actual = in_both_layouts.source
        if second.size != actual.size:
            return first
        if first.shape != second.shape:  # a tie decides the size, as of a NonZero
            return second if second.shape == actual.shape else first
        target = actual.reshape(first.shape).astype(np.float64)
        with np.errstate(all="ignore"):
            return np.where(np.abs(second - target) < np.abs(first - target), second, first)

    def _is_within_noise(self, pair: TensorPair, run: Observation, perturbed: Values) -> bool:
        if pair.source not in perturbed:
            return False
        noise = self._between_sources(pair, run, run.expected[pair.source], perturbed[pair.source])
        return run.diffs[pair].is_within(noise)

    def _between_sources(self, pair: TensorPair, run: Observation, expected: Any, actual: Any) -> TensorDiff:
        return self._comparator.diff(pair, expected, actual, run.scenario.is_extreme) or TensorDiff()


def _is_as_accurate(of_result: TensorDiff, of_source: TensorDiff) -> bool:
    """Both are differences from the float64 run."""
    if of_source.relative > _LARGEST_DRIFT:
        return not of_result.wrong and of_source.wrong <= _FEW_VALUES * of_source.total
    if not of_result.wrong:
        return True
    if of_result.is_discrete or of_result.wrong > of_source.wrong:
        return False
    return of_result.largest <= of_source.largest and of_result.relative <= of_source.relative
