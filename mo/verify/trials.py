"""Find inputs that the source accepts, and keep what it gives for them."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from mo.graph import Graph, Model, dims
from mo.run import CannotRun, Values
from mo.run.difference import has_substance
from mo.verify.feeds import Feeds, Integers, Style
from mo.verify.input_shapes import InputShapes, Limits, Shapes
from mo.verify.instruments import probe_key
from mo.verify.reference import Reference

_SIGNED, _POSITIVE = Style(-2, 2), Style(0.05, 1, turn=1)
_EXTREME = (Style(-3e-3, 3e-3), Style(0, 255))  # where an epsilon matters or nothing saturates; and pixels
_FURTHER = (Style(-1, -0.05, turn=2), Style(1, 3, turn=3), Style(-2, 2, turn=4), Style(-30, 30, turn=5))
_PATIENCE = 30  # seconds to spend on inputs that the source refuses, in each search


@dataclass(frozen=True, eq=False)
class Trial:
    feed: Values
    expected: Values
    label: str
    is_extreme: bool = False  # the source may overflow on these, and then owes nothing


def describe(feed: Values) -> str:
    parts = [f"{name}{dims.show(x.shape) if isinstance(x, np.ndarray) else ''}" for name, x in feed.items()]
    return ", ".join([*parts[:4], *["..."][: len(parts) - 4]] if len(parts) > 4 else parts) or "no inputs"


class TrialSearch:
    def __init__(self, reference: Reference, model: Model, limits: Limits, extremes: bool) -> None:
        self._reference, self._extremes = reference, extremes
        self._graph, self._shapes, self._feeds = model.graph, InputShapes(model, limits), Feeds(model.graph, limits)
        self._trials: list[Trial] = []
        self._accepted: list[tuple[Shapes, Style]] = []
        self._first_refusal: CannotRun | None = None

    def run(self) -> list[Trial]:
        """CannotRun if the source accepts nothing."""
        first, style = self._first()
        if not self._graph.inputs:
            return self._trials
        positive = replace(_POSITIVE, integers=style.integers, overrides=True)
        _ = (
            self._search((x for x in self._shapes.candidates(1) if x != first), positive)
            or self._search([first], positive)
            or self._search([first], replace(positive, overrides=False))
        )
        self._search([x for x in self._shapes.least() if all(x != other for other, _ in self._accepted)], style)
        if self._extremes and self._feeds.has_floats:
            ordinary = self._accepted[:2]
            shapes, cheapest = min(ordinary, key=lambda pair: sum(map(math.prod, pair[0].values())))
            for each in _EXTREME:
                self._search([shapes], replace(cheapest, low=each.low, high=each.high), is_extreme=True)
        self._fill_gaps(style)
        return self._trials

    def _first(self) -> tuple[Shapes, Style]:
        styles = [_SIGNED, replace(_POSITIVE, turn=0), _POSITIVE]
        kinds = get_args(Integers)[1:] if self._feeds.has_integers else ("one",)
        styles += [replace(_POSITIVE, turn=0, integers=kind) for kind in kinds]
        deadline = time.monotonic() + 2 * _PATIENCE
        for style in styles:
            if time.monotonic() < deadline and self._search(self._shapes.candidates(0), style):
                return self._accepted[0]
        raise CannotRun(f"the source accepted none of the inputs that mo made up ({self._first_refusal})")

    def _fill_gaps(self, first: Style) -> None:
        """Try further, for as long as an output has been only NaN or empty, or an If has gone only one way."""
        for index, style in enumerate(_FURTHER):
            if not (gaps := self._gaps()):
                return
            shapes = [*self._shapes.candidates(index)][index * 4 :] if index > 1 else []
            shapes += [x for x, _ in self._accepted]
            if self._search(shapes, replace(style, integers=first.integers)) and self._gaps() == gaps:
                self._trials.pop()

    def _gaps(self) -> list[str]:
        """The outputs that prove nothing so far, and the Ifs that have a branch not yet taken."""
        return [*_empty_outputs(self._trials, self._graph), *one_sided_ifs(self._trials, self._graph)]

    def _search(self, candidates: Iterable[Shapes], style: Style, is_extreme: bool = False) -> bool:
        deadline = time.monotonic() + _PATIENCE
        for shapes in candidates:
            feed = self._feeds.draw(shapes, style)
            spread = {} if is_extreme else self._reference.spread(feed)
            feed |= spread
            try:
                expected = self._reference.expected(feed)
            except CannotRun as refusal:
                if refusal.unsupported and not self._trials:
                    raise
                self._first_refusal = self._first_refusal or refusal
                if time.monotonic() > deadline:
                    break
                continue
            floats = f", floats from {style.low:g} to {style.high:g}" if self._feeds.has_floats else ""
            floats += ", spread to suit the means and scales" if spread else ""
            self._trials.append(Trial(feed, expected, describe(feed) + floats, is_extreme))
            self._accepted.append((shapes, style))
            return True
        return False


def _empty_outputs(trials: list[Trial], graph: Graph) -> list[str]:
    """One that is empty whatever the inputs has only its shape to get right, and does not count."""
    names = [x.name for x in graph.outputs if x.name in trials[0].expected and 0 not in (x.data.shape or ())]
    return [name for name in names if not any(has_substance(trial.expected[name]) for trial in trials)]


def one_sided_ifs(trials: list[Trial], graph: Graph) -> list[str]:
    keys = {op.name: probe_key("If", op.inputs[0].name) for op in graph.ops if op.type == "If"}
    return [
        name
        for name, key in keys.items()
        if key in trials[0].expected and len({bool(np.all(trial.expected[key])) for trial in trials}) == 1
    ]
