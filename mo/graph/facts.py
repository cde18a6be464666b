"""What a graph forces to be true of its dims, such as the inner sizes of a MatMul being equal."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from mo.graph import dims
from mo.graph.dims import Atom, Dim, Expr

_MOST_STEPS = 64  # how far one fact may raise a symbol's lower bound


class Facts:
    """Each fact holds on every run that the source completes.

    So they are learned only while `learning` is set: from the source's ops, and not in a body, which may never run.
    """

    def __init__(self) -> None:
        self.learning = False
        self.count = 0
        self.conclusions: dict[Hashable, Any] = {}  # what inference found since the last new fact
        self._known: dict[Atom, Dim] = {}
        self._resolved: dict[Dim, Dim] = {}
        self._positive: set[Dim] = set()  # dims of several symbols, whose own bounds cannot say that

    def resolve(self, dim: Dim) -> Dim:
        """`dim` in its simplest known form."""
        if not self._known:
            return dim
        if dim not in self._resolved:
            # An atom only ever stands for older ones, so this ends.
            simpler = dims.substitute(dim, self._known)
            self._resolved[dim] = dim if simpler == dim else self.resolve(simpler)
        return self._resolved[dim]

    def equalities(self) -> list[tuple[Atom, Dim]]:
        """Each atom that was found to stand for older ones, in the order of finding."""
        return list(self._known.items())

    def _count_fact(self) -> None:
        self.count += 1
        self.conclusions.clear()
        self._resolved.clear()
        dims.forget_bounds()

    def learn_equal(self, a: Dim, b: Dim) -> None:
        if not self.learning or not isinstance(difference := self.resolve(a) - self.resolve(b), Expr):
            return
        newest = max(dims.atoms(difference), key=lambda atom: atom.age)
        factor = difference.terms.get((newest,), 0)
        rest = difference - factor * dims.from_atom(newest)
        if newest not in dims.atoms(rest) and (value := dims.exact_divide(-rest, factor)) is not None:
            self._known[newest] = value
            self._count_fact()

    def is_positive(self, dim: Dim) -> bool:
        return bool(dims.at_least(dim, 1)) or dim in self._positive

    def learn_positive(self, dim: Dim) -> None:
        if not self.learning or self.is_positive(dim):
            return
        if len(symbols := dims.symbols(dim)) == 1:
            self._raise_bound(symbols[0], dim)
        elif len(dims.factors(dim)) == 1 and dims.at_least(dim, 0):
            self._positive.add(dim)
            self._count_fact()
        for factor in dims.factors(dim):
            if factor != dim and dims.at_least(factor, 0):
                self.learn_positive(factor)

    def _raise_bound(self, symbol: dims.Symbol, dim: Dim) -> None:
        for size in range(symbol.low, int(min(symbol.low + _MOST_STEPS, symbol.high))):
            try:
                if dims.at_least(dims.substitute(dim, {symbol: size}), 1):
                    return
            except ZeroDivisionError:
                return
            symbol.low = size + 1
            self._count_fact()
