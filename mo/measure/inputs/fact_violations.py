"""Sizes that contradict what the compiler inferred of the dims. If an inference is wrong, the source accepts them."""

from __future__ import annotations

import itertools
from collections import ChainMap, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import TypeAlias

from mo.graph import Dim, dims
from mo.graph.dims import Atom, Symbol
from mo.graph.facts import Facts
from mo.measure.inputs.dim_constraints import DimConstraints, Sizes, SymbolValues

Dependents: TypeAlias = Mapping[Symbol, list[tuple[Symbol, Dim]]]
"""For a symbol, those that are known to equal an expression of it, each with that expression."""


def fact_violations(constraints: DimConstraints, facts: Facts, sizes: Sizes, per_fact: int) -> list[SymbolValues]:
    """For each fact, up to `per_fact` changes to `sizes` that make it false.

    Similar facts, such as one for each layer of a cache, form a group. One change of each group comes first.
    """
    groups: defaultdict[Hashable, list[SymbolValues]] = defaultdict(list)
    for symbol, change in _below_lower_bounds(constraints, sizes):
        first = constraints.axes[symbol][0]
        groups["low", first.axis, first.rank].append(change)
    equalities = facts.equalities()
    dependents = defaultdict(list)
    for atom, dim in equalities:
        if isinstance(atom, Symbol):
            for symbol in dims.symbols(dim):
                dependents[symbol].append((atom, dim))
    for atom, dim in equalities:
        changes = itertools.islice(_unequal(atom, dim, sizes, constraints, dependents), per_fact)
        for number, change in enumerate(changes):
            first = constraints.axes[dims.symbols(dims.from_atom(atom))[-1]][0]
            groups[number, dim, first.axis, first.rank].append(change)
    interleaved = filter(None, itertools.chain(*itertools.zip_longest(*groups.values())))
    return list({frozenset(change.items()): change for change in interleaved}.values())


def _below_lower_bounds(constraints: DimConstraints, sizes: Sizes) -> Iterator[tuple[Symbol, SymbolValues]]:
    """Each group of equal dims just below an inferred lower bound, with the group's first symbol."""
    equal: defaultdict[Dim, list[Symbol]] = defaultdict(list)
    for symbol, dim in constraints.resolved.items():
        equal[dim].append(symbol)
    for symbols in equal.values():
        for low in sorted({symbol.low for symbol in symbols}):
            change = dict.fromkeys(symbols, low - 1)
            # The dims that follow from them change too. ONNX Runtime's Concat does not check an empty operand, and
            # would leave part of its result unset.
            changed = Sizes({}, ChainMap(change, sizes.values))
            for other, dim in constraints.resolved.items():
                if other not in change and not change.keys().isdisjoint(dims.symbols(dim)):
                    change[other] = changed.of(dim) or 0
            if constraints.allows(change):
                yield symbols[0], change


def _unequal(
    atom: Atom, dim: Dim, sizes: Sizes, constraints: DimConstraints, dependents: Dependents
) -> Iterator[SymbolValues]:
    """Make `atom` differ from `dim`: with a size of 1, which may broadcast, and with the nearest other size."""
    left = dims.from_atom(atom)
    if sizes.of(left - dim) is None:  # the fact is about sizes that depend on values
        return
    symbol = dims.symbols(left)[-1]

    def first_violation(candidates: list[int]) -> SymbolValues | None:
        for size in candidates:
            change = _with_dependents(symbol, size, sizes, dependents)
            difference = Sizes({}, ChainMap(change, sizes.values)).of(left - dim)
            if size > 0 and difference and constraints.allows(change):
                return change
        return None

    if dims.as_symbol(left) and symbol.low <= 1 and (change := first_violation([1])):
        yield change
    nearby = [sizes.values[symbol] + sign * 2**power for power in range(8) for sign in (1, -1)]
    if change := first_violation(nearby):
        yield change


def _with_dependents(symbol: Symbol, size: int, sizes: Sizes, dependents: Dependents) -> SymbolValues:
    """A new size for `symbol` and for all that follows from it, so that only one fact is violated."""
    change = {symbol: size}
    values = ChainMap(change, sizes.values)
    pending = [symbol]
    while pending:
        for dependent, dim in dependents.get(pending.pop(0), ()):
            if dependent in values and dependent not in change:
                change[dependent] = Sizes({}, values).of(dim) or 0
                pending.append(dependent)
    return change
