"""Which dims of the inputs are free, and how the others follow from them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from mo.graph import Dim, Shape, dims
from mo.graph.dims import Atom, Symbol
from mo.graph.model import StepDims
from mo.transform.input_roles import AxisRole, InputRoles

SymbolValues: TypeAlias = MutableMapping[Symbol, int]


@dataclass(frozen=True)
class InputRanges:
    """What an engine is built for: the min, opt and max of each shape or value, by input."""

    shapes: Mapping[str, Sequence[tuple[int, ...]]] = field(default_factory=dict)
    values: Mapping[str, Sequence[tuple[int, ...]]] = field(default_factory=dict)


class Sizes:
    """A number for each symbol of the inputs, and so for every dim that is made of them."""

    def __init__(self, declared: Mapping[str, Shape], values: SymbolValues, unknown_size: int | None = None) -> None:
        """`unknown_size` stands for any other symbol, whose size only a run would tell."""
        self.declared, self.values, self._unknown_size = declared, values, unknown_size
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
            return self.values.get(atom, self._unknown_size)
        if atom not in self._calls:
            self._calls[atom] = self._evaluate(atom)
        return self._calls[atom]

    def _evaluate(self, call: dims.Call) -> int | None:
        args = [size for size in map(self.of, call.args) if size is not None]
        if len(args) < len(call.args):
            return None
        if call.kind == "div":
            return args[0] // args[1] if args[1] else None
        if call.kind == "min" or (call.kind == "broadcast" and 0 in args):
            return min(args)
        return max(args)


class InputAxis(NamedTuple):
    input: str
    axis: int
    rank: int  # of the input


class DimConstraints:
    """One guess at the equalities among the inputs' dims.

    Attributes:
        free: The symbols whose sizes can be chosen, each with its range.
        resolved: Every symbol, as an expression of the free ones.
    """

    def __init__(
        self,
        declared: Mapping[str, Shape],
        roles: InputRoles,
        ranges: InputRanges,
        single_token_steps: Sequence[StepDims],
        equalities: Iterable[tuple[Dim, Dim]],
        trusts_lower_bounds: bool = True,
    ) -> None:
        """Each of the `equalities` holds, unless those before it rule that out."""
        self.declared = declared
        self.allowed: dict[Symbol, tuple[int, float]] = {}  # the user's ranges, which no set may leave
        self.axes: dict[Symbol, list[InputAxis]] = {}  # where each symbol occurs
        for name, shape in declared.items():
            for axis, dim in enumerate(shape):
                for symbol in dims.symbols(dim):
                    self.axes.setdefault(symbol, []).append(InputAxis(name, axis, len(shape)))
                    self.allowed.setdefault(symbol, (symbol.given_low, symbol.high))
                plain, corners = dims.as_symbol(dim), ranges.shapes.get(name)
                if plain and corners:
                    self.allowed[plain] = _intersect(self.allowed[plain], (corners[0][axis], corners[-1][axis]))
        self._roles = {x: {roles.axis_role(at.input, at.axis) for at in axes} for x, axes in self.axes.items()}
        self._ranges = dict(self.allowed)
        if trusts_lower_bounds:
            self._ranges = {x: _intersect(span, (x.low, math.inf)) for x, span in self.allowed.items()}
        self._substitutions: dict[Atom, Dim] = {}
        for a, b in equalities:
            self._equate(a, b)
        self.resolved = {symbol: self.resolve(dims.from_atom(symbol)) for symbol in self.axes}
        self.free = {x: span for x, span in self._ranges.items() if x not in self._substitutions}
        self.single_token_steps = [StepDims(*map(self.resolve, each)) for each in single_token_steps]

    def resolve(self, dim: Dim) -> Dim:
        while (simpler := dims.substitute(dim, self._substitutions)) != dim:
            dim = simpler
        return dim

    def _equate(self, a: Dim, b: Dim) -> None:
        if not all(x in self.axes for dim in (a, b) for x in dims.symbols(dim)):
            return
        try:
            a, b = self.resolve(a), self.resolve(b)
        except ZeroDivisionError:
            return
        options = [(x, other) for one, other in ((a, b), (b, a)) if (x := dims.as_symbol(one))]
        for symbol, other in sorted(options, key=lambda option: -option[0].age):
            other_symbol = dims.as_symbol(other)
            low, high = _intersect(
                self._ranges[symbol], self._ranges[other_symbol] if other_symbol else dims.bounds(other)
            )
            if low <= high and symbol not in dims.symbols(other):
                self._substitutions[symbol] = other
                if other_symbol:
                    self._ranges[other_symbol] = low, high
                return

    def is_batch(self, symbol: Symbol) -> bool:
        return AxisRole.BATCH in self._roles[symbol]

    def is_cache(self, symbol: Symbol) -> bool:
        """Whether it is the length of a cache, or is equal to one."""
        equal = (other for other, dim in self.resolved.items() if dims.as_symbol(dim) is symbol)
        return any(AxisRole.CACHE in self._roles[other] for other in equal)

    def clamp(self, symbol: Symbol, wanted: int) -> int:
        """A size below the range is counted from the range's start, so that different sizes stay different."""
        low, high = self.free[symbol]
        if 1 < wanted < low:
            wanted += low
        return int(max(low, min(wanted, high)))

    def sizes(self, free_values: SymbolValues) -> Sizes | None:
        """The sizes that follow from those of the free symbols, or None if they leave the user's ranges.

        Under --single_token_steps, a batch with several new tokens after a past loses the one or the other.
        """
        for steps in self.broken_steps(free_values):
            free_values = self._as_prompt_or_step(steps, free_values)
        if self.broken_steps(free_values):
            return None
        free = Sizes({}, free_values)
        values = {x: -1 if (size := free.of(dim)) is None else size for x, dim in self.resolved.items()}
        return Sizes(self.declared, values) if self.allows(values) else None

    def broken_steps(self, free_values: SymbolValues) -> list[StepDims]:
        """Where these sizes are not what --single_token_steps declares."""
        size = Sizes({}, free_values, unknown_size=0).of
        return [
            steps
            for steps in self.single_token_steps
            if size(steps.batch) not in (0, 1) and size(steps.tokens) not in (0, 1) and size(steps.past)
        ]

    def _as_prompt_or_step(self, steps: StepDims, free_values: SymbolValues) -> SymbolValues:
        """The longer of the two lengths stays, if the range of the other allows that."""
        tokens, past = dims.as_symbol(steps.tokens), dims.as_symbol(steps.past)
        if tokens is None or past is None or not {tokens, past} <= self.free.keys():
            return free_values
        prefers_prompt = free_values[tokens] > free_values[past] or self.free[tokens][0] > 1
        change = {past: 0} if prefers_prompt and self.free[past][0] == 0 else {tokens: 1}
        return {**free_values, **change}

    def allows(self, values: SymbolValues) -> bool:
        return all(self.allowed[x][0] <= size <= self.allowed[x][1] for x, size in values.items())


def _intersect(a: tuple[float, float], b: tuple[float, float]) -> tuple[int, float]:
    return int(max(a[0], b[0])), min(a[1], b[1])
