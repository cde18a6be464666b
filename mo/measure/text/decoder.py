"""Running a decoder: filling its caches for a text, and generating text."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from mo.graph.tensor import Array
from mo.measure.executable import Executable
from mo.measure.runtime import CannotRun
from mo.measure.text.interface import TokenInterface
from mo.measure.text.text import Text, in_groups, joined
from mo.transform.input_roles import InputRole, cache_key

_TOP_K = 50  # the default of Hugging Face's `generate`
_LARGEST_BATCH = 8
_BATCH_BYTES = 4 << 20  # of the encoder's states


@dataclass(frozen=True)
class DecoderPart:
    """One file of an export."""

    interface: TokenInterface
    executable: Executable


@dataclass(frozen=True)
class Decoder:
    """An export may have one file for the first step and another for the later ones. Otherwise both are the same."""

    first: DecoderPart
    later: DecoderPart

    def close(self) -> None:
        self.first.executable.close()
        self.later.executable.close()

    @property
    def has_cache(self) -> bool:
        return bool(self.later.interface.caches)

    @property
    def fixed_batch(self) -> int | None:
        low, high = self.first.interface.bounds(0)
        return int(low) if low == high else None

    def with_caches(self, row: Text) -> Text:
        """The caches then hold all tokens but the last, or as many as a fixed length of the input allows."""
        text, start = joined([row], self.fixed_batch or 1), 0
        while True:
            low, high = self._part_at(start).interface.bounds(1)
            is_step = start > 0 and self.later is not self.first
            count = max(int(low), 1) if is_step else int(min(high, text.length - 1 - start))
            if count < max(low, 1) or start + count >= text.length:
                return text.row(0)
            text, _ = self._advance(text, start, start + count, wants_logits=False)
            start += count

    def generate(self, prompt: Text, length: int, choose: Callable[[Array], Array], ends: Collection[int] = ()) -> Text:
        """Append what `choose` picks from the logits of each row, until `length` or until all rows have ended.

        A row that has ended goes on meanwhile.
        """
        text, start = prompt, 0
        limit = self.first.interface.bounds(1)[1] if not self.has_cache else math.inf
        while text.length < min(length, limit):
            try:
                text, logits = self._advance(text, start, text.length, wants_logits=True)
            except CannotRun as refusal:
                if text.length == prompt.length or refusal.unsupported or refusal.is_crash:
                    raise
                return text.cut_to(text.length - 1)  # its table of positions has ended
            start = text.length if self.has_cache else 0
            new = choose(logits[:, -1] if logits.ndim == 3 else logits)
            text = Text.of(text.label, {InputRole.INDEX: np.column_stack([text.ids, new])}, text.state)
            if np.isin(text.ids[:, prompt.length :], list(ends)).any(axis=1).all():
                break
        return text

    def decode(self, prompts: Iterable[Text], length: int, ends: Collection[int]) -> Iterator[Text]:
        """The greedy continuation of each row, up to its first id among `ends`."""
        rest = iter(prompts)
        for first in rest:
            # A batch shares the reading of the weights, which gains nothing where the encoder's states outweigh those.
            affordable = _BATCH_BYTES // max(sum(value.nbytes for value in first.state.values()), 1)
            batch = self.fixed_batch or min(max(affordable, 1), _LARGEST_BATCH)
            for group in in_groups([first, *itertools.islice(rest, batch - 1)], batch):
                text = self.generate(joined(group, self.fixed_batch or len(group)), length, _greedy, ends)
                for index, prompt in enumerate(group):
                    row = replace(text.row(index), label=prompt.label)
                    end = np.flatnonzero(np.isin(row.ids[0, prompt.length :], list(ends)))
                    yield row.cut_to(prompt.length + int(end[0]) + 1) if end.size else row

    def is_causal(self) -> bool:
        """Whether a token leaves the logits before it as they were, unlike in a masked language model."""
        if self.has_cache:
            return True
        logits = []
        for ids in ([1, 2, 3], [1, 2, 4]):
            text = Text.of("", {InputRole.INDEX: np.tile(ids, (self.fixed_batch or 1, 1))})
            logits.append(self._advance(text, 0, len(ids), wants_logits=True)[1])
        one, other = logits
        if one.ndim != 3 or one.shape[1] != 3:
            return False
        changes = np.abs(one - other).max(axis=(0, 2))
        return bool(changes[:2].max() < 1e-3 * changes[2])

    def _part_at(self, start: int) -> DecoderPart:
        return self.later if start else self.first

    def _advance(self, text: Text, start: int, stop: int, wants_logits: bool) -> tuple[Text, Array]:
        part = self._part_at(start)
        interface, stepping = part.interface, self.later.interface
        feed = interface.feed(text, start, stop)
        feed = {name: np.asarray(x, _numpy_type(interface, name)) for name, x in feed.items()}
        # Only the first step computes the keys and values of the encoder's states.
        caches = [*stepping.caches, *stepping.cross_caches] if start == 0 else list(stepping.caches)
        if missing := [name for name in caches if cache_key(name) not in interface.presents]:
            raise CannotRun(f"no output gives the next value of '{missing[0]}'")
        presents = {cache_key(name): interface.presents[cache_key(name)] for name in caches}
        logits = [interface.logits] if wants_logits and interface.logits else []
        outputs = part.executable.run(feed, [*presents.values(), *logits])
        state = {**text.state, **{key: outputs[name] for key, name in presents.items()}}
        for name, axis in stepping.caches.items():
            if state[cache_key(name)].shape[axis : axis + 1] != (stop,):
                raise CannotRun(f"'{presents[cache_key(name)]}' does not hold one entry for each token so far")
        return replace(text, state=state), outputs[logits[0]].astype(np.float32) if logits else np.empty(0)


def _numpy_type(interface: TokenInterface, name: str) -> np.dtype[np.generic]:
    dtype = interface.ports[name].dtype
    assert dtype is not None
    return dtype.numpy


def _greedy(logits: Array) -> Array:
    return logits.argmax(-1)


def top_k_sampler(random: np.random.Generator) -> Callable[[Array], Array]:
    """By the Gumbel-max trick, with noise for each id, so that rounding in the logits seldom changes a draw."""

    def sample(logits: Array) -> Array:
        count = min(_TOP_K, logits.shape[-1])
        least = np.partition(logits, -count, axis=-1)[:, -count, None]
        return np.where(logits >= least, logits + random.gumbel(size=logits.shape), -np.inf).argmax(-1)

    return sample
