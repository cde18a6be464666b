"""The min, opt and max size of each dim in an optimization profile, derived from the ranges given for some dims.

A corner is one of the three: all dims at their min, all at their opt, or all at their max.
"""

from __future__ import annotations

import contextlib
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from mo.graph import Data, Dim, Expr, Graph, dims
from mo.graph.dims import Atom
from mo.options.named_dims import Terms, dim_name, terms_of
from mo.transform.interface import dim_names

MinOptMax: TypeAlias = tuple[int, int, int]

_PLACEHOLDER = (0, 1, 1)


class Axis(NamedTuple):
    """An axis of a graph input."""

    data: Data
    at: int
    size: Dim
    name: str
    is_read: bool


def input_axes(graph: Graph, unread: Container[Data]) -> Iterator[Axis]:
    for data in graph.inputs:
        names = dim_names(data) or [""] * len(data.shape or ())
        for index, size in enumerate(data.shape or ()):
            yield Axis(data, index, size, names[index], data not in unread)


class Corners:
    """TensorRT checks the model at each corner, so a dim that the graph ties to others follows them there."""

    def __init__(self, given: Mapping[Dim, MinOptMax]) -> None:
        self._values: list[dict[Atom, Dim]] = [{}, {}, {}]
        self._compound: dict[Dim, MinOptMax] = {}
        self.update(given)

    def update(self, given: Mapping[Dim, MinOptMax]) -> None:
        for size, min_opt_max in given.items():
            if isinstance(size, Expr) and size.atom:
                self._set(size.atom, min_opt_max)
            elif isinstance(size, Expr):
                self._compound[size] = min_opt_max
        while any(self._solve(size, min_opt_max) for size, min_opt_max in self._compound.items()):
            pass  # each answer may settle another sum

    def copy(self) -> Corners:
        other = Corners({})
        other._values = [dict(values) for values in self._values]
        other._compound = dict(self._compound)
        return other

    def of(self, size: Dim) -> MinOptMax | None:
        found = dims.static(self._substituted(size))
        return self._compound.get(size) if found is None else (found[0], found[1], found[2])

    def _set(self, atom: Atom, min_opt_max: tuple[int, ...]) -> None:
        for values, value in zip(self._values, min_opt_max, strict=True):
            values[atom] = value

    def _substituted(self, size: Dim) -> tuple[Dim, ...]:
        with contextlib.suppress(ZeroDivisionError):
            return tuple(dims.substitute(size, values) for values in self._values)
        return size, size, size

    def _solve(self, size: Dim, min_opt_max: MinOptMax) -> bool:
        """If just one term of a sum lacks a range, derive it from the sum's. Returns whether that succeeded."""
        rests = self._substituted(size)
        if len(unknown := {symbol for rest in rests for symbol in dims.symbols(rest)}) != 1:
            return False
        atom = unknown.pop()
        symbol = dims.from_atom(atom)
        for sign in (1, -1):
            found = dims.static(
                tuple(symbol + (end - rest) * sign for rest, end in zip(rests, min_opt_max, strict=True))
            )
            if found is not None and 0 <= found[0] <= found[1] <= found[2]:
                self._set(atom, found)
                return True
        return False


def parts_by_name(name: str, known: set[str]) -> Terms:
    """The `known` dims that this one is the sum of, going by its name. That is good for a range, not as a fact."""
    name = dim_name(name)
    tokens = name.removeprefix("total_") if name.startswith("total_") else name.removeprefix("past_").removesuffix("+1")
    if name in (f"total_{tokens}", f"past_{tokens}+1") and known >= {tokens, f"past_{tokens}"}:
        return (1, f"past_{tokens}"), (1, tokens)
    terms = terms_of(name)
    parts = {part for _, part in terms if part}
    return terms if parts and name not in parts and known >= parts else ()


def add_sums(corners: Corners, axes: list[Axis]) -> None:
    """A dim that lacks a range and is named as a sum gets the sum of its parts' ranges."""
    named = {dim_name(x.name): (0, 0, 0) for x in axes if x.name}  # a cache that nothing reads adds nothing
    for axis in (x for x in axes if x.is_read):
        named.pop(dim_name(axis.name), None)
    named |= {
        dim_name(x.name): min_opt_max for x in axes if x.name and x.is_read and (min_opt_max := corners.of(x.size))
    }
    for axis in axes:
        if corners.of(axis.size) is None and (terms := parts_by_name(axis.name, set(named))):
            low, usual, high = (sum(k * (named[x][at] if x else 1) for k, x in terms) for at in range(3))
            corners.update({axis.size: (low, usual, high)})


def unread_axes(axes: list[Axis]) -> list[Axis]:
    """The axes whose size nothing depends on, as after the condition of an If was frozen."""
    read = {symbol for axis in axes if axis.is_read for symbol in dims.symbols(axis.size)}
    return [axis for axis in axes if isinstance(axis.size, Expr) and read.isdisjoint(dims.symbols(axis.size))]


def add_placeholders(corners: Corners, axes: list[Axis]) -> list[Axis]:
    """Unread dims take the range of their name. Returns those that have none, and so get room for a placeholder."""
    named = {x.name: min_opt_max for x in reversed(axes) if x.name and (min_opt_max := corners.of(x.size))}
    unread = [axis for axis in unread_axes(axes) if corners.of(axis.size) is None]
    for axis in unread:
        if corners.of(axis.size) is None:
            corners.update({axis.size: named.get(axis.name, _PLACEHOLDER)})
    return [axis for axis in unread if axis.name not in named]
