"""The SQNR of an output over many samples, where it is meant to be close to the reference but not the same."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mo.graph.tensor import Array

LEAST_MASK = 1e7  # a value of this size may be a mask, which would pass for signal
_SURE_MASK = 1e30
_MASK_GAP = 100  # between masks and the other values


@dataclass
class ErrorStats:
    """Sums of squares over the samples, plain and mean-centred, since an offset that logits share means nothing."""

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
        # Bytes are pixels or quantized values. Wider integers are indices, where a near miss is a miss.
        if got.shape != wanted.shape or (wanted.dtype.kind not in "fV" and wanted.dtype not in (np.int8, np.uint8)):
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
            self.signal += _power(signal)
            self.error += _power(error)
            if wanted.ndim > 1 and wanted.shape[-1] > 1 and wanted.size:
                self.centred_signal += _power(signal - signal.mean(-1, keepdims=True))
                self.centred_error += _power(error - error.mean(-1, keepdims=True))
                if wanted.ndim < 4:  # an image has no answers along its width
                    self.answers += wanted.size // wanted.shape[-1]
                    self.equal_answers += int(np.count_nonzero(got.argmax(-1) == wanted.argmax(-1)))

    @property
    def noise(self) -> float:
        """1 / SQNR, as a ratio of powers: the worst of the plain value, the mean-centred one, and that at any mask."""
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


def _power(values: Array) -> float:
    total = float(np.square(values).sum(dtype=np.float64))
    return math.inf if math.isnan(total) else total


def _as_array(value: Any) -> Array:
    if isinstance(value, dict):
        return np.array([value[key] for key in sorted(value)])
    if isinstance(value, list):
        return np.concatenate([_as_array(each).ravel() for each in value]) if value else np.empty(0)
    return np.empty(0) if value is None else value
