"""Which sets of inputs to try, within a budget of work, and what to do when the source refuses one."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias, get_args

from mo.graph import Model
from mo.measure.inputs.edges import Edges
from mo.measure.inputs.feeds import Feeds, Integers, Style
from mo.measure.inputs.forecast import MILLISECOND, CostEstimator
from mo.measure.inputs.shapes import guesses, ordinary_sizes
from mo.measure.inputs.switches import mixed_settings, pairwise_settings
from mo.measure.inputs.ties import DimConstraints, InputRanges, Sizes
from mo.measure.inputs.usage import BoundaryValues
from mo.measure.runtime import CannotRun, OutOfMemory, Values
from mo.measure.sample import Sample, describe

_SIGNED, _POSITIVE = Style(masks="right"), Style(low=0.05, high=1, turn=1)
_WIDE, _TIES = Style("wide", turn=2, masks="left", frees_masks=True), Style("ties", turn=3)
_TINY = Style(low=-3e-3, high=3e-3, turn=1)  # where an epsilon matters, and nothing saturates
# Past the usual bounds, and short of what Exp overflows on.
_MIDDLING = Style(low=-12, high=12, turn=4, frees_masks=True)
_ALL_ON, _ALL_OFF = Style(turn=7, masks="on"), Style(turn=8, masks="off")
_LARGE, _NEGATED = Style("large", turn=9), Style(turn=10, overrides="negated")
_FURTHER = (
    Style("patches", turn=6),
    Style(low=-1, high=-0.05, turn=2),
    Style(low=1, high=3, turn=3),
    Style("patches", low=-50, high=50, turn=4),
    Style(low=0, high=255, turn=5),
)

# The work that each kind of set may take in all.
_FINDING, _TOPS, _FACTS = 60_000 * MILLISECOND, 4000 * MILLISECOND, 6000 * MILLISECOND
_MORE, _LANDMARKS, _LONG, _EXTRAS = 2000 * MILLISECOND, 500 * MILLISECOND, 60 * MILLISECOND, 60 * MILLISECOND
_COSTLY = 400 * MILLISECOND  # for one run
_MOST_FIRST_TRIES, _MOST_TRIES, _MOST_CRASHES, _MOST_MARKS, _MOST_SETTINGS = 400, 6, 2, 24, 30

_ABOUT_SIZES = re.compile(r"shape|dim|broadcast|rank|size|length", re.IGNORECASE)
_ABOUT_VALUES = re.compile(r"\bind(ex|ices)|out of (range|bounds)|by zero", re.IGNORECASE)


Found: TypeAlias = tuple[Sample, Values]


class InputSearch:
    """Each trial comes with what `run_source` gave for it, which is not kept."""

    def __init__(
        self,
        run_source: Callable[[Values], Values],
        spread: Callable[[Values], Values],
        model: Model,
        limits: InputRanges,
        is_reduced: bool,
        source: BoundaryValues,
    ) -> None:
        """`is_reduced` says that something has only sixteen bits."""
        self._run_source, self._spread, self._model = run_source, spread, model
        self._feeds = Feeds(model.graph, source, limits, is_reduced)
        self._forecast = CostEstimator(model, self._feeds.has_settings)
        self._guesses = guesses(model, limits, self._forecast)
        self._accepted: list[Sizes] = []
        self._refusals: list[CannotRun] = []
        self._style = _SIGNED  # the first that the source accepted
        self.shortfalls: list[str] = []  # what could not be tried, each with how to cover it

    def planned(self) -> Iterator[Found]:
        """The first is ordinary. CannotRun if the source accepts nothing."""
        yield self._first()
        if not self._model.graph.inputs:
            return
        first = self._accepted[0]
        edges = Edges(self._ties, first, self._forecast)
        yield from self._second(first)
        small = min(self._accepted, key=self._forecast.work)
        yield from self._any_of(edges.least(), self._style, tries=3)
        if self._forecast.work(small) > _COSTLY:
            small = min(self._accepted, key=self._forecast.work)
        yield from self._troubling_values(first, small)
        yield from self._special_values(first if self._is_cheap(first) else small)
        yield from self._any_of(edges.empty(), self._style)
        yield from self._tops(edges)
        yield from self._long(edges)
        yield from self._against_facts(edges, first if self._is_cheap(first) else small)

    def further(self) -> Iterator[Found]:
        """A few more, for as long as an output has not varied or a body has not run."""
        small = min(self._accepted[:2], key=self._forecast.work)
        count = max(int(_MORE // self._forecast.work(small)), 1) if self._model.graph.inputs else 0
        for index, style in enumerate(_FURTHER[:count]):
            others = (x for _, x in ordinary_sizes([self._ties], self._forecast, index) if self._is_cheap(x))
            style = replace(style, integers=self._style.integers, frees_masks=True)
            found = self._any_of(itertools.islice(others, index * 4, None), style, tries=2) if index > 2 else []
            yield from found or self._with_values(small, style)

    def _first(self) -> Found:
        """A refusal that speaks of sizes leads to other sizes, and any other to other values."""
        kinds: list[Integers] = ["one"] if self._feeds.has_settings else []
        kinds = list(get_args(Integers)[1:]) if self._feeds.has_integers else kinds
        styles = [_SIGNED, _POSITIVE, *(replace(_POSITIVE, turn=0, integers=kind, masks="right") for kind in kinds)]
        put_off: list[tuple[DimConstraints, Sizes, Style]] = []

        def attempts() -> Iterator[tuple[DimConstraints, Sizes, Style]]:
            for count, (ties, sizes) in enumerate(ordinary_sizes(self._guesses, self._forecast, 0)):
                left = list(styles)
                while left:
                    yield ties, sizes, left.pop(0)
                    # An input that sets sizes makes a refusal of its values sound like one of sizes.
                    if _blames_sizes(self._refusals[-1]) and (count or not self._feeds.has_settings):
                        break
                put_off.extend((ties, sizes, style) for style in left)
                if count % 16 == 15:  # the refusals may be misleading
                    yield from (put_off.pop(0) for _ in range(min(len(put_off), 16)))
            yield from put_off

        work = 0.0
        for ties, sizes, style in itertools.islice(attempts(), _MOST_FIRST_TRIES):
            if found := self._try(sizes, style):
                self._ties, self._style = ties, style
                return found[0]
            work += self._forecast.work(sizes)
            if self._keeps_crashing() or (work > _FINDING and len(self._refusals) >= len(styles)):
                break
        if self._refusals and isinstance(self._refusals[0], OutOfMemory):
            raise self._refusals[0]
        reason = self._refusals[0] if self._refusals else "no sizes within their ranges are small enough"
        raise CannotRun(f"the source accepted none of the inputs that mo made up ({reason})")

    def _second(self, first: Sizes) -> list[Found]:
        """Other sizes, positive values, the other side of each switch, and values in place of defaults."""
        style = replace(_POSITIVE, integers=self._style.integers, overrides="near")
        others = (sizes for _, sizes in ordinary_sizes([self._ties], self._forecast, 1))
        if found := self._any_of(others, style, tries=4 * _MOST_TRIES if self._is_cheap(first) else _MOST_TRIES):
            return found
        if not self._is_cheap(first) and not self._feeds.has_defaults and len(first.shapes) == 1:
            return []
        return self._with_values(first, style) or self._try(first, replace(self._style, turn=2))

    def _troubling_values(self, first: Sizes, small: Sizes) -> Iterator[Found]:
        """A costly model gets the wide set, which has something of everything, and the tiny one."""
        sizes = first if self._is_cheap(first) else small
        wide = self._with_values(sizes, _WIDE)
        if not wide and self._feeds.has_floats:  # a detector may refuse a picture in which it finds nothing
            wide = self._with_values(sizes, _MIDDLING)
        yield from wide
        if not wide:
            self.shortfalls.append(
                f"the source refused large values ({self._refusals[-1]}); give the largest that it takes with "
                "--verify_inputs"
            )
        if self._feeds.has_full_floats:
            # A float mask is no mask in the wide set, so it is padded on the left here.
            yield from self._with_values(sizes, replace(_TINY, masks="left") if self._feeds.has_float_masks else _TINY)
        # The wide set holds every landmark of a large input, but a small one needs turns.
        room = int(_EXTRAS // self._forecast.work(sizes))
        needed = self._feeds.turns_of_marks(sizes, only_landmarks=True)
        least = 2 if self._feeds.has_several else 1  # in the first turn, inputs tie with each other
        turns = min(max(self._feeds.turns_of_marks(sizes), least), room, _MOST_MARKS)
        turns = max(turns, min(needed, int(_LANDMARKS // self._forecast.work(sizes)), _MOST_MARKS) * (needed > 1))
        if needed > max(turns, 1):
            self.shortfalls.append(
                "not every constant that an input is compared with was fed to it; give those that matter with "
                "--verify_inputs"
            )
        extras = [_TIES, *[_MIDDLING] * self._feeds.has_floats][: max(room - turns, 0)]
        for style in (*(Style("marks", turn=turn, frees_masks=True) for turn in range(turns)), *extras):
            yield from self._with_values(sizes, style)

    def _special_values(self, sizes: Sizes) -> Iterator[Found]:
        """Each set is for one kind of input, and would blunt another set if it were folded into that."""
        feeds, has_bools = self._feeds, self._feeds.has_bool_tensors(sizes)
        styles = [_ALL_ON] * has_bools + [_ALL_OFF] * (has_bools or (feeds.has_masks and self._is_cheap(sizes)))
        styles += [_LARGE] * feeds.has_large_integers + [_NEGATED] * feeds.has_defaults
        count = len(feeds.switches(sizes))
        room = min(max(int(_LANDMARKS // self._forecast.work(sizes)), 2), _MOST_SETTINGS)
        styles += [replace(self._style, switches=x) for x in itertools.islice(mixed_settings(count), room)]
        if room < len(pairwise_settings(count)):
            self.shortfalls.append(
                f"not every two of the {count} switches were set both ways; give the settings that matter with "
                "--verify_inputs"
            )
        for style in styles:
            if not self._keeps_crashing():
                yield from self._try(sizes, replace(style, integers=self._style.integers))

    def _tops(self, edges: Edges) -> Iterator[Found]:
        """The upper end of every range: of all at once if that can be, and else of each."""
        left = 2 * _TOPS
        for group in edges.groups(is_ranged=True)[:_MOST_TRIES]:
            if self._short_of_tops() and left > 0:
                found = self._any_of(edges.stretched(group, min(left, _TOPS)), self._style, tries=3)
                left -= self._forecast.work(self._accepted[-1]) * len(found)
                yield from found
        if short := self._short_of_tops():
            more = f", and so for {len(short) - 1} more" if short[1:] else ""
            self.shortfalls.append(f"{short[0]}{more}; give inputs of that size with --verify_inputs")

    def _short_of_tops(self) -> list[str]:
        short = []
        for symbol, (_, high) in self._ties.granted.items():
            reached = max(sizes.values[symbol] for sizes in self._accepted)
            if reached < high < math.inf and not isinstance(self._ties.resolved[symbol], int):
                name, axis, _ = self._ties.places[symbol][0]
                short.append(f"axis {axis} of '{name}' was tried up to {reached}, and its range goes to {high}")
        return short

    def _long(self, edges: Edges) -> Iterator[Found]:
        """Each open dim well beyond its usual size, where that is cheap."""
        groups = [group for group in edges.groups(is_ranged=False) if len(group) == 1][:4]
        for group in groups:
            usual = max(sizes.values[group[0]] for sizes in self._accepted[:2])
            options = edges.stretched(group, _LONG / len(groups))
            yield from self._any_of((x for x in options if x.values[group[0]] >= 2 * usual), self._style, tries=4)

    def _against_facts(self, edges: Edges, usual: Sizes) -> Iterator[Found]:
        """The source should refuse these. Any that it accepts is a trial like another."""
        breaking, work = edges.breaking(self._model.facts, usual, ways=2 if self._is_cheap(usual) else 1), 0.0
        for count, change in enumerate(breaking):
            if work > _FACTS or self._keeps_crashing():
                self.shortfalls.append(
                    f"the source was given only {count} of the {len(breaking)} sets of sizes that test what mo "
                    "inferred of its dims; fixed shapes in --input leave nothing to infer"
                )
                return
            sizes = Sizes(usual.declared, {**usual.values, **change})
            found = self._any_of([sizes], self._style)
            work += self._forecast.work(sizes) / (1 if found else 3)  # a refusal ends a run early
            yield from found

    def _is_cheap(self, sizes: Sizes) -> bool:
        return self._forecast.work(sizes) <= _EXTRAS / 2

    def _keeps_crashing(self) -> bool:
        return sum(refusal.is_crash for refusal in self._refusals) >= _MOST_CRASHES

    def _any_of(self, options: Iterable[Sizes], style: Style, tries: int = 1) -> list[Found]:
        """The first of these sizes that the source accepts, if it is not one that it has had."""
        known = {sizes.key for sizes in self._accepted}
        for sizes in itertools.islice(options, tries):
            if self._keeps_crashing() or (sizes.key in known and style is self._style):
                break
            if sizes.key not in known and (found := self._try(sizes, style)):
                return found
        return []

    def _with_values(self, sizes: Sizes, style: Style) -> list[Found]:
        """At sizes that the source takes. If it refuses the values, the floats may still do with tamer integers."""
        if self._keeps_crashing():
            return []
        tame: Integers = "modest" if self._style.integers == "any" else self._style.integers
        is_bold = self._style.integers == "any"
        if is_bold and ((found := self._try(sizes, style)) or not self._feeds.has_integers):
            return found
        return self._try(sizes, replace(style, integers=tame)) if self._feeds.has_floats or not style.is_extreme else []

    def _try(self, sizes: Sizes, style: Style) -> list[Found]:
        is_sparing = not style.is_extreme and self._forecast.work(sizes) > _COSTLY
        feed = self._feeds.draw(sizes, replace(style, is_sparing=is_sparing))
        spread = {} if style.is_extreme else self._spread(feed)
        feed |= spread
        try:
            results = self._run_source(feed)
        except CannotRun as refusal:
            # Other inputs may need less memory, as where a value is a size.
            if refusal.unsupported and not self._accepted and not isinstance(refusal, OutOfMemory):
                raise
            self._refusals.append(refusal.with_traceback(None))
            return []
        self._accepted.append(sizes)
        label = describe(feed) + self._feeds.describe(style) + ", spread to suit the means and scales" * bool(spread)
        return [(Sample(label, feed, style.is_extreme), results)]


def _blames_sizes(refusal: CannotRun) -> bool:
    return bool(_ABOUT_SIZES.search(str(refusal)) and not _ABOUT_VALUES.search(str(refusal)))
