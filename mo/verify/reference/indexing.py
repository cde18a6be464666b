"""The index of an entry of --output, with its pooling, done in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from mo.graph.tensor import Array
from mo.measure.runtime import Values
from mo.options.outputs import Index, Mean, Normalize


def indexed_output(array: Array, index: Index, feed: Values) -> Array:
    """`feed` is the result's, and has the masks. IndexError if the index does not fit."""
    items: list[Any] = list(index)
    if not any(isinstance(item, Mean | Normalize) for item in items):
        return np.asarray(array[tuple(items)])
    if ... in items:
        at = items.index(...)
        items[at : at + 1] = [slice(None)] * (array.ndim - len(index) + 1)
    pooled = array.astype(np.float64)
    with np.errstate(all="ignore"):
        for axis, item in reversed(list(enumerate(items))):
            if isinstance(item, Mean):
                pooled = _mean(pooled, axis, feed[item.mask] if item.mask else None)
                items[axis] = 0
        for axis, item in enumerate(items):
            if isinstance(item, Normalize):
                length = np.linalg.norm(pooled, axis=axis, keepdims=True)
                pooled = pooled / np.where(length == 0, 1, length)
                items[axis] = slice(None)
        return np.asarray(pooled[tuple(items)], array.dtype)


def _mean(array: Array, axis: int, mask: Array | None) -> Array:
    if mask is None:
        return np.asarray(array.sum(axis, keepdims=True) / array.shape[axis])
    if mask.shape != array.shape[: axis + 1]:
        raise IndexError(f"the mask is {list(mask.shape)}, and the output {list(array.shape)}")
    counted = np.expand_dims(mask != 0, tuple(range(axis + 1, array.ndim)))
    total = array.sum(axis, keepdims=True, where=counted)
    return np.asarray(total / np.maximum(counted.sum(axis, keepdims=True), 1))
