"""A batch, as the source sees it: one sample at a time, among others if the source takes a fixed number."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mo.graph import Shape, dims
from mo.measure.interface_flags import position
from mo.measure.runtime import CannotRun, Values
from mo.verify.config import VerifyConfig
from mo.verify.reference.adapter import Adapter
from mo.verify.reference.cutting import CutSource


class BatchSplitter:
    def __init__(self, candidate: VerifyConfig, source: CutSource, adapter: Adapter) -> None:
        self.were_mended, batch = candidate.interface.is_batched_by_sample, candidate.interface.flags.batch
        self._shapes = {output.name: output.data.shape for output in candidate.model.graph.outputs}
        self._axes: dict[str, int] = {}
        self._symbols: set[dims.Symbol] = set()  # those of an open batch
        found = []
        for name, data in adapter.inputs.items() if self.were_mended or batch else ():
            sizes, labels = adapter.fixed_sizes(data), adapter.source_layouts.get(name, ("n", "..."))
            if sizes and "n" in labels:
                axis = position(labels, "n")
                found.append((data, sizes, axis, (source.sizes(name) or [None] * len(sizes))[axis]))
        fixed = {old for *_, old in found if old}
        self._group = fixed.pop() if self.were_mended and batch and len(fixed) == 1 else 1  # the source's own batch
        for data, sizes, axis, old in found:
            if sizes[axis] != self._group and (old == self._group or (old is None and batch)):
                self._axes[data.name] = axis
                place = adapter.in_source_layout(data.name, np.broadcast_to(0, range(len(sizes)))).shape[axis]
                self._symbols.update(dims.symbols(data.shape[place]) if data.shape else ())

    @property
    def is_needed(self) -> bool:
        return bool(self._axes)

    def split(self, feed: Values) -> list[Values]:
        """A feed for each sample, or none if the source takes this one as it is."""
        count = min((feed[name].shape[axis] for name, axis in self._axes.items()), default=0)
        # Each sample has other neighbours and another place, so that a source that heeds either is found out.
        groups = (np.roll(np.arange(sample, sample + self._group) % count, sample) for sample in range(count))
        parts = [feed | {name: np.take(feed[name], x, axis) for name, axis in self._axes.items()} for x in groups]
        return [] if count == self._group == 1 else parts

    def joined(self, parts: Sequence[Values]) -> Values:
        """Probes are compared in any order, and so are simply laid end to end."""
        joined = {}
        for key in parts[0]:
            values = [part[key] for part in parts]
            if not all(isinstance(value, np.ndarray) for value in values):
                raise CannotRun(f"{key} is no tensor, so its samples cannot be joined")
            if key in self._shapes:
                joined[key] = self._stacked(key, values, self._shapes[key])
            elif self._group > 1 and values[0].size % self._group == 0:  # each sample ran in that many groups
                joined[key] = np.sort(np.concatenate(values, None))[self._group - 1 :: self._group]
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
            return self._own_shares(name, values, grown[0])
        open_axes = [axis for axis, (size, _) in enumerate(sizes) if not isinstance(size, int)]
        is_shared = all(np.array_equal(value, first) for value in values)
        if is_shared and (self.were_mended or not (open_axes or shape is None)):
            return first  # it does not depend on the samples
        if not self.were_mended and (shape is None or len(open_axes) > 1):
            raise CannotRun(f"which axis of output '{name}' holds the batch is not known")
        return self._own_shares(name, [np.atleast_1d(value) for value in values], (open_axes or [0])[0])

    def _own_shares(self, name: str, values: list[Any], axis: int) -> Any:
        if values[0].shape[axis] % self._group:
            raise CannotRun(f"which axis of output '{name}' holds the batch is not known")
        shares = [np.split(value, self._group, axis)[sample % self._group] for sample, value in enumerate(values)]
        return np.concatenate(shares, axis)
