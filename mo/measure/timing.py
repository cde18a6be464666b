"""Telling which of two models is faster, on a machine that may be busy.

The machine's speed drifts, so the two are timed in turns, and only their ratio within a round counts. A session also
stays a little faster or slower for as long as it lives, by where its buffers fall, so both are loaded several times.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mo.measure.executable import Executable
from mo.measure.runtime import Values

_TURN_SECONDS = 0.004  # a quicker model is run several times a turn, as its first run finds the caches cold
_MOST_RUNS_IN_A_TURN = 50
_SECONDS_PER_LOAD = 1.2  # of runs, unless fewer give a precise ratio or a clear difference
_FEWEST_ROUNDS, _ROUNDS_TO_JUDGE_BY, _MOST_ROUNDS = 4, 8, 120  # for each load
_CLEAR = 8  # a difference of so many standard errors needs no more timing
_SPREAD_OF_SESSIONS = 0.004  # the least standard deviation of a ratio from load to load that is assumed
_MEDIAN_ERROR_PER_MAD = 1.86  # of normal samples: 1.4826 gives their deviation, and 1.253 the median's error


class Workload(NamedTuple):
    """A model and its inputs. Its time is that of running all the feeds."""

    executable: Executable
    feeds: Sequence[Values]

    def seconds(self, runs: int = 1) -> float:
        """The median of so many runs."""
        times = (self.executable.time(feed, runs) for feed in self.feeds)
        return max(sum(map(statistics.median, times)), 1e-9)


@dataclass(frozen=True)
class Comparison:
    baseline_seconds: float
    ratio: float  # the candidate's time over the baseline's
    noise: float  # two standard errors of that ratio, as a fraction of it

    @property
    def is_faster(self) -> bool:
        return self.ratio < 1 - self.noise

    @property
    def is_slower(self) -> bool:
        return self.ratio > 1 + self.noise

    @property
    def is_clear(self) -> bool:
        """Whether the difference is so far beyond the noise that a second load would be a waste."""
        return abs(math.log(self.ratio)) > _CLEAR * self.noise / 2


def comparisons(baseline: Workload, candidate: Workload) -> Iterator[Comparison]:
    """Each step loads both models afresh, times them, and gives the estimate from all loads so far. It never ends."""
    baseline_times: list[float] = []
    log_ratios_by_load: list[list[float]] = []
    while True:
        # Which is loaded first decides where the buffers of each fall.
        first, second = (candidate, baseline) if len(log_ratios_by_load) % 2 else (baseline, candidate)
        with first.executable, second.executable:
            rounds = _rounds(baseline, candidate)
        baseline_times += [old for old, _ in rounds]
        log_ratios_by_load.append(_log_ratios(rounds))
        yield _estimate(statistics.median(baseline_times), log_ratios_by_load)


def _rounds(baseline: Workload, candidate: Workload) -> list[tuple[float, float]]:
    """The seconds of each in every round. They take turns at going first. A busy machine gets more rounds."""
    for each in (baseline, candidate):
        each.seconds()  # a first run only plans the memory
    rounds: list[tuple[float, float]] = []
    runs, spent = 1, 0.0
    while len(rounds) < _MOST_ROUNDS:
        if len(rounds) % 2:
            new = candidate.seconds(runs)
            old = baseline.seconds(runs)
        else:
            old = baseline.seconds(runs)
            new = candidate.seconds(runs)
        rounds.append((old, new))
        spent += (old + new) * runs
        runs = min(math.ceil(_TURN_SECONDS / max(old, new)), _MOST_RUNS_IN_A_TURN)
        if len(rounds) >= _FEWEST_ROUNDS and spent > _SECONDS_PER_LOAD:
            break
        if len(rounds) >= _ROUNDS_TO_JUDGE_BY:
            center, error = _median_and_its_error(_log_ratios(rounds))
            if error < _SPREAD_OF_SESSIONS / 2 or abs(center) > 2 * _CLEAR * error:
                break
    return rounds


def _log_ratios(rounds: Sequence[tuple[float, float]]) -> list[float]:
    return [math.log(new / old) for old, new in rounds]


def _median_and_its_error(values: Sequence[float]) -> tuple[float, float]:
    """By medians alone, which a round that was interrupted does not move."""
    center = statistics.median(values)
    deviation = statistics.median(abs(each - center) for each in values)
    return center, _MEDIAN_ERROR_PER_MAD * deviation / math.sqrt(len(values))


def _estimate(baseline_seconds: float, log_ratios_by_load: Sequence[Sequence[float]]) -> Comparison:
    center, error_of_rounds = _median_and_its_error([each for load in log_ratios_by_load for each in load])
    loads = len(log_ratios_by_load)
    error = math.hypot(error_of_rounds, _SPREAD_OF_SESSIONS / math.sqrt(loads))
    if loads > 1:
        error = max(error, statistics.stdev(map(statistics.median, log_ratios_by_load)) / math.sqrt(loads))
    return Comparison(baseline_seconds, math.exp(center), 2 * error)
