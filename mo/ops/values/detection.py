"""Non-maximum suppression."""

from __future__ import annotations

import numpy as np

from mo.graph import Op
from mo.graph.tensor import Array
from mo.ops.values.table import require, value_of

_MOST_SCORES = 4096  # each may be compared with every other


@value_of("NonMaxSuppression")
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
    limit, threshold = (0 if x is None else x.item() for x in (most, overlap))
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
            candidates = candidates[row[candidates] > least_score.item()]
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
