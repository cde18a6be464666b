"""The user's token ids, and whichever of the mask, the positions and the segments came with them."""

from __future__ import annotations

from collections import Counter

import numpy as np

from mo.errors import UsageError
from mo.graph import Graph, Model, Port, Tensor, dims, dtypes
from mo.measure.samples.reading import read_samples
from mo.measure.text.interface import TokenInterface
from mo.measure.text.text import Text
from mo.options.sample_data import SampleData
from mo.transform.input_roles import InputRole

_PADDING_RUN = 3  # equal ids at one end of a row
_PADDED_SHARE = 0.25  # of the rows


def read_texts(data: SampleData, interface: TokenInterface, flag: str) -> list[Text]:
    """One for each row."""
    texts: list[Text] = []
    unmasked: list[Text] = []
    for sample in read_samples(data, _token_inputs(interface), flag):
        given = {role: sample.feed[name] for role, name in interface.tokens.items() if name in sample.feed}
        ids = given[InputRole.INDEX]
        for role, values in given.items():
            if values.shape != ids.shape:
                raise UsageError(
                    f"{flag}: in {sample.label}, '{interface.tokens[role]}' is {dims.show(values.shape)}, "
                    f"but '{interface.ids}' is {dims.show(ids.shape)}\n  Give it a value for each token."
                )
        _require_in_vocabulary(ids, interface, f"{flag}: in {sample.label}")
        batch = Text.of(sample.label, given)
        rows = [batch.row(index) for index in range(batch.batch)]
        texts += rows
        if InputRole.MASK in interface.tokens and InputRole.MASK not in given:
            unmasked += rows
    _refuse_padding(unmasked, interface, flag)
    return texts


def without_trailing_padding(row: Text) -> Text:
    """A decoder's steps would be on padding, which hides nothing that comes before it."""
    kept = np.flatnonzero(row.tokens[InputRole.MASK][0])
    return row.cut_to(int(kept[-1]) + 1) if kept.size else row


def _token_inputs(interface: TokenInterface) -> Graph:
    """A graph that takes ids of any length, and may be given the other values for each token."""
    graph = Model().graph
    shape = dims.symbol("batch"), dims.symbol("tokens", low=1)
    for name in interface.tokens.values():
        graph.add_input(Port(name, dtypes.INT64, shape, default=None if name == interface.ids else Tensor.of(0)))
    return graph


def _require_in_vocabulary(ids: np.ndarray, interface: TokenInterface, where: str) -> None:
    size = interface.vocabulary
    if size is not None and (outside := ids[(ids < 0) | (ids >= size)]).size:
        raise UsageError(
            f"{where}, '{interface.ids}' holds {outside[0]}, but the model's ids are 0..{size - 1}\n"
            "  Use the model's own tokenizer."
        )


def _refuse_padding(rows: list[Text], interface: TokenInterface, flag: str) -> None:
    """A mask of ones would have the model attend to padding, and only the tokenizer knows which id that is."""
    ends = (slice(-_PADDING_RUN, None), slice(_PADDING_RUN))
    runs = [
        {int(row.ids[0, end][0]) for end in ends if np.ptp(row.ids[0, end]) == 0}
        for row in rows
        if row.length > _PADDING_RUN
    ]
    counts = Counter(token for each in runs for token in each)
    for token, count in counts.most_common(1):
        if count >= _PADDED_SHARE * len(rows):
            mask = interface.tokens[InputRole.MASK]
            raise UsageError(
                f"{flag}: {count} of {len(rows)} row(s) of '{interface.ids}' end or start with a run of {token}, which "
                f"looks like padding\n  Save '{mask}' too: the tokenizer's, or all ones if there is no padding."
            )
