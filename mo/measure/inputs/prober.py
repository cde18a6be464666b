"""Run the source on generated inputs, and keep track of what it accepts and refuses."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias, get_args

from mo.measure.inputs.cost_estimator import MILLISECOND, CostEstimator
from mo.measure.inputs.dim_constraints import DimConstraints, Sizes
from mo.measure.inputs.distribution import Distribution, IntegerMode
from mo.measure.inputs.feeds import FeedGenerator
from mo.measure.runtime import CannotRun, OutOfMemory, Values
from mo.measure.sample import Sample, describe

Accepted: TypeAlias = tuple[Sample, Values]
"""A sample, and what the source gave for it."""

SIGNED = Distribution(masks="right")
POSITIVE = Distribution(low=0.05, high=1, seed=1)
COSTLY_RUN = 400 * MILLISECOND

_FIRST_SET_BUDGET = 60_000 * MILLISECOND
_MAX_FIRST_TRIES = 400
_MAX_CRASHES = 2
_RETRY_PERIOD = 16  # after so many sizes, as many postponed attempts are made

_ABOUT_SIZES = re.compile(r"shape|dim|broadcast|rank|size|length", re.IGNORECASE)
_ABOUT_VALUES = re.compile(r"\bind(ex|ices)|out of (range|bounds)|by zero", re.IGNORECASE)


class SourceProber:
    """Each `try_` method returns a list of one accepted sample, or an empty list. Call `find_first` before them."""

    def __init__(
        self,
        run_source: Callable[[Values], Values],
        denormalize: Callable[[Values], Values],
        feeds: FeedGenerator,
        costs: CostEstimator,
    ) -> None:
        """`denormalize` gives new values for those inputs of a feed that the model will normalize."""
        self._run_source, self._denormalize = run_source, denormalize
        self._feeds, self._costs = feeds, costs
        self.accepted: list[Sizes] = []
        self.refusals: list[CannotRun] = []
        self.ordinary = SIGNED  # the first distribution that the source accepted

    def find_first(self, candidates: Iterable[tuple[DimConstraints, Sizes]]) -> tuple[DimConstraints, Accepted]:
        """The first sample that the source accepts, and the constraints that its sizes came from."""
        distributions = self._ordinary_distributions()
        work = 0.0
        attempts = itertools.islice(self._attempts(candidates, distributions), _MAX_FIRST_TRIES)
        for constraints, sizes, distribution in attempts:
            if found := self.try_exactly(sizes, distribution):
                self.ordinary = distribution
                return constraints, found[0]
            work += self._costs.work(sizes)
            if self.keeps_crashing() or (work > _FIRST_SET_BUDGET and len(self.refusals) >= len(distributions)):
                break
        if self.refusals and isinstance(self.refusals[0], OutOfMemory):
            raise self.refusals[0]
        reason = self.refusals[0] if self.refusals else "no sizes within their ranges are small enough"
        raise CannotRun(f"the source accepted none of the inputs that mo generated ({reason})")

    def try_sizes(
        self, options: Iterable[Sizes], distribution: Distribution | None = None, tries: int = 1
    ) -> list[Accepted]:
        """The first new sizes that the source accepts. With ordinary values, sizes that it has had end the search."""
        known = {sizes.key for sizes in self.accepted}
        for sizes in itertools.islice(options, tries):
            if self.keeps_crashing() or (sizes.key in known and distribution is None):
                break
            if sizes.key not in known and (found := self.try_exactly(sizes, distribution or self.ordinary)):
                return found
        return []

    def try_values(self, sizes: Sizes, distribution: Distribution) -> list[Accepted]:
        """At sizes that the source takes. If it refuses the values, it may take the floats with smaller integers."""
        if self.keeps_crashing():
            return []
        integers = self.ordinary.integers
        if integers == "any":
            found = self.try_exactly(sizes, distribution)
            if not found and distribution.is_extreme and self._feeds.has_other_ranges:
                found = self.try_exactly(sizes, replace(distribution, within_result=True))
            if found or not self._feeds.has_integers:
                return found
            integers = "modest"
        if distribution.is_extreme and not self._feeds.has_floats:  # nothing extreme would be left
            return []
        return self.try_exactly(sizes, replace(distribution, integers=integers))

    def draw(self, sizes: Sizes, distribution: Distribution) -> Sample:
        is_costly = not distribution.is_extreme and self._costs.work(sizes) > COSTLY_RUN
        feed = self._feeds.draw(sizes, replace(distribution, keeps_outputs_short=is_costly))
        phrases = self._feeds.describe(distribution)
        if not distribution.is_extreme and (denormalized := self._denormalize(feed)):
            feed |= denormalized
            phrases.append("spread to suit the means and scales")
        return Sample(", ".join([describe(feed), *phrases]), feed, distribution.is_extreme)

    def try_exactly(self, sizes: Sizes, distribution: Distribution) -> list[Accepted]:
        sample = self.draw(sizes, distribution)
        try:
            results = self._run_source(sample.feed)
        except CannotRun as refusal:
            # Other inputs may need less memory, as where a value is a size.
            if refusal.unsupported and not self.accepted and not isinstance(refusal, OutOfMemory):
                raise
            self.refusals.append(refusal.with_traceback(None))
            return []
        self.accepted.append(sizes)
        return [(sample, results)]

    def keeps_crashing(self) -> bool:
        return sum(refusal.is_crash for refusal in self.refusals) >= _MAX_CRASHES

    def _ordinary_distributions(self) -> list[Distribution]:
        fallbacks: list[IntegerMode] = []
        if self._feeds.has_integers:
            fallbacks = [mode for mode in get_args(IntegerMode) if mode != "any"]
        elif self._feeds.has_settings:
            fallbacks = ["one"]
        return [SIGNED, POSITIVE, *(replace(POSITIVE, seed=0, integers=mode, masks="right") for mode in fallbacks)]

    def _attempts(
        self, candidates: Iterable[tuple[DimConstraints, Sizes]], distributions: list[Distribution]
    ) -> Iterator[tuple[DimConstraints, Sizes, Distribution]]:
        """Resumed after each refusal: one that speaks of sizes leads to other sizes, and any other to other values."""
        postponed: list[tuple[DimConstraints, Sizes, Distribution]] = []
        for number, (constraints, sizes) in enumerate(candidates, 1):
            # An input that sets sizes makes a refusal of its values sound like one of sizes.
            tries_all_values = number == 1 and self._feeds.has_settings
            untried = list(distributions)
            while untried:
                yield constraints, sizes, untried.pop(0)
                if _blames_sizes(self.refusals[-1]) and not tries_all_values:
                    break
            postponed += [(constraints, sizes, distribution) for distribution in untried]
            if number % _RETRY_PERIOD == 0:  # the refusals may be misleading
                yield from postponed[:_RETRY_PERIOD]
                del postponed[:_RETRY_PERIOD]
        yield from postponed


def _blames_sizes(refusal: CannotRun) -> bool:
    return bool(_ABOUT_SIZES.search(str(refusal)) and not _ABOUT_VALUES.search(str(refusal)))
