"""Which combinations of rewrites to try. It is a greedy search, in which each trial is against the best so far.

The runtime fuses across a rewrite's edges and keeps one layout through many ops, so a site cannot be timed alone. Every
trial is of the whole model, and there is time for some tens of them. So the search goes from coarse to fine:

1. each transform at all of its sites;
2. those that did not gain alone, together and in pairs;
3. each one that was kept, taken out again, which also measures its gain;
4. halves and then quarters of each transform's groups of like sites.

That is all at the usual sizes. The outcome is then checked at the ends of the open dims, and confirmed.
"""

from __future__ import annotations

import abc
import itertools
from collections.abc import Iterable, Mapping, Sequence

from mo.measure.timing import Comparison
from mo.transform.sites import Choices
from mo.tune.result import Decision

_PROMISING = 0.997  # a ratio below this may be a gain that the noise hides
_HALVINGS = 2
_BUDGET_FOR_SPLITTING = 0.5  # it seldom gains much, so it stops once this share is spent
_EVERYWHERE: frozenset[str] = frozenset()


class OutOfTime(Exception):
    """The budget allows no further trial."""


class Trials(abc.ABC):
    """What the search needs of a model."""

    @abc.abstractmethod
    def rewritten(self, choices: Choices) -> Mapping[str, Sequence[str]]:
        """For each transform that would change the graph, the group of each site at which it would."""

    @abc.abstractmethod
    def compare(self, baseline: Choices, candidate: Choices) -> Comparison | None:
        """At the usual sizes. None if the candidate cannot be run. OutOfTime if the budget is spent."""

    @abc.abstractmethod
    def loses_at_an_end(self, candidate: Choices) -> bool:
        """Whether it is slower than the untuned model at the smallest or the largest sizes."""

    @abc.abstractmethod
    def confirm(self, candidate: Choices) -> Comparison:
        """Against the untuned model, with fresh timings, whatever is left of the budget."""

    @abc.abstractmethod
    def budget_spent(self) -> float:
        """As a share of the whole. `compare` stops short of 1, to leave time for the last checks."""

    def announce(self, fraction_done: float, activity: str) -> None:  # noqa: B027 - it need not show progress
        """For the progress bar."""


def search(trials: Trials, names: Sequence[str]) -> Decision:
    """`names` are those of the tunable transforms, in the order that they run."""
    state = _Search(trials, names)
    is_complete = True
    try:
        state.add_each()
        state.add_combinations()
        state.take_out_each()
        state.split_each()
    except OutOfTime:
        is_complete = False
    state.take_out_losers_at_the_ends()
    if state.best:
        # The best of many noisy trials is apt to be a lucky one, so the earlier timings are no proof.
        trials.announce(1, "confirming")
        overall = trials.confirm(state.best)
        if overall.is_faster:
            ratios = {name: ratio for name, ratio in state.ratios.items() if name in state.best}
            if len(state.best) == 1:
                ratios = dict.fromkeys(state.best, overall.ratio)
            return Decision(state.best, ratios, overall.ratio, overall.noise, is_complete)
    return Decision(is_complete=is_complete)


class _Search:
    def __init__(self, trials: Trials, names: Sequence[str]) -> None:
        self.best: Choices = {}
        self.ratios: dict[str, float] = {}  # of each transform that is kept: the time with it over the time without
        self._trials, self._names = trials, names
        self._alone: dict[str, float] = {}  # the ratio of each transform when it was last added alone
        self._known: dict[tuple[str, str], Comparison | None] = {}
        self._fraction_done = 0.0

    def add_each(self) -> None:
        """Those with the most sites come first, in case the time runs out."""
        site_counts = {name: len(self._trials.rewritten({name: _EVERYWHERE}).get(name, ())) for name in self._names}
        for index, name in enumerate(sorted(self._names, key=lambda name: -site_counts[name])):
            self._fraction_done = 0.3 * index / len(self._names)
            self._add([name])

    def add_combinations(self) -> None:
        """Small gains may add up to a measurable one, and one rewrite may pay only once another has been made."""
        self._fraction_done = 0.3
        self._add([name for name in self._left_out() if self._alone.get(name, 1) < _PROMISING])
        self._add(self._left_out())
        for name in self._left_out():  # what was kept after its first trial may have changed its effect
            self._add([name])
        self._fraction_done = 0.4
        pairs = itertools.combinations(self._left_out(), 2)
        for pair in sorted(pairs, key=lambda pair: sum(self._alone.get(name, 1) for name in pair)):
            if self.best.keys().isdisjoint(pair) and self._are_both_applied(pair):
                self._add(pair)

    def take_out_each(self) -> None:
        self._fraction_done = 0.55
        for name in list(self.best):
            without = self._effective({other: sites for other, sites in self.best.items() if other != name})
            if name not in self.best or (found := self._compare(without, self.best, f"without {name}")) is None:
                continue
            if found.ratio < _PROMISING:
                self.ratios[name] = found.ratio
            else:
                self.best = without

    def split_each(self) -> None:
        """Groups are in the graph's order, so that a half is of tensors that are alike in size."""
        parts = [(name, self._groups_of(name)) for name in self._names]
        for halving in range(_HALVINGS):
            halves = [(name, half) for name, groups in parts for half in _halves(groups)]
            parts = []
            for index, (name, half) in enumerate(halves):
                if self._trials.budget_spent() > _BUDGET_FOR_SPLITTING:
                    return
                self._fraction_done = 0.65 + 0.35 * (halving + index / len(halves)) / _HALVINGS
                found = self._toggle(name, half)
                if found is not None and (found.is_faster or found.is_slower):  # else no part of it matters
                    parts.append((name, half))

    def take_out_losers_at_the_ends(self) -> None:
        """If the best loses at an end, it is built up again from the transforms that do not, the most gainful first."""
        if not self.best or not self._trials.loses_at_an_end(self.best):
            return
        losing, self.best = self.best, {}
        for name in sorted(losing, key=lambda name: self.ratios.get(name, 1)):
            candidate = self._effective({**self.best, name: losing[name]})
            if candidate in (losing, self.best) or self._trials.budget_spent() > 1:
                continue
            if not self._trials.loses_at_an_end(candidate):
                self.best = candidate

    def _left_out(self) -> list[str]:
        return [name for name in self._names if name not in self.best]

    def _with(self, names: Iterable[str]) -> Choices:
        return {**self.best, **dict.fromkeys(names, _EVERYWHERE)}

    def _are_both_applied(self, pair: tuple[str, str]) -> bool:
        if not any(name in self._alone for name in pair):  # neither matches, so neither can make a site for the other
            return False
        return self._trials.rewritten(self._with(pair)).keys() >= set(pair)

    def _groups_of(self, name: str) -> list[str]:
        return list(dict.fromkeys(self._trials.rewritten(self._with([name])).get(name, ())))

    def _add(self, names: Sequence[str]) -> None:
        found = self._try(self._with(names), " + ".join(names))
        if found is not None and len(names) == 1:
            self._alone[names[0]] = found.ratio
            if names[0] in self.best:
                self.ratios[names[0]] = found.ratio

    def _toggle(self, name: str, groups: Sequence[str]) -> Comparison | None:
        """Try the transform at these groups if it leaves them alone, and else without them."""
        left_alone = self.best.get(name, frozenset(self._groups_of(name)))
        left_alone = left_alone.difference(groups) if left_alone.issuperset(groups) else left_alone.union(groups)
        earlier_best = self.best
        found = self._try({**self.best, name: left_alone}, f"{name} at some of its sites")
        if found is not None and self.best is not earlier_best:
            self.ratios[name] = found.ratio * (self.ratios.get(name, 1) if name in earlier_best else 1)
        return found

    def _try(self, choices: Choices, activity: str) -> Comparison | None:
        """Time it against the best so far, and keep it if it gains."""
        candidate = self._effective(choices)
        found = self._compare(self.best, candidate, activity)
        if found is not None and found.is_faster:
            self.best = candidate
        return found

    def _effective(self, choices: Choices) -> Choices:
        """Without the transforms that would change nothing, which must not come to life in a later trial."""
        return {name: choices[name] for name in self._trials.rewritten(choices)}

    def _compare(self, baseline: Choices, candidate: Choices, activity: str) -> Comparison | None:
        """None also if both give the same graph. No two graphs are timed twice."""
        key = repr(self._trials.rewritten(baseline)), repr(self._trials.rewritten(candidate))
        if key[0] == key[1]:
            return None
        if key not in self._known:
            self._trials.announce(self._fraction_done, activity)
            self._known[key] = self._trials.compare(baseline, candidate)
        return self._known[key]


def _halves(groups: Sequence[str]) -> list[list[str]]:
    if len(groups) < 2:
        return []
    middle = len(groups) // 2
    return [list(groups[:middle]), list(groups[middle:])]
