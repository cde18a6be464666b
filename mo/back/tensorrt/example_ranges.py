"""Ranges to suggest for the dims that have none: usual ones, tried on the model so that it takes them."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

from mo.back.tensorrt.corners import Axis, Corners, MinOptMax, add_placeholders, add_sums, parts_by_name, unread_axes
from mo.errors import ShapeError
from mo.graph import Data, Dim, Graph, dims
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


class _Way(NamedTuple):
    """One guess at the greatest sizes."""

    length: int
    masks_add: bool  # a mask spans the cache and the tokens
    lengths_agree: bool  # a length is like one that was given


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
        self._typed: dict[str, MinOptMax] = {}  # the ranges that were given, by the dim's name
        self._alike: dict[Role, MinOptMax] = {}  # and by its role
        for axis in axes:
            if (three := given.of(axis.size)) is None:
                if axis not in unread and not parts_by_name(axis.name, names):
                    groups.setdefault(axis.name or axis.size, []).append(axis)
            elif axis.name or _was_open(axis):
                self._typed.setdefault(axis.name, three)
                self._alike.setdefault(self._role([axis]), three)
        roles = {tuple(group): self._role(group) for group in groups.values()}
        totals = {total for axis in axes if (total := _minuend(axis.size))}
        # Totals come last, so that they follow from their parts.
        self._roles = dict(sorted(roles.items(), key=lambda item: item[1] == "mask" or item[0][0].size in totals))

    def _is_cache(self, axis: Axis) -> bool:
        """An encoder's keys are a cache too, but one that nothing is added to, and that is never empty."""
        if isinstance(axis.size, int) or _is_batch(axis) or "+" in axis.name or not axis.is_read:
            return False
        is_stored = _says_cache(axis.data.name) or (axis.data.rank or 0) > 3
        return _says_cache(axis.name) or (is_stored and (axis.size.atom in self._addends or bool(_minuend(axis.size))))

    def _role(self, group: list[Axis]) -> Role:
        if any(map(_is_batch, group)):
            return "batch"
        if any(axis in self._caches for axis in group):
            return "cache"
        return "mask" if self._caches and all(map(_may_span_the_cache, group)) else "length"

    def choose(self) -> tuple[dict[Group, int], _Way]:
        """The least size of each group, and the greatest."""

        def lows(length: int, cache: int) -> dict[Group, int]:
            return {group: {"batch": 1, "cache": cache}.get(role, length) for group, role in self._roles.items()}

        adding = (True, False) if "mask" in self._roles.values() else (True,)
        agreeing = (True, False) if "length" in self._alike else (True,)
        ways = list(itertools.starmap(_Way, itertools.product(_HIGHS, adding, agreeing)))
        if (way := next((way for way in ways if self._fits(lows(1, 0), way, corner=2)), None)) is None:
            return lows(1, 0), ways[0]
        options = (lows(low, cache) for low in (*_LOWS, way.length) if low <= way.length for cache in (0, 1))
        least = next((option for option in options if self._fits(option, way, corner=0)), lows(1, 0))
        for group in [group for group, role in self._roles.items() if role == "length"][:_MOST_LOWERED]:
            if least[group] > 1 and self._fits(least | {group: 1}, way, corner=0):
                least[group] = 1
        return least, way

    def filled(self, lows: Mapping[Group, int], way: _Way) -> tuple[Corners, list[Axis]]:
        corners, asked = self._given.copy(), []
        for group, role in self._roles.items():
            if not (lacking := [x for x in group if corners.of(x.size) is None]):
                continue
            name, low = group[0].name, max(lows[group], *map(_least, group))
            high = max(low, _BATCH if role == "batch" else way.length)
            is_alike = role != "length" or (way.lengths_agree and not name)
            alike = self._alike.get(role) if is_alike else None
            total = self._cache_and_tokens(corners) if role == "mask" and way.masks_add else None
            three = (self._typed.get(name) if name else None) or alike or total or (low, high, high)
            corners.update({axis.size: three for axis in lacking})
            asked += lacking
        add_sums(corners, self._axes)
        add_placeholders(corners, self._axes)
        return corners, asked

    def _cache_and_tokens(self, corners: Corners) -> tuple[int, int, int] | None:
        others = (
            x
            for x in self._axes
            if x.is_read and x not in self._caches and not _is_batch(x) and not isinstance(x.size, int)
        )
        tokens = sorted(others, key=lambda axis: self._addends.isdisjoint(dims.symbols(axis.size)))
        cache, new = (next(filter(None, (corners.of(x.size) for x in each)), None) for each in (self._caches, tokens))
        new = new or (1, 1, 1)
        return cache and (cache[0] + new[0], cache[1] + new[1], cache[2] + new[2])

    def _fits(self, lows: Mapping[Group, int], way: _Way, corner: int) -> bool:
        corners, graph = self.filled(lows, way)[0], self._graph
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


def _minuend(size: Dim) -> Dim | None:
    """The total, where the graph knows a part of a sum as that total less the other parts."""
    terms = {monomial: factor for monomial, factor in dims.terms(size).items() if monomial}
    added = [monomial for monomial, factor in terms.items() if factor > 0]
    return dims.from_terms({added[0]: 1}) if len(added) == 1 < len(terms) else None


def _was_open(axis: Axis) -> bool:
    """In the source, before a flag fixed it."""
    port = axis.data.port
    declared = port.proto.type.tensor_type.shape.dim if port and port.proto else ()
    return axis.at < len(declared) and declared[axis.at].dim_value <= 0


def _may_span_the_cache(axis: Axis) -> bool:
    owner = axis.data.name.lower()
    return "total" in axis.name.lower() or ("mask" in owner and "encoder" not in owner)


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
