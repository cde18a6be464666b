"""From symbolic dims to shape tensors. Each is computed once, and read from the first tensor that had it."""

from __future__ import annotations

import functools
from collections.abc import Callable, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mo.graph import Dim, Expr, dims
from mo.ops.operands import Unknown

if TYPE_CHECKING:
    from mo.back.tensorrt.layers import ITensor, Layers


class ShapeTensors:
    def __init__(self, net: Layers, cache: MutableMapping[Any, Any]) -> None:
        self._net = net
        self._cache = cache

    def note_shape(self, tensor: ITensor, shape: Sequence[Dim]) -> None:
        def measure() -> ITensor:
            return self._net.once(("shape", tensor.name), lambda: self._net.add("shape", tensor))

        self.note_vector(measure, shape)

    def note_vector(self, vector: Callable[[], ITensor], values: Sequence[Dim], only_new: bool = False) -> None:
        """Remember that these dims are the elements of an int64 vector, which is made only if one is asked for.

        `only_new` leaves out those that can be had otherwise, since making the vector may itself ask for them.
        """
        for size in values:
            if isinstance(size, Expr) and not (only_new and self.reaches([size])):
                self._cache.setdefault(("source", size), (vector, tuple(values)))

    def reaches(self, values: Sequence[Dim]) -> bool:
        """Whether `vector` can give these. It cannot give a size that only a later layer will find."""
        return all(isinstance(size, int) or ("source", size) in self._cache or self._derives(size) for size in values)

    def _derives(self, size: Expr) -> bool:
        if size.atom is None:
            return self.reaches([dims.from_atom(atom) for monomial in size.terms for atom in monomial])
        return isinstance(size.atom, dims.Call) and self.reaches(size.atom.args)

    def vector(self, values: Sequence[Dim]) -> ITensor:
        wanted = tuple(values)
        if dims.static(wanted) is not None:
            return self._net.tensor(np.array(wanted, np.int64))
        return self._net.once(("sizes", wanted), lambda: self._make(wanted))

    def _make(self, wanted: tuple[Dim, ...]) -> ITensor:
        first = next(size for size in wanted if isinstance(size, Expr))
        if source := self._cache.get(("source", first)):
            vector, held = source
            if held == wanted:
                return vector()
            if all(size in held for size in wanted):
                return self._net.add("gather", vector(), self.vector([held.index(size) for size in wanted]), 0)
        if len(wanted) == 1:
            return self._compute(first)
        runs: list[list[Dim]] = []
        for size in wanted:
            if runs and isinstance(size, int) and isinstance(runs[-1][0], int):
                runs[-1].append(size)
            else:
                runs.append([size])
        return self._net.concat([self.vector(run) for run in runs], 0)

    def _compute(self, size: Expr) -> ITensor:
        def combine(operation: str, *operands: Dim) -> ITensor:
            parts = [self.vector([operand]) for operand in operands]
            return functools.reduce(functools.partial(self._net.binary, operation), parts)

        atom = size.atom
        if isinstance(atom, dims.Symbol):
            raise Unknown
        if atom is None:
            (monomial, factor), *others = sorted(size.terms.items(), key=lambda term: not term[0])
            if others:
                term = dims.from_terms({monomial: factor})
                return combine("SUM", term, size - term)
            factors: list[Dim] = [dims.from_atom(each) for each in monomial]
            if factor != 1:
                factors.append(factor)
            return combine("PROD", *factors)
        if atom.kind != "broadcast":
            return combine({"div": "FLOOR_DIV", "min": "MIN", "max": "MAX"}[atom.kind], *atom.args)
        largest = combine("MAX", *atom.args)
        if all(dims.at_least(arg, 1) for arg in atom.args):
            return largest
        return self._net.binary("PROD", largest, combine("MIN", *atom.args, 1))  # 0 and 1 broadcast to 0
