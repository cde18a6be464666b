"""The statistics of each channel of a tensor, and the one collector of them. Memory does not grow with the samples."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mo.graph import Data
from mo.graph.tensor import Array
from mo.measure.dataset import CalibrationDataset
from mo.measure.graph_copy import GraphCopy
from mo.transform import Context


class TensorAxis(NamedTuple):
    """A Conv has its channels on axis 1 and a MatMul on the last, so a tensor that they share has two of these."""

    tensor: Data
    axis: int


@dataclass(frozen=True)
class ChannelStatistics:
    """Each array has an element for each channel."""

    low: Array
    high: Array
    second_peak: Array  # the greatest magnitude if the sample with the greatest is left out
    sums: Array  # three rows: the sum of the values, the sum of their squares, and the number that are not zero
    count: int  # of the values in a channel
    samples: int

    @staticmethod
    def of(value: Array, axis: int) -> ChannelStatistics:
        """Of one sample, which is not empty."""
        if value.ndim < 2:
            value = np.atleast_1d(value)
            axis = 0
        rows = np.moveaxis(value.astype(np.float32, copy=False), axis, 0).reshape(value.shape[axis], -1)
        with np.errstate(all="ignore"):
            sums = np.array([rows.sum(1), np.einsum("ij,ij->i", rows, rows), np.count_nonzero(rows, 1)], np.float64)
        return ChannelStatistics(rows.min(1), rows.max(1), np.zeros(len(rows), np.float32), sums, rows.shape[1], 1)

    @staticmethod
    def of_range(low: float, high: float, channels: int) -> ChannelStatistics:
        """For a tensor of which only the range is known."""
        zeros = np.zeros(channels, np.float32)
        return ChannelStatistics(zeros + low, zeros + high, zeros + max(-low, high), np.zeros((3, channels)), 1, 1)

    def __add__(self, other: ChannelStatistics) -> ChannelStatistics:
        if len(self.low) != len(other.low):  # the size of the axis varies, so it is not one of channels after all
            return self._as_one_channel() + other._as_one_channel()
        return ChannelStatistics(
            low=np.minimum(self.low, other.low),
            high=np.maximum(self.high, other.high),
            second_peak=np.max([self.second_peak, other.second_peak, np.minimum(self.peak, other.peak)], 0),
            sums=self.sums + other.sums,
            count=self.count + other.count,
            samples=self.samples + other.samples,
        )

    @property
    def peak(self) -> Array:
        """The greatest magnitude."""
        return np.maximum(self.high, -self.low)

    @property
    def mean(self) -> Array:
        return (self.sums[0] / self.count).astype(np.float32)

    @property
    def mean_square(self) -> Array:
        return (self.sums[1] / self.count).astype(np.float32)

    @property
    def nonzero_share(self) -> Array:
        """Zero is exact in every range, so only this share of the values is rounded."""
        return self.sums[2] / self.count

    @property
    def tensor_size(self) -> float:
        """The elements of the tensor in an average sample."""
        return len(self.low) * self.count / self.samples

    def _as_one_channel(self) -> ChannelStatistics:
        return ChannelStatistics(
            low=self.low.min(keepdims=True),
            high=self.high.max(keepdims=True),
            second_peak=self.second_peak.max(keepdims=True),
            sums=self.sums.sum(1, keepdims=True),
            count=self.count * len(self.low),
            samples=self.samples,
        )


def collect_statistics(
    context: Context, dataset: CalibrationDataset, wanted: Collection[TensorAxis]
) -> dict[TensorAxis, ChannelStatistics]:
    """In one pass over the calibration samples. A tensor that is always empty, or is ever not finite, gets none."""
    totals: dict[TensorAxis, ChannelStatistics] = {}
    for values in observe(context, dataset, (key.tensor for key in wanted), "calibrating"):
        for key in wanted:
            value = values[key.tensor]
            if value.size:
                new = ChannelStatistics.of(value, key.axis)
                totals[key] = totals[key] + new if key in totals else new
    return {key: total for key, total in totals.items() if np.isfinite(total.sums).all()}


def observe(
    context: Context, dataset: CalibrationDataset, tensors: Iterable[Data], activity: str
) -> Iterator[dict[Data, Array]]:
    """The values of these tensors of the float graph, for each calibration sample."""
    distinct = dict.fromkeys(tensors)
    if not distinct or not dataset.calibration:
        return
    copy = GraphCopy(context)
    names = {data: copy.watch(copy.twin(data)) for data in distinct}
    outputs = list(names.values())
    with copy.executable() as executable:
        for _, values in dataset.runs(lambda feed: executable.run(feed, outputs), activity):
            yield {data: values[name] for data, name in names.items()}
