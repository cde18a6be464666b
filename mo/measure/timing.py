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

_TURN_SECONDS = 0.004  # a quick model is run several times in each turn
_MOST_RUNS_IN_A_TURN = 50
_COLD_CACHE_SECONDS = 0.03  # a run that is shorter is slowed by finding the other model's data in the caches
_SECONDS_PER_LOAD = 0.5
_FEWEST_ROUNDS, _MOST_ROUNDS = 4, 24  # for each load
_SPREAD_OF_SESSIONS = 0.004  # the least standard deviation of a ratio from load to load that is assumed
_MEDIAN_ERROR_PER_MAD = 1.86  # of normal samples: 1.4826 gives their deviation, and 1.253 the median's error


class Workload(NamedTuple):
    """A model and its inputs. Its time is that of running all the feeds."""

    executable: Executable
    feeds: Sequence[Values]

    def seconds(self, runs: int, warm_ups: int = 0) -> float:
        times = (self.executable.time(feed, warm_ups + runs)[warm_ups:] for feed in self.feeds)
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
        log_ratios_by_load.append([math.log(new / old) for old, new in rounds])
        yield _estimate(statistics.median(baseline_times), log_ratios_by_load)


def _rounds(baseline: Workload, candidate: Workload) -> list[tuple[float, float]]:
    """The seconds of each in every round. They take turns at going first."""
    first_times = [each.seconds(runs=1, warm_ups=1) for each in (baseline, candidate)]  # a first run plans the memory
    runs = min(math.ceil(_TURN_SECONDS / max(first_times)), _MOST_RUNS_IN_A_TURN)
    warm_ups = 1 if min(first_times) < _COLD_CACHE_SECONDS else 0
    count = round(_SECONDS_PER_LOAD / (sum(first_times) * (runs + warm_ups)))
    rounds = []
    for index in range(min(max(count, _FEWEST_ROUNDS), _MOST_ROUNDS)):
        if index % 2:
            new = candidate.seconds(runs, warm_ups)
            old = baseline.seconds(runs, warm_ups)
        else:
            old = baseline.seconds(runs, warm_ups)
            new = candidate.seconds(runs, warm_ups)
        rounds.append((old, new))
    return rounds


def _estimate(baseline_seconds: float, log_ratios_by_load: Sequence[Sequence[float]]) -> Comparison:
    """By medians, which a round that was interrupted does not move."""
    log_ratios = [each for load in log_ratios_by_load for each in load]
    center = statistics.median(log_ratios)
    deviation = statistics.median(abs(each - center) for each in log_ratios)
    error_of_rounds = _MEDIAN_ERROR_PER_MAD * deviation / math.sqrt(len(log_ratios))

    loads = len(log_ratios_by_load)
    error = math.hypot(error_of_rounds, _SPREAD_OF_SESSIONS / math.sqrt(loads))
    if loads > 1:
        error = max(error, statistics.stdev(map(statistics.median, log_ratios_by_load)) / math.sqrt(loads))
    return Comparison(baseline_seconds, math.exp(center), 2 * error)
