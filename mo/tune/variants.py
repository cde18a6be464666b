"""The model with some of the tunable transforms applied: building it, and timing it against another."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mo.errors import MoError
from mo.export.opset_conversion import lower_to_opset, require_opset
from mo.graph.copying import copied
from mo.measure.executable import Executable
from mo.measure.onnx_executables import FileExecutable, temporary_onnx
from mo.measure.runtime import CannotRun, Values
from mo.measure.timing import Comparison, Workload, comparisons
from mo.transform import Context, Transform
from mo.transform.plan import Plan
from mo.transform.runner import run_plan
from mo.transform.sites import Choices, TunableSites
from mo.tune.search import OutOfTime, Trials

log = logging.getLogger("mo")

_MOST_LOADS = 4  # in one trial
_MOST_LOADS_TO_CONFIRM = 8
# The share of the budget for the search, with fixed shapes and with open dims. The rest is for confirming.
_SHARE_FOR_SEARCH, _SHARE_WITH_ENDS = 0.8, 0.55
_FILES_KEPT = 2  # the two that are being compared
_BAR_WIDTH = 20


class Variants(Trials):
    """Set `feeds` before anything is timed, and `close` it at the end."""

    def __init__(self, context: Context, tunables: Sequence[Transform]) -> None:
        self.feeds: Sequence[Values] = ()  # the usual sizes, and then the ends of the ranges
        self.trial_count = 0
        self._context, self._tunables = context, tunables
        self._start = time.monotonic()
        self._rewritten: dict[str, Mapping[str, Sequence[str]]] = {}
        self._files: dict[str, tuple[Path, contextlib.ExitStack]] = {}

    def applied(self, choices: Choices) -> Context:
        """A copy of the model, with the transforms applied as the compile itself will apply them."""
        context = self._context
        model, _ = copied(context.model)
        trial = Context(model, context.options, context.target, interface=context.interface)
        trial.sites = TunableSites(choices, is_decided=True)
        trial.skipped_steps = context.skipped_steps
        self._run(self._tunables, trial)
        self._rewritten[_key(choices)] = {name: sites for name, sites in trial.sites.rewritten.items() if sites}
        return trial

    def rewritten(self, choices: Choices) -> Mapping[str, Sequence[str]]:
        if _key(choices) not in self._rewritten:
            self.applied(choices)
        return self._rewritten[_key(choices)]

    def executable(self, choices: Choices) -> Executable:
        """CannotRun if it has no form at the opset that is written."""
        key = _key(choices)
        self._files[key] = self._files.pop(key) if key in self._files else self._written(choices)  # now the newest
        while len(self._files) > _FILES_KEPT:
            _, files = self._files.pop(next(iter(self._files)))
            files.close()
        path, _ = self._files[key]
        return FileExecutable(path, self._context.model.definitions).for_timing(self._context.options.threads)

    def compare(self, baseline: Choices, candidate: Choices) -> Comparison | None:
        if self.budget_spent() > (_SHARE_WITH_ENDS if len(self.feeds) > 1 else _SHARE_FOR_SEARCH):
            raise OutOfTime
        self.trial_count += 1
        try:
            found = self._timed(baseline, candidate, self.feeds[0], _MOST_LOADS, _settles_gain)
        except CannotRun as refusal:
            self._report_refusal(baseline, candidate, refusal)
            return None
        log.debug("tuning: the ratio is %.3f ± %.3f", found.ratio, found.noise)
        return found

    def loses_at_an_end(self, candidate: Choices) -> bool:
        try:
            ends = self.feeds[1:]
            return any(self._timed({}, candidate, feed, _MOST_LOADS, _settles_loss).is_slower for feed in ends)
        except CannotRun as refusal:
            self._report_refusal({}, candidate, refusal)
            return True

    def confirm(self, candidate: Choices) -> Comparison:
        def is_settled(found: Comparison, loads: int) -> bool:
            return found.is_clear or (loads >= _MOST_LOADS and (found.is_faster or found.ratio >= 1))

        return self._timed({}, candidate, self.feeds[0], _MOST_LOADS_TO_CONFIRM, is_settled)

    def budget_spent(self) -> float:
        return (time.monotonic() - self._start) / self._context.options.tune_budget

    def announce(self, fraction_done: float, activity: str) -> None:
        bar = "#" * int(_BAR_WIDTH * min(max(fraction_done, self.budget_spent()), 1))
        log.debug("tuning [%-*s] %s", _BAR_WIDTH, bar, activity, extra={"is_stage": True})

    def close(self) -> None:
        for _, files in self._files.values():
            files.close()
        self._files.clear()

    def _run(self, transforms: Sequence[Transform], trial: Context) -> None:
        assert self._context.plan is not None
        cleanup = self._context.plan.cleanup["back"]
        plan = Plan({"front": [], "middle": [], "back": transforms}, {"front": [], "middle": [], "back": cleanup})
        run_plan(plan, trial)

    def _written(self, choices: Choices) -> tuple[Path, contextlib.ExitStack]:
        trial = self.applied(choices)
        try:
            self._run([lower_to_opset, require_opset], trial)
        except MoError as error:
            raise CannotRun.because_of(error) from error
        files = contextlib.ExitStack()
        return files.enter_context(temporary_onnx(trial.model, trial.options.opset)), files

    def _timed(
        self,
        baseline: Choices,
        candidate: Choices,
        feed: Values,
        most_loads: int,
        is_settled: Callable[[Comparison, int], bool],
    ) -> Comparison:
        workloads = [Workload(self.executable(choices), [feed]) for choices in (baseline, candidate)]
        estimates = comparisons(*workloads)
        for loads in range(1, most_loads + 1):
            found = next(estimates)
            if is_settled(found, loads) or (loads > 1 and self.budget_spent() > 1):
                break
        return found

    def _report_refusal(self, baseline: Choices, candidate: Choices, refusal: CannotRun) -> None:
        """A bundled rule may well need a newer opset or kernel. The author of any other wants to know."""
        added = [each for each in self._tunables if each.name in candidate and each.name not in baseline]
        if len(added) == 1 and not added[0].is_bundled:
            self._context.warn(f"--tune left out '{added[0].name}', as the model does not run with it: {refusal}")
        else:
            log.debug("tuning: it does not run: %s", refusal)


def _key(choices: Choices) -> str:
    return repr(sorted((name, sorted(groups)) for name, groups in choices.items()))


def _settles_gain(found: Comparison, loads: int) -> bool:
    """A gain must show on two loads, and more are spent only while there may be one."""
    if found.is_clear or (found.is_faster and loads > 1):
        return True
    return found.ratio > 1 - found.noise * (loads - 1) / _MOST_LOADS


def _settles_loss(found: Comparison, loads: int) -> bool:
    return found.is_clear or found.ratio <= 1 or (found.is_slower and loads > 1)
