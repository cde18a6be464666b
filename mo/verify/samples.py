"""The inputs of a check: the user's samples, generated ones, or both."""

from __future__ import annotations

from dataclasses import replace

from mo.measure.dataset import Dataset, FixedDataset, Run, Runs
from mo.measure.runtime import CannotRun
from mo.measure.sample import describe
from mo.measure.samples.reading import read_samples
from mo.verify.config import VerifyConfig


class UserThenGenerated(Dataset):
    """The samples of --verify_inputs, and then generated ones, for the sizes and values that those lack.

    The user's samples show what real inputs are like. So beside them every generated sample counts as extreme: it may
    show a fault, but it is no cause for doubt if the source overflows or is ill-conditioned on it.
    """

    def __init__(self, given: Dataset, generated: Dataset | None) -> None:
        self._given = given
        self._generated = generated
        self._shortfalls: list[str] = []
        self.given_count = 0

    def runs(self, run: Run) -> Runs:
        for sample, outputs in self._given.runs(run):
            self.given_count += 1
            yield replace(sample, label=f"{describe(sample.feed)}, from {sample.label}"), outputs
        if self._generated is None:
            return
        try:
            yield from _as_extreme(self._generated.runs(run))
        except CannotRun as refusal:
            self._generated = None
            self._shortfalls.append(f"only your own inputs were used, as generated ones could not be: {refusal}")

    def further_runs(self) -> Runs:
        return _as_extreme(self._generated.further_runs()) if self._generated else iter(())

    @property
    def shortfalls(self) -> list[str]:
        return self._shortfalls


def with_user_samples(generated: Dataset, config: VerifyConfig) -> Dataset:
    """What the flags ask a check to run on."""
    if config.samples is None:
        return generated
    given = FixedDataset(read_samples(config.samples, config.model.graph), "--verify_inputs")
    return UserThenGenerated(given, generated if config.generates_inputs else None)


def _as_extreme(runs: Runs) -> Runs:
    return ((replace(sample, is_extreme=True), outputs) for sample, outputs in runs)
