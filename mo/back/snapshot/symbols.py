"""Dims as text, over symbols that are numbered from the oldest on."""

from __future__ import annotations

import math
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from mo.back.snapshot.elements import add
from mo.graph import Dim, Model, Shape, dims


class SymbolWriter:
    def __init__(self, model: Model) -> None:
        used = {x for dim in {dim for shape in _shapes(model) for dim in shape or ()} for x in dims.symbols(dim)}
        self._facts: list[tuple[Dim, Dim]] = []
        # Each inference makes new symbols for what it cannot express, so facts about earlier ones concern nothing.
        for atom, value in model.facts.equalities():
            if used.issuperset(dims.symbols(dims.from_atom(atom))):
                self._facts.append((dims.from_atom(atom), value))
                used.update(dims.symbols(value))
        self._ids = {symbol: f"s{index}" for index, symbol in enumerate(sorted(used, key=lambda x: x.age))}

    def declare(self, root: Element) -> None:
        for symbol, label in self._ids.items():
            most = int(symbol.high) if math.isfinite(symbol.high) else None
            add(root, "symbol", id=label, name=symbol.name or None, min=symbol.low, max=most)
        for left, right in self._facts:
            add(root, "fact", dim=self._dim(left), equals=self._dim(right))

    def shape(self, shape: Shape | None) -> list[str] | None:
        return None if shape is None else list(map(self._dim, shape))

    def _dim(self, dim: Dim) -> str:
        text = ""
        for monomial, factor in sorted(dims.terms(dim).items(), key=lambda term: not term[0]):
            number = [str(abs(factor))] if abs(factor) != 1 or not monomial else []
            text += ("-" if factor < 0 else "+") + "*".join([*number, *map(self._atom, monomial)])
        return text.removeprefix("+")

    def _atom(self, atom: dims.Atom) -> str:
        if isinstance(atom, dims.Symbol):
            return self._ids[atom]
        return f"{atom.kind}({','.join(map(self._dim, atom.args))})"


def _shapes(model: Model) -> Iterator[Shape | None]:
    for scope in model.graph.scopes():
        yield from (output.port.shape for output in scope.outputs)
        for data in (*scope.inputs, *(data for op in scope.ops for data in op.outputs)):
            yield data.shape
            yield data.port.shape if data.port else None
