"""The source and the result, each ready to be run under any instruments."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Protocol

from mo.measure.instrumentation import Instrumentation
from mo.measure.runtime import CannotRun, Values

_MOST_LOADED = 3


class Loaded(Protocol):
    def run(self, feed: Values, unwanted: Set[str]) -> Values:
        """The outputs, taps and gauges that can be computed, by name, but for unwanted taps. It raises CannotRun."""


class Runner:
    """Loading takes longer than running, so it keeps the forms that were used last. Dropping one unloads it."""

    def __init__(self, load: Callable[[Instrumentation], Loaded]) -> None:
        self._load = load
        self._loaded: dict[Instrumentation, tuple[Loaded, int]] = {}  # each with the size of the feed that it is for

    def run(self, instruments: Instrumentation, feed: Values) -> Values:
        size = sum(getattr(value, "size", 0) for value in feed.values())
        form = next((x for x in (instruments, *self._loaded) if self._serves(x, instruments, size)), instruments)
        if form not in self._loaded and len(self._loaded) == _MOST_LOADED:
            del self._loaded[next(iter(self._loaded))]
        self._loaded[form] = self._loaded.pop(form) if form in self._loaded else (self._load_somehow(form), size)
        return self._loaded[form][0].run(feed, set(form.taps).difference(instruments.taps))

    def _serves(self, form: Instrumentation, wanted: Instrumentation, size: int) -> bool:
        """More taps do no harm, unless larger inputs make them fill the memory."""
        if form not in self._loaded or dataclasses.replace(form, taps=wanted.taps) != wanted:
            return False
        return form == wanted or (set(form.taps).issuperset(wanted.taps) and size <= 2 * self._loaded[form][1])

    def _load_somehow(self, instruments: Instrumentation) -> Loaded:
        """A model must not be blamed for its instruments. Without them it shows less, and the verdict says so."""
        try:
            return self._load(instruments)
        except CannotRun as refusal:
            bare = dataclasses.replace(instruments, taps=(), watched=(), counts_bodies=False)
            if bare == instruments or refusal.is_crash:
                raise
            return self._load(bare)

    def close(self) -> None:
        self._loaded.clear()


@dataclass
class Opaque:
    """A result that takes no instruments, such as an engine."""

    compute: Callable[[Values], Values]

    def run(self, feed: Values, unwanted: Set[str]) -> Values:
        return self.compute(feed)
