"""What counts as signal in one output, judged by the reference's values on several samples.

An offset that every sample shares is no signal. Nor do large values, such as a detector's boxes, speak for small ones
beside them, such as its scores: those are separate parts of the output.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mo.graph.tensor import Array

_LEAST_GAP = 4.0  # the ratio between the standard deviations of two parts
_CHANCE_OF_GAP = 1e-4  # with few values, a gap must be so wide that it is this unlikely to be chance
_SMALLEST_SHARE = 1 / 32  # of an axis. Fewer indices are stragglers, such as channels that are nearly dead.
FEW_VALUES = 16  # with fewer in a sample, its signal and its error are large or small by chance
_FLAT = 1e-11  # a variance under this share of the mean square is the rounding of float32
_MOST_ELEMENTS = 1 << 22  # a larger output is summed over its longest axes, to bound the memory


class Seams(NamedTuple):
    """Where the tensors meet that a Concat joined into an output."""

    axis: int = 0
    positions: tuple[int, ...] = ()


@dataclass(frozen=True)
class Part:
    """Some indices along one axis of an output, or else all of it."""

    axis: int | None
    indices: Array | None
    variance: float  # over the samples, of an average element; 0 if it does not vary
    is_probability: bool  # every value is between 0 and 1

    def of(self, values: Array) -> Array:
        return values if self.indices is None else values.take(self.indices, self.axis)

    def __str__(self) -> str:
        if self.indices is None:
            return "all"
        first, last = self.indices[[0, -1]]
        if last - first + 1 == len(self.indices):
            return f"{first}:{last + 1} of axis {self.axis}"
        return f"{len(self.indices)} indices of axis {self.axis}"


@dataclass(frozen=True)
class OutputScale:
    mean: Array  # over the samples, and over each axis whose size differs between them
    parts: list[Part]

    def noises(self, wanted: Array, error: Array) -> list[float]:
        """For one of the samples, the power of the error over that of the signal in each part."""
        centred = wanted - self.mean
        noises = []
        for part in self.parts:
            values = part.of(wanted)
            own_power = power(values)
            signal = own_power
            if part.variance:
                # A sample that happens to lie near the mean is no harder to get right than the others.
                signal = max(power(part.of(centred)), part.variance * values.size)
                if own_power and values.size >= FEW_VALUES and not part.is_probability:
                    signal = min(signal, own_power)  # a quiet sample is held to its own loudness
            noises.append(power(part.of(error)) / signal if signal else 0.0)
        return noises


@dataclass(frozen=True)
class Moments:
    """Of each element of an output over some samples. Add those of single samples, then ask for the `scale`."""

    count: int  # of the values behind each element
    total: Array
    squares: Array
    zeros: Array  # how many values are 0
    improbable: Array  # how many are outside [0, 1]
    open_axes: frozenset[int] = frozenset()  # summed over, as when their size differs between samples

    @staticmethod
    def of(values: Array) -> Moments:
        shape = list(values.shape)
        while math.prod(shape) > _MOST_ELEMENTS:
            shape[shape.index(max(shape))] = 1
        axes = tuple(axis for axis, size in enumerate(shape) if size != values.shape[axis])
        terms = (values, np.square(values, dtype=np.float64), values == 0, (values < 0) | (values > 1))
        total, squares, zeros, improbable = (np.asarray(each.sum(axes, np.float64, keepdims=True)) for each in terms)
        return Moments(values.size // math.prod(shape), total, squares, zeros, improbable, frozenset(axes))

    def __add__(self, other: Moments) -> Moments:
        """Both have the same rank."""
        sizes = zip(self.total.shape, other.total.shape, strict=True)
        axes = self.open_axes | other.open_axes | {axis for axis, (a, b) in enumerate(sizes) if a != b}
        a, b = self._summed_over(axes), other._summed_over(axes)
        return Moments(
            a.count + b.count,
            a.total + b.total,
            a.squares + b.squares,
            a.zeros + b.zeros,
            a.improbable + b.improbable,
            axes,
        )

    def scale(self, is_centred: bool, seams: Seams) -> OutputScale:
        """Without `is_centred`, or with one sample, the signal is measured from zero."""
        mean = np.zeros(())
        freedom = self.count
        if is_centred and self.count > 1:
            mean = self.total / self.count
            freedom -= 1
        variance = np.asarray((self.squares - self.total * mean) / freedom)
        variance = np.where(variance > _FLAT * self.squares / self.count, variance, 0)

        splits = {axis: self._split(variance, axis, freedom, seams) for axis in range(variance.ndim)}
        axis = max(splits, key=lambda each: len(splits[each]), default=None)
        if axis is None or len(splits[axis]) == 1:
            parts = [Part(None, None, float(variance.mean()), not self.improbable.any())]
        else:
            parts = [
                Part(axis, each, float(variance.take(each, axis).mean()), not self.improbable.take(each, axis).any())
                for each in splits[axis]
            ]
        return OutputScale(mean.astype(np.float32), parts)

    def _split(self, variance: Array, axis: int, freedom: int, seams: Seams) -> list[Array]:
        """The indices along `axis`, grouped by cutting their sorted standard deviations at each wide gap."""
        others = tuple(each for each in range(variance.ndim) if each != axis)
        deviations = np.sqrt(variance.mean(others))
        # Probabilities have one scale, however unlikely some classes are. Boxes in [0, 1] lie behind a seam.
        is_probability = self.improbable.sum(others) == 0
        for segment in np.split(np.arange(len(deviations)), seams.positions if axis == seams.axis else ()):
            classes = segment[is_probability[segment]]
            deviations[classes] = deviations[classes].max(initial=0)
        # What is constant, or mostly zero as after a Relu, tells no scale of its own.
        is_idle = (deviations == 0) | (self.zeros.mean(others) > self.count / 2)
        deviations[is_idle] = deviations.max()

        values_per_index = freedom * variance.size // len(deviations)
        gap = max(_LEAST_GAP, _CHANCE_OF_GAP ** (-1 / values_per_index))
        order = np.argsort(-deviations, kind="stable")
        cuts = np.flatnonzero(deviations[order[:-1]] > gap * deviations[order[1:]]) + 1
        groups: list[Array] = []
        for group in np.split(order, cuts):
            if groups and len(group) < _SMALLEST_SHARE * len(order):
                groups[-1] = np.concatenate([groups[-1], group])
            else:
                groups.append(group)
        return [np.sort(group) for group in groups]

    def _summed_over(self, axes: frozenset[int]) -> Moments:
        if not axes:
            return self
        count = self.count * math.prod(self.total.shape[axis] for axis in axes)
        total, squares, zeros, improbable = (
            each.sum(tuple(axes), keepdims=True) for each in (self.total, self.squares, self.zeros, self.improbable)
        )
        return Moments(count, total, squares, zeros, improbable, axes)


def power(values: Array) -> float:
    """The sum of squares. A NaN makes it infinite."""
    total = float(np.square(values).sum(dtype=np.float64))
    return math.inf if math.isnan(total) else total
