"""What the samples show of each channel of a tensor. It takes the same memory for any number of them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mo.graph.tensor import Array


@dataclass(frozen=True)
class Statistics:
    """Each array has an element for each channel."""

    low: Array
    high: Array
    runner_up: Array  # the greatest magnitude if the sample with the greatest is left out
    sums: Array  # three rows: of the values, of their squares, and of those that are not zero
    count: int  # of the values in a channel
    samples: int

    @staticmethod
    def of(value: Array, axis: int) -> Statistics:
        """Of one sample, which is not empty."""
        rows = np.moveaxis(value.astype(np.float32, copy=False), axis, 0).reshape(value.shape[axis], -1)
        with np.errstate(all="ignore"):
            sums = np.array([rows.sum(1), np.einsum("ij,ij->i", rows, rows), np.count_nonzero(rows, 1)], np.float64)
        return Statistics(rows.min(1), rows.max(1), np.zeros(len(rows), np.float32), sums, rows.shape[1], 1)

    @staticmethod
    def of_range(low: float, high: float, channels: int) -> Statistics:
        """Where nothing else is known."""
        zeros = np.zeros(channels, np.float32)
        return Statistics(zeros + low, zeros + high, zeros + max(-low, high), np.zeros((3, channels)), 1, 1)

    def __add__(self, other: Statistics) -> Statistics:
        if len(self.low) != len(other.low):  # the axis is not one of channels after all
            return self._pooled() + other._pooled()
        return Statistics(
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            np.max([self.runner_up, other.runner_up, np.minimum(self.peak, other.peak)], 0),
            self.sums + other.sums,
            self.count + other.count,
            self.samples + other.samples,
        )

    @property
    def peak(self) -> Array:
        return np.maximum(self.high, -self.low)

    @property
    def mean(self) -> Array:
        return (self.sums[0] / self.count).astype(np.float32)

    @property
    def power(self) -> Array:
        return (self.sums[1] / self.count).astype(np.float32)

    @property
    def activity(self) -> Array:
        """The share that is not zero, and so gets rounded."""
        return self.sums[2] / self.count

    @property
    def size(self) -> float:
        """Of the tensor, in an average sample."""
        return len(self.low) * self.count / self.samples

    def _pooled(self) -> Statistics:
        ends = self.low.min(keepdims=True), self.high.max(keepdims=True), self.runner_up.max(keepdims=True)
        return Statistics(*ends, self.sums.sum(1, keepdims=True), self.count * len(self.low), self.samples)
