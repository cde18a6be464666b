"""Which dims of the inputs are free, and how the others follow from them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from mo.graph import Dim, Shape, dims
from mo.graph.dims import Atom, Symbol

Choice: TypeAlias = MutableMapping[Symbol, int]


@dataclass(frozen=True)
class InputRanges:
    """What an engine is built for: the least, the usual and the greatest of each, by input."""

    shapes: Mapping[str, Sequence[tuple[int, ...]]] = field(default_factory=dict)
    values: Mapping[str, Sequence[tuple[int, ...]]] = field(default_factory=dict)


class Sizes:
    """A number for each symbol of the inputs, and so for every dim that is made of them."""

    def __init__(self, declared: Mapping[str, Shape], values: Choice, otherwise: int | None = None) -> None:
        """`otherwise` stands for any other symbol, whose size only a run would tell."""
        self.declared, self.values, self._otherwise = declared, values, otherwise
        self._calls: dict[Atom, int | None] = {}
        self.shapes = {name: tuple(self.of(dim) or 0 for dim in shape) for name, shape in declared.items()}
        self.key = tuple(self.shapes.values())

    def of(self, dim: Dim) -> int | None:
        """As `dims.substitute`, but fast enough to ask of every dim in a graph, for many sizes."""
        if isinstance(dim, int):
            return dim
        total = 0
        for monomial, term in dim.terms.items():
            for atom in monomial:
                if (size := self._atom(atom)) is None:
                    return None
                term *= size
            total += term
        return total

    def _atom(self, atom: Atom) -> int | None:
        if isinstance(atom, Symbol):
            return self.values.get(atom, self._otherwise)
        if atom not in self._calls:
            args = [x for x in map(self.of, atom.args) if x is not None]
            if len(args) < len(atom.args):
                self._calls[atom] = None
            elif atom.kind == "div":
                self._calls[atom] = args[0] // args[1] if args[1] else None
            else:
                self._calls[atom] = (
                    min(args) if atom.kind == "min" or (atom.kind == "broadcast" and 0 in args) else max(args)
                )
        return self._calls[atom]


def as_symbol(dim: Dim) -> Symbol | None:
    return dim.atom if not isinstance(dim, int) and isinstance(dim.atom, Symbol) else None


class DimConstraints:
    """One guess at the equalities among the inputs' dims."""

    def __init__(
        self,
        declared: Mapping[str, Shape],
        limits: InputRanges,
        pairs: Iterable[tuple[Dim, Dim]],
        believes_lows: bool = True,
    ) -> None:
        """Each of the `pairs` is made equal, unless those before it rule that out."""
        self.declared = declared
        self.granted: dict[Symbol, tuple[int, float]] = {}  # the user's ranges, which no set may leave
        self.places: dict[Symbol, list[tuple[str, int, int]]] = {}  # the input, the axis and the rank
        for name, shape in declared.items():
            for axis, dim in enumerate(shape):
                for symbol in dims.symbols(dim):
                    self.places.setdefault(symbol, []).append((name, axis, len(shape)))
                    self.granted.setdefault(symbol, (symbol.given_low, symbol.high))
                if (plain := as_symbol(dim)) and (corners := limits.shapes.get(name)):
                    self.granted[plain] = _common(self.granted[plain], (corners[0][axis], corners[-1][axis]))
        self._spans = {x: _common(span, (x.low * believes_lows, math.inf)) for x, span in self.granted.items()}
        self._known: dict[Atom, Dim] = {}
        for a, b in pairs:
            self._tie(a, b)
        self.resolved = {symbol: self.resolve(dims.from_atom(symbol)) for symbol in self.places}
        self.free = {x: span for x, span in self._spans.items() if x not in self._known}

    def resolve(self, dim: Dim) -> Dim:
        while (simpler := dims.substitute(dim, self._known)) != dim:
            dim = simpler
        return dim

    def _tie(self, a: Dim, b: Dim) -> None:
        if not all(x in self.places for dim in (a, b) for x in dims.symbols(dim)):
            return
        try:
            a, b = self.resolve(a), self.resolve(b)
        except ZeroDivisionError:
            return
        options = [(x, other) for one, other in ((a, b), (b, a)) if (x := as_symbol(one))]
        for symbol, other in sorted(options, key=lambda option: -option[0].age):
            twin = as_symbol(other)
            low, high = _common(self._spans[symbol], self._spans[twin] if twin else dims.bounds(other))
            if low <= high and symbol not in dims.symbols(other):
                self._known[symbol] = other
                if twin:
                    self._spans[twin] = low, high
                return

    def is_batch(self, symbol: Symbol) -> bool:
        return "batch" in symbol.name.lower() or any(axis == 0 and rank > 1 for _, axis, rank in self.places[symbol])

    def within(self, symbol: Symbol, wish: int) -> int:
        """A wish below the range is counted from its start, so that different wishes stay different."""
        low, high = self.free[symbol]
        return int(max(low, min(wish if wish >= low else low + wish * (wish > 1), high)))

    def sizes(self, choice: Choice) -> Sizes | None:
        """What a number for each free symbol comes to, if the user's ranges allow that."""
        free = Sizes({}, choice)
        values = {x: -1 if (size := free.of(dim)) is None else size for x, dim in self.resolved.items()}
        return Sizes(self.declared, values) if self.grants(values) else None

    def grants(self, values: Choice) -> bool:
        return all(self.granted[x][0] <= size <= self.granted[x][1] for x, size in values.items())


def _common(a: tuple[float, float], b: tuple[float, float]) -> tuple[int, float]:
    return int(max(a[0], b[0])), min(a[1], b[1])
