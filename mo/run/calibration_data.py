"""`--calibration_data`: the user's samples, one at a time, from files or from Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mo.errors import UsageError
from mo.graph import Graph, dims
from mo.graph.tensor import Array
from mo.run.array_files import UNNAMED, StoredArray
from mo.run.fitting import declared_shape, feeds_from
from mo.run.samples import Sample, read_samples


class _HeldArray(StoredArray):
    """One that is in memory already."""

    def __init__(self, array: Array) -> None:
        self._array, self.shape, self.dtype = array, array.shape, array.dtype

    def whole(self) -> Array:
        return self._array

    def rows(self, step: int) -> Iterator[Array]:
        return (self._array[start : start + step] for start in range(0, len(self._array), step))


def calibration_samples(
    data: Path | Iterable[Any],
    graph: Graph,
    flag: str = "--calibration_data",
    is_batch: Callable[[Sample], bool] = lambda _: False,
) -> Iterator[Sample]:
    """UsageError where one does not fit the inputs or is not finite, and if there is none.

    `is_batch` is asked about a feed that could be taken apart, unless the name of its first axis says so.
    """
    is_empty = True
    for batch in read_samples(data, graph, flag) if isinstance(data, Path) else _given(data, graph, flag):
        for name, value in batch.feed.items():
            if isinstance(value, np.ndarray) and value.dtype.kind in "fV" and not (is_fine := np.isfinite(value)).all():
                raise UsageError(
                    f"{flag}: '{name}' holds {value[~is_fine].flat[0]} in {batch.label}, "
                    "but every value must be finite\n  Leave that sample out."
                )
        for sample in _one_by_one(batch, graph, is_batch):
            is_empty = False
            yield sample
    if is_empty:
        raise UsageError(f"{flag} holds no samples\n  Give some dozens of real inputs, along the first axis.")


def _given(feeds: Iterable[Any], graph: Graph, flag: str) -> Iterator[Sample]:
    for number, feed in enumerate([feeds] if isinstance(feeds, np.ndarray) else feeds, 1):
        named = feed if isinstance(feed, Mapping) else {UNNAMED: feed}
        try:
            arrays: dict[str, StoredArray] = {str(name): _HeldArray(np.asarray(x)) for name, x in named.items()}
            yield from (Sample(f"feed {number}", each) for each in feeds_from(arrays, graph)[1])
        except (UsageError, ValueError) as error:
            raise UsageError(f"{flag}: in feed {number}: {error}") from error


def _one_by_one(batch: Sample, graph: Graph, is_batch: Callable[[Sample], bool]) -> Iterator[Sample]:
    """Every input must leave its first axis open, and have another. Even then it may count time steps or nodes."""
    shapes = [declared_shape(data) for data in graph.inputs if data.name in batch.feed]
    is_open = all(shape and len(shape) > 1 and dims.equal(shape[0], 1) is not False for shape in shapes)
    is_named = all(shape and "batch" in str(shape[0]).lower() for shape in shapes)
    counts = {len(value) for value in batch.feed.values()} if is_open else set()
    if len(counts) != 1 or ((count := counts.pop()) > 1 and not is_named and not is_batch(batch)):
        yield batch
        return
    for row in range(count):
        yield Sample(batch.label, {name: value[row : row + 1] for name, value in batch.feed.items()})
