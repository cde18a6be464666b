"""The decision on one scenario: the models agree, or differ by a tie, by rounding or by a fault.

The outputs and checkpoints are compared first. One that is outside its tolerance is a suspect, and a fault unless:

1. 16-bit arithmetic overflowed, on inputs that the compile did not promise to fit. The scenario then does not count.
2. Cut into pieces that get the same values, the models agree, and a tie accounts for the rest.
3. The referee finds that the source's own rounding, or a tie, accounts for it (see referee.py).
"""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from mo.measure.difference import TensorDiff, has_non_finite
from mo.measure.runtime import CannotRun, Values
from mo.verify.comparator import Comparator
from mo.verify.config import VerifyConfig
from mo.verify.model_pair import ModelPair, Scenario
from mo.verify.pairing import PairRole, TensorPair
from mo.verify.pieces import Observation, PiecewiseChecker, PiecewiseRun
from mo.verify.referee import Referee, Ruling
from mo.verify.tolerances import Precision

log = logging.getLogger("mo")


_SQUARE_OVERFLOWS_FP16 = 256
_TIE, _NO_TIE = 1, 2  # bits for `Dataflow.propagate`


@dataclass
class Fault(Exception):
    """The result differs from the source."""

    text: str
    scenario: Scenario | None = None
    tolerance: float | None = None
    first: tuple[TensorPair, TensorDiff] | None = None  # the first tensor that differs, unless `text` describes it
    piece: frozenset[str] = frozenset()  # the result's tensors between the last that agree and that one
    some_tolerance_accepts: bool = False  # so a wider --tolerance is worth suggesting


@dataclass
class Finding:
    """The record of a scenario that showed no fault."""

    scenario: Scenario
    expected: Values
    actual: Values
    diffs: dict[TensorPair, TensorDiff]
    tied: set[TensorPair] = field(default_factory=set)  # outputs in which a tie broke the other way; their pieces agree
    excused: set[TensorPair] = field(default_factory=set)  # they differ, but no more than rounding moves the source
    refereed: set[TensorPair] = field(default_factory=set)  # compared with the source in float64, as that drifts less
    is_spoiled_by_overflow: bool = False
    # These two are set if there were suspects, and the models could be cut.
    whole: Observation | None = None
    piecewise: PiecewiseRun | None = None


class Judge:
    def __init__(self, models: ModelPair, config: VerifyConfig, finest: Precision) -> None:
        self._models = models
        self._has_float32_stage = config.has_reduced_precision
        self._is_fitted_to_samples = config.is_fitted_to_samples
        self.comparator = Comparator(models, config, finest)
        self.pieces = PiecewiseChecker(models, self.comparator)
        self._referee = Referee(models, self.comparator)
        default_tolerance = self.comparator.coarsest.tolerance
        # A user who widens the tolerance has accepted the outputs, and inner tensors must not overrule that.
        self.compares_inner_tensors = config.tolerance is None or config.tolerance <= default_tolerance
        self._excuses_rounding = config.tolerance is None or config.tolerance >= default_tolerance
        self._checkpoints = models.checkpoints
        if config.is_third_party:  # one name may then stand for two things
            self._checkpoints = [pair for pair in models.checkpoints if pair.role is PairRole.BEFORE_UNRUNNABLE]
        self.has_needed_pieces = False  # one scenario did, so the next is likely to

    def judge(self, scenario: Scenario, expected: Values) -> Finding:
        """Run the result, and compare it with what the source gave. It raises Fault, or ResultCannotRun."""
        finding = self._run_and_compare(scenario, expected)
        suspects = [pair for pair, diff in finding.diffs.items() if diff.wrong]
        if suspects:
            self._run_piecewise(finding)
        in_16_bits = [pair for pair in suspects if self.comparator.precision(pair).has_sixteen_bits]
        if in_16_bits and self._overflow_explains(finding, in_16_bits):
            finding.is_spoiled_by_overflow = True
            suspects = [pair for pair in suspects if pair not in in_16_bits]
        if not suspects:
            return finding
        try:
            self._explain_or_raise(suspects, finding)
        except Fault:
            # An infinity in a body or an engine shows nowhere once a Sigmoid has taken it in. Looking costs a run.
            if not (self._has_float32_stage and self._may_overflow(scenario) and self._models.exceeds_fp16(scenario)):
                raise
            finding.is_spoiled_by_overflow = True
        return finding

    def require_agreement(self, scenario: Scenario, expected: Values) -> None:
        """As `judge`, but any difference is a fault. It is for a scenario that is known to have no excuse."""
        for pair, diff in self._run_and_compare(scenario, expected).diffs.items():
            if diff.wrong:
                raise Fault(f"{pair.label} {diff.text}", scenario)

    def _run_and_compare(self, scenario: Scenario, expected: Values) -> Finding:
        models = self._models
        actual = models.run_result(
            scenario, expected, [pair for pair in models.pairing.pairs if pair.source in expected]
        )
        missing = [pair for pair in models.outputs if pair.result not in actual]
        if missing and not models.unrunnable:
            raise Fault(f"{missing[0].label} is missing", scenario)
        inner = []
        if self.compares_inner_tensors:
            inner = list(dict.fromkeys([*scenario.overrides, *self._checkpoints]))
        self.comparator.find_layouts([pair for pair in inner if pair not in scenario.overrides], expected, actual)
        diffs = self.comparator.diffs([*models.outputs, *inner], expected, actual, only_finite=scenario.is_extreme)
        return Finding(scenario, expected, actual, diffs)

    def _may_overflow(self, scenario: Scenario) -> bool:
        """The compile promised to fit ordinary samples, unless the user's data set its ranges."""
        return scenario.is_extreme or self._is_fitted_to_samples

    def _overflow_explains(self, finding: Finding, suspects: list[TensorPair]) -> bool:
        """The result shows an overflow where it may have one, or a 16-bit source is ruined as much."""
        run = finding.whole or finding
        # With no float32 stage to rule out other causes of NaN, such as 0 / 0, there must be values that can overflow.
        may_be_overflow = self._has_float32_stage or any(map(_has_large_floats, run.expected.values()))
        if may_be_overflow and self._may_overflow(finding.scenario):
            diffs = run.diffs | finding.diffs
            actual = run.actual | finding.actual
            if any(math.isinf(diffs[pair].largest) and has_non_finite(actual.get(pair.result)) for pair in diffs):
                return True
        if not self._models.source_precision.has_sixteen_bits:
            return False
        with contextlib.suppress(CannotRun):
            rounded = self._models.run_source(finding.scenario, suspects, rounds_float16=True)
            return all(self._is_lost_in(rounded, pair, finding) for pair in suspects)
        return False

    def _is_lost_in(self, rounded: Values, pair: TensorPair, finding: Finding) -> bool:
        """Whether true 16-bit arithmetic ruins this tensor in the source, as much as it is off in the result."""
        if pair.source not in rounded:
            return False
        loss = self.comparator.diff(pair, finding.expected[pair.source], rounded[pair.source], only_finite=True)
        return (
            loss is not None and loss.relative > self.comparator.tolerance(pair) and finding.diffs[pair].is_within(loss)
        )

    def _run_piecewise(self, finding: Finding) -> None:
        if not self._models.can_cut:
            return
        log.info("verifying: checking piece by piece")
        self.has_needed_pieces = True
        with contextlib.suppress(CannotRun):
            finding.whole = self.pieces.observe(finding.scenario, finding.expected, finding.actual)
            finding.piecewise = self.pieces.check(finding.whole)

    def _explain_or_raise(self, suspects: list[TensorPair], finding: Finding) -> None:
        """Record each suspect in `finding` as tied, refereed or excused, or raise Fault."""
        piecewise = finding.piecewise
        unexplained = suspects
        if piecewise and piecewise.is_conclusive and self._excuses_rounding:
            checkpoints = [pair for pair, diff in piecewise.diffs.items() if diff.wrong and pair.is_checkpoint]
            ruling = self._rule(piecewise, list(dict.fromkeys([*piecewise.differing, *checkpoints])))
            if ruling.wrong:
                raise self._fault(suspects, finding, piecewise, first=ruling.wrong[0])
            if ruling.ill_conditioned:
                finding.excused = set(suspects)
                return
            piecewise = replace(piecewise, diffs=piecewise.diffs | ruling.accurate | ruling.tied, differing=[])
            unexplained = self._not_explained_by_ties(suspects, finding, piecewise, ruling.tied)
        at_outputs = Observation(finding.scenario, [], finding.expected, finding.actual, finding.diffs)
        ruling = self._rule(at_outputs, unexplained)
        if wrong := ruling.wrong:
            most_precise = piecewise if piecewise and piecewise.differing else finding.whole or at_outputs
            differing = [
                pair for pair, diff in most_precise.diffs.items() if diff.wrong and pair not in self.pieces.false_pairs
            ]
            raise self._fault(wrong, finding, most_precise, first=(differing or wrong)[0])
        finding.diffs |= ruling.accurate | ruling.tied
        finding.refereed.update(ruling.accurate)
        finding.tied.update(ruling.tied)
        finding.excused.update(ruling.ill_conditioned)

    def _not_explained_by_ties(
        self, suspects: list[TensorPair], finding: Finding, piecewise: PiecewiseRun, tied_pieces: Iterable[TensorPair]
    ) -> list[TensorPair]:
        """Every piece agrees. Return the outputs in which, with no tie to cause it, the errors add up to too much."""
        marks = {}
        for pair in piecewise.scenario.overrides:
            if pair.role is PairRole.BEFORE_DISCONTINUITY:
                # An operand so small that it passes only by the absolute tolerance shows no tie.
                is_close = piecewise.diffs.get(pair, TensorDiff()).relative <= self.comparator.tolerance(pair)
                marks[pair.result] = _TIE if is_close and not _has_new_nan(pair, finding.whole) else _NO_TIE
        # An extreme input may magnify any small error. But one that passed only by the absolute tolerance is not small.
        far_off = {
            pair.result: 1
            for pair, diff in piecewise.diffs.items()
            if pair in piecewise.scenario.overrides
            and diff.largest
            > 2 * self.comparator.tolerance(pair) * np.abs(piecewise.expected[pair.source]).max(initial=0)
        }
        is_after_far_off = self._models.pairing.result.propagate(far_off)
        ties_within = {pair.result: _TIE for pair in tied_pieces}
        marks_upstream = self._models.pairing.result.propagate(marks | ties_within) | ties_within
        unexplained = []
        for pair in suspects:
            if pair.role is not PairRole.OUTPUT or finding.diffs[pair].relative <= self.comparator.tolerance(pair):
                continue
            if marks_upstream.get(pair.result) == _TIE and pair in piecewise.diffs:
                finding.tied.add(pair)
                finding.diffs[pair] = piecewise.diffs[pair]
            elif finding.scenario.is_extreme and not is_after_far_off.get(pair.result):
                finding.diffs[pair] = piecewise.diffs.get(pair, finding.diffs[pair])
            else:
                unexplained.append(pair)
        return unexplained

    def beyond_rounding(self, run: Observation, suspects: list[TensorPair]) -> list[TensorPair]:
        """The suspects for which the referee finds no excuse."""
        return self._rule(run, suspects).wrong

    def _rule(self, run: Observation, suspects: list[TensorPair]) -> Ruling:
        return self._referee.rule(run, suspects) if self._excuses_rounding else Ruling(wrong=suspects)

    def _fault(self, wrong: list[TensorPair], finding: Finding, run: Observation, first: TensorPair) -> Fault:
        """The message is about `wrong[0]`, and `first` is where the difference begins in `run`."""
        reported = wrong[0]
        diff = finding.diffs[reported]
        first_diff = run.diffs.get(first, diff)
        is_described = first == reported and first_diff.text == diff.text
        agreeing = {pair.result for pair, diff in run.diffs.items() if not diff.wrong}
        piece = self._models.pairing.result.ancestors([first.result], stop_at=agreeing) - agreeing
        output_diffs = [finding.diffs[pair] for pair in wrong if pair.role is PairRole.OUTPUT]
        return Fault(
            f"{reported.label} {diff.text}",
            finding.scenario,
            self.comparator.tolerance(reported),
            first=None if is_described else (first, first_diff),
            piece=frozenset(piece),
            some_tolerance_accepts=all(diff.some_tolerance_accepts for diff in output_diffs),
        )


def _has_new_nan(pair: TensorPair, whole: Observation | None) -> bool:
    """Or a new infinity. A cut hands it to the source too, after which the two only seem to agree."""
    if whole is None:
        return False
    return has_non_finite(whole.actual.get(pair.result)) and not has_non_finite(whole.expected.get(pair.source))


def _has_large_floats(value: object) -> bool:
    is_float_tensor = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return is_float_tensor and bool((np.abs(np.asarray(value)) >= _SQUARE_OVERFLOWS_FP16).any())
