"""Sizes that look for trouble, made from some that the source accepted."""

from __future__ import annotations

import bisect
import itertools
import math
from collections import ChainMap
from collections.abc import Hashable, Iterable, Iterator, Sequence

from mo.graph import Dim, dims
from mo.graph.dims import Atom, Symbol
from mo.graph.facts import Facts
from mo.measure.inputs.forecast import CostEstimator
from mo.measure.inputs.ties import Choice, DimConstraints, Sizes, as_symbol

_LONG, _LARGE_BATCH = 1100, 70  # past the usual tables, blocks and windows of 512, 1024 and 64
_STRIDE = 128  # how far to look for a size that fits


class Edges:
    """Each method gives sizes in the order to try them, until the source accepts one."""

    def __init__(self, ties: DimConstraints, usual: Sizes, forecast: CostEstimator) -> None:
        self._ties, self._usual, self._forecast = ties, usual, forecast
        self._choice = {x: usual.values[x] for x in ties.free}
        self._tops = dict.fromkeys(ties.free, math.inf)  # a dim also has the top of any that grows with it
        for follower, dim in ties.resolved.items():
            for symbol in dims.symbols(dim):
                self._tops[symbol] = min(self._tops[symbol], ties.granted[follower][1])

    def _fitting(self, changes: Iterable[Choice]) -> Iterator[Sizes]:
        options = (self._ties.sizes(self._choice | dict(change)) for change in changes)
        return (sizes for sizes in options if sizes and self._forecast.fits(sizes))

    def least(self) -> Iterator[Sizes]:
        """Sizes of one, where broadcasting behaves differently, or as near to that as strides allow."""
        ties = self._ties
        return self._fitting(
            {x: int(min(max(1 if ties.is_batch(x) else size, low), high)) for x, (low, high) in ties.free.items()}
            for size in (1, 2, 4, 8, 16, 32, 64)
        )

    def empty(self) -> Iterator[Sizes]:
        """Zero where a range starts with it, and for a cache, which a decoder starts without."""
        ties = self._ties
        sums = [ties.resolve(dim) for dim in self._forecast.dims if len(dims.terms(dim)) > 1]
        added = {x for dim in sums if len(dims.symbols(dim)) == len(dims.terms(dim)) > 1 for x in dims.symbols(dim)}
        places = {x: ties.places[x][0] for x in ties.free if x in added}
        caches = {x for x, (name, _, _) in places.items() if "past" in name.lower() or "cache" in name.lower()}
        caches = caches or {x for x, (_, _, rank) in places.items() if rank > 3}
        tokens = added.difference(caches)
        zero = [x for x, (low, high) in ties.free.items() if low == 0 and (high < math.inf or (tokens and x in caches))]
        return self._fitting([dict.fromkeys(zero, 0)] if zero else [])

    def groups(self, is_ranged: bool) -> list[list[Symbol]]:
        """The free symbols with a top, or those without one: all together, and then each alone."""
        symbols = [x for x in self._ties.free if is_ranged == (self._tops[x] < math.inf)]
        symbols.sort(key=self._ties.is_batch)
        return [[x] for x in symbols] if len(symbols) < 2 else [symbols, *([x] for x in symbols)]

    def stretched(self, symbols: Sequence[Symbol], budget: float) -> Iterator[Sizes]:
        """These as large as their ranges and the budget allow, and then smaller. Any other batch is at its least.

        If the budget falls short of a range, they get only a part of it, since the top stays untried either way.
        """
        ties, usual = self._ties, self._choice
        rest = {x: ties.within(x, 1) for x in usual if ties.is_batch(x)}
        tops = {x: self._tops[x] for x in symbols}
        tops |= {x: usual[x] + (_LARGE_BATCH if ties.is_batch(x) else _LONG) for x in symbols if tops[x] == math.inf}

        def up_to(size: int) -> Choice:
            return rest | {x: int(max(usual[x], min(size, top))) for x, top in tops.items()}

        def work(size: int) -> float:
            sizes = ties.sizes(usual | dict(up_to(size)))
            return math.inf if sizes is None else self._forecast.work(sizes)

        start, end = min(usual[x] for x in symbols), int(min(max(tops.values()), 2**31))
        if self._tops[symbols[0]] < math.inf and budget < work(end) < math.inf:
            budget /= 4
        size = bisect.bisect(range(end + 1), budget, start + 1, key=work) - 1
        while size > start:
            yield from itertools.islice(self._fitting(map(up_to, range(size, max(size - _STRIDE, start), -1))), 1)
            size = 1 << (size - 1).bit_length() - 1  # tables end at powers of two, which also suit every stride

    def breaking(self, facts: Facts, sizes: Sizes, ways: int) -> list[Choice]:
        """For each fact that the compiler learned, up to so many `ways` to change `sizes` that make it false.

        One fact of each kind comes first.
        """
        ties, equalities = self._ties, facts.equalities()
        kinds: dict[Hashable, list[Choice]] = {}
        alike: dict[Dim, list[Symbol]] = {}
        for symbol, dim in ties.resolved.items():
            alike.setdefault(dim, []).append(symbol)
        for symbols in alike.values():
            for low in sorted({x.low for x in symbols}):
                if ties.grants(change := dict.fromkeys(symbols, low - 1)):
                    kinds.setdefault(("low", ties.places[symbols[0]][0][1:]), []).append(change)
        followers: dict[Symbol, list[tuple[Symbol, Dim]]] = {}
        for follower, dim in ((atom, dim) for atom, dim in equalities if isinstance(atom, Symbol)):
            for symbol in dims.symbols(dim):
                followers.setdefault(symbol, []).append((follower, dim))
        for atom, dim in equalities:
            for way, found in enumerate(itertools.islice(self._unequal(atom, dim, sizes, followers), ways)):
                symbol = dims.symbols(dims.from_atom(atom))[-1]
                kinds.setdefault((way, dim, ties.places[symbol][0][1:]), []).append(found)
        in_turn = filter(None, itertools.chain(*itertools.zip_longest(*kinds.values())))
        return list({frozenset(change.items()): change for change in in_turn}.values())

    def _unequal(
        self, atom: Atom, dim: Dim, sizes: Sizes, followers: dict[Symbol, list[tuple[Symbol, Dim]]]
    ) -> Iterator[Choice]:
        """With a size of 1, which may broadcast, and with the next other size. What follows from it moves too."""
        left = dims.from_atom(atom)
        if sizes.of(left - dim) is None:  # it is about sizes that depend on values
            return
        symbol = dims.symbols(left)[-1]
        size = sizes.values[symbol]
        nearby = (size + sign * 2**power for power in range(8) for sign in (1, -1))
        for wishes in ([1] if as_symbol(left) and symbol.low <= 1 else [], nearby):
            for wish in wishes:
                change, moved = {symbol: wish}, [symbol]
                values = ChainMap(change, sizes.values)
                for each in moved:
                    for follower, value in followers.get(each, ()):
                        if follower in values and follower not in change:
                            change[follower] = Sizes({}, values).of(value) or 0
                            moved.append(follower)
                if wish > 0 and Sizes({}, values).of(left - dim) and self._ties.grants(change):
                    yield change
                    break
