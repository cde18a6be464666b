"""Regions: connected ops that could all work in another order of axes."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from mo.graph import Data, Graph, Op
from mo.middle.layout.following import follow
from mo.middle.layout.moves import Endpoint, Move
from mo.middle.layout.views import Views, as_transpose, is_free, origin
from mo.ops.orders import Order, in_memory, inverse, is_identity, permuted
from mo.transform.capabilities import Capabilities

_MOST_VISITS = 24  # regions that may look at one tensor in a round, which keeps a round linear


@dataclass
class Region:
    moves: dict[Op, Move] = field(default_factory=dict)
    views: dict[Data, Views] = field(default_factory=dict)  # by root, for the tensors that a move reorders


class Search:
    """Looks for regions, round by round. The graph may be edited between one region and the next."""

    def __init__(self, target: Capabilities) -> None:
        self.target = target
        self.pinned: set[Op] = set()
        self.reordered: dict[Data, Order] = {}  # results that were moved, and the order that they were put in
        self.tried: set[tuple[Endpoint, Order]] = set()
        self.visits: Counter[Data] = Counter()

    def regions(self, graph: Graph) -> Iterator[Region]:
        self.tried, self.visits = set(), Counter()
        transposed = (op.inputs[0] for op in graph.walk() if as_transpose(op) is not None)
        for root in dict.fromkeys(map(origin, transposed)):
            if root.user_count:
                for end, order in _seeds(Views.of(root)):
                    if self._is_worth_trying(end, order) and (region := self._grow(end, order)).moves:
                        yield region

    def _is_worth_trying(self, seed: Endpoint, order: Order) -> bool:
        if (seed, order) in self.tried or not seed.op.is_alive:
            return False
        # Moving an op back would only find the region that has just been cut.
        return self.reordered.get(seed.op.output) != inverse(order) if seed.op.outputs else False

    def _grow(self, seed: Endpoint, order: Order) -> Region:
        region, ties = Region(), itertools.count()
        offered: set[tuple[Data, Order]] = set()
        # A tensor with more axes says more about the order of its neighbours, so it is heard first.
        pending = [(0, next(ties), seed, order)]
        while pending:
            _, _, end, order = heapq.heappop(pending)
            if end.op in region.moves or end.op in self.pinned or (move := follow(end, order, self.target)) is None:
                continue
            reordered = [(at, wanted) for at, wanted in _ends(end.op, move) if not is_identity(wanted)]
            roots = [origin(at.data) for at, _ in reordered]
            if any(root not in region.views and self.visits[root] >= _MOST_VISITS for root in roots):
                continue
            region.moves[end.op] = move
            self.tried.update(reordered)
            for (at, wanted), root in zip(reordered, roots, strict=True):
                data = at.data
                if is_free(data) or (data, wanted) in offered:
                    continue
                offered.add((data, wanted))
                if root not in region.views:
                    region.views[root] = Views.of(root)
                    self.visits[root] += 1
                rank = len(in_memory(data.shape or (), wanted))
                for other, _ in region.views[root].ends:
                    if other.op not in region.moves and other.data is data:
                        heapq.heappush(pending, (-rank, next(ties), other, wanted))
        return region


def _ends(op: Op, move: Move) -> Iterator[tuple[Endpoint, Order]]:
    for is_result, orders in ((False, move.inputs), (True, move.results)):
        for at, order in orders.items():
            yield Endpoint(op, at, is_result), order


def _seeds(views: Views) -> Iterator[tuple[Endpoint, Order]]:
    """For each op at a tensor that exists in several orders, those that would have it agree with another op."""
    orders = list(dict.fromkeys([views.members[views.root], *(order for _, order in views.ends)]))[:_MOST_VISITS]
    for end, own in views.ends:
        for other in orders:
            if other != own:
                yield end, permuted(inverse(own), other)
