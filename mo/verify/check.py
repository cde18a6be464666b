"""One result against its source: which scenarios are run, and in which order."""

from __future__ import annotations

import contextlib
import itertools
import logging
from collections.abc import Iterator
from pathlib import Path

from mo.measure.dataset import GeneratedDataset
from mo.measure.onnx_executables import OnnxExecutable
from mo.measure.runtime import CannotRun, Values
from mo.measure.sample import Sample
from mo.verify.config import VerifyConfig
from mo.verify.coverage import meet_obligations
from mo.verify.deployed import AgreedRun, DeployedCheck
from mo.verify.evidence import Evidence
from mo.verify.judge import Fault, Finding, Judge
from mo.verify.model_pair import ModelPair, ResultCannotRun, Scenario
from mo.verify.pairing import PairRole, TensorPair
from mo.verify.pieces import Observation, PiecewiseRun
from mo.verify.result_form import ResultForm
from mo.verify.samples import UserThenGenerated, with_user_samples

log = logging.getLogger("mo")

_MAX_FORCED_BRANCHES = 8
_MAX_ORDINARY_SAMPLES = 3  # that are kept, to force branches on
_MAX_AGREED_RUNS = 2  # whose outputs are kept, and which are repeated with the optimizer on


@contextlib.contextmanager
def checking(
    source: Path, config: VerifyConfig, form: ResultForm, avoids_int8_saturation: bool = False
) -> Iterator[Check]:
    """Open both models for a `Check`, and close them after it."""
    with contextlib.closing(form.executable) as result:
        try:
            if isinstance(result, OnnxExecutable):
                _ = result.model  # read it without loading it, since only instrumented copies are run
            else:
                result.load()
        except CannotRun as refusal:
            raise ResultCannotRun(str(refusal), refusal.unsupported) from refusal
        with contextlib.closing(ModelPair(source, config, result, avoids_int8_saturation)) as models:
            yield Check(models, config, form)


class Check:
    """Its methods raise Fault on a difference, ResultCannotRun if the result fails, and else CannotRun."""

    def __init__(self, models: ModelPair, config: VerifyConfig, form: ResultForm) -> None:
        self.judge = Judge(models, config, form.precision)
        self.evidence = Evidence(models)
        self._models = models
        self._config = config
        self._result = form.executable
        self._agreed_runs: list[AgreedRun] = []
        self._input_ranges = form.input_ranges
        self._ordinary_samples: list[Sample] = []  # the first few that are not extreme
        self._compares_inner_tensors = (
            models.can_cut and self.judge.compares_inner_tensors and bool(models.pairing.pairs)
        )
        self._is_first_run = True
        self._scenario_numbers = itertools.count(1)

    def run(self) -> Evidence:
        """Judge every sample, then further ones while they may add coverage, then what none of them reached."""
        generated = self._generated_dataset()
        dataset = with_user_samples(generated, self._config)
        for sample, expected in dataset.runs(self._run_source_on):
            self._judge_sample(sample, expected)
        further_runs = dataset.further_runs()
        while self.evidence.needs_more_samples and (run := next(further_runs, None)):
            self._judge_sample(*run)
        self.evidence.shortfalls = list(dataset.shortfalls)
        self.evidence.is_one_sample = isinstance(dataset, UserThenGenerated) and dataset.given_count == 1
        self._force_branches()
        # For a form that cannot be cut, or is in 16 bits, a check of the graph behind it meets the obligations.
        if (search := generated.search) and self._models.can_cut and not self._config.has_reduced_precision:
            log.info("verifying: meeting coverage obligations")
            self.evidence.upper_bounds = search.unreached_upper_bounds()
            meet_obligations(self.judge, self.evidence, search.on_demand(), self._config)
        return self.evidence

    def run_as_deployed(self) -> list[str]:
        """Repeat the first samples with ONNX Runtime's optimizer on, and return any doubts."""
        if not isinstance(self._result, OnnxExecutable) or self._models.unrunnable:
            return []
        return DeployedCheck(self._models, self.judge, self._config, self._result).run(self._agreed_runs)

    def repeat(self, scenario: Scenario) -> None:
        """Judge the scenario in which another compile of the same source went wrong. Blame uses this."""
        self.judge.comparator.other_outputs = scenario.other_outputs
        if scenario.is_costly:
            self.judge.require_agreement(scenario, self._models.run_source(scenario))
            return
        if scenario.is_deployed:
            self._agreed_runs = [AgreedRun.of(self._judge(scenario, self._run_source(scenario)), self._models.outputs)]
            self.run_as_deployed()
            return
        if scenario.has_random_layer_outputs:
            self.run()  # this compile has other layers, whose random values alone may well miss the same fault
        else:
            self._judge(scenario, self._run_source(scenario))

    def _generated_dataset(self) -> GeneratedDataset:
        config, models = self._config, self._models
        accepts_16_bits = config.tolerance is not None and models.has_16_bit_floats
        fits_fp16 = self.judge.comparator.coarsest.has_sixteen_bits or accepts_16_bits
        return GeneratedDataset(
            config.model,
            models.reference.adapter,
            self._input_ranges,
            config.boundary_values,
            fits_fp16,
            config.tests_facts,
        )

    def _run_source_on(self, feed: Values) -> Values:
        return self._run_source(Scenario(Sample("", feed)))

    def _run_source(self, scenario: Scenario) -> Values:
        """It includes the inner tensors if those are likely to be needed, which saves running both models again."""
        pairs: list[TensorPair] = []
        if self._compares_inner_tensors and (self._is_first_run or self.judge.has_needed_pieces):
            pairs = self.judge.pieces.pairs_to_compare(scenario)
        self._is_first_run = False
        return self._models.run_source(scenario, pairs)

    def _judge_sample(self, sample: Sample, expected: Values) -> None:
        is_first_ordinary = not sample.is_extreme and not self._ordinary_samples
        if not sample.is_extreme and len(self._ordinary_samples) < _MAX_ORDINARY_SAMPLES:
            self._ordinary_samples.append(sample)
        other_outputs = tuple(run.expected for run in self._agreed_runs)
        self.judge.comparator.other_outputs = other_outputs
        finding = self._judge(Scenario(sample, other_outputs=other_outputs), expected)
        if not sample.is_extreme and len(self._agreed_runs) < _MAX_AGREED_RUNS:
            self._agreed_runs.append(AgreedRun.of(finding, self._models.outputs))
        if self._compares_inner_tensors and is_first_ordinary:
            self._check_inner_tensors(finding)

    def _judge(self, scenario: Scenario, expected: Values) -> Finding:
        log.info("verifying: set %d of inputs", next(self._scenario_numbers))
        finding = self.judge.judge(scenario, expected)
        self.evidence.add(finding)
        return finding

    def _judge_if_it_runs(self, scenario: Scenario) -> None:
        """For a scenario that no real input may bring about, and that either model may therefore refuse."""
        with contextlib.suppress(CannotRun):
            self._judge(scenario, self._run_source(scenario))

    def _check_inner_tensors(self, finding: Finding) -> None:
        """Compare the inner tensors too, and then judge both models with random values for the layers' outputs."""
        pieces, comparator = self.judge.pieces, self.judge.comparator
        log.info("verifying: comparing inner tensors")
        try:
            whole = finding.whole or pieces.observe(finding.scenario, finding.expected, finding.actual)
        except CannotRun:
            return
        mismatches = [
            pair for pair, diff in whole.diffs.items() if diff.wrong and diff.relative > comparator.tolerance(pair) / 2
        ]
        diffs = whole.diffs
        if mismatches or self._config.has_reduced_precision:
            piecewise = finding.piecewise or pieces.check(whole)
            if piecewise and piecewise.is_conclusive:
                diffs = piecewise.diffs
                self._record_pieces(piecewise, mismatches)
        agreeing = [pair for pair in whole.pairs if pair in diffs and not diffs[pair].wrong]
        self.evidence.has_inner_agreement |= any(pair.data.producer for pair in agreeing)
        self._check_with_random_layer_outputs(whole, agreeing)

    def _check_with_random_layer_outputs(self, whole: Observation, agreeing: list[TensorPair]) -> None:
        pieces = self.judge.pieces
        scenario = pieces.with_random_layer_outputs(whole, agreeing)
        if scenario is None:
            return
        try:
            self._judge_if_it_runs(scenario)
        except Fault:
            # Looking for merged layers takes another run, so only a compile that seems to differ pays for it.
            merged = pieces.computed_twice(whole.scenario, scenario.overrides)
            if not merged:
                raise
            self._check_with_random_layer_outputs(whole, [pair for pair in agreeing if pair not in merged])

    def _record_pieces(self, piecewise: PiecewiseRun, mismatches: list[TensorPair]) -> None:
        """Note the pieces that differ although the outputs agree, and the error that each layer adds."""
        if not self.evidence.has_lost_ordinary_samples:
            suspects = [pair for pair in piecewise.differing if pair in mismatches and pair.has_same_name]
            hidden = self.judge.beyond_rounding(piecewise, suspects)
            self.evidence.hidden_mismatches = [(pair, piecewise.diffs[pair]) for pair in hidden]
        if self._config.has_reduced_precision:
            self.evidence.layer_errors = {
                pair.source: diff.relative
                for pair, diff in piecewise.diffs.items()
                if pair.role is PairRole.AFTER_LAYER and diff.relative
            }

    def _force_branches(self) -> None:
        """Run the branches that no sample led to, by forcing the conditions in both models."""
        for body in self.evidence.unreached[: 2 * _MAX_FORCED_BRANCHES]:  # most are listed once for each model
            if not body.conditions or not self._models.shared_conditions.issuperset(dict(body.conditions)):
                continue
            for sample in self._ordinary_samples:
                if body in self.evidence.unreached:
                    self._judge_if_it_runs(Scenario(sample, body.conditions, remark=f", forced into {body.label}"))
