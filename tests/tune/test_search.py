"""The search, on a table of times in place of a clock."""

import math

from mo.measure.timing import Comparison
from mo.tune.search import OutOfTime, Trials, search

NOISE = 0.01


class TableTrials(Trials):
    """`sites` gives each rule's groups, and `time` a model's time from the set of (rule, group) that are rewritten."""

    def __init__(self, sites, time, time_at_end=None, most_trials=math.inf, time_when_confirmed=None):
        self.sites, self.time, self.time_at_end = sites, time, time_at_end or time
        self.time_when_confirmed = time_when_confirmed or time
        self.most_trials, self.timed = most_trials, []

    def rewritten(self, choices):
        found = {x: [g for g in self.sites[x] if g not in choices[x]] for x in self.sites if x in choices}
        return {name: groups for name, groups in found.items() if groups}

    def applied(self, choices):
        return frozenset((name, group) for name, groups in self.rewritten(choices).items() for group in groups)

    def _ratio(self, time, baseline, candidate):
        return Comparison(1, time(self.applied(candidate)) / time(self.applied(baseline)), NOISE)

    def compare(self, baseline, candidate):
        if len(self.timed) >= self.most_trials:
            raise OutOfTime
        self.timed.append((self.applied(baseline), self.applied(candidate)))
        return None if self.time(self.applied(candidate)) is None else self._ratio(self.time, baseline, candidate)

    def loses_at_an_end(self, candidate):
        return self._ratio(self.time_at_end, {}, candidate).is_slower

    def confirm(self, candidate):
        return self._ratio(self.time_when_confirmed, {}, candidate)

    def budget_spent(self):
        return 0

    def kept(self):
        self.decision = search(self, list(self.sites))
        return {f"{name}{group}" for name, group in self.applied(self.decision.choices)}


def additive(**changes):
    return lambda applied: 1 + sum(changes[f"{name}{group}"] for name, group in applied)


def one_site_each(names):
    return {name: ["1"] for name in names}


def test_only_a_gain_beyond_the_noise_is_kept():
    trials = TableTrials(one_site_each("abc"), additive(a1=-0.2, b1=0.1, c1=-0.002))
    assert trials.kept() == {"a1"}
    assert math.isclose(trials.decision.ratio, 0.8)
    assert trials.decision.is_complete


def test_small_gains_are_kept_where_they_add_up():
    assert TableTrials(one_site_each("abcd"), additive(a1=-0.008, b1=-0.008, c1=0.3, d1=-0.008)).kept() == {
        "a1",
        "b1",
        "d1",
    }


def test_two_that_lose_alone_are_kept_where_they_gain_together():
    def time(applied):
        names = {name for name, _ in applied}
        return 1 + 0.04 * len(names) + 0.5 * ("b" in names) - 0.3 * ({"a", "c"} <= names)

    assert TableTrials(one_site_each("abc"), time).kept() == {"a1", "c1"}


def test_one_that_only_rode_along_in_a_combination_is_taken_out():
    def time(applied):
        names = {name for name, _ in applied}
        return 1 + 0.02 * len(names) - 0.4 * ({"a", "b", "c"} <= names)

    trials = TableTrials(one_site_each("abcd"), time)
    assert trials.kept() == {"a1", "b1", "c1"}
    assert all(ratio < 0.7 for ratio in trials.decision.ratios.values())


def test_a_rule_is_kept_only_at_the_sites_where_it_gains():
    sites = {"a": list("1234")}
    assert TableTrials(sites, additive(a1=-0.2, a2=-0.2, a3=0.05, a4=0.05)).kept() == {"a1", "a2"}
    assert TableTrials(sites, additive(a1=0.3, a2=-0.1, a3=0.2, a4=0.2)).kept() == {"a2"}


def test_one_that_loses_at_an_end_of_the_range_goes_and_the_others_stay():
    trials = TableTrials(one_site_each("ab"), additive(a1=-0.3, b1=-0.1), additive(a1=0.4, b1=-0.1))
    assert trials.kept() == {"b1"}
    assert math.isclose(trials.decision.ratio, 0.9)


def test_a_gain_that_is_not_confirmed_is_dropped():
    assert TableTrials(one_site_each("a"), additive(a1=-0.05), time_when_confirmed=additive(a1=0)).kept() == set()


def test_one_that_does_not_run_does_not_stop_the_others():
    def time(applied):
        return None if ("a", "1") in applied else 1 - 0.1 * len(applied)

    assert TableTrials(one_site_each("ab"), time).kept() == {"b1"}


def test_when_the_time_runs_out_the_best_so_far_is_kept():
    trials = TableTrials(one_site_each("ab"), additive(a1=-0.1, b1=-0.1), most_trials=1)
    assert trials.kept() == {"a1"}
    assert not trials.decision.is_complete


def test_nothing_is_timed_twice_or_for_a_rule_without_sites():
    trials = TableTrials({"a": ["1"], "b": [], "c": ["1"]}, additive(a1=0.1, c1=0.1))
    assert trials.kept() == set()
    assert len(trials.timed) == len(set(trials.timed)) == 3
