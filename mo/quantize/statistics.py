"""What calibration notes of each tensor, in one pass over the samples. Memory does not grow with their number."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mo.graph import Data
from mo.graph.tensor import Array
from mo.measure.dataset import CalibrationDataset
from mo.measure.graph_copy import GraphCopy
from mo.quantize.hessian import Hessian
from mo.transform import Context

_MOST_SKETCHES = 64  # of a tensor, from evenly spaced samples
_SKETCH_SIZE = 2048  # the values that are drawn from one sample


class TensorAxis(NamedTuple):
    """A Conv has its channels on axis 1 and a MatMul on the last, so a tensor that they share has two of these."""

    tensor: Data
    axis: int


class ValueSketch(NamedTuple):
    """Stands for a tensor's values on one sample: a few positions drawn at random, and each channel's extremes.

    Unlike a histogram, it keeps the channels apart, and so still serves after they are smoothed.
    """

    values: Array  # [positions, channels]
    counts: Array  # how many of the tensor's positions each of these stands for
    nonzero_count: int

    def divided_by(self, per_channel: Array) -> ValueSketch:
        return self._replace(values=self.values / per_channel)


@dataclass(frozen=True)
class ChannelStatistics:
    """Each array has an element for each channel."""

    low: Array
    high: Array
    second_peak: Array  # the greatest magnitude if the sample with the greatest is left out
    sums: Array  # three rows: the sum of the values, the sum of their squares, and the number that are not zero
    count: int  # of the values in a channel
    samples: int
    sketches: tuple[ValueSketch, ...] = ()

    @staticmethod
    def of(value: Array, axis: int, random: np.random.Generator | None = None) -> ChannelStatistics:
        """Of one sample, which is not empty. With `random`, it has a sketch."""
        if value.ndim < 2:
            value = np.atleast_1d(value)
            axis = 0
        rows = np.moveaxis(value.astype(np.float32, copy=False), axis, 0).reshape(value.shape[axis], -1)
        channels, count = rows.shape
        low, high = rows.min(1), rows.max(1)
        with np.errstate(all="ignore"):
            sums = np.array([np.einsum("ij->i", rows), np.einsum("ij,ij->i", rows, rows), _nonzeros(rows)], np.float64)
        sketches = () if random is None else (_sketch(rows, low, high, int(sums[2].sum()), random),)
        return ChannelStatistics(low, high, np.zeros(channels, np.float32), sums, count, 1, sketches)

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
            sketches=self.sketches + other.sketches,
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
            sketches=self.sketches,
        )


def _nonzeros(rows: Array) -> Array:
    """The count in each row. Most tensors have no zeros, and counting all at once is far faster."""
    is_nonzero = rows != 0
    if is_nonzero.all():
        return np.full(len(rows), rows.shape[1])
    return np.asarray(np.einsum("ij->i", is_nonzero.astype(np.float32)))


def _sketch(rows: Array, low: Array, high: Array, nonzero_count: int, random: np.random.Generator) -> ValueSketch:
    channels, count = rows.shape
    drawn = math.ceil(_SKETCH_SIZE / channels)
    if count <= drawn + 2:
        return ValueSketch(rows.T.copy(), np.ones(count), nonzero_count)
    values = np.vstack([low, high, rows[:, random.integers(count, size=drawn)].T])
    return ValueSketch(values, np.array([1, 1, *[(count - 2) / drawn] * drawn]), nonzero_count)


def collect_statistics(
    context: Context, dataset: CalibrationDataset, wanted: Collection[TensorAxis], hessians: Collection[Hessian]
) -> dict[TensorAxis, ChannelStatistics]:
    """It also fills `hessians`. A tensor that is always empty, or is ever not finite, gets no statistics."""
    totals: dict[TensorAxis, ChannelStatistics] = {}
    random = np.random.default_rng(0)
    sketch_spacing = math.ceil(len(dataset.calibration) / _MOST_SKETCHES)

    def add_sample(number: int, values: dict[Data, Array]) -> None:
        is_sketched = number % sketch_spacing == 0
        for key in wanted:
            value = values[key.tensor]
            if value.size:
                new = ChannelStatistics.of(value, key.axis, random if is_sketched else None)
                totals[key] = totals[key] + new if key in totals else new
        for hessian in hessians:
            hessian.add(values[hessian.layer.input], random)

    tensors = [key.tensor for key in wanted] + [hessian.layer.input for hessian in hessians]
    with ThreadPoolExecutor(1) as thread:  # it adds one sample while the runtime computes the next
        adding: Future[None] | None = None
        for number, values in enumerate(observe(context, dataset, tensors, "calibrating")):
            if adding:
                adding.result()
            adding = thread.submit(add_sample, number, values)
        if adding:
            adding.result()
    return {key: total for key, total in totals.items() if np.isfinite(total.sums).all()}


def observe(
    context: Context, dataset: CalibrationDataset, tensors: Iterable[Data], activity: str
) -> Iterator[dict[Data, Array]]:
    """The values of these tensors of the float graph, for each calibration sample."""
    distinct = dict.fromkeys(tensors)
    if not distinct or not dataset.calibration:
        return
    copy = GraphCopy(context)
    own_outputs = list(copy.graph.outputs)
    names = {data: copy.watch(copy.twin(data)) for data in distinct}
    for output in own_outputs:  # the runtime would compute them, and a language model's logits are half of its work
        copy.graph.remove_output(output)
    outputs = list(names.values())
    with copy.executable() as executable:
        for _, values in dataset.runs(lambda feed: executable.run(feed, outputs), activity):
            yield {data: values[name] for data, name in names.items()}
