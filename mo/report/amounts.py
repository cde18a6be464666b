"""Counts that may grow with dynamic dims, kept short enough to read."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from mo.graph import Dim, dims

_TYPICAL_DIM = 512  # the size at which terms are weighed against each other
_NEGLIGIBLE = 0.01  # terms below this share of the total are not printed


@dataclass(frozen=True)
class Amount:
    """A polynomial in the names of dims. It leaves rounding out, and takes dims of one name to be equal."""

    terms: dict[tuple[str, ...], float] = field(default_factory=dict)

    @staticmethod
    def product(sizes: Iterable[Dim], factor: float = 1) -> Amount:
        sizes = list(sizes)
        result = Amount({(): factor * math.prod(size for size in sizes if isinstance(size, int))})
        for size in (size for size in sizes if not isinstance(size, int)):
            result *= Amount.sum(Amount._term(atoms, times) for atoms, times in dims.terms(size).items())
        return result

    @staticmethod
    def _term(atoms: Iterable[dims.Atom], times: int) -> Amount:
        return math.prod(map(Amount._atom, atoms), start=Amount({(): times}))

    @staticmethod
    def _atom(atom: dims.Atom) -> Amount:
        if isinstance(atom, dims.Symbol):
            return Amount({(repr(atom),): 1})
        if atom.kind != "div":
            choose = min if atom.kind == "min" else max
            return choose((Amount.product([x]) for x in atom.args), key=lambda amount: amount.typical)
        dividend, divisor = atom.args
        return Amount.product([dividend], 1 / divisor) if isinstance(divisor, int) else Amount({("?",): 1})

    @staticmethod
    def sum(amounts: Iterable[Amount]) -> Amount:
        total = defaultdict[tuple[str, ...], float](float)
        for amount in amounts:
            for names, factor in amount.terms.items():
                total[names] += factor
        return Amount(dict(total))

    def __mul__(self, other: Amount) -> Amount:
        pairs = ((a, b) for a in self.terms.items() for b in other.terms.items())
        return Amount.sum(Amount({tuple(sorted(a + b)): x * y}) for (a, x), (b, y) in pairs)

    @property
    def fixed(self) -> int | None:
        return None if any(self.terms) else round(self.terms.get((), 0))

    @property
    def typical(self) -> float:
        return sum(self._weights().values())

    def _weights(self) -> dict[tuple[str, ...], float]:
        return {names: factor * _TYPICAL_DIM ** len(names) for names, factor in self.terms.items()}

    def __str__(self) -> str:
        weights = self._weights()
        least = self.typical * _NEGLIGIBLE
        kept = sorted((names for names in weights if abs(weights[names]) > least), key=lambda names: -weights[names])
        terms = ("*".join([readable_count(self.terms[names]), *names]) for names in kept)
        return " + ".join(terms).replace("+ -", "- ") or "0"


def readable_count(count: float) -> str:
    rounded = float(f"{count:.3g}")
    for suffix, unit in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(rounded) >= unit:
            return f"{rounded / unit:g}{suffix}"
    return f"{rounded:g}"
