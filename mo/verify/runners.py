"""The source and the result, each ready to be run under any instruments."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from mo.run import CannotRun, Values
from mo.verify.instruments import Instruments

_MOST_LOADED = 3


class Loaded(Protocol):
    def run(self, feed: Values) -> Values:
        """The outputs, taps and gauges that can be computed, by name. It raises CannotRun."""

    def close(self) -> None: ...


class Runner:
    """Loading takes longer than running, so it keeps the forms that were used last."""

    def __init__(self, load: Callable[[Instruments], Loaded]) -> None:
        self._load = load
        self._loaded: dict[Instruments, Loaded] = {}

    def loaded(self, instruments: Instruments) -> Loaded:
        if instruments not in self._loaded and len(self._loaded) == _MOST_LOADED:
            self._loaded.pop(next(iter(self._loaded))).close()
        found = self._loaded.pop(instruments) if instruments in self._loaded else self._load_somehow(instruments)
        return self._loaded.setdefault(instruments, found)

    def _load_somehow(self, instruments: Instruments) -> Loaded:
        """A model must not be blamed for its instruments. Without them it shows less, and the verdict says so."""
        try:
            return self._load(instruments)
        except CannotRun as refusal:
            bare = dataclasses.replace(instruments, taps=(), watched=(), counts_bodies=False)
            if bare == instruments or refusal.is_crash:
                raise
            return self._load(bare)

    def run(self, instruments: Instruments, feed: Values) -> Values:
        return self.loaded(instruments).run(feed)

    def close(self) -> None:
        while self._loaded:
            self._loaded.popitem()[1].close()


@dataclass
class Opaque:
    """A result that takes no instruments, such as an engine."""

    compute: Callable[[Values], Values]

    def run(self, feed: Values) -> Values:
        return self.compute(feed)

    def close(self) -> None:
        """Whoever made it closes it."""
