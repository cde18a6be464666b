"""The user's samples as calibration needs them: finite, and one at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mo.errors import UsageError
from mo.graph import Data, Graph, dims
from mo.measure.sample import Sample
from mo.measure.samples.reading import read_samples
from mo.measure.samples.splitting import declared_shape
from mo.options.sample_data import SampleData
from mo.transform.input_roles import declares_batch


def calibration_samples(
    data: SampleData,
    graph: Graph,
    flag: str = "--calibration_data",
    is_batch: Callable[[Sample], bool] = lambda _: False,
) -> Iterator[Sample]:
    """UsageError if a sample does not fit the inputs or is not finite, or if there is none.

    `is_batch` tells whether the rows of a feed are separate samples. It is not asked if the inputs declare a batch.
    """
    is_empty = True
    for batch in read_samples(data, graph, flag):
        _require_finite(batch, flag)
        for sample in _single_samples(batch, graph, is_batch):
            is_empty = False
            yield sample
    if is_empty:
        raise UsageError(f"{flag} holds no samples\n  Give some dozens of real inputs, along the first axis.")


def _require_finite(sample: Sample, flag: str) -> None:
    for name, value in sample.feed.items():
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "fV":  # "V" is the kind of bfloat16
            continue
        is_finite = np.isfinite(value)
        if not is_finite.all():
            raise UsageError(
                f"{flag}: '{name}' holds {value[~is_finite].flat[0]} in {sample.label}, "
                "but every value must be finite\n  Leave that sample out."
            )


def _single_samples(batch: Sample, graph: Graph, is_batch: Callable[[Sample], bool]) -> list[Sample]:
    """The rows of a feed as separate samples, if they are samples. A first axis may also count time steps or nodes."""
    inputs = [data for data in graph.inputs if data.name in batch.feed]
    if not all(map(_accepts_one_row, inputs)):
        return [batch]
    counts = {len(value) for value in batch.feed.values()}
    if len(counts) != 1:
        return [batch]
    count = counts.pop()
    if count > 1 and not all(map(declares_batch, inputs)) and not is_batch(batch):
        return [batch]
    rows = ({name: value[row : row + 1] for name, value in batch.feed.items()} for row in range(count))
    return [replace(batch, feed=feed) for feed in rows]


def _accepts_one_row(data: Data) -> bool:
    shape = declared_shape(data) or ()
    return len(shape) > 1 and dims.equal(shape[0], 1) is not False
