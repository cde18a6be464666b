"""The SQNR of an output over many samples, where it is meant to be close to the reference but not the same."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mo.graph.tensor import Array
from mo.measure.output_scale import FEW_VALUES, Moments, OutputScale, Seams, power

LEAST_MASK = 1e7  # a value of this size may be a mask, which would pass for signal
_SURE_MASK = 1e30
_MASK_GAP = 100  # between masks and the other values
_SHARE_OF_SAMPLES = 0.9  # the stated SQNR holds for this many
_OUTLIER_FACTOR = 2  # times the noise at that percentile; a noisier sample is an outlier
_LEAST_PROBABILITY = 1e-30
# Nearly all the error of a small output, such as two logits, may come from the rare samples that a model is unsure of.
# Fewer samples than this may well miss those, so the worst one counts, with a margin of 3 dB.
_SAMPLES_FOR_SMALL_OUTPUT = 32
_SMALL_OUTPUT_MARGIN = 2


@dataclass
class ErrorStats:
    """Sums of squares over the samples, plain and mean-centred, since an offset that logits share means nothing.

    With a `scale`, each part of each sample is also measured by itself.
    """

    scale: OutputScale | None = None
    is_class_scores: bool = False  # logits or probabilities along the last axis, for which KL divergence is measured
    part_noises: list[list[float]] = field(default_factory=list)  # by sample, then by part
    most_values: int = 0  # in one sample
    divergence: float = 0  # summed over the rows
    signal: float = 0
    error: float = 0
    centred_signal: float = 0
    centred_error: float = 0
    largest: float = 0  # the largest absolute error
    mask_error: float = 0  # the worst at any mask, relative to it
    answers: int = 0  # the rows along the last axis
    equal_answers: int = 0  # those with the same argmax

    def add(self, got: Any, wanted: Any) -> None:
        got, wanted = _as_array(got), _as_array(wanted)
        if got.shape != wanted.shape or not _is_quantity(wanted):
            self.signal += wanted.size
            self.error += np.count_nonzero(got != wanted) if got.shape == wanted.shape else wanted.size
            return
        with np.errstate(all="ignore"):
            got = got.astype(np.float32, copy=False)
            wanted = wanted.astype(np.float32, copy=False)
            signal = wanted
            error = got - wanted
            if not (np.abs(wanted) < LEAST_MASK).all():
                masks = _masks(wanted)
                self.mask_error = max(self.mask_error, _worst_relative_error(got[masks], wanted[masks]))
                signal = np.where(masks, 0, signal).astype(np.float64)  # huge values may remain, to be squared
                error = np.where(masks, 0, error).astype(np.float64)
            self.largest = max(self.largest, float(np.abs(error).max(initial=0)))
            self.signal += power(signal)
            self.error += power(error)
            if self.scale and wanted.size:
                self.part_noises.append(self.scale.noises(signal, error))
                self.most_values = max(self.most_values, wanted.size)
            if wanted.ndim > 1 and wanted.shape[-1] > 1 and wanted.size:
                self.centred_signal += power(signal - signal.mean(-1, keepdims=True))
                self.centred_error += power(error - error.mean(-1, keepdims=True))
                if wanted.ndim < 4:  # an image has no answers along its width
                    self.answers += wanted.size // wanted.shape[-1]
                    self.equal_answers += int(np.count_nonzero(got.argmax(-1) == wanted.argmax(-1)))
                    if self.is_class_scores:
                        self.divergence += _kl_divergence(got, wanted)

    @property
    def noise(self) -> float:
        """1 / SQNR, as a ratio of powers: what nine in ten samples keep in every part, or the pool if it is worse."""
        noises = self.sample_noises
        if self.most_values < FEW_VALUES and len(noises) < _SAMPLES_FOR_SMALL_OUTPUT:
            return max(self.pooled_noise, _SMALL_OUTPUT_MARGIN * max(noises, default=0))
        return max(self.pooled_noise, _high_percentile(noises))

    @property
    def mean_noise(self) -> float:
        """As `noise`, with the mean for the percentile. It is steadier on few samples, and that of layers adds up."""
        if not self.part_noises:
            return self.pooled_noise
        return max(self.pooled_noise, float(np.mean(self.part_noises, axis=0).max()))

    @property
    def winsorized_noise(self) -> float:
        """`mean_noise` with outliers capped, since one sample on which the model is unstable would dominate it.

        A small output is left as it is, since its rare samples are the ones that count.
        """
        noises = self.sample_noises
        total = sum(noises)
        if self.most_values < FEW_VALUES or not 0 < total < math.inf:
            return self.mean_noise
        cap = _OUTLIER_FACTOR * _high_percentile(noises)
        return self.mean_noise * sum(min(noise, cap) for noise in noises) / total

    @property
    def sample_noises(self) -> list[float]:
        """That of each sample's worst part."""
        return [max(parts) for parts in self.part_noises]

    @property
    def noise_by_part(self) -> dict[str, float]:
        """What nine in ten samples keep. Empty for an output that is all one part."""
        if self.scale is None or len(self.scale.parts) == 1:
            return {}
        parts = enumerate(self.scale.parts)
        return {str(part): _high_percentile([each[index] for each in self.part_noises]) for index, part in parts}

    @property
    def pooled_noise(self) -> float:
        """Over all values of all samples: the worst of the plain value, the mean-centred one, and that at any mask."""
        if self.signal:
            plain = self.error / self.signal
        elif self.error:
            plain = math.inf
        else:
            plain = 0
        is_flat = self.centred_signal <= 1e-10 * self.signal  # all that is left of it is rounding
        centred = 0 if is_flat else self.centred_error / self.centred_signal
        return max(plain, centred, self.mask_error**2)

    @property
    def agreement(self) -> float | None:
        """How often the largest element along the last axis is the same one."""
        return self.equal_answers / self.answers if self.answers else None

    @property
    def kl_divergence(self) -> float | None:
        """In nats, for an average row."""
        return self.divergence / self.answers if self.is_class_scores and self.answers else None


def output_scales(
    samples: Iterable[Mapping[str, Any]], is_centred: bool, seams: Mapping[str, Seams]
) -> dict[str, OutputScale]:
    """From the reference's outputs for each sample. Indices have none, and nor has an output whose rank varies."""
    moments: dict[str, Moments] = {}
    irregular = set()
    for outputs in samples:
        for name, value in outputs.items():
            values = _as_array(value)
            if not values.size or not _is_quantity(values):
                continue
            with np.errstate(all="ignore"):
                values = values.astype(np.float32, copy=False)
            new = Moments.of(np.where(_masks(values), 0, values))
            if name not in moments:
                moments[name] = new
            elif moments[name].total.ndim == values.ndim:
                moments[name] += new
            else:
                irregular.add(name)
    regular = (name for name in moments if name not in irregular)
    return {name: moments[name].scale(is_centred, seams.get(name, Seams())) for name in regular}


def _is_quantity(values: Array) -> bool:
    """Bytes are pixels or quantized values. Wider integers are indices, where a near miss is a miss."""
    return values.dtype.kind in "fV" or values.dtype in (np.int8, np.uint8)


def _high_percentile(noises: list[float]) -> float:
    if not noises:
        return 0
    return sorted(noises)[math.ceil(_SHARE_OF_SAMPLES * (len(noises) - 1))]


def _kl_divergence(got: Array, wanted: Array) -> float:
    """Summed over the rows, which are probabilities if those of `wanted` add up to 1, and else logits."""
    if wanted.min() >= 0 and np.allclose(wanted.sum(-1), 1, atol=0.01):
        got = np.log(np.maximum(got, _LEAST_PROBABILITY))
        wanted = np.log(np.maximum(wanted, _LEAST_PROBABILITY))
    log_wanted = _log_softmax(wanted)
    probabilities = np.exp(log_wanted)
    terms = np.where(probabilities > 0, probabilities * (log_wanted - _log_softmax(got)), 0)
    total = float(terms.sum(dtype=np.float64))
    return math.inf if math.isnan(total) else max(total, 0)


def _log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def _masks(values: Array) -> Array:
    """Huge values are masks if they stand far apart from the rest, or are all equal. Otherwise they are the signal."""
    sizes = np.abs(values)
    is_ordinary = sizes < LEAST_MASK
    is_surely_mask = ~(sizes < _SURE_MASK)  # NaN too
    huge = sizes[~is_ordinary & ~is_surely_mask]
    largest_ordinary = sizes[is_ordinary].max(initial=0)
    if largest_ordinary:
        are_masks = huge.min(initial=np.inf) > _MASK_GAP * largest_ordinary
    else:
        are_masks = huge.size > 1 and huge.min() == huge.max()
    return ~is_ordinary if are_masks else is_surely_mask


def _worst_relative_error(got: Array, wanted: Array) -> float:
    differs = (got != wanted) & ~(np.isnan(got) & np.isnan(wanted))
    worst = float(np.abs(got[differs] / wanted[differs] - 1).max(initial=0))
    return worst if np.isfinite(wanted[differs]).all() and not math.isnan(worst) else math.inf


def _as_array(value: Any) -> Array:
    if isinstance(value, dict):
        return np.array([value[key] for key in sorted(value)])
    if isinstance(value, list):
        return np.concatenate([_as_array(each).ravel() for each in value]) if value else np.empty(0)
    return np.empty(0) if value is None else value
