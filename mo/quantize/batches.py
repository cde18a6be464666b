"""Whether the first axis of the inputs is a batch, so that each row of a feed is a sample."""

from __future__ import annotations

from typing import Any

import numpy as np

from mo.measure.error_stats import ErrorStats
from mo.measure.graph_copy import GraphCopy
from mo.measure.runtime import CannotRun, Values
from mo.measure.sample import Sample
from mo.quantize.error_meter import watch_before_choices
from mo.transform import Context

_MOST_ROWS = 8
_MOST_NOISE = 1e-4  # above the rounding of float16


class BatchTest:
    """Rows of a batch give alone what they give together. The first feed decides for all, and for every pass."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._answer: bool | None = None

    def __call__(self, batch: Sample) -> bool:
        if self._answer is None:
            self._answer = self._rows_agree(batch)
        return self._answer

    def _rows_agree(self, batch: Sample) -> bool:
        count = len(next(iter(batch.feed.values())))
        rows = np.linspace(0, count - 1, min(count, _MOST_ROWS), dtype=int).tolist()
        copy = GraphCopy(self._context)
        names = watch_before_choices(copy)
        try:
            with copy.executable() as executable:
                together = executable.run(_take_rows(batch, rows), names)
                alone = [executable.run(_take_rows(batch, [row]), names) for row in rows]
        except CannotRun:
            return False
        return all(_is_made_of(together[name], [each[name] for each in alone]) for name in names)


def _take_rows(batch: Sample, rows: list[int]) -> Values:
    return {name: value[rows] for name, value in batch.feed.items()}


def _is_made_of(whole: Any, parts: list[Any]) -> bool:
    """Whether `whole` is the parts joined along one axis, or equals each, as when it does not depend on the rows."""
    if isinstance(whole, list):
        if _agree([item for part in parts for item in part], whole):
            return True
        if any(len(part) != len(whole) for part in parts):
            return False
        return all(_is_made_of(item, [part[index] for part in parts]) for index, item in enumerate(whole))
    if any(np.ndim(part) != np.ndim(whole) for part in parts):
        return False
    axes = {axis for part in parts for axis, size in enumerate(np.shape(part)) if size != whole.shape[axis]}
    if not axes:
        return all(_agree(part, whole) for part in parts)
    return len(axes) == 1 and _agree(np.concatenate(parts, axes.pop()), whole)


def _agree(got: Any, wanted: Any) -> bool:
    stats = ErrorStats()
    stats.add(got, wanted)
    return stats.noise <= _MOST_NOISE
