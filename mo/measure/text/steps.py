"""Cut a text into the runs that the result takes: a prefill, and steps that read the cache."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mo.errors import UsageError
from mo.graph import Graph, dims
from mo.measure.sample import Sample
from mo.measure.samples.splitting import declared_shape, required_inputs, to_input_type
from mo.measure.text.interface import TokenInterface
from mo.measure.text.text import ENCODER_MASK, Text
from mo.options.shapes import Range
from mo.transform.input_roles import InputRole, cache_key

_STEPS_AFTER_PREFILL = 2
_MOST_STEPS = 12  # of one text, where there is no prefill to cover it


class StepPlanner:
    """`interface` is the source's, and `graph` the result, whose flags may have narrowed the sizes or frozen inputs."""

    def __init__(self, interface: TokenInterface, graph: Graph) -> None:
        self._interface = interface
        self._inputs = {data.name: data for data in required_inputs(graph)}
        self.batch = max(int(self._bounds(interface.ids, 0)[0]), 1)
        fewest, self._most_new = self._bounds(interface.ids, 1)
        self._step = max(int(fewest), 1)
        caches = [name for name in interface.caches if name in self._inputs and self._inputs[name].users]
        self.has_steps = bool(caches)
        self._past = self._bounds(caches[0], interface.caches[caches[0]]) if caches else (0, 0)
        mask = interface.tokens.get(InputRole.MASK)
        self._most_tokens = self._bounds(mask, 1)[1] if mask in self._inputs else math.inf
        self._is_merged = interface.switch in self._inputs
        is_first_step_frozen_out = bool(interface.switch or interface.cross_caches) and self.has_steps
        self._has_prefill = self._is_merged or (self._past[0] == 0 and not is_first_step_frozen_out)

    @staticmethod
    def fits(interface: TokenInterface, graph: Graph) -> bool:
        """False if flags gave the result inputs that the source lacks, or has in another layout."""
        inputs = required_inputs(graph)
        for data in inputs:
            own, source = declared_shape(data), interface.ports.get(data.name)
            if own is None or source is None or len(own) != len(source.shape or ()):
                return False
        return any(data.name == interface.ids for data in inputs)

    @property
    def needs_steps(self) -> bool:
        """Whether a prefill alone would miss a part of the model, or most of the text."""
        return self.has_steps and (self._is_merged or not self._has_prefill or self._most_new == self._step)

    @property
    def shortest_text(self) -> int:
        return self._step if self._has_prefill else max(int(self._past[0]), 1) + self._step

    @property
    def longest_prefill(self) -> float:
        return min(self._most_new, self._most_tokens)

    def samples(self, text: Text) -> Iterator[Sample]:
        runs = self._runs(text)
        if not runs:
            raise UsageError(
                f"{text.label} has {text.length} token(s), but the result needs {self.shortest_text} or more"
            )
        text = self._without_encoder_padding(text)
        for number, (start, stop) in enumerate(runs):
            feed = self._interface.feed(text, start, stop)
            feed = {name: to_input_type(feed[name], data) for name, data in self._inputs.items()}
            label = f"{text.label}, after {start} token(s)" if start else text.label
            yield Sample(label, feed, is_continuation=number > 0)

    def _without_encoder_padding(self, text: Text) -> Text:
        """As far as the result's sizes allow. Nothing attends to it, yet it would set ranges and count in the error."""
        places = [place for place in self._interface.encoder_axes() if place.key in text.state]
        bounds = [self._bounds(name, axis) for name, _, axis in places if name in self._inputs]
        if not bounds:
            return text
        length = text.state[places[0].key].shape[places[0].axis]
        mask = text.state.get(ENCODER_MASK)
        needed = length if mask is None else int(np.flatnonzero(mask.any(axis=0)).max(initial=0)) + 1
        low, high = max(low for low, _ in bounds), min(high for _, high in bounds)
        if length < low or needed > high:
            raise UsageError(
                f"the encoder gives {length} states for {text.label}, but the result takes "
                f"{low if low == high else Range(int(low), high)}\n  Pad or truncate the encoder's inputs."
            )
        kept = max(needed, int(low))
        if kept == length:
            return text
        cut = {key: np.take(text.state[key], range(kept), axis) for _, key, axis in places}
        return replace(text, state={**text.state, **cut})

    def _runs(self, text: Text) -> list[tuple[int, int]]:
        """The first and the last token of each, as for a slice."""
        length, step = int(min(text.length, self._most_tokens)), self._step
        cached = self._cached_tokens(text)
        runs, first = [], max(int(self._past[0]), 1)
        if self._has_prefill and length >= step:
            left_for_steps = _STEPS_AFTER_PREFILL * step if cached else 0
            prefill = int(min(max(length - left_for_steps, step), self._most_new))
            runs, first = [(0, prefill)], max(prefill, first)
        starts = range(first, int(min(length - step, cached, self._past[1])) + 1, step)
        chosen = np.linspace(0, len(starts) - 1, min(len(starts), _MOST_STEPS), dtype=int)
        return runs + [(starts[index], starts[index] + step) for index in chosen]

    def _cached_tokens(self, text: Text) -> int:
        if not self.has_steps:
            return 0
        name, axis = next(iter(self._interface.caches.items()))
        cache = text.state.get(cache_key(name))
        return 0 if cache is None else cache.shape[axis]

    def _bounds(self, name: str, axis: int) -> tuple[float, float]:
        return dims.bounds((declared_shape(self._inputs[name]) or ())[axis])
