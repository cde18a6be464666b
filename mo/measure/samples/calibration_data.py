"""The user's samples as calibration needs them: finite, and one at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from mo.errors import UsageError
from mo.graph import Graph, dims
from mo.measure.sample import Sample
from mo.measure.samples.fitting import declared_shape
from mo.measure.samples.reading import read_samples
from mo.options.sample_data import SampleData
from mo.transform.input_roles import declares_batch


def calibration_samples(
    data: SampleData,
    graph: Graph,
    flag: str = "--calibration_data",
    is_batch: Callable[[Sample], bool] = lambda _: False,
) -> Iterator[Sample]:
    """UsageError where one does not fit the inputs or is not finite, and if there is none.

    `is_batch` is asked about a feed that could be taken apart, unless the name of its first axis says so.
    """
    is_empty = True
    for batch in read_samples(data, graph, flag):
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


def _one_by_one(batch: Sample, graph: Graph, is_batch: Callable[[Sample], bool]) -> Iterator[Sample]:
    """Every input must leave its first axis open, and have another. Even then it may count time steps or nodes."""
    shapes = [declared_shape(data) for data in graph.inputs if data.name in batch.feed]
    is_open = all(shape and len(shape) > 1 and dims.equal(shape[0], 1) is not False for shape in shapes)
    is_named = all(declares_batch(data) for data in graph.inputs if data.name in batch.feed)
    counts = {len(value) for value in batch.feed.values()} if is_open else set()
    if len(counts) != 1 or ((count := counts.pop()) > 1 and not is_named and not is_batch(batch)):
        yield batch
        return
    for row in range(count):
        yield Sample(batch.label, {name: value[row : row + 1] for name, value in batch.feed.items()})
