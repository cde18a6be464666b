"""Which sets of inputs to try, in which order, and within what budget. Each set is one method of `InputSearch`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from mo.graph import Model
from mo.graph.dims import Symbol
from mo.measure.inputs.constraint_guesses import guess_constraints
from mo.measure.inputs.cost_estimator import MILLISECOND, CostEstimator
from mo.measure.inputs.dim_constraints import InputAxis, InputRanges, Sizes
from mo.measure.inputs.distribution import Distribution
from mo.measure.inputs.edge_sizes import EdgeSizes
from mo.measure.inputs.fact_violations import fact_violations
from mo.measure.inputs.feeds import FeedGenerator
from mo.measure.inputs.on_demand import SamplesOnDemand
from mo.measure.inputs.ordinary_sizes import ordinary_sizes
from mo.measure.inputs.prober import COSTLY_RUN, POSITIVE, Accepted, SourceProber
from mo.measure.inputs.switches import mixed_settings, pairwise_settings
from mo.measure.inputs.timing_sizes import TimingSizes
from mo.measure.inputs.usage import BoundaryValues
from mo.measure.runtime import Values
from mo.measure.sample import Sample
from mo.transform.input_roles import InputRoles

_WIDE = Distribution("wide", seed=2, masks="left", frees_masks=True)
_TIES = Distribution("ties", seed=3)
_ZEROS = Distribution("zeros", seed=11)
_TINY = Distribution(low=-3e-3, high=3e-3, seed=1)  # where an epsilon matters, and nothing saturates
_MEDIUM = Distribution(low=-12, high=12, seed=4, frees_masks=True)  # past the usual bounds; Exp does not overflow
_ALL_TRUE = Distribution(seed=7, masks="on")
_ALL_FALSE = Distribution(seed=8, masks="off")
_LARGE_INTEGERS = Distribution("large", seed=9)
_NEGATED_DEFAULTS = Distribution(seed=10, overrides="negated")
_SPIKES = Distribution("spikes", seed=12)
_OFFSET = Distribution("offset", seed=13)
_PADDED = Distribution("padded", seed=14, masks="right")
_OUT_OF_RANGE = Distribution("out of range", seed=15)
_FAR_OUT_OF_RANGE = Distribution("far out of range", seed=17)
_ALL_LARGE = Distribution(low=500, high=1000, seed=18)  # as a box's sides are in pixels
_FURTHER = (
    Distribution("patches", seed=6),
    Distribution(low=-1, high=-0.05, seed=2),
    Distribution(low=1, high=3, seed=3),
    Distribution("patches", low=-50, high=50, seed=4),
    Distribution(low=0, high=255, seed=5),
)

# The estimated work that each kind of set may take in all.
_UPPER_BOUND_BUDGET = 4000 * MILLISECOND  # for one set, and twice that in all
_FACTS_BUDGET = 6000 * MILLISECOND
_FURTHER_BUDGET = 2000 * MILLISECOND
_BOUNDARY_BUDGET = 500 * MILLISECOND
_SWITCHES_BUDGET = 500 * MILLISECOND
_LONG_BUDGET = 60 * MILLISECOND
_SPECIAL_BUDGET = 60 * MILLISECOND
_CHEAP_RUN = 30 * MILLISECOND

_MAX_TRIES = 6
_MAX_LONG_DIMS = 4
_MANY_ROWS = 32
_SHORT_ROW = 256  # elements
_MAX_SPECIAL_SETS = 24
_MAX_SWITCH_SETS = 30
_MAX_THRESHOLD_SETS = 4
_LARGEST_THRESHOLD = 1e4  # from here on, a constant stands for infinity or for a masked score


class InputSearch:
    """Yields each sample with what `run_source` gave for it, and keeps neither."""

    def __init__(
        self,
        run_source: Callable[[Values], Values],
        denormalize: Callable[[Values], Values],
        model: Model,
        ranges: InputRanges,
        fits_fp16: bool,
        source: BoundaryValues,
    ) -> None:
        """With `fits_fp16`, even the extreme values are small enough for 16-bit arithmetic."""
        roles = InputRoles(model.graph)
        masks = source.masks_among(model.graph, roles)
        self._model = model
        self._feeds = FeedGenerator(model.graph, masks, source, ranges, fits_fp16)
        self._costs = CostEstimator(model, self._feeds.has_settings)
        self._guesses = guess_constraints(model, roles, masks, ranges, self._costs)
        self._prober = SourceProber(run_source, denormalize, self._feeds, self._costs)
        self._has_fed_all_boundaries = False
        self.shortfalls: list[str] = []  # what could not be tried, each with how to cover it

    def planned(self, tests_facts: bool = True) -> Iterator[Accepted]:
        """The first sample is ordinary. CannotRun if the source accepts nothing.

        With `tests_facts`, the last ones contradict what mo inferred of the dims.
        """
        prober = self._prober
        self._constraints, sample = prober.find_first(ordinary_sizes(self._guesses, self._costs, variant=0))
        yield sample
        if not self._model.graph.inputs:
            return
        first = prober.accepted[0]
        edges = EdgeSizes(self._constraints, first, self._costs)
        yield from self._second_set(first)
        cheapest = self._cheapest(prober.accepted)
        yield from prober.try_sizes(edges.smallest(), tries=3)
        if self._costs.work(cheapest) > COSTLY_RUN:  # the smallest sizes hide faults, so they are the last resort
            cheapest = self._cheapest(prober.accepted)
        sizes = first if self._is_cheap(first) else cheapest
        yield from self._wide_values(sizes)
        yield from self._tiny_values(sizes)
        yield from prober.try_values(sizes if self._is_cheap(sizes) else self._cheapest(prober.accepted), _ZEROS)
        yield from self._special_values(sizes)
        yield from self._integer_bounds(sizes)
        yield from self._bounds_beside_bools(sizes)
        yield from self._uneven_values(sizes)
        yield from self._values_as_large_as_thresholds(sizes)
        yield from self._values_by_kind_of_input(sizes)
        yield from prober.try_sizes(edges.empty())
        yield from self._padded_batches(edges)
        yield from self._upper_bounds(edges)
        yield from self._long_dims(edges)
        if not self._has_fed_all_boundaries:
            self.shortfalls.append(
                "not every constant that an input is compared with was fed to it; give those that matter with "
                "--verify_inputs"
            )
        if tests_facts:
            yield from self._violations_of_facts(sizes)

    def further(self) -> Iterator[Accepted]:
        """A few more, for as long as an output has not varied or a subgraph has not run."""
        if not self._model.graph.inputs:
            return
        cheapest = self._cheapest(self._prober.accepted[:2])
        count = max(self._runs_within(_FURTHER_BUDGET, cheapest), 1)
        for index, distribution in enumerate(_FURTHER[:count]):
            distribution = replace(distribution, integers=self._prober.ordinary.integers, frees_masks=True)
            found = []
            if index > 2:  # the last ones vary the sizes too
                cheap = filter(self._is_cheap, self._ordinary_sizes(variant=index))
                found = self._prober.try_sizes(itertools.islice(cheap, index * 4, None), distribution, tries=2)
            yield from found or self._prober.try_values(cheapest, distribution)

    def for_timing(self, shapes: Mapping[str, tuple[int, ...]]) -> list[Sample]:
        """Ordinary values at the usual sizes, or at `shapes`, and then at the smallest and the largest sizes."""
        prober = self._prober
        constraints, _ = prober.find_first(ordinary_sizes(self._guesses, self._costs, variant=0))
        sizes = TimingSizes(constraints, prober.accepted[0], self._costs)

        def first_accepted(options: Iterable[Sizes]) -> list[Sample]:
            for each in itertools.islice(options, 3):
                if found := prober.try_exactly(each, prober.ordinary):
                    return [found[0][0]]
            return []

        usual = first_accepted([sizes.given(shapes)] if shapes else sizes.usual())
        if not usual:
            raise prober.refusals[-1]
        if not constraints.free:
            return usual
        largest = sizes.largest(prober.accepted[-1])
        return [*usual, *first_accepted(sizes.smallest()), *first_accepted(largest)]

    @property
    def has_samples(self) -> bool:
        return bool(self._prober.accepted)

    def unreached_upper_bounds(self) -> dict[InputAxis, int]:
        """The ends of the declared ranges that no set has reached."""
        unreached = {}
        for symbol, (_, high) in self._constraints.allowed.items():
            reached = max(sizes.values[symbol] for sizes in self._prober.accepted)
            if reached < high < math.inf and not isinstance(self._constraints.resolved[symbol], int):
                unreached[self._constraints.axes[symbol][0]] = int(high)
        return unreached

    def on_demand(self) -> SamplesOnDemand:
        """After `planned`, for samples at other sizes than those."""
        first, distribution = self._prober.accepted[0], self._prober.ordinary
        return SamplesOnDemand(self._constraints, first, self._costs, self._prober.draw, distribution)

    def _second_set(self, first: Sizes) -> list[Accepted]:
        """Other sizes, positive values, the other value of each switch, and values in place of defaults."""
        prober = self._prober
        distribution = replace(POSITIVE, integers=prober.ordinary.integers, overrides="near")
        tries = 4 * _MAX_TRIES if self._is_cheap(first) else _MAX_TRIES
        if found := prober.try_sizes(self._ordinary_sizes(variant=1), distribution, tries):
            return found
        if not self._is_cheap(first) and not self._feeds.has_defaults and len(first.shapes) == 1:
            return []
        return prober.try_values(first, distribution) or prober.try_exactly(first, replace(prober.ordinary, seed=2))

    def _wide_values(self, sizes: Sizes) -> Iterator[Accepted]:
        found = self._prober.try_values(sizes, _WIDE)
        if not found and self._feeds.has_floats:  # a detector may refuse an image in which it finds nothing
            found = self._prober.try_values(sizes, _MEDIUM)
        yield from found
        if not found:
            self.shortfalls.append(
                f"the source refused large values ({self._prober.refusals[-1]}); give the largest that it takes with "
                "--verify_inputs"
            )

    def _tiny_values(self, sizes: Sizes) -> list[Accepted]:
        if not self._feeds.has_full_floats:
            return []
        # A float mask is no mask in the wide set, so it gets its left padding here.
        return self._prober.try_values(sizes, replace(_TINY, masks="left") if self._feeds.has_float_masks else _TINY)

    def _special_values(self, sizes: Sizes) -> Iterator[Accepted]:
        """The wide set holds every boundary value of a large input, but a small input needs several sets for them."""
        affordable = self._runs_within(_SPECIAL_BUDGET, sizes)
        at_least = 2 if self._feeds.has_several_inputs else 1  # in the first set, inputs equal each other
        count = min(max(self._feeds.sets_for_special_values(sizes), at_least), affordable, _MAX_SPECIAL_SETS)
        needed = self._feeds.sets_for_boundary_values(sizes)
        if needed > 1:
            count = max(count, min(needed, self._runs_within(_BOUNDARY_BUDGET, sizes), _MAX_SPECIAL_SETS))
        self._has_fed_all_boundaries = needed <= max(count, 1)
        distributions = [Distribution("special", seed=seed, frees_masks=True) for seed in range(count)]
        extras = [_TIES, _MEDIUM] if self._feeds.has_floats else [_TIES]
        distributions += extras[: max(affordable - count, 0)]
        for distribution in distributions:
            yield from self._prober.try_values(sizes, distribution)

    def _integer_bounds(self, sizes: Sizes) -> Iterator[Accepted]:
        """The boundary values of integers again, beside ordinary floats. Large floats drown what an integer adds."""
        if not self._feeds.has_floats or self._prober.ordinary.integers != "any":
            return
        needed = self._feeds.sets_for_boundary_values(sizes, only_integers=True)
        for seed in range(min(needed, self._runs_within(_SPECIAL_BUDGET, sizes), _MAX_SPECIAL_SETS)):
            yield from self._prober.try_values(sizes, Distribution("integer bounds", seed=seed))

    def _bounds_beside_bools(self, sizes: Sizes) -> Iterator[Accepted]:
        """The boundary values again, with all bools false and all true, as an Or or an And can hide a comparison."""
        if not self._feeds.has_bools:
            return
        needed = self._feeds.sets_for_boundary_values(sizes)
        count = min(needed, self._runs_within(_SPECIAL_BUDGET / 2, sizes), _MAX_SPECIAL_SETS // 2)
        switch_count = len(self._feeds.switches(sizes))
        for seed, is_on in itertools.product(range(count), (False, True)):
            special = Distribution("special", seed=seed, masks="on" if is_on else "off")
            yield from self._prober.try_values(sizes, replace(special, switches=(is_on,) * switch_count))

    def _uneven_values(self, sizes: Sizes) -> Iterator[Accepted]:
        """What real data has and noise lacks: pauses, outliers, an offset, padding, unknown ids and sentinels."""
        feeds, prober, is_cheap = self._feeds, self._prober, self._is_cheap(sizes)
        if feeds.has_floats and is_cheap:
            yield from prober.try_values(sizes, _SPIKES)
        if (feeds.has_floats_to_offset and is_cheap) or feeds.has_timestamps:
            yield from prober.try_values(sizes, _OFFSET)
        # These two are worth a try even if the source refused random integers, as it does if it counts a mask's ones.
        if (
            feeds.has_possible_masks
            and (is_cheap or prober.ordinary.has_fixed_integers)
            and not prober.keeps_crashing()
        ):
            yield from prober.try_exactly(sizes, _PADDED)
        if feeds.has_guarded_indices and not prober.keeps_crashing():
            found = prober.try_exactly(sizes, _OUT_OF_RANGE)
            yield from found
            if found and is_cheap:
                yield from prober.try_exactly(sizes, _FAR_OUT_OF_RANGE)
        if is_cheap:
            for turn in range(min(feeds.far_boundary_count, _MAX_THRESHOLD_SETS)):
                yield from prober.try_values(sizes, Distribution("sentinels", seed=turn))

    def _values_as_large_as_thresholds(self, sizes: Sizes) -> Iterator[Accepted]:
        """For a threshold on a norm, a mean or a distance, which no single boundary value in the input reaches."""
        if not (self._feeds.has_floats and self._is_cheap(sizes)):
            return
        thresholds = sorted(x for x in self._feeds.float_thresholds if _MEDIUM.high < x < _LARGEST_THRESHOLD)
        for threshold in thresholds[:_MAX_THRESHOLD_SETS]:
            yield from self._prober.try_values(sizes, Distribution(low=-threshold, high=threshold, seed=16))
        # Behind a Log or a Sqrt, even a small threshold may need several large values at once.
        if self._feeds.float_thresholds and any(op.type in ("Log", "Sqrt") for op in self._model.graph.walk()):
            yield from self._prober.try_values(sizes, _ALL_LARGE)

    def _values_by_kind_of_input(self, sizes: Sizes) -> Iterator[Accepted]:
        """Each set is for one kind of input. Merged into another set, it would weaken that one."""
        distributions = []
        if self._feeds.has_bool_tensors(sizes):
            distributions += [_ALL_TRUE, _ALL_FALSE]
        elif self._feeds.has_masks and self._is_cheap(sizes):
            distributions.append(_ALL_FALSE)
        if self._feeds.has_large_integers:
            distributions.append(_LARGE_INTEGERS)
        if self._feeds.has_defaults:
            distributions.append(_NEGATED_DEFAULTS)
        distributions += self._switch_combinations(sizes)
        for distribution in distributions:
            if self._prober.keeps_crashing():
                return
            yield from self._prober.try_exactly(sizes, replace(distribution, integers=self._prober.ordinary.integers))

    def _switch_combinations(self, sizes: Sizes) -> list[Distribution]:
        count = len(self._feeds.switches(sizes))
        affordable = min(max(self._runs_within(_SWITCHES_BUDGET, sizes), 2), _MAX_SWITCH_SETS)
        if affordable < len(pairwise_settings(count)):
            self.shortfalls.append(
                f"not every two of the {count} switches were set both ways; give the settings that matter with "
                "--verify_inputs"
            )
        settings = itertools.islice(mixed_settings(count), affordable)
        return [replace(self._prober.ordinary, switches=setting) for setting in settings]

    def _padded_batches(self, edges: EdgeSizes) -> Iterator[Accepted]:
        """Under --single_token_steps the other sets mostly have one row, as only that may have any lengths."""
        for sizes in edges.prompts_and_steps():
            yield from self._prober.try_exactly(sizes, replace(self._prober.ordinary, masks="left"))
            yield from self._prober.try_exactly(sizes, replace(self._prober.ordinary, masks="right"))

    def _upper_bounds(self, edges: EdgeSizes) -> Iterator[Accepted]:
        """The upper end of every range: of all at once if that can be, and else of each."""
        budget = 2 * _UPPER_BOUND_BUDGET
        for group in edges.bounded_groups()[:_MAX_TRIES]:
            if budget <= 0 or not self.unreached_upper_bounds():
                break
            if found := self._prober.try_sizes(edges.largest(group, min(budget, _UPPER_BOUND_BUDGET)), tries=3):
                budget -= self._costs.work(self._prober.accepted[-1])
                yield from found

    def _long_dims(self, edges: EdgeSizes) -> Iterator[Accepted]:
        """Each dim that has no upper bound at twice its usual size or more, where that is cheap."""
        symbols = edges.unbounded()[:_MAX_LONG_DIMS]
        lengths = [symbol for symbol in symbols if not self._constraints.is_batch(symbol)]
        prober = self._prober
        usual = {symbol: max(sizes.values[symbol] for sizes in prober.accepted[:2]) for symbol in symbols}

        def long_in(group: list[Symbol]) -> Iterator[Sizes]:
            options = edges.largest(group, _LONG_BUDGET / len(symbols))
            return (sizes for sizes in options if all(sizes.values[x] >= 2 * usual[x] for x in group))

        for symbol in symbols:
            found = prober.try_sizes(long_in([symbol]), tries=4)
            yield from found
            if found and self._feeds.has_floats and symbol in lengths[:1]:  # a pause must be longer than a window
                yield from prober.try_values(prober.accepted[-1], _SPIKES)
            if found and self._has_many_short_rows(symbol, prober.accepted[-1]):
                yield from self._extremes_in_many_rows(prober.accepted[-1])
        if len(lengths) > 1:  # a count or a sum over an image grows with their product
            positive = replace(POSITIVE, integers=prober.ordinary.integers)
            yield from prober.try_sizes(long_in(lengths), positive, tries=2)

    def _has_many_short_rows(self, symbol: Symbol, sizes: Sizes) -> bool:
        shapes = (sizes.shapes[place.input] for place in self._constraints.axes[symbol] if place.axis == 0)
        return any(rows >= _MANY_ROWS and math.prod(row) <= _SHORT_ROW for rows, *row in shapes)

    def _extremes_in_many_rows(self, sizes: Sizes) -> Iterator[Accepted]:
        """The wide and special values again. At the usual batch of 2, a given column misses most of them."""
        yield from self._prober.try_values(sizes, _WIDE)
        needed = max(self._feeds.sets_for_boundary_values(sizes), 1)
        is_affordable = needed <= min(self._runs_within(_BOUNDARY_BUDGET, sizes), _MAX_SPECIAL_SETS)
        for seed in range(needed if is_affordable else 1):
            yield from self._prober.try_values(sizes, Distribution("special", seed=seed, frees_masks=True))
        self._has_fed_all_boundaries |= is_affordable

    def _violations_of_facts(self, usual: Sizes) -> Iterator[Accepted]:
        """Sizes that contradict what the compiler inferred. The source should refuse them; any other is a sample."""
        changes = fact_violations(self._constraints, self._model.facts, usual, 2 if self._is_cheap(usual) else 1)
        work = 0.0
        for tried, change in enumerate(changes):
            if work > _FACTS_BUDGET or self._prober.keeps_crashing():
                self.shortfalls.append(
                    f"the source was given only {tried} of the {len(changes)} sets of sizes that test what mo "
                    "inferred of its dims; fixed shapes in --input leave nothing to infer"
                )
                return
            sizes = Sizes(usual.declared, {**usual.values, **change})
            found = self._prober.try_sizes([sizes])
            work += self._costs.work(sizes) / (1 if found else 3)  # a refusal ends a run early
            yield from found

    def _ordinary_sizes(self, variant: int) -> Iterator[Sizes]:
        return (sizes for _, sizes in ordinary_sizes([self._constraints], self._costs, variant))

    def _cheapest(self, options: Iterable[Sizes]) -> Sizes:
        return min(options, key=self._costs.work)

    def _is_cheap(self, sizes: Sizes) -> bool:
        return self._costs.work(sizes) <= _CHEAP_RUN

    def _runs_within(self, budget: float, sizes: Sizes) -> int:
        return int(budget // self._costs.work(sizes))
