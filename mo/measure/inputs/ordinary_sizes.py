"""Ordinary sizes for the inputs, the likeliest to be accepted first."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import TypeAlias

from mo.measure.inputs.cost_estimator import MILLISECOND, CostEstimator
from mo.measure.inputs.dim_constraints import DimConstraints, Sizes

Proposal: TypeAlias = tuple[DimConstraints, Sizes]

_COMMON_LENGTHS = (16, 32, 64, 128, 224, 256, 512, 8, 4, 3, 2, 1, 320, 384, 416, 640, 300, 299, 28, 48, 1024)
_SMALL_SIZES = (3, 2, 4, 1, 5, 6)
_MAX_COMBINED = 4  # free dims, for which every combination of small sizes is tried
_ORDINARY_WORK = 150 * MILLISECOND
_MAX_WORK = 20_000 * MILLISECOND  # unless the smallest sizes already take more
_HEAD_START = 3  # sizes from the likeliest guess, before any other guess is used


def ordinary_sizes(guesses: Iterable[DimConstraints], costs: CostEstimator, variant: int) -> Iterator[Proposal]:
    """An even `variant` starts with a batch of two and odd lengths, which show most faults. An odd one differs in each.

    The guesses are used round-robin, and sizes that the graph seems to rule out come after all the others.
    """
    proposer = _Proposer(costs, is_alternate=variant % 2 == 1)
    remaining = iter(guesses)
    likeliest = next(remaining)
    first_stream = proposer.fitting(likeliest)
    yield from itertools.islice(first_stream, _HEAD_START)
    yield from _round_robin([first_stream, *map(proposer.fitting, remaining)])
    for sizes in _all_small(likeliest):
        if sizes.key not in proposer.seen and costs.fits(sizes):
            yield likeliest, sizes
    yield from proposer.affordable_misfits()


class _Proposer:
    """Proposes no shapes twice, whichever guess they come from."""

    def __init__(self, costs: CostEstimator, is_alternate: bool) -> None:
        self._costs, self._is_alternate = costs, is_alternate
        self._misfits: list[Proposal] = []
        self.seen: set[Hashable] = set()

    def fitting(self, constraints: DimConstraints) -> Iterator[Proposal]:
        """Cheap and revealing sizes first, then the other revealing ones by cost, then the rest by cost."""
        postponed = []
        for sizes, is_revealing in _candidates(constraints, self._is_alternate):
            if sizes.key in self.seen:
                continue
            self.seen.add(sizes.key)
            if not self._costs.fits(sizes):
                self._misfits.append((constraints, sizes))
                continue
            work = self._costs.work(sizes) - self._costs.overhead
            if not self._is_alternate and _has_batch_of_one(constraints, sizes):
                work *= 3  # it must not come first merely for being cheaper
            if is_revealing and work <= _ORDINARY_WORK:
                yield constraints, sizes
            else:
                postponed.append((not is_revealing, work, sizes))
        limit = max(_MAX_WORK, 4 * min((work for _, work, _ in postponed), default=0))
        postponed.sort(key=lambda entry: entry[:2])
        yield from ((constraints, sizes) for _, work, sizes in postponed if work <= limit)

    def affordable_misfits(self) -> list[Proposal]:
        cheapest = min((self._costs.work(sizes) for _, sizes in self._misfits), default=0)
        limit = min(max(_ORDINARY_WORK, 10 * cheapest), _MAX_WORK)
        return [(constraints, sizes) for constraints, sizes in self._misfits if self._costs.work(sizes) <= limit]


def _has_batch_of_one(constraints: DimConstraints, sizes: Sizes) -> bool:
    """Where its range allows a larger one."""
    return any(
        constraints.is_batch(symbol) and sizes.values[symbol] == 1 < high
        for symbol, (_, high) in constraints.free.items()
    )


def _round_robin(streams: list[Iterator[Proposal]]) -> Iterator[Proposal]:
    while streams:
        for stream in list(streams):
            if proposal := next(stream, None):
                yield proposal
            else:
                streams.remove(stream)


def _all_small(constraints: DimConstraints) -> Iterator[Sizes]:
    """For a graph whose dims are open in name only, and whose Reshapes fit few sizes."""
    if len(constraints.free) > _MAX_COMBINED:
        return
    for combination in itertools.product(_SMALL_SIZES, repeat=len(constraints.free)):
        wanted = zip(constraints.free, combination, strict=True)
        if sizes := constraints.sizes({symbol: constraints.clamp(symbol, size) for symbol, size in wanted}):
            yield sizes


def _candidates(constraints: DimConstraints, is_alternate: bool) -> Iterator[tuple[Sizes, bool]]:
    """Sizes, and whether they are revealing: lengths of 1 or 2, or as small as the batch, hide too many faults."""
    lengths = [symbol for symbol in constraints.free if not constraints.is_batch(symbol)]
    innermost = [symbol for symbol in lengths if any(at.axis == at.rank - 1 for at in constraints.axes[symbol])]
    odd, even = _starting_lengths(constraints)
    starts = (even,) if is_alternate else (odd, even)
    batches = (1, 3, 2) if is_alternate else (2, 1)
    for size in (*starts, *_COMMON_LENGTHS):
        cycles = _length_cycles(size, len(lengths), is_alternate)
        options = [(dict(zip(lengths, itertools.cycle(cycle))), size > 2) for cycle in cycles]
        options += [(dict.fromkeys(innermost, size), False), (dict.fromkeys(constraints.free, size), False)]
        for (wanted, is_revealing), batch in itertools.product(options, batches):
            values = {symbol: constraints.clamp(symbol, wanted.get(symbol, batch)) for symbol in constraints.free}
            if sizes := constraints.sizes(values):
                yield sizes, is_revealing and not constraints.broken_steps(values)


def _starting_lengths(constraints: DimConstraints) -> tuple[int, int]:
    """An odd and an even one: short for a sequence, longer for an image, and in between for a volume."""
    spatial_axes: Counter[str] = Counter()
    for symbol, axes in constraints.axes.items():
        if not constraints.is_batch(symbol):
            spatial_axes.update(at.input for at in axes if at.rank > 3)
    most = max(spatial_axes.values(), default=0)
    if most < 2:
        return 7, 8
    return (37, 64) if most == 2 else (13, 16)


def _length_cycles(size: int, count: int, is_alternate: bool) -> list[list[int]]:
    """Ways to deal sizes out to `count` lengths, from unequal ones to equal ones."""
    cycles = [[size * 3 // 2, size, size * 2] if is_alternate else [size, size * 3 // 2, size * 2]]
    if count > 1:
        cycles.append([size * 2, size] if is_alternate else [size, size * 2])
    return [*cycles, [size]]
