"""Regions: connected ops that could all work in another order of axes."""

from __future__ import annotations

import heapq
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from mo.graph import Data, Graph, Op
from mo.middle.layout.moves import Endpoint, Move
from mo.middle.layout.propagation import propagate_order
from mo.middle.layout.views import TransposeViews, as_transpose, before_transposes, is_permutable_constant
from mo.ops.orders import Order, in_memory, inverse, is_identity, permuted
from mo.transform.capabilities import Capabilities

_MAX_VISITS = 24  # regions that may include one tensor in a round, which keeps a round linear in the graph


@dataclass
class LayoutRegion:
    """The ops that could move together, each with its move. The cost model decides which of them do."""

    moves: dict[Op, Move] = field(default_factory=dict)
    views: dict[Data, TransposeViews] = field(default_factory=dict)  # by root, for the tensors that a move reorders


class RegionSearch:
    """Looks for regions, round by round. The graph may be edited between one region and the next."""

    def __init__(self, target: Capabilities) -> None:
        self.target = target
        self.pinned: set[Op] = set()  # ops that could not be rebuilt
        self.reordered: dict[Data, Order] = {}  # results that were moved, and the order that they were put in
        self.tried: set[tuple[Endpoint, Order]] = set()
        self.visits: Counter[Data] = Counter()

    def regions(self, graph: Graph) -> Iterator[LayoutRegion]:
        self.tried.clear()
        self.visits.clear()
        transposed = (op.inputs[0] for op in graph.walk() if as_transpose(op) is not None)
        for root in dict.fromkeys(map(before_transposes, transposed)):
            if root.user_count:
                for end, order in _seeds(TransposeViews.of(root)):
                    if self._is_worth_trying(end, order) and (region := self._grow(end, order)).moves:
                        yield region

    def _is_worth_trying(self, seed: Endpoint, order: Order) -> bool:
        if (seed, order) in self.tried or not seed.op.is_alive or not seed.op.outputs:
            return False
        # Moving an op back would only find the region that has just been cut.
        return self.reordered.get(seed.op.output) != inverse(order)

    def _grow(self, seed: Endpoint, order: Order) -> LayoutRegion:
        """Propagate `order` from `seed` through every op that accepts it."""
        region = LayoutRegion()
        ties = itertools.count()
        offered: set[tuple[Data, Order]] = set()
        # A tensor with more axes constrains its neighbours more, so the heap yields it first.
        pending = [(0, next(ties), seed, order)]
        while pending:
            _, _, end, order = heapq.heappop(pending)
            if (
                end.op in region.moves
                or end.op in self.pinned
                or (move := propagate_order(end, order, self.target)) is None
            ):
                continue
            reordered = [(each, wanted) for each, wanted in _endpoints(end.op, move) if not is_identity(wanted)]
            roots = [before_transposes(each.data) for each, _ in reordered]
            if any(root not in region.views and self.visits[root] >= _MAX_VISITS for root in roots):
                continue
            region.moves[end.op] = move
            self.tried.update(reordered)
            for (each, wanted), root in zip(reordered, roots, strict=True):
                data = each.data
                if is_permutable_constant(data) or (data, wanted) in offered:
                    continue
                offered.add((data, wanted))
                if root not in region.views:
                    region.views[root] = TransposeViews.of(root)
                    self.visits[root] += 1
                rank = len(in_memory(data.shape or (), wanted))
                for other, _ in region.views[root].ends:
                    if other.op not in region.moves and other.data is data:
                        heapq.heappush(pending, (-rank, next(ties), other, wanted))
        return region


def _endpoints(op: Op, move: Move) -> Iterator[tuple[Endpoint, Order]]:
    for at, order in move.inputs.items():
        yield Endpoint(op, at, is_output=False), order
    for at, order in move.outputs.items():
        yield Endpoint(op, at, is_output=True), order


def _seeds(views: TransposeViews) -> Iterator[tuple[Endpoint, Order]]:
    """Where regions start: each op at a transposed tensor, with each order in which another op has that tensor."""
    orders = list(dict.fromkeys([views.members[views.root], *(order for _, order in views.ends)]))[:_MAX_VISITS]
    for end, own in views.ends:
        for other in orders:
            if other != own:
                yield end, permuted(inverse(own), other)
