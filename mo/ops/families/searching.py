"""Ops that keep as many elements as pass a test. Their evaluators bound their results themselves."""

from __future__ import annotations

import math

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops.operands import axis_of, require, scalar
from mo.ops.record import Trait, define

_MOST_SCORES = 4096  # each may be compared with every other


def _non_zero(op: Op, x: Array) -> Array:
    require(x.ndim)
    return np.array(np.nonzero(x), np.int64)


def _compress(op: Op, x: Array, condition: Array) -> Array:
    axis = op.get("axis")
    require(condition.ndim == 1 and len(condition) <= (x.size if axis is None else x.shape[axis_of(op, axis, x.ndim)]))
    return np.compress(condition, x, axis)


def _unique(op: Op, x: Array) -> list[Array]:
    require(x.size and (x == x).all())
    axis = op.get("axis")
    if axis is None:
        x, axis = x.reshape(-1), 0
    require(math.prod(x.shape) // x.shape[axis] <= 4096)  # NumPy makes a record type with a field for each element
    _, first, inverse, counts = np.unique(x, True, True, True, axis if x.ndim > 1 else None)
    order = np.arange(len(first)) if op["sorted"] else np.argsort(first)
    return [np.take(x, first[order], axis), first[order], np.argsort(order)[inverse.reshape(-1)], counts[order]]


# Runtimes disagree about the result for a scalar.
define(
    "NonZero",
    Trait.SIZED_BY_VALUES | Trait.STEPS,
    shape=lambda op: (op.inputs[0].rank or None, None),
    evaluate=_non_zero,
)
define("Compress", Trait.SIZED_BY_VALUES, evaluate=_compress)
define("Unique", Trait.SIZED_BY_VALUES | Trait.STEPS, evaluate=_unique)


def _suppress(
    op: Op,
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    overlap: Array | None = None,
    least_score: Array | None = None,
) -> Array:
    require(scores.ndim == 3 and boxes.shape == (len(scores), scores.shape[2], 4) and 0 < scores.size <= _MOST_SCORES)
    require(np.isfinite(boxes).all() and np.isfinite(scores).all())
    limit, threshold = (0 if x is None else scalar(x) for x in (most, overlap))
    require(0 <= threshold <= 1)
    first, second = boxes[..., :2], boxes[..., 2:]
    if op["center_point_box"]:
        require((second >= 0).all())
        first, second = first - second / 2, first + second / 2
    lows, highs, selected = np.minimum(first, second), np.maximum(first, second), []
    for batch, category in np.ndindex(scores.shape[:2]):
        row = scores[batch, category]
        candidates = np.argsort(-row, kind="stable")
        if least_score is not None:
            candidates = candidates[row[candidates] > scalar(least_score)]
        for _ in range(limit):
            if not candidates.size:
                break
            best, rest = candidates[0], candidates[1:]
            selected.append((batch, category, best))
            candidates = rest[~(_overlaps(lows[batch], highs[batch], best, rest) > threshold)]
    return np.array(selected, np.int64).reshape(-1, 3)


def _overlaps(lows: Array, highs: Array, one: int, others: Array) -> Array:
    """Intersection over union."""
    shared = np.maximum(np.minimum(highs[one], highs[others]) - np.maximum(lows[one], lows[others]), 0).prod(-1)
    return shared / ((highs[one] - lows[one]).prod() + (highs[others] - lows[others]).prod(-1) - shared)


define("NonMaxSuppression", Trait.SIZED_BY_VALUES | Trait.STEPS, exact_operands=[0, 1], evaluate=_suppress)
