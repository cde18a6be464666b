"""One result against its source: which scenarios are run, and in which order."""

from __future__ import annotations

import contextlib
import itertools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from mo.measure.dataset import Dataset, FixedDataset, GeneratedDataset
from mo.measure.onnx_executables import OnnxExecutable
from mo.measure.runtime import CannotRun, Values
from mo.measure.sample import Sample, describe
from mo.measure.samples.reading import read_samples
from mo.verify.config import VerifyConfig
from mo.verify.evidence import Evidence
from mo.verify.judge import Finding, Judge
from mo.verify.model_pair import ModelPair, ResultCannotRun, Scenario
from mo.verify.pairing import Role
from mo.verify.result_form import ResultForm

log = logging.getLogger("mo")

_MOST_FORCED_BRANCHES = 8
_KEPT_TRIALS = 3  # on which to try a forced branch


@contextlib.contextmanager
def checking(
    source: Path, candidate: VerifyConfig, subject: ResultForm, avoids_int8_saturation: bool = False
) -> Iterator[Check]:
    with contextlib.closing(subject.executable) as result:
        try:
            if isinstance(result, OnnxExecutable):
                _ = result.model  # only instrumented copies of it are loaded
            else:
                result.load()
        except CannotRun as refusal:
            raise ResultCannotRun(str(refusal), refusal.unsupported) from refusal
        with contextlib.closing(ModelPair(source, candidate, result, avoids_int8_saturation)) as bench:
            yield Check(bench, candidate, subject)


class Check:
    """Its methods raise Fault on a difference, ResultRefuses if the result cannot be run, and else CannotRun."""

    def __init__(self, bench: ModelPair, candidate: VerifyConfig, subject: ResultForm) -> None:
        self._bench, self._candidate, self._limits = bench, candidate, subject.input_ranges
        self.judge = Judge(bench, candidate, subject.precision)
        self.evidence = Evidence(bench)
        self._ordinary: list[Sample] = []
        self._can_look_inside = bench.can_cut and self.judge.looks_inside and bool(bench.pairing.pairs)
        self._is_first_run, self._numbers = True, itertools.count(1)

    def run(self) -> Evidence:
        dataset = self._dataset()
        self._try_each(dataset.runs(self._run_source))
        further = dataset.further_runs()
        while self.evidence.is_wanting and (found := next(further, None)):
            self._try_each([found])
        self.evidence.shortfalls = dataset.shortfalls
        self.evidence.is_one_sample = self._candidate.samples is not None and len(self.evidence.inputs) == 1
        self._force_branches()
        return self.evidence

    def _dataset(self) -> Dataset:
        config, bench = self._candidate, self._bench
        if config.samples is not None:
            return FixedDataset(read_samples(config.samples, bench.graph), "--verify_inputs")
        fits_fp16 = self.judge.comparison.coarsest.has_sixteen_bits
        return GeneratedDataset(config.model, bench.reference.adapter, self._limits, config.boundary_values, fits_fp16)

    def repeat(self, scenario: Scenario) -> None:
        """Try just the scenario in which another result went wrong."""
        if scenario.is_disturbed and self._can_look_inside:
            self._look_inside(self._try(Scenario(scenario.trial), self._run_source(scenario.trial.feed)))
        elif scenario.is_disturbed:
            self._try(Scenario(scenario.trial), self._run_source(scenario.trial.feed))
        else:
            self._try(scenario, self._wanted(scenario))

    def _run_source(self, feed: Values) -> Values:
        return self._wanted(Scenario(Sample("", feed)))

    def _wanted(self, scenario: Scenario) -> Values:
        """With the inner tensors, if those are likely to be asked for, which saves running both models again."""
        is_likely, self._is_first_run = self._is_first_run or self.judge.needs_pieces, False
        pairs = self.judge.pieces.chosen(scenario) if is_likely and self._can_look_inside else ()
        return self._bench.run_source(scenario, pairs)

    def _try_each(self, trials: Iterable[tuple[Sample, Values]]) -> None:
        for trial, wanted in trials:
            if self._candidate.samples is not None:  # the label of a generated sample has its shapes already
                trial = replace(trial, label=f"{describe(trial.feed)}, from {trial.label}")
            if not trial.is_extreme and len(self._ordinary) < _KEPT_TRIALS:
                self._ordinary.append(trial)
            finding = self._try(Scenario(trial), wanted)
            if self._can_look_inside and self._ordinary[:1] == [trial]:
                self._look_inside(finding)

    def _try(self, scenario: Scenario, wanted: Values) -> Finding:
        log.info("verifying: set %d of inputs", next(self._numbers))
        self.evidence.add(finding := self.judge.judge(scenario, wanted))
        return finding

    def _look_inside(self, finding: Finding) -> None:
        """Compare the inner tensors too, and then give the pieces between the layers values of their own."""
        judge, pieces = self.judge, self.judge.pieces
        log.info("verifying: comparing inner tensors")
        try:
            seen = whole = finding.whole or pieces.observe(finding.scenario, finding.wanted, finding.got)
        except CannotRun:
            return
        strays = [x for x, gap in whole.gaps.items() if gap.wrong and gap.relative > judge.comparison.tolerance(x) / 2]
        if (
            (strays or self._candidate.has_reduced_precision)
            and (cut := finding.cut or pieces.check(whole))
            and cut.is_settled
        ):
            seen, errors = cut, {x: gap.relative for x, gap in cut.gaps.items() if x.role is Role.LAYER}
            if not self.evidence.overflowing:
                absorbed = judge.beyond_rounding(
                    cut, [pair for pair in cut.differing if pair in strays and pair.is_namesake]
                )
                self.evidence.absorbed = [(pair, cut.gaps[pair]) for pair in absorbed]
            if self._candidate.has_reduced_precision:
                self.evidence.layer_errors = {pair.source: error for pair, error in errors.items() if error}
        agreeing = [pair for pair in whole.pairs if pair in seen.gaps and not seen.gaps[pair].wrong]
        self.evidence.has_inner_agreement |= any(pair.data.producer for pair in agreeing)
        if scenario := pieces.disturbed(whole, agreeing):
            self._try_if_it_runs(scenario)

    def _force_branches(self) -> None:
        """Run the branches that no inputs led to, by overruling the conditions in both models."""
        for body in self.evidence.unreached[: 2 * _MOST_FORCED_BRANCHES]:  # most are in both models
            can_force = body.branches and self._bench.shared_conditions.issuperset(dict(body.branches))
            for trial in self._ordinary if can_force else ():
                if body in self.evidence.unreached:
                    self._try_if_it_runs(Scenario(trial, body.branches, remark=f", forced into {body.label}"))

    def _try_if_it_runs(self, scenario: Scenario) -> None:
        """Neither model owes it to take what no inputs would bring."""
        with contextlib.suppress(CannotRun):
            self._try(scenario, self._wanted(scenario))
