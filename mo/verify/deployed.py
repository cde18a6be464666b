"""The result as users load it, with ONNX Runtime's optimizer on.

The optimizer fuses and folds what it recognizes. So a result that is right as it is written may still fail to load, or
get kernels that compute something else. That is a fault unless the optimizer does as much to the source.
"""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Sequence
from typing import NamedTuple

from mo.measure.difference import TensorDiff
from mo.measure.executable import Executable
from mo.measure.instrumentation import Instrumentation
from mo.measure.instrumentation.random_ops import MAY_BE_RANDOM
from mo.measure.runtime import CannotRun, OutOfMemory, Values
from mo.measure.sample import Sample
from mo.verify.config import VerifyConfig
from mo.verify.judge import Fault, Finding, Judge
from mo.verify.model_pair import ModelPair, Scenario
from mo.verify.pairing import TensorPair
from mo.verify.pieces import Observation
from mo.verify.tolerances import QUANTIZED, quantizes

log = logging.getLogger("mo")

_WITH_OPTIMIZER = "with ONNX Runtime's optimizer on, as it is by default"
_DRIFT_MARGIN = 4  # the result may drift this many times as far as the source, since the two get different kernels


class AgreedRun(NamedTuple):
    """A sample, and the source's values of the outputs on which the models agreed with the optimizer off."""

    sample: Sample
    expected: Values

    @staticmethod
    def of(finding: Finding, outputs: Sequence[TensorPair]) -> AgreedRun:
        agreeing = [pair for pair in outputs if pair in finding.diffs and not finding.diffs[pair].wrong]
        expected = {pair.source: finding.expected[pair.source] for pair in agreeing if pair not in finding.tied}
        return AgreedRun(finding.scenario.sample, expected)


class DeployedCheck:
    """The source is loaded with the optimizer on only if the result fails or drifts."""

    def __init__(self, models: ModelPair, judge: Judge, config: VerifyConfig, result: Executable) -> None:
        self._models = models
        self._judge = judge
        self._config = config
        self._result = result.as_deployed()
        self._source = models.reference.as_deployed()

    def run(self, runs: Sequence[AgreedRun]) -> list[str]:
        """Return doubts, or raise Fault."""
        log.info("verifying: with ONNX Runtime's optimizer on")
        self._models.close()  # so that the memory need not hold these too; they are loaded again if they are needed
        with contextlib.closing(self._result), contextlib.closing(self._source):
            for sample, expected in runs:
                scenario = Scenario(sample, is_deployed=True, other_outputs=tuple(self._judge.comparator.other_outputs))
                try:
                    actual = self._outputs_of(self._result, sample)
                except OutOfMemory as refusal:
                    return [f"it was not run {_WITH_OPTIMIZER}: {refusal}"]
                except CannotRun as refusal:
                    return self._judge_refusal(scenario, refusal)
                if doubts := self._judge_outputs(scenario, expected, actual):
                    return doubts
        return []

    def _outputs_of(self, model: Executable, sample: Sample) -> Values:
        """Only a model with random ops is edited, so that they give constants."""
        if self._models.reference.model.op_types.isdisjoint(MAY_BE_RANDOM):
            return model.run(sample.feed)
        return model.trace(sample.feed, Instrumentation(distinct_random_outputs=self._models.shared_random_outputs))

    def _judge_refusal(self, scenario: Scenario, refusal: CannotRun) -> list[str]:
        try:
            self._outputs_of(self._source, scenario.sample)
        except CannotRun:
            return []
        if refusal.unsupported and self._config.may_lack_kernels:
            return [f"it cannot be run on the CPU {_WITH_OPTIMIZER}: {refusal}"]
        raise Fault(f"{_WITH_OPTIMIZER}, it cannot be run, although the source can: {refusal}", scenario)

    def _judge_outputs(self, scenario: Scenario, expected: Values, actual: Values) -> list[str]:
        comparator = self._judge.comparator
        diffs = comparator.diffs(self._models.outputs, expected, actual, scenario.is_extreme)
        drifting = [pair for pair, diff in diffs.items() if self._is_drift(pair, diff)]
        if not drifting:
            return []
        try:
            from_source = self._outputs_of(self._source, scenario.sample)
        except CannotRun as refusal:
            drift = f"{drifting[0].label} {diffs[drifting[0]].text}"
            return [f"{_WITH_OPTIMIZER}, {drift}; the source, which may drift too, cannot be run so: {refusal}"]
        in_source = comparator.diffs(drifting, expected, from_source, scenario.is_extreme)
        drifting = [pair for pair in drifting if not _drifts_alike(diffs[pair], in_source.get(pair, TensorDiff()))]
        drifting = self._judge.beyond_rounding(Observation(scenario, [], expected, actual, diffs), drifting)
        if drifting:
            pair = drifting[0]
            raise Fault(
                f"{_WITH_OPTIMIZER}, {pair.label} {diffs[pair].text}",
                scenario,
                comparator.tolerance(pair),
                some_tolerance_accepts=all(diffs[each].some_tolerance_accepts for each in drifting),
            )
        return []

    def _is_drift(self, pair: TensorPair, diff: TensorDiff) -> bool:
        """An optimized model cannot be cut at its ties, so a few values that fall the other way are let through."""
        tolerance = self._judge.comparator.tolerance(pair)
        if quantizes(self._models.reference.model):
            if diff.is_discrete and diff.largest <= 1:  # one quantization level
                return False
            tolerance = max(tolerance, QUANTIZED.tolerance)
        return diff.wrong > 0 and diff.relative > tolerance


def _drifts_alike(in_result: TensorDiff, in_source: TensorDiff) -> bool:
    return in_result.relative <= _DRIFT_MARGIN * in_source.relative
