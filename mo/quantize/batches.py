"""Whether the first axis of the inputs is a batch, so that each row of a feed is a sample."""

from __future__ import annotations

from typing import Any

import numpy as np

from mo.measure.error_stats import ErrorStats
from mo.measure.graph_copy import GraphCopy
from mo.measure.runtime import CannotRun
from mo.measure.sample import Sample
from mo.quantize.measuring import watch_before_choices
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
        rows = np.linspace(0, count - 1, min(count, _MOST_ROWS), dtype=int)
        names = watch_before_choices(probe := GraphCopy(self._context))
        try:
            with probe.executable() as runtime:
                together, *alone = (
                    runtime.run({name: value[picked] for name, value in batch.feed.items()}, names)
                    for picked in (rows, *rows[:, None])
                )
        except CannotRun:
            return False
        return all(_make_up(together[name], [each[name] for each in alone]) for name in names)


def _make_up(whole: Any, parts: list[Any]) -> bool:
    """Side by side along any one axis, or each by itself where the value does not depend on the rows."""
    if isinstance(whole, list):
        in_turn = _agree([item for part in parts for item in part], whole)
        return in_turn or (
            all(len(part) == len(whole) for part in parts)
            and all(_make_up(item, [part[at] for part in parts]) for at, item in enumerate(whole))
        )
    if any(np.ndim(part) != np.ndim(whole) for part in parts):
        return False
    axes = {axis for part in parts for axis, size in enumerate(np.shape(part)) if size != whole.shape[axis]}
    if not axes:
        return all(_agree(part, whole) for part in parts)
    return len(axes) == 1 and _agree(np.concatenate(parts, axes.pop()), whole)


def _agree(got: Any, wanted: Any) -> bool:
    (fidelity := ErrorStats()).add(got, wanted)
    return fidelity.noise <= _MOST_NOISE
