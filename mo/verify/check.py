"""Check results against one source. Only one of the two models is ever loaded."""

from __future__ import annotations

import contextlib
import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx

from mo.back.onnx.protos import model_skeleton
from mo.errors import MoError, UsageError
from mo.ops.families import generators
from mo.run import CannotRun, Values
from mo.run.difference import Gap, has_substance, measure, measure_inner
from mo.run.samples import read_samples
from mo.verify.candidate import Candidate
from mo.verify.inputs import Trial, TrialSearch, describe
from mo.verify.instruments import Instruments, is_random, layers_in_fp16, overflow_key, probe_key
from mo.verify.outline import Outline
from mo.verify.reference import Reference
from mo.verify.subjects import Subject
from mo.verify.tolerances import FULL, precision_of

log = logging.getLogger("mo")
_SECOND_OPINIONS = 8  # each has about an even chance to break a tie the other way


@dataclass
class Comparison:
    """One subject against the source, on every trial."""

    fault: str = ""
    failing: Trial | None = None
    proven: dict[str, float] = field(default_factory=dict)  # the outputs shown to agree, and their largest difference
    unstable: set[str] = field(default_factory=set)  # those that differ, but no more than rounding explains
    blocked: dict[str, str] = field(default_factory=dict)
    overflowing: list[str] = field(default_factory=list)  # the tensors that --precision fp16 cannot hold


class Check:
    """Making one runs the source, on inputs that suit `subject`. CannotRun if that is impossible."""

    def __init__(self, source: Path | onnx.ModelProto, candidate: Candidate, subject: Subject) -> None:
        self._source, self.candidate, model = source, candidate, candidate.model
        self._retyped, self._new_outputs = candidate.retyped_ports, candidate.differences.new_outputs
        self._precision = precision_of(model.graph, subject.precision)
        self.tolerance = self._precision.tolerance if candidate.tolerance is None else candidate.tolerance
        self._outputs = {output.name: output for output in model.graph.outputs if output.name not in self._new_outputs}
        # A user who widens the tolerance has judged the outputs, and inner tensors would overrule that.
        self._judges_probes = self.tolerance <= self._precision.tolerance
        self._noise: dict[tuple[Trial, str], list[Gap]] = {}
        given = read_samples(candidate.samples, model.graph) if candidate.samples else None
        self.instruments = Instruments(model.definitions, self._distinct_draws(), probes=True)
        log.info("verifying: running the source")
        with contextlib.closing(Reference(source, candidate, self.instruments)) as reference:
            self.blocked = reference.blocked
            if given is None:
                is_reduced = self._precision != FULL
                search = TrialSearch(reference.expected, reference.spread, model, subject.limits, is_reduced, source)
                self.expected = dict(search.planned())
                further = search.further()
                while (gaps := self._uncovered()) and (found := next(further, None)):
                    self.expected[found[0]] = found[1]
                    if self._uncovered() == gaps:
                        del self.expected[found[0]]
            else:
                self.expected = dict([_given_trial(reference, sample.feed, sample.label) for sample in given])
        self.trials = list(self.expected)

    def one_sided_ifs(self) -> list[str]:
        results = list(self.expected.values())
        keys = {op.name: probe_key("If", op.inputs[0].name) for op in self.candidate.model.graph.ops if op.type == "If"}
        return [
            name
            for name, key in keys.items()
            if key in results[0] and len({bool(np.all(each[key])) for each in results}) == 1
        ]

    def _uncovered(self) -> list[str]:
        """The outputs that prove nothing so far, and the Ifs that have a branch not yet taken."""
        results = list(self.expected.values())
        names = [name for name, x in self._outputs.items() if name in results[0] and 0 not in (x.data.shape or ())]
        return [name for name in names if not any(has_substance(each[name]) for each in results)] + self.one_sided_ifs()

    def compare(self, subject: Subject, trials: list[Trial] | None = None) -> Comparison:
        """CannotRun if the subject cannot be loaded or run."""
        trials, gaps = trials or self.trials, []
        watched = layers_in_fp16(self.candidate.model.graph) if self.candidate.is_cast_to_fp16 else []
        with subject.start(replace(self.instruments, watched=watched)) as running:
            found = Comparison(blocked=self.blocked | running.blocked)
            for trial in trials:
                try:
                    got = running.run(self._within_source_types(trial.feed))
                except CannotRun as refusal:
                    raise CannotRun(f"on {trial.label}: {refusal}", refusal.unsupported) from refusal
                if missing := [name for name in self._outputs if name not in got and name not in found.blocked]:
                    return Comparison(f"output '{missing[0]}' is missing", trial)
                gaps.append(self._gaps(got, trial))
                found.overflowing += [name for name in watched if np.any(got.get(overflow_key(name), 0))]
        for trial, by_key in zip(trials, gaps, strict=True):
            suspects = {key: gap for key, gap in by_key.items() if gap.wrong}
            for key in self._beyond_rounding(trial, suspects):
                return Comparison(f"{f'output {key!r}' if key in self._outputs else key} {suspects[key].text}", trial)
            for name in by_key.keys() & self._outputs.keys():
                gap, always_empty = by_key[name], 0 in (self._outputs[name].data.shape or ())
                if gap.wrong and not trial.is_extreme:
                    found.unstable.add(name)
                if 2 * gap.wrong <= gap.total and (always_empty or has_substance(self.expected[trial][name])):
                    found.proven[name] = max(found.proven.get(name, 0), 0 if trial.is_extreme else gap.largest)
        return found

    def _within_source_types(self, feed: Values) -> Values:
        retyped = feed.keys() & self._retyped.keys()
        return feed | {name: feed[name].astype(self._retyped[name].numpy).astype(feed[name].dtype) for name in retyped}

    def _gaps(self, got: Values, trial: Trial) -> dict[str, Gap]:
        gaps = {}
        for key, wanted in self.expected[trial].items():
            if key in self._outputs and key in got:
                with np.errstate(over="ignore"):  # narrowing has been reported
                    wanted = wanted.astype(got[key].dtype) if key in self._retyped else wanted
                gaps[key] = measure(got[key], wanted, self.tolerance, only_finite=trial.is_extreme)
            elif key in got and self._judges_probes and key not in self._new_outputs:
                gaps[key] = measure_inner(got[key], wanted, self.tolerance)
        return gaps

    def _beyond_rounding(self, trial: Trial, suspects: dict[str, Gap]) -> list[str]:
        """Those that differ by more than the source does from itself when its rounding is disturbed.

        This is what tells a fault from a tie in ArgMax, a value at a threshold, or an ill-conditioned sum.
        """

        def unexplained() -> list[str]:
            noise = {key: self._noise.get((trial, key), []) for key in suspects}
            return [key for key, gap in suspects.items() if not any(map(gap.is_within, noise[key]))]

        was_asked = any((trial, key) in self._noise for key in suspects)
        if not suspects or was_asked or self.tolerance < self._precision.tolerance:
            return unexplained()
        log.info("verifying: measuring how far rounding moves the source")
        instruments = replace(self.instruments, jitter=self._precision.jitter)
        with (
            contextlib.suppress(CannotRun),
            contextlib.closing(Reference(self._source, self.candidate, instruments)) as reference,
        ):
            for _ in range(_SECOND_OPINIONS):
                for key, gap in self._gaps(reference.expected(trial.feed), trial).items():
                    self._noise.setdefault((trial, key), []).append(gap)
                if not unexplained():
                    break
        return unexplained()

    def _distinct_draws(self) -> set[str]:
        model = self.candidate.model
        if not any(map(generators.is_random, model.graph.walk())):
            return set()
        try:
            outlines = Outline.of(self._source), Outline(model_skeleton(model, self.candidate.opset)[0])
        except MoError:
            return set()
        before, after = (Counter(node.output[0] for node in x.nodes() if is_random(node)) for x in outlines)
        return {name for name in before if before[name] == after[name] == 1}


def _given_trial(reference: Reference, feed: Values, path: str) -> tuple[Trial, Values]:
    try:
        return Trial(feed, f"{describe(feed)}, from {path}"), reference.expected(feed)
    except CannotRun as refusal:
        if refusal.unsupported:
            raise
        raise UsageError(f"--verify_inputs: the source does not accept the arrays in '{path}': {refusal}") from None
