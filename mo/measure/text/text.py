"""A batch of token sequences, with what a decoder has computed for them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mo.graph import Tensor
from mo.graph.tensor import Array
from mo.transform.input_roles import InputRole

ENCODER_STATES = "encoder states"
ENCODER_MASK = "encoder mask"


@dataclass(frozen=True)
class Text:
    label: str  # where it is from
    tokens: Mapping[InputRole, Array]  # the ids, the mask, the positions and the segments, each [batch, length]
    state: Mapping[str, Array] = field(default_factory=dict)  # the two of the encoder, and the caches by `cache_key`

    @staticmethod
    def of(label: str, given: Mapping[InputRole, Array], state: Mapping[str, Array] | None = None) -> Text:
        """Complete the ids as Hugging Face's tokenizers and `generate` do. Padding takes up no positions."""
        ids = given[InputRole.INDEX]
        mask = given.get(InputRole.MASK, np.ones_like(ids))
        positions = np.maximum(np.cumsum(mask != 0, axis=1) - 1, 0)
        defaults = {InputRole.MASK: mask, InputRole.POSITION: positions, InputRole.SEGMENT: np.zeros_like(ids)}
        return Text(label, {**defaults, **given}, state or {})

    @property
    def ids(self) -> Array:
        return self.tokens[InputRole.INDEX]

    @property
    def batch(self) -> int:
        return len(self.ids)

    @property
    def length(self) -> int:
        return self.ids.shape[1]

    def cut_to(self, length: int) -> Text:
        return replace(self, tokens={role: values[:, :length] for role, values in self.tokens.items()})

    def row(self, index: int) -> Text:
        tokens = {role: values[index : index + 1] for role, values in self.tokens.items()}
        state = {key: np.take(value, [index], batch_axis(value.ndim)) for key, value in self.state.items()}
        return Text(self.label, tokens, state)

    def stored(self) -> Callable[[], Text]:
        """A function that gives this text again. Meanwhile a large state waits in a temporary file."""
        bare = replace(self, state={})
        tensors = {key: Tensor.of(value) for key, value in self.state.items()}
        return lambda: replace(bare, state={key: tensor.array for key, tensor in tensors.items()})


def batch_axis(rank: int) -> int:
    """A cache of rank 5 has its keys and values stacked in front."""
    return 1 if rank == 5 else 0


def joined(rows: Sequence[Text], batch: int) -> Text:
    """One batch of texts whose arrays have the same shapes. They are repeated if they are too few."""
    if batch == 1:
        return rows[0]
    rows = list(itertools.islice(itertools.cycle(rows), batch))
    tokens = {role: np.concatenate([row.tokens[role] for row in rows]) for role in rows[0].tokens}
    state = {
        key: np.concatenate([row.state[key] for row in rows], batch_axis(value.ndim))
        for key, value in rows[0].state.items()
    }
    return Text(rows[0].label, tokens, state)


def in_groups(rows: Iterable[Text], most: int) -> Iterator[list[Text]]:
    """Runs of texts that can be joined."""
    for _, alike in itertools.groupby(rows, _shapes):
        while group := list(itertools.islice(alike, most)):
            yield group


def _shapes(text: Text) -> list[tuple[int, ...]]:
    return [text.ids.shape, *(value.shape for value in text.state.values())]
