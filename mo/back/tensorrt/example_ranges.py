"""Ranges to suggest for the dims that have none: usual ones, tried on the model so that it takes them."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

from mo.back.tensorrt.corners import Axis, Corners, add_placeholders, add_sums, parts_by_name, unread_axes
from mo.errors import ShapeError
from mo.graph import Data, Graph, dims
from mo.graph.facts import Facts
from mo.ops.inference import cannot_run, infer_graph
from mo.options.named_dims import dim_name

Role: TypeAlias = Literal["batch", "cache", "length", "mask"]
Group: TypeAlias = tuple[Axis, ...]  # axes that get one range

_BATCH = 8
_HIGHS = (512, 256, 128, 64, 32, 224, 16, 8, 4, 2, 1)
_LOWS = (1, 2, 4, 8, 16, 32, 64)
_MOST_ELEMENTS = 2**31 - 1  # of a tensor in an engine
_MOST_LOWERED = 4  # lengths that are each tried at 1


def example_ranges(
    graph: Graph, axes: list[Axis], given: Corners, branches: Sequence[Graph] = ()
) -> tuple[Corners, list[Axis]]:
    """Sizes for all `axes`, and those of them that a flag must give, since the rest follow. `branches` must run too."""
    examples = _Examples(graph, axes, given, branches)
    return examples.filled(*examples.choose())


class _Examples:
    def __init__(self, graph: Graph, axes: list[Axis], given: Corners, branches: Sequence[Graph]) -> None:
        self._graph, self._axes, self._given, self._branches = graph, axes, given, branches
        sizes = {size for op in graph.walk() for data in op.outputs for size in data.shape or ()}
        sums = [terms for size in sizes if sum(map(bool, terms := dims.terms(size))) > 1]
        self._addends = {term[0] for terms in sums for term in terms if len(term) == 1}
        self._caches = dict.fromkeys(filter(self._is_cache, axes))
        names, unread = {dim_name(axis.name) for axis in axes}, set(unread_axes(axes))
        groups: dict[Hashable, list[Axis]] = {}
        for axis in axes:
            if given.of(axis.size) is None and axis not in unread and not parts_by_name(axis.name, names):
                groups.setdefault(axis.name or axis.size, []).append(axis)
        roles = {tuple(group): self._role(group) for group in groups.values()}
        self._roles = dict(sorted(roles.items(), key=lambda item: item[1] == "mask"))

    def _is_cache(self, axis: Axis) -> bool:
        """An encoder's keys are a cache too, but one that nothing is added to, and that is never empty."""
        if isinstance(axis.size, int) or _is_batch(axis) or "+" in axis.name:
            return False
        is_stored = _says_cache(axis.data.name) or (axis.data.rank or 0) > 3
        return _says_cache(axis.name) or (is_stored and axis.size.atom in self._addends)

    def _role(self, group: list[Axis]) -> Role:
        if any(map(_is_batch, group)):
            return "batch"
        if any(axis in self._caches for axis in group):
            return "cache"
        is_mask = all("mask" in axis.data.name.lower() or "total" in axis.name.lower() for axis in group)
        return "mask" if is_mask and self._caches else "length"

    def choose(self) -> tuple[dict[Group, int], int, bool]:
        """The least size of each group, the greatest length, and whether masks span the cache and the tokens."""
        lengths = [group for group, role in self._roles.items() if role == "length"]

        def lows(length: int, cache: int) -> dict[Group, int]:
            return {group: {"batch": 1, "cache": cache}.get(role, length) for group, role in self._roles.items()}

        ways = (True, False) if "mask" in self._roles.values() else (True,)
        tops = itertools.product(_HIGHS, ways)
        top = next((option for option in tops if self._fits(lows(1, 0), *option, corner=2)), None)
        if top is None:
            return lows(1, 0), _HIGHS[0], True
        options = (lows(low, cache) for low in (*_LOWS, top[0]) if low <= top[0] for cache in (0, 1))
        least = next((option for option in options if self._fits(option, *top, corner=0)), lows(1, 0))
        for group in lengths[:_MOST_LOWERED]:
            if least[group] > 1 and self._fits(least | {group: 1}, *top, corner=0):
                least[group] = 1
        return least, *top

    def filled(self, lows: Mapping[Group, int], high: int, masks_add: bool) -> tuple[Corners, list[Axis]]:
        corners, asked = self._given.copy(), []
        named = {x.name: three for x in reversed(self._axes) if x.name and (three := corners.of(x.size))}
        for group, role in self._roles.items():
            if not (plain := [x for x in group if corners.of(x.size) is None]):
                continue
            low = max(lows[group], *(_least(axis) for axis in group))
            most = max(low, _BATCH if role == "batch" else high)
            total = self._cache_and_tokens(corners) if role == "mask" and masks_add else None
            three = named.get(group[0].name) or total or (low, most, most)
            corners.update({axis.size: three for axis in plain})
            asked += plain
        add_sums(corners, self._axes)
        add_placeholders(corners, self._axes)
        return corners, asked

    def _cache_and_tokens(self, corners: Corners) -> tuple[int, int, int] | None:
        others = (x for x in self._axes if x not in self._caches and not _is_batch(x) and not isinstance(x.size, int))
        tokens = sorted(others, key=lambda axis: self._addends.isdisjoint(dims.symbols(axis.size)))
        cache, new = (next(filter(None, (corners.of(x.size) for x in each)), None) for each in (self._caches, tokens))
        new = new or (1, 1, 1)
        return cache and (cache[0] + new[0], cache[1] + new[1], cache[2] + new[2])

    def _fits(self, lows: Mapping[Group, int], high: int, masks_add: bool, corner: int) -> bool:
        corners, graph = self.filled(lows, high, masks_add)[0], self._graph
        shapes: dict[Data, list[int]] = {}
        for axis in self._axes:
            if (three := corners.of(axis.size)) is None or three[corner] < 0:
                return False
            shapes.setdefault(axis.data, []).append(three[corner])
        with _declaring(graph, shapes):
            try:
                infer_graph(graph)
            except ShapeError:
                return False
            sizes = (dims.static(data.shape) or () for op in graph.walk() for data in op.outputs)
            runs = not any(cannot_run(op) for branch in self._branches for op in branch.ops)
            return runs and max(map(math.prod, sizes), default=0) <= _MOST_ELEMENTS


def _is_batch(axis: Axis) -> bool:
    return "batch" in axis.name.lower() or (axis.at == 0 and not _says_cache(axis.name))


def _says_cache(name: str) -> bool:
    return "past" in name.lower() or "cache" in name.lower()


def _least(axis: Axis) -> int:
    return int(max(dims.lower_bound(axis.size), 0))


@contextlib.contextmanager
def _declaring(graph: Graph, shapes: Mapping[Data, list[int]]) -> Iterator[None]:
    """Afterwards, all that was known of the graph's values is as it was."""
    values = [*graph.inputs, *(data for op in graph.walk() for data in op.outputs)]
    before, facts = [(x.port, x.dtype, x.shape, x.symbolic) for x in values], graph.model.facts
    graph.model.facts = Facts()
    try:
        for data, shape in shapes.items():
            data.port = data.port and replace(data.port, shape=tuple(shape))
        yield
    finally:
        graph.model.facts = facts
        for data, known in zip(values, before, strict=True):
            data.port, data.dtype, data.shape, data.symbolic = known
