"""Viewing an op's tensors in fewer axes, by dropping those of size 1 and merging neighbours that it treats alike."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from mo.graph import Data, Dim, Op, dims
from mo.ops import families
from mo.ops.axes import Labelling
from mo.ops.operands import shape
from mo.transform import Builder
from mo.transform.sizes import shape_sources


class Reshaper:
    """Reshapes the tensors of one op. It reads neither elements nor sizes from a tensor of too many axes."""

    def __init__(self, op: Op, build: Builder, limit: int) -> None:
        self.build = build
        self.limit = limit
        self._size_sources = shape_sources(op)
        for data in filter(None, op.inputs):
            if reshape := data.made_by("Reshape"):
                self._size_sources += shape_sources(reshape)
            self._size_sources.append(data)
        self._size_sources = list(map(self.behind_reshapes, self._size_sources))

    def behind_reshapes(self, data: Data) -> Data:
        while (data.rank or 0) > self.limit and (reshape := data.made_by(*families.RESHAPES)):
            data = reshape.inputs[0]
        return data

    def reshaped(self, data: Data, sizes: Sequence[Dim]) -> Data:
        return self.build.reshape(self.behind_reshapes(data), sizes, self._size_sources)

    def sizes(self, values: Sequence[Dim]) -> Data:
        return self.build.sizes(values, self._size_sources)


class View(NamedTuple):
    """A tensor's axes. Each of them comes from a run of the old ones, and has the label and the number of the last."""

    labels: list[Hashable]
    sizes: list[Dim]
    old_axes: list[int]

    def size(self, label: Hashable) -> Dim:
        return self.sizes[self.labels.index(label)] if label in self.labels else 1

    def merge_into_next(self, label: Hashable, following: Hashable) -> None:
        if label in self.labels and following in self.labels:
            self.sizes[self.labels.index(following)] *= self.size(label)
        self.drop(label)

    def drop(self, label: Hashable) -> None:
        if label in self.labels:
            at = self.labels.index(label)
            del self.labels[at], self.sizes[at], self.old_axes[at]


class OpViews:
    """The views of all labelled tensors of an op.

    Labels merge only with others of their kind. Those that `kinds` leaves out are taken slice by slice, and go if their
    size is 1. An axis that is labelled None stays as it is.
    """

    def __init__(self, op: Op, labelling: Labelling, kinds: Mapping[Hashable, Hashable], broadcasts: bool) -> None:
        def view(data: Data, labels: Sequence[Hashable]) -> View:
            sizes = shape(data) if labels else ()
            return View(list(labels), list(sizes), list(range(len(sizes))))

        self.inputs = list(map(view, op.inputs, labelling.inputs))
        self.outputs = list(map(view, op.outputs, labelling.outputs))
        self._all = [*self.outputs, *self.inputs]
        self._kinds = kinds
        self._broadcasts = broadcasts

    def reduce_to(self, limit: int) -> bool:
        """Whether it can be done. As many axes as the limit allows are kept, and a batch of 1 for longest."""
        while max(len(view.labels) for view in self._all) > limit:
            too_long = next(view for view in self._all if len(view.labels) > limit)
            units = [label for label in too_long.labels if self._can_drop(label)]
            pairs = [pair for pair in itertools.pairwise(too_long.labels) if self._can_merge(*pair)]
            if units and (units[-1] != too_long.labels[0] or not pairs):
                for view in self._all:
                    view.drop(units[-1])
            elif pairs:
                # Merged sizes that are fixed keep the targets of the Reshapes constant.
                fixed = [pair for pair in pairs if dims.static(tuple(map(too_long.size, pair)))]
                for view in self._all:
                    view.merge_into_next(*(fixed or pairs)[-1])
            else:
                return False
        return True

    def _can_drop(self, label: Hashable) -> bool:
        return label is not None and label not in self._kinds and all(view.size(label) == 1 for view in self._all)

    def _can_merge(self, first: Hashable, second: Hashable) -> bool:
        """Each tensor must have both axes in full and side by side, or else have neither."""
        if first is None or second is None or self._kinds.get(first) != self._kinds.get(second):
            return False
        # Where an op broadcasts, its result has the full sizes. Otherwise that follows from its operands.
        views = self._all if self._broadcasts else self.inputs
        full = next(((view.size(first), view.size(second)) for view in views if first in view.labels), None)
        for view in self._all:
            has_both = (first, second) in itertools.pairwise(view.labels)
            sizes = view.size(first), view.size(second)
            is_broadcast = self._broadcasts and sizes == (1, 1)
            if not has_both and not is_broadcast and {first, second}.intersection(view.labels):
                return False
            if has_both and not is_broadcast and sizes != full and any(view is other for other in views):
                return False
        return True
