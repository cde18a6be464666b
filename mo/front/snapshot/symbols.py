"""Symbols, and the expressions over them."""

from __future__ import annotations

import math
import re
from collections import Counter
from typing import Any

from mo.front.snapshot.elements import Element, count, integer, name
from mo.graph import Dim, Shape, dims, limits
from mo.graph.facts import Facts
from mo.graph.snapshot_format import BadValue

_TOKEN = re.compile(r"\w+|\S")
_LONGEST, _DEEPEST = 4000, 40  # inference keeps no dim of over 40 atoms


class Symbols:
    def __init__(self) -> None:
        self._by_id: dict[str, dims.Symbol] = {}
        self._parsed: dict[str, Dim] = {}

    def declare(self, element: Element) -> None:
        label, low, high = element.take("id", str), element.take("min", count), element.get("max", count)
        if label in self._by_id or not re.fullmatch("s[0-9]+", label):
            raise element.fault("needs an id of its own, such as s0")
        if high is not None and high < low:
            raise element.fault("has a max below its min")
        self._by_id[label] = dims.Symbol(element.get("name", name) or "", low, math.inf if high is None else high)

    def learn(self, facts: Facts, element: Element) -> None:
        left = element.take("dim", self.dim)
        facts.learning = True
        element.take("equals", lambda text: facts.learn_equal(left, self.dim(text)))
        facts.learning = False

    def shape(self, text: str) -> Shape:
        limits.check_rank("a tensor", len(text.split()))
        shape = tuple(map(self.dim, text.split()))
        if any(isinstance(size, int) and not 0 <= size < 2**63 for size in shape):
            raise BadValue("a size is negative or too large")
        return shape

    def dim(self, text: str) -> Dim:
        if text not in self._parsed:
            if len(text) > _LONGEST:
                raise BadValue("the expression is too long")
            tokens = ["", *reversed(_TOKEN.findall(text))]
            dim = self._sum(tokens, 0)
            if tokens[-1]:
                raise BadValue(f"unexpected '{tokens[-1]}'")
            self._parsed[text] = dim
        return self._parsed[text]

    def _sum(self, tokens: list[str], depth: int) -> Dim:
        terms: Counter[dims.Monomial] = Counter()
        while not terms or tokens[-1] in ("+", "-"):
            factor = -1 if _accept(tokens, "-") else 1
            _accept(tokens, "+")
            atoms = []
            while True:
                if tokens[-1].isdecimal():
                    factor = integer(str(factor * integer(tokens.pop())))
                else:
                    atoms.append(self._atom(tokens, depth))
                if not _accept(tokens, "*"):
                    break
            terms[tuple(sorted(atoms, key=lambda atom: atom.key))] += factor
        return dims.from_terms(terms)

    def _atom(self, tokens: list[str], depth: int) -> dims.Atom:
        word: Any = tokens.pop()
        if word in self._by_id:
            return self._by_id[word]
        if word not in ("div", "min", "max", "broadcast") or not _accept(tokens, "("):
            raise BadValue(f"'{word}' is no symbol that the snapshot declares")
        if depth >= _DEEPEST:
            raise BadValue("the expression is nested too deeply")
        args = [self._sum(tokens, depth + 1)]
        while _accept(tokens, ","):
            args.append(self._sum(tokens, depth + 1))
        if not _accept(tokens, ")") or len(args) < 2 or dims.static(tuple(args)) is not None:
            raise BadValue(f"{word} takes two or more operands in brackets, and one must hold a symbol")
        if word == "div" and (len(args) != 2 or (isinstance(args[1], int) and args[1] < 1)):
            raise BadValue("div takes a dividend and a positive divisor")
        return dims.Call(word, args)


def _accept(tokens: list[str], token: str) -> bool:
    return tokens[-1] == token and bool(tokens.pop())
