"""A batch, as the source sees it: one sample at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mo.graph import Shape, dims
from mo.run import CannotRun, Values
from mo.verify.candidate import Candidate
from mo.verify.reference.adapter import Adapter, position
from mo.verify.reference.cutting import CutSource


class BatchSplitter:
    def __init__(self, candidate: Candidate, source: CutSource, adapter: Adapter) -> None:
        self.were_mended, batch = candidate.differences.is_batched_by_sample, candidate.differences.flags.batch
        self._shapes = {output.name: output.data.shape for output in candidate.model.graph.outputs}
        self._axes: dict[str, int] = {}
        self._symbols: set[dims.Symbol] = set()  # those of an open batch
        for name, data in adapter.inputs.items() if self.were_mended or batch else ():
            sizes, labels = adapter.fixed_sizes(data), adapter.source_layouts.get(name, ("n", "..."))
            if sizes and "n" in labels and sizes[axis := position(labels, "n")] != 1:
                old = (source.sizes(name) or [None] * len(sizes))[axis]
                if old == 1 or (old is None and batch):
                    self._axes[name] = axis
                    place = adapter.in_source_layout(name, np.broadcast_to(0, range(len(sizes)))).shape[axis]
                    self._symbols.update(dims.symbols(data.shape[place]) if data.shape else ())

    @property
    def is_needed(self) -> bool:
        return bool(self._axes)

    def split(self, feed: Values) -> list[Values]:
        counts = {feed[name].shape[axis] for name, axis in self._axes.items()}
        return [
            feed | {name: np.take(feed[name], [sample], axis) for name, axis in self._axes.items()}
            for sample in range(min(counts, default=0))
        ]

    def joined(self, parts: Sequence[Values]) -> Values:
        """Probes are compared in any order, and so are simply laid end to end."""
        joined = {}
        for key in parts[0]:
            values = [part[key] for part in parts]
            if not all(isinstance(value, np.ndarray) for value in values):
                raise CannotRun(f"{key} is no tensor, so its samples cannot be joined")
            if key in self._shapes:
                joined[key] = self._stacked(key, values, self._shapes[key])
            else:
                joined[key] = np.concatenate(values, None)
        return joined

    def _stacked(self, name: str, values: list[Any], shape: Shape | None) -> Any:
        first = values[0]
        if any(value.shape != first.shape for value in values):
            raise CannotRun(f"output '{name}' has another shape for each sample")
        sizes = list(zip(shape or (), first.shape, strict=False))
        grown = [
            axis
            for axis, (size, own) in enumerate(sizes)
            if (size != own if isinstance(size, int) else self._symbols.intersection(dims.symbols(size)))
        ]
        if grown:
            return np.concatenate(values, grown[0])
        open_axes = [axis for axis, (size, _) in enumerate(sizes) if not isinstance(size, int)]
        is_shared = all(np.array_equal(value, first) for value in values)
        if is_shared and (self.were_mended or not (open_axes or shape is None)):
            return first  # it does not depend on the samples
        if not self.were_mended and (shape is None or len(open_axes) > 1):
            raise CannotRun(f"which axis of output '{name}' holds the batch is not known")
        return np.concatenate([np.atleast_1d(value) for value in values], (open_axes or [0])[0])
