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
from mo.verify.tensor_sizes import symbol_sizes


class BatchSplitter:
    def __init__(self, config: VerifyConfig, source: CutSource, adapter: Adapter) -> None:
        self.is_rebatched = config.interface.is_batched_by_sample
        self._graph = config.model.graph
        self._shapes = {output.name: output.data.shape for output in config.model.graph.outputs}
        self._axes: dict[str, int] = {}  # the batch axis of each input that is split
        self._symbols: set[dims.Symbol] = set()  # those of an open batch
        self._per_sample_outputs: set[str] = set()  # those that have differed between the samples of some batch
        self._source_batch = 1  # how many samples the source takes at once
        if self.is_rebatched or config.interface.flags.batch:
            self._find_batch_axes(source, adapter, has_batch_flag=bool(config.interface.flags.batch))

    def _find_batch_axes(self, source: CutSource, adapter: Adapter, has_batch_flag: bool) -> None:
        axes = {}
        source_batches = {}  # None for an open one
        for name, data in adapter.inputs.items():
            labels = adapter.source_layouts.get(name, ("n", "..."))
            if adapter.fixed_sizes(data) and "n" in labels:
                axes[name] = position(labels, "n")
                source_sizes = source.sizes(name)
                source_batches[name] = source_sizes[axes[name]] if source_sizes else None
        fixed = {batch for batch in source_batches.values() if batch}
        if self.is_rebatched and has_batch_flag and len(fixed) == 1:
            self._source_batch = fixed.pop()
        for name, axis in axes.items():
            data = adapter.inputs[name]
            sizes = adapter.fixed_sizes(data)
            can_split = source_batches[name] == self._source_batch or (source_batches[name] is None and has_batch_flag)
            if can_split and sizes[axis] != self._source_batch:
                self._axes[data.name] = axis
                if data.shape:
                    # An array whose sizes are its axis numbers shows where the layout moves each axis.
                    result_axes = adapter.in_source_layout(data.name, np.broadcast_to(0, range(len(sizes)))).shape
                    self._symbols.update(dims.symbols(data.shape[result_axes[axis]]))

    @property
    def is_needed(self) -> bool:
        return bool(self._axes)

    def split(self, feed: Values) -> list[Values]:
        """A feed for each sample, or none if the source takes this one as it is."""
        count = min((feed[name].shape[axis] for name, axis in self._axes.items()), default=0)
        # Each sample has other neighbours and another place, which shows it if the source depends on either.
        groups = (np.roll(np.arange(sample, sample + self._source_batch) % count, sample) for sample in range(count))
        parts = [feed | {name: np.take(feed[name], x, axis) for name, axis in self._axes.items()} for x in groups]
        return [] if count == self._source_batch == 1 else parts

    def joined(self, parts: Sequence[Values], result_feed: Values) -> Values:
        """The outputs for the whole batch. Checkpoints are compared in any order, and so are simply concatenated."""
        # A fixed batch that is merged with a dynamic dim, as in 3*length, shows only once that dim has a size.
        sizes = symbol_sizes(result_feed, self._graph)
        known: dict[dims.Atom, dims.Dim] = {x: size for x, size in sizes.items() if x not in self._symbols}
        joined = {}
        for key in parts[0]:
            values = [part[key] for part in parts]
            if not all(isinstance(value, np.ndarray) for value in values):
                raise CannotRun(f"{key} is no tensor, so its samples cannot be joined")
            if key in self._shapes:
                shape = self._shapes[key]
                if shape is not None and self.is_rebatched:
                    shape = tuple(dims.substitute(size, known) for size in shape)
                joined[key] = self._stacked(key, values, shape)
            elif (
                self._source_batch > 1 and values[0].size % self._source_batch == 0
            ):  # each sample ran in that many groups
                joined[key] = np.sort(np.concatenate(values, None))[self._source_batch - 1 :: self._source_batch]
            else:
                joined[key] = np.concatenate(values, None)
        return joined

    def _stacked(self, name: str, values: list[Any], shape: Shape | None) -> Any:
        first = values[0]
        if any(value.shape != first.shape for value in values):
            raise CannotRun(f"output '{name}' has another shape for each sample")
        sizes = list(zip(shape or (), first.shape, strict=False))
        batch_axes = [
            axis
            for axis, (size, own) in enumerate(sizes)
            if (size != own if isinstance(size, int) else self._symbols.intersection(dims.symbols(size)))
        ]
        if batch_axes:
            return self._own_samples(name, values, batch_axes[0])
        open_axes = [axis for axis, (size, _) in enumerate(sizes) if not isinstance(size, int)]
        if not all(np.array_equal(value, first) for value in values):
            self._per_sample_outputs.add(name)
        is_shared = name not in self._per_sample_outputs  # one batch cannot tell, as its samples may agree by chance
        if is_shared and (self.is_rebatched or not (open_axes or shape is None)):
            return first  # it does not depend on the samples
        if not self.is_rebatched and (shape is None or len(open_axes) > 1):
            raise CannotRun(f"which axis of output '{name}' holds the batch is not known")
        return self._own_samples(name, [np.atleast_1d(value) for value in values], (open_axes or [0])[0])

    def _own_samples(self, name: str, values: list[Any], axis: int) -> Any:
        """From each run, the part of the output that belongs to the sample that it was made for."""
        if values[0].shape[axis] % self._source_batch:
            raise CannotRun(f"which axis of output '{name}' holds the batch is not known")
        shares = [
            np.split(value, self._source_batch, axis)[sample % self._source_batch]
            for sample, value in enumerate(values)
        ]
        return np.concatenate(shares, axis)
