"""Shapes to try for the inputs, the likeliest to be accepted first."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from mo.graph import Dim, Model, Op, Shape, dims
from mo.graph.dims import Symbol
from mo.graph.facts import Facts

Shapes: TypeAlias = dict[str, tuple[int, ...]]

_USUAL = (16, 32, 64, 128, 224, 256, 512, 8, 4, 2, 1, 320, 384, 416, 640, 300, 299, 28, 1024)
_MOST_ELEMENTS = 1 << 22  # unless the smallest shapes already have more
_MOST_SCORES = 1 << 24  # attention grows with the square of an image, so larger shapes are tried last
_RANKS = (2, 4, 1, 3)  # for an input that declares none


@dataclass(frozen=True)
class Limits:
    """What an engine is built for: the least, the usual and the greatest of each, by input."""

    shapes: Mapping[str, Sequence[tuple[int, ...]]] = field(default_factory=dict)
    values: Mapping[str, Sequence[tuple[int, ...]]] = field(default_factory=dict)


class InputShapes:
    def __init__(self, model: Model, limits: Limits) -> None:
        inputs = [(x.name, x.port) for x in model.graph.inputs if x.port and not x.port.default and not x.container]
        self._declared = {name: port.shape for name, port in inputs}
        self._facts, self._limits = model.facts, limits.shapes
        products = map(_product_shape, model.graph.ops)
        self._volumes = {dims.product(shape) for shape in products if shape and dims.static(shape) is None}

    def candidates(self, turn: int) -> Iterator[Shapes]:
        """Turn 0 starts with a batch of two and odd sizes, which show most faults. Turn 1 differs from it in each."""
        ranks = _RANKS if None in self._declared.values() else _RANKS[:1]
        options = [self._symbols(rank).cheap_first(turn, self._volumes) for rank in ranks]
        corners = [{name: sizes[at] for name, sizes in self._limits.items()} for at in range(3) if self._limits]
        seen = set()
        for shapes in itertools.chain(*itertools.zip_longest(*options), corners):
            if shapes is not None and (key := repr(shapes)) not in seen:
                seen.add(key)
                yield shapes

    def least(self) -> list[Shapes]:
        """Sizes of one, where broadcasting behaves differently."""
        return list(self._symbols(_RANKS[0]).filled(1, [1], "all"))

    def _symbols(self, rank: int) -> _Symbols:
        declared = {
            name: tuple(dims.symbol() for _ in range(rank)) if shape is None else shape
            for name, shape in self._declared.items()
        }
        return _Symbols(declared, self._facts, self._limits)


class _Symbols:
    """The symbols that the graph leaves free, and what their places suggest of them."""

    def __init__(
        self, declared: dict[str, Shape], facts: Facts, limits: Mapping[str, Sequence[tuple[int, ...]]]
    ) -> None:
        self.shapes = {name: tuple(map(facts.resolve, shape)) for name, shape in declared.items()}
        self.ranges: dict[Dim, tuple[float, float]] = {}
        for name, shape in self.shapes.items():
            for axis, dim in enumerate(shape):
                spans = [self.ranges.get(dim) or dims.bounds(dim), dims.bounds(declared[name][axis])]
                spans += [(limits[name][0][axis], limits[name][-1][axis])] if name in limits else []
                self.ranges[dim] = _common(spans)
        places = [
            (symbol, axis, len(shape))
            for shape in self.shapes.values()
            for axis, dim in enumerate(shape)
            for symbol in dims.symbols(dim)
        ]
        self.all = list(dict.fromkeys(symbol for symbol, _, _ in places))
        self.batches = {x for x, axis, rank in places if (axis == 0 and rank > 1) or "batch" in x.name.lower()}
        # The layers of a cache have one length, although an exporter may give each its own name.
        self.twins = {x: (axis, rank) for x, axis, rank in places if rank > 2 and x not in self.batches}
        self.last = {x for x, axis, rank in places if axis == rank - 1}
        self.rank = max((rank for x, _, rank in places if x not in self.batches), default=0)

    def cheap_first(self, turn: int, volumes: Iterable[Dim]) -> Iterator[Shapes]:
        costly = []
        for shapes in self.choices(turn):
            pairs = (pair for name, sizes in shapes.items() for pair in zip(self.shapes[name], sizes, strict=True))
            known = {dim.atom: size for dim, size in pairs if not isinstance(dim, int) and dim.atom}
            with contextlib.suppress(ZeroDivisionError):
                if any(isinstance(n := dims.substitute(each, known), int) and n > _MOST_SCORES for each in volumes):
                    costly.append(shapes)
                    continue
            yield shapes
        yield from costly

    def choices(self, turn: int) -> Iterator[Shapes]:
        odd, even = {4: (37, 64), 5: (13, 16)}.get(min(self.rank, 5), (7, 8))
        ladder = (even, *_USUAL) if turn % 2 else (odd, even, *_USUAL)
        batches = (1, 3, 2) if turn % 2 else (2, 1)
        smallest = min(map(_elements, self.filled(1, [1], "all")), default=0)
        for by_name, size, batch in itertools.product((True, False), ladder, batches):
            unequal = [size * 3 // 2, size, size * 2] if turn % 2 else [size, size * 3 // 2, size * 2]
            ways = [(unequal, "inner"), ([size], "inner"), ([size], "last"), ([size], "all")]
            if size == ladder[0] and len(self.shapes) > 2:  # a decoder's mask is as long as its cache and its tokens
                ways += [(list(x), "cache") for x in itertools.permutations((size, size + 1, 2 * size + 1))]
            for sizes, which in ways:
                fitting = self.filled(batch, sizes, which, by_name)
                yield from (x for x in fitting if _elements(x) <= max(_MOST_ELEMENTS, 4 * smallest))

    def filled(self, batch: int, sizes: Sequence[int], which: str, by_name: bool = True) -> Iterator[Shapes]:
        """The shapes, if bounds allow them, when `which` symbols take `sizes` in turn and the others take `batch`."""
        groups: dict[Hashable, list[Symbol]] = {}
        for symbol in self.all:
            key = symbol.name if by_name and symbol.name not in ("", "?") else symbol
            groups.setdefault(self.twins.get(symbol, key) if which == "cache" else key, []).append(symbol)
        small = {"all": set(), "inner": self.batches, "cache": self.batches, "last": set(self.all) - self.last}[which]
        supply = itertools.cycle(sizes)
        chosen: dict[Symbol, int] = {}
        for group in groups.values():
            wish = next(supply) if small.isdisjoint(group) else batch
            spans = {x: self.ranges.get(dims.from_atom(x), (x.low, x.high)) for x in group}
            wish = _within(wish, *_common(spans.values()))
            chosen |= {symbol: _within(wish, *span) for symbol, span in spans.items()}
        with contextlib.suppress(ZeroDivisionError):
            if all(low <= _value(dim, chosen) <= high for dim, (low, high) in self.ranges.items()):
                yield {name: tuple(_value(dim, chosen) for dim in shape) for name, shape in self.shapes.items()}


def _product_shape(op: Op) -> Shape | None:
    """The shape of the matrix product that an op computes, if any."""
    if op.type == "Attention" and (query := op.inputs[0].shape) and (key := op.inputs[1].shape):
        return *query[:-1], op.get("q_num_heads", 1), key[-2]
    return op.output.shape if op.type in ("MatMul", "Gemm", "Einsum") else None


def _common(spans: Iterable[tuple[float, float]]) -> tuple[float, float]:
    lows, highs = zip(*spans, strict=True)
    return max(lows), min(highs)


def _within(wish: int, low: float, high: float) -> int:
    """A wish below the range is counted from its start, so that different wishes stay different."""
    return int(max(low, min(wish if wish >= low else low + wish * (wish > 1), high)))


def _value(dim: Dim, chosen: dict[Symbol, int]) -> int:
    size = dims.substitute(dim, dict(chosen.items()))
    assert isinstance(size, int)
    return size


def _elements(shapes: Shapes) -> int:
    return sum(map(math.prod, shapes.values()))
