"""Ranges to suggest for the dims that have none: usual ones, tried on the model so that it takes them."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from mo.back.tensorrt.corners import Axis, Corners, MinOptMax, add_placeholders, add_sums, parts_by_name, unread_axes
from mo.errors import ShapeError
from mo.graph import Data, Graph, dims
from mo.graph.facts import Facts
from mo.ops.inference import cannot_run, infer_graph
from mo.options.named_dims import dim_name
from mo.transform.input_roles import AxisRole, InputRoles, minuend

Group: TypeAlias = tuple[Axis, ...]  # axes that get one range

_NOT_TOKENS = (AxisRole.BATCH, AxisRole.CACHE)
_BATCH = 8
_HIGHS = (512, 256, 128, 64, 32, 224, 16, 8, 4, 2, 1)
_LOWS = (1, 2, 4, 8, 16, 32, 64)
_MAX_ELEMENTS = 2**31 - 1  # of a tensor in an engine
_MAX_LOWERED = 4  # lengths that are each tried at 1


class _Guess(NamedTuple):
    """One guess at the greatest sizes."""

    length: int
    mask_spans_cache: bool  # a mask spans the cache and the tokens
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
        self._input_roles = InputRoles(graph)
        self._axis_roles = {axis: self._input_roles.likely_axis_role(axis.data.name, axis.at) for axis in axes}
        self._caches = dict.fromkeys(filter(self._is_cache, axes))
        names, unread = {dim_name(axis.name) for axis in axes}, set(unread_axes(axes))
        groups: dict[Hashable, list[Axis]] = {}
        self._given_by_name: dict[str, MinOptMax] = {}  # the ranges that were given, by the dim's name
        self._given_by_role: dict[AxisRole, MinOptMax] = {}  # the same, by the dim's role
        for axis in axes:
            if (size_range := given.of(axis.size)) is None:
                if axis not in unread and not parts_by_name(axis.name, names):
                    groups.setdefault(axis.name or axis.size, []).append(axis)
            elif axis.name or _was_open(axis):
                self._given_by_name.setdefault(axis.name, size_range)
                self._given_by_role.setdefault(self._role([axis]), size_range)
        roles = {tuple(group): self._role(group) for group in groups.values()}
        totals = {total for axis in axes if (total := minuend(axis.size))}
        # Totals come last, so that they follow from their parts.
        self._roles = dict(
            sorted(roles.items(), key=lambda item: item[1] == AxisRole.TOTAL or item[0][0].size in totals)
        )

    def _is_cache(self, axis: Axis) -> bool:
        return self._axis_roles[axis] is AxisRole.CACHE and axis.is_read and not isinstance(axis.size, int)

    def _role(self, group: list[Axis]) -> AxisRole:
        roles = {self._axis_roles[axis] for axis in group}
        if AxisRole.BATCH in roles:
            return AxisRole.BATCH
        if any(axis in self._caches for axis in group):
            return AxisRole.CACHE
        if self._caches and roles == {AxisRole.TOTAL}:
            return AxisRole.TOTAL
        return AxisRole.SEQUENCE

    def choose(self) -> tuple[dict[Group, int], _Guess]:
        """The minimum of each group, and the first guess at the maximums that the model accepts."""

        def lows(length: int, cache: int) -> dict[Group, int]:
            return {
                group: {AxisRole.BATCH: 1, AxisRole.CACHE: cache}.get(role, length)
                for group, role in self._roles.items()
            }

        adding = (True, False) if AxisRole.TOTAL in self._roles.values() else (True,)
        agreeing = (True, False) if AxisRole.SEQUENCE in self._given_by_role else (True,)
        guesses = list(itertools.starmap(_Guess, itertools.product(_HIGHS, adding, agreeing)))
        if (guess := next((guess for guess in guesses if self._fits(lows(1, 0), guess, corner=2)), None)) is None:
            return lows(1, 0), guesses[0]
        options = (lows(low, cache) for low in (*_LOWS, guess.length) if low <= guess.length for cache in (0, 1))
        least = next((option for option in options if self._fits(option, guess, corner=0)), lows(1, 0))
        for group in [group for group, role in self._roles.items() if role is AxisRole.SEQUENCE][:_MAX_LOWERED]:
            if least[group] > 1 and self._fits(least | {group: 1}, guess, corner=0):
                least[group] = 1
        return least, guess

    def filled(self, lows: Mapping[Group, int], guess: _Guess) -> tuple[Corners, list[Axis]]:
        corners, asked = self._given.copy(), []
        for group, role in self._roles.items():
            if not (lacking := [x for x in group if corners.of(x.size) is None]):
                continue
            name, low = group[0].name, max(lows[group], *map(_least, group))
            high = max(low, _BATCH if role is AxisRole.BATCH else guess.length)
            size_range = self._given_by_name.get(name) if name else None
            if size_range is None and (role is not AxisRole.SEQUENCE or (guess.lengths_agree and not name)):
                size_range = self._given_by_role.get(role)
            if size_range is None and role is AxisRole.TOTAL and guess.mask_spans_cache:
                size_range = self._cache_and_tokens(corners)
            size_range = size_range or (low, high, high)
            corners.update({axis.size: size_range for axis in lacking})
            asked += lacking
        add_sums(corners, self._axes)
        add_placeholders(corners, self._axes)
        return corners, asked

    def _cache_and_tokens(self, corners: Corners) -> tuple[int, int, int] | None:
        """The sum of the ranges of the cache and of the new tokens, if the cache has one."""
        lengths = [
            axis
            for axis in self._axes
            if axis.is_read and not isinstance(axis.size, int) and self._role([axis]) not in _NOT_TOKENS
        ]
        # The new tokens are likeliest to be a length that the graph adds to another.
        lengths.sort(key=lambda axis: not self._input_roles.is_addend(axis.size))
        cache = _first_range(self._caches, corners)
        if cache is None:
            return None
        new = _first_range(lengths, corners) or (1, 1, 1)
        return cache[0] + new[0], cache[1] + new[1], cache[2] + new[2]

    def _fits(self, lows: Mapping[Group, int], guess: _Guess, corner: int) -> bool:
        corners, graph = self.filled(lows, guess)[0], self._graph
        shapes: dict[Data, list[int]] = {}
        for axis in self._axes:
            if (size_range := corners.of(axis.size)) is None or size_range[corner] < 0:
                return False
            shapes.setdefault(axis.data, []).append(size_range[corner])
        with _declaring(graph, shapes):
            try:
                infer_graph(graph)
            except ShapeError:
                return False
            sizes = (dims.static(data.shape) or () for op in graph.walk() for data in op.outputs)
            runs = not any(cannot_run(op) for branch in self._branches for op in branch.ops)
            return runs and max(map(math.prod, sizes), default=0) <= _MAX_ELEMENTS


def _first_range(axes: Iterable[Axis], corners: Corners) -> MinOptMax | None:
    return next(filter(None, (corners.of(axis.size) for axis in axes)), None)


def _was_open(axis: Axis) -> bool:
    """In the source, before a flag fixed it."""
    port = axis.data.port
    declared = port.proto.type.tensor_type.shape.dim if port and port.proto else ()
    return axis.at < len(declared) and declared[axis.at].dim_value <= 0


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
