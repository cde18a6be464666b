"""Ordinary sizes for the inputs, the likeliest to be accepted first."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TypeAlias

from mo.graph import Dim, Model, dims
from mo.graph.dims import Symbol
from mo.measure.inputs.forecast import MILLISECOND, CostEstimator
from mo.measure.inputs.ties import DimConstraints, InputRanges, Sizes, as_symbol

Pairs: TypeAlias = list[tuple[Dim, Dim]]

_USUAL = (16, 32, 64, 128, 224, 256, 512, 8, 4, 3, 2, 1, 320, 384, 416, 640, 300, 299, 28, 48, 1024)
_SMALL, _MOST_COMBINED = (3, 2, 4, 1, 5, 6), 4
_RANKS = (2, 4, 1, 3)  # for an input that declares none
_ORDINARY_WORK = 150 * MILLISECOND
_MOST_WORK = 20_000 * MILLISECOND  # unless the least sizes already take more
_MOST_SUMS = 6
_HEAD_START = 3  # sizes of the likeliest guess, before any other has its turn


def guesses(model: Model, limits: InputRanges, forecast: CostEstimator) -> Iterator[DimConstraints]:
    """How the dims may be tied, the likeliest first. The last believes nothing that the compiler learned."""
    ports = {x.name: x.port.shape for x in model.graph.inputs if x.port and not x.port.default and not x.container}
    facts: Pairs = [(dims.from_atom(atom), dim) for atom, dim in model.facts.equalities()]
    seen = set()
    for rank in _RANKS if None in ports.values() else _RANKS[:1]:
        declared = {name: tuple(dims.symbol() for _ in range(rank)) if x is None else x for name, x in ports.items()}
        bare = DimConstraints(declared, limits, [], believes_lows=False)
        names = _alike({x: x.name for x in bare.places if x.name not in ("", "?")})
        inner = {x: places[0][1:] for x, places in bare.places.items() if not bare.is_batch(x)}
        batches = _alike({x: 0 for x in bare.places if x not in inner})
        # The layers of a cache have one length, although an exporter may give each its own name.
        layers = _alike({x: place for x, place in inner.items() if place[1] > 2})
        hinted = facts + names + forecast.broadcasts + batches
        likely, other = _sums(DimConstraints(declared, limits, hinted), forecast)
        options = [hinted + likely, hinted, *([*hinted, pair] for pair in other), facts + names + batches]
        layered = _sums(DimConstraints(declared, limits, hinted + layers), forecast) if layers else ()
        options += [[*hinted, *layers, pair] for pairs in layered for pair in pairs]
        options += [facts + forecast.broadcasts, facts]
        for pairs, believes_lows in (*((pairs, True) for pairs in options), (names + batches, False), ([], False)):
            ties = DimConstraints(declared, limits, pairs, believes_lows)
            if (key := (*ties.resolved.items(), *ties.free.values())) not in seen:
                seen.add(key)
                yield ties


def _alike(keys: Mapping[Symbol, Hashable]) -> Pairs:
    first: dict[Hashable, Symbol] = {}
    return [(dims.from_atom(x), dims.from_atom(first.setdefault(key, x))) for x, key in keys.items()]


def _sums(ties: DimConstraints, forecast: CostEstimator) -> tuple[Pairs, Pairs]:
    """The dims that are likely to be sums of two others, and those that only may be.

    A decoder's mask is as long as its cache and its tokens together, which its graph may need and not show.
    """
    lengths = [x for x in ties.free if not ties.is_batch(x)]
    if len(lengths) < 3:
        return [], []
    inputs: dict[Symbol | None, list[str]] = {}
    for symbol, dim in ties.resolved.items():
        inputs.setdefault(as_symbol(dim), []).extend(name.lower() for name, _, _ in ties.places[symbol])
    totals = [x for x in lengths if "total" in x.name or "+" in x.name or all("mask" in name for name in inputs[x])]
    parts = [x for x in lengths if x not in totals]
    # Those that the graph itself adds come first.
    seen = {frozenset(dims.symbols(ties.resolve(dim))) for dim in forecast.dims if len(dims.terms(dim)) == 2}
    addends = sorted(itertools.combinations(parts[:_MOST_SUMS], 2), key=lambda pair: frozenset(pair) not in seen)

    def equation(total: Symbol, a: Symbol, b: Symbol) -> tuple[Dim, Dim]:
        return dims.from_atom(total), dims.from_atom(a) + dims.from_atom(b)

    others = [(x, *pair) for x in totals[:1] for pair in addends[1:]]
    others += [(x, *pair) for pair in itertools.combinations(lengths[:4], 2) for x in lengths[:4] if x not in pair]
    return [equation(x, *pair) for x in totals for pair in addends[:1]], [equation(*x) for x in others[:_MOST_SUMS]]


def ordinary_sizes(
    options: Iterable[DimConstraints], forecast: CostEstimator, turn: int
) -> Iterator[tuple[DimConstraints, Sizes]]:
    """Turn 0 starts with a batch of two and odd sizes, which show most faults. Turn 1 differs from it in each.

    The guesses take turns, and sizes that the graph seems to rule out come after all the others.
    """
    unfit: list[tuple[DimConstraints, Sizes]] = []
    seen = set()

    def fitting(ties: DimConstraints) -> Iterator[tuple[DimConstraints, Sizes]]:
        put_off, batches = [], list(filter(ties.is_batch, ties.free))
        for sizes, is_telling in _ladder(ties, turn):
            if sizes.key in seen:
                continue
            seen.add(sizes.key)
            if not forecast.fits(sizes):
                unfit.append((ties, sizes))
                continue
            # A batch of one must not come first merely for being cheaper.
            is_single = not turn % 2 and any(sizes.values[x] == 1 < ties.free[x][1] for x in batches)
            work = (forecast.work(sizes) - forecast.overhead) * (3 if is_single else 1)
            if is_telling and work <= _ORDINARY_WORK:
                yield ties, sizes
            else:
                put_off.append((not is_telling, work, sizes))
        most = max(_MOST_WORK, 4 * min((work for _, work, _ in put_off), default=0))
        yield from ((ties, sizes) for _, work, sizes in sorted(put_off, key=lambda x: x[:2]) if work <= most)

    guessed = iter(options)
    likeliest, rest = fitting(first := next(guessed)), map(fitting, guessed)
    yield from itertools.islice(likeliest, _HEAD_START)
    streams = [likeliest, *rest]
    while streams:
        for stream in list(streams):
            if found := next(stream, None):
                yield found
            else:
                streams.remove(stream)
    yield from ((first, sizes) for sizes in _all_small(first) if sizes.key not in seen and forecast.fits(sizes))
    costs = [(forecast.work(sizes), ties, sizes) for ties, sizes in unfit]
    most = min(max(_ORDINARY_WORK, 10 * min((work for work, _, _ in costs), default=0)), _MOST_WORK)
    yield from ((ties, sizes) for work, ties, sizes in costs if work <= most)


def _all_small(ties: DimConstraints) -> Iterator[Sizes]:
    """For a graph whose dims are open in name only, and whose Reshapes fit few sizes."""
    for values in itertools.product(_SMALL, repeat=len(ties.free)) if len(ties.free) <= _MOST_COMBINED else ():
        if sizes := ties.sizes({x: ties.within(x, size) for x, size in zip(ties.free, values, strict=True)}):
            yield sizes


def _ladder(ties: DimConstraints, turn: int) -> Iterator[tuple[Sizes, bool]]:
    """Sizes, and whether they are telling: lengths of 1 or 2, or as small as the batch, hide too much."""
    lengths = [x for x in ties.free if not ties.is_batch(x)]
    last = {x for x in lengths if any(axis == rank - 1 for _, axis, rank in ties.places[x])}
    spatial = Counter(name for x in ties.places if not ties.is_batch(x) for name, _, rank in ties.places[x] if rank > 3)
    odd, even = {0: (7, 8), 1: (7, 8), 2: (37, 64)}.get(max(spatial.values(), default=0), (13, 16))
    for size in (even, *_USUAL) if turn % 2 else (odd, even, *_USUAL):
        ways = [[size * 3 // 2, size, size * 2] if turn % 2 else [size, size * 3 // 2, size * 2]]
        ways += [[size * 2, size] if turn % 2 else [size, size * 2]] * (len(lengths) > 1) + [[size]]
        wishes = [(dict(zip(lengths, itertools.cycle(way))), size > 2) for way in ways]
        wishes += [(dict.fromkeys(last, size), False), (dict.fromkeys(ties.free, size), False)]
        for (wish, is_telling), batch in itertools.product(wishes, (1, 3, 2) if turn % 2 else (2, 1)):
            if sizes := ties.sizes({x: ties.within(x, wish.get(x, batch)) for x in ties.free}):
                yield sizes, is_telling
