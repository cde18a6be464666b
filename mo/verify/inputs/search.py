"""Find inputs that the source accepts."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from mo.graph import Model, dims
from mo.run import CannotRun, Values
from mo.verify.inputs.feeds import Feeds, Integers, Style
from mo.verify.inputs.shapes import InputShapes, Limits, Shapes

_SIGNED, _POSITIVE = Style(-2, 2), Style(0.05, 1, turn=1)
_EXTREME = (Style(-3e-3, 3e-3), Style(0, 255))  # where an epsilon matters or nothing saturates; and pixels
_FURTHER = (Style(-1, -0.05, turn=2), Style(1, 3, turn=3), Style(-2, 2, turn=4), Style(-30, 30, turn=5))
_PATIENCE = 30  # seconds to spend on inputs that the source refuses, in each search


@dataclass(frozen=True, eq=False)
class Trial:
    feed: Values
    label: str
    is_extreme: bool = False  # the source may overflow on these, and then owes nothing


def describe(feed: Values) -> str:
    parts = [f"{name}{dims.show(x.shape) if isinstance(x, np.ndarray) else ''}" for name, x in feed.items()]
    return ", ".join([*parts[:4], *["..."][: len(parts) - 4]] if len(parts) > 4 else parts) or "no inputs"


class TrialSearch:
    """Each trial comes with what `run_source` gave for it. `is_reduced` says that something has only sixteen bits."""

    def __init__(
        self,
        run_source: Callable[[Values], Values],
        spread: Callable[[Values], Values],
        model: Model,
        limits: Limits,
        is_reduced: bool,
    ) -> None:
        self._run_source, self._spread, self._is_reduced = run_source, spread, is_reduced
        self._graph, self._shapes, self._feeds = model.graph, InputShapes(model, limits), Feeds(model.graph, limits)
        self._accepted: list[tuple[Shapes, Style]] = []
        self._first_refusal: CannotRun | None = None
        self.shortfalls: list[str] = []  # what could not be tried, each with how to cover it

    def planned(self) -> Iterator[tuple[Trial, Values]]:
        """The first is ordinary. CannotRun if the source accepts nothing."""
        yield self._first()
        first, style = self._accepted[0]
        if not self._graph.inputs:
            return
        positive = replace(_POSITIVE, integers=style.integers, overrides=True)
        yield from (
            self._search((x for x in self._shapes.candidates(1) if x != first), positive)
            or self._search([first], positive)
            or self._search([first], replace(positive, overrides=False))
        )
        yield from self._search(
            [x for x in self._shapes.least() if all(x != other for other, _ in self._accepted)], style
        )
        if not self._is_reduced and self._feeds.has_floats:
            ordinary = self._accepted[:2]
            shapes, cheapest = min(ordinary, key=lambda pair: sum(map(math.prod, pair[0].values())))
            for each in _EXTREME:
                yield from self._search([shapes], replace(cheapest, low=each.low, high=each.high), is_extreme=True)

    def further(self) -> Iterator[tuple[Trial, Values]]:
        """A few more, for as long as an output has not varied or a body has not run."""
        for index, style in enumerate(_FURTHER):
            shapes = [*self._shapes.candidates(index)][index * 4 :] if index > 1 else []
            shapes += [x for x, _ in self._accepted]
            yield from self._search(shapes, replace(style, integers=self._accepted[0][1].integers))

    def _first(self) -> tuple[Trial, Values]:
        styles = [_SIGNED, replace(_POSITIVE, turn=0), _POSITIVE]
        kinds = get_args(Integers)[1:] if self._feeds.has_integers else ("one",)
        styles += [replace(_POSITIVE, turn=0, integers=kind) for kind in kinds]
        deadline = time.monotonic() + 2 * _PATIENCE
        for style in styles:
            if time.monotonic() < deadline and (found := self._search(self._shapes.candidates(0), style)):
                return found[0]
        raise CannotRun(f"the source accepted none of the inputs that mo made up ({self._first_refusal})")

    def _search(
        self, candidates: Iterable[Shapes], style: Style, is_extreme: bool = False
    ) -> list[tuple[Trial, Values]]:
        deadline = time.monotonic() + _PATIENCE
        for shapes in candidates:
            feed = self._feeds.draw(shapes, style)
            spread = {} if is_extreme else self._spread(feed)
            feed |= spread
            try:
                expected = self._run_source(feed)
            except CannotRun as refusal:
                if refusal.unsupported and not self._accepted:
                    raise
                self._first_refusal = self._first_refusal or refusal
                if time.monotonic() > deadline:
                    break
                continue
            floats = f", floats from {style.low:g} to {style.high:g}" if self._feeds.has_floats else ""
            floats += ", spread to suit the means and scales" if spread else ""
            self._accepted.append((shapes, style))
            return [(Trial(feed, describe(feed) + floats, is_extreme), expected)]
        return []
