"""The smallest, empty and largest sizes, derived from ordinary ones that the source accepted."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from mo.graph import dims
from mo.graph.dims import Symbol
from mo.measure.inputs.cost_estimator import CostEstimator
from mo.measure.inputs.dim_constraints import DimConstraints, Sizes, SymbolValues

# Added to a dim that has no upper bound, to pass the usual tables, blocks and windows of 512, 1024 and 64.
_EXTRA_LENGTH = 1100
_EXTRA_BATCH = 70
_MAX_STRIDE = 128  # how far down to look for a size that fits


class EdgeSizes:
    """`smallest`, `empty` and `largest` give sizes in the order to try them, until the source accepts one."""

    def __init__(self, constraints: DimConstraints, usual: Sizes, costs: CostEstimator) -> None:
        self._constraints, self._costs = constraints, costs
        self._usual = {symbol: usual.values[symbol] for symbol in constraints.free}
        # A free dim also has the upper bound of any dim that grows with it.
        self._upper = dict.fromkeys(constraints.free, math.inf)
        for dependent, dim in constraints.resolved.items():
            _, high = constraints.allowed[dependent]
            for symbol in dims.symbols(dim):
                self._upper[symbol] = min(self._upper[symbol], high)

    def smallest(self) -> Iterator[Sizes]:
        """Sizes of one, where broadcasting behaves differently, or as near to that as strides allow."""

        def with_length(length: int) -> SymbolValues:
            values = {}
            for symbol, (low, high) in self._constraints.free.items():
                wanted = 1 if self._constraints.is_batch(symbol) else length
                values[symbol] = int(min(max(wanted, low), high))
            return values

        return self._fitting(map(with_length, (1, 2, 4, 8, 16, 32, 64)))

    def empty(self) -> Iterator[Sizes]:
        """Zero where a bounded range starts with it, and for a cache, which a decoder starts without."""
        caches = self._caches()
        zeros = {
            symbol: 0
            for symbol, (low, high) in self._constraints.free.items()
            if low == 0 and (high < math.inf or symbol in caches)
        }
        return self._fitting([zeros] if zeros else [])

    def prompts_and_steps(self) -> Iterator[Sizes]:
        """The two kinds of run that --single_token_steps leaves to a batch of several rows."""
        constraints = self._constraints
        for steps in constraints.single_token_steps:
            batch, tokens, past = (dims.as_symbol(dim) for dim in steps)
            if tokens in constraints.free and past in constraints.free:
                rows = {batch: constraints.clamp(batch, 3)} if batch in constraints.free else {}
                prompt = {tokens: constraints.clamp(tokens, 7), past: 0}
                step = {tokens: 1, past: constraints.clamp(past, 7)}
                yield from self._fitting([rows | prompt, rows | step])

    def bounded_groups(self) -> list[list[Symbol]]:
        """The free symbols that have an upper bound: all together, and then each alone."""
        symbols = [symbol for symbol in self.batches_last() if self._upper[symbol] < math.inf]
        alone = [[symbol] for symbol in symbols]
        return [symbols, *alone] if len(symbols) > 1 else alone

    def unbounded(self) -> list[Symbol]:
        return [symbol for symbol in self.batches_last() if self._upper[symbol] == math.inf]

    def largest(self, symbols: Sequence[Symbol], budget: float) -> Iterator[Sizes]:
        """These as large as their ranges and the budget allow, and then smaller. Any other batch is at its smallest."""
        constraints, usual = self._constraints, self._usual
        small_batches = self._smallest_batches()
        targets = {symbol: self._target(symbol) for symbol in symbols}

        def up_to(size: int) -> SymbolValues:
            return small_batches | {x: int(max(usual[x], min(size, target))) for x, target in targets.items()}

        def work(size: int) -> float:
            sizes = constraints.sizes(usual | dict(up_to(size)))
            return math.inf if sizes is None else self._costs.work(sizes)

        start = min(usual[symbol] for symbol in symbols)
        end = int(min(max(targets.values()), 2**31))
        if self._upper[symbols[0]] < math.inf and budget < work(end) < math.inf:
            budget /= 4  # the upper bound stays untried either way
        size = bisect.bisect(range(end + 1), budget, start + 1, key=work) - 1
        while size > start:
            nearby = range(size, max(size - _MAX_STRIDE, start), -1)
            yield from itertools.islice(self._fitting(map(up_to, nearby)), 1)
            size = _power_of_two_below(size)  # tables end at powers of two, which also suit every stride

    def upper_bound(self, symbol: Symbol) -> float:
        return self._upper[symbol]

    def with_size(self, symbol: Symbol, size: int) -> Sizes | None:
        """The usual sizes, but with the smallest batch, and this dim at `size` or the next above it that fits."""
        last = int(min(size + _MAX_STRIDE, self._upper[symbol]))
        lowest, _ = self._constraints.free[symbol]
        options = (self._smallest_batches() | {symbol: each} for each in range(max(size, lowest), last + 1))
        return next(self._fitting(options), None)

    def at_upper_bound(self, symbol: Symbol) -> Iterator[Sizes]:
        """This dim, which may be a sum of free ones, at the end of its range. Others are usual, and then small.

        A decoder's cache reaches the end of its range only beside a single new token.
        """
        constraints = self._constraints
        dim = constraints.resolved[symbol]
        _, high = constraints.allowed[symbol]
        smallest = {free: constraints.clamp(free, 1) for free in self._usual}
        for values in (self._usual | self._smallest_batches(), smallest):
            for term in [free for free in self._usual if free in dims.symbols(dim)]:
                room = high - (Sizes({}, values).of(dim) or 0)
                values[term] = int(min(values[term] + room, self._upper[term]))
            fitting = self._fitting([values])
            yield from (sizes for sizes in fitting if sizes.values[symbol] == high)

    def _smallest_batches(self) -> dict[Symbol, int]:
        constraints = self._constraints
        return {symbol: constraints.clamp(symbol, 1) for symbol in self._usual if constraints.is_batch(symbol)}

    def _target(self, symbol: Symbol) -> float:
        if self._upper[symbol] < math.inf:
            return self._upper[symbol]
        return self._usual[symbol] + (_EXTRA_BATCH if self._constraints.is_batch(symbol) else _EXTRA_LENGTH)

    def _caches(self) -> set[Symbol]:
        """The free lengths of caches, if the graph adds them to some other length, which then keeps the sum above 0."""
        constraints = self._constraints
        sums = [constraints.resolve(dim) for dim in self._costs.open_dims if len(dims.terms(dim)) > 1]
        addends = {x for dim in sums if len(dims.symbols(dim)) == len(dims.terms(dim)) > 1 for x in dims.symbols(dim)}
        free = addends & constraints.free.keys()
        caches = set(filter(constraints.is_cache, free))
        caches = caches or {symbol for symbol in free if constraints.axes[symbol][0].rank > 3}
        return caches if addends - caches else set()

    def batches_last(self) -> list[Symbol]:
        return sorted(self._constraints.free, key=self._constraints.is_batch)

    def _fitting(self, changes: Iterable[SymbolValues]) -> Iterator[Sizes]:
        options = (self._constraints.sizes(self._usual | dict(change)) for change in changes)
        return (sizes for sizes in options if sizes and self._costs.fits(sizes))


def _power_of_two_below(size: int) -> int:
    return (1 << (size - 1).bit_length()) // 2
