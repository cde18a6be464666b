"""Choosing a subset at the least cost, by a minimum cut.

The cost is a sum of terms. Each is paid if any of its items is chosen, or else if any of them is left.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

_MOST_FOR_TIES = 1000  # past this many open items, settling ties for the fewest chosen is not worth a large cut


@dataclass(eq=False, slots=True)
class Term:
    items: set[int]
    when_chosen: bool
    weight: int


_Node: TypeAlias = int | Term
_Room: TypeAlias = dict[_Node, dict[_Node, int]]  # how much more weight can go from one node to another


def cheapest(terms: Iterable[Term]) -> set[int]:
    """The items to choose. The terms are used up."""
    by_item: dict[int, list[Term]] = defaultdict(list)
    for term in terms:
        for item in term.items:
            by_item[item].append(term)
    chosen = _settle(by_item, margin=1)
    if len(by_item) > _MOST_FOR_TIES:
        chosen |= _settle(by_item, margin=0)
    return chosen | _minimum_cut(by_item) if by_item else chosen


def _settle(by_item: dict[int, list[Term]], margin: int) -> set[int]:
    """Decide and remove the items whose best choice does not depend on the others. Return the chosen among them."""
    chosen, pending = set(), list(by_item)
    while pending:
        if (item := pending.pop()) not in by_item:
            continue
        certain, possible = [0, 0], [0, 0]  # what it costs to leave the item, and to choose it
        for term in by_item[item]:
            if term.items:
                possible[term.when_chosen] += term.weight
                certain[term.when_chosen] += term.weight * (len(term.items) == 1)
        if possible[False] <= certain[True]:
            is_chosen = False
        elif possible[True] + margin <= certain[False]:
            is_chosen = True
            chosen.add(item)
        else:
            continue
        for term in by_item.pop(item):
            term.items.discard(item)
            if term.when_chosen is is_chosen or len(term.items) == 1:
                pending += term.items
            if term.when_chosen is is_chosen:
                term.items.clear()  # it is paid, whatever the others do
    return chosen


def _minimum_cut(by_item: dict[int, list[Term]]) -> set[int]:
    """The fewest items that a cheapest choice can have.

    Each term that is paid for leaving sends its weight, through its items, to terms that are paid for choosing. The
    items to choose are those that the weight left over can reach. networkx could find that flow, but importing it takes
    longer than most compiles do.
    """
    spare = {term: term.weight for terms in by_item.values() for term in terms if term.items}
    unlimited = sum(spare.values()) + 1
    room: _Room = defaultdict(dict)
    for term in spare:
        for item in term.items:
            room[item][term], room[term][item] = (unlimited, 0) if term.when_chosen else (0, unlimited)
    stuck: set[_Node] = set()
    for start in (term for term in spare if not term.when_chosen):
        while spare[start] and start not in stuck:
            came_from, end = _nearest_taker(start, room, spare, stuck)
            if end is None:
                stuck.update(came_from)
                break
            path: list[_Node] = [end]
            while path[-1] is not start:
                path.append(came_from[path[-1]])
            steps = list(itertools.pairwise(reversed(path)))
            sent = min(spare[start], spare[end], *(room[here][there] for here, there in steps))
            spare[start] -= sent
            spare[end] -= sent
            for here, there in steps:
                room[here][there] -= sent
                room[there][here] += sent
    return {node for node in stuck if isinstance(node, int)}


def _nearest_taker(
    start: Term, room: _Room, spare: dict[Term, int], stuck: set[_Node]
) -> tuple[dict[_Node, _Node], Term | None]:
    """All that the search reached, each with the node before it, and the term that can take more weight, if any."""
    came_from: dict[_Node, _Node] = {start: start}
    pending: list[_Node] = [start]
    for here in pending:
        for there, free in room[here].items():
            if free and there not in came_from and there not in stuck:
                came_from[there] = here
                if isinstance(there, Term) and there.when_chosen and spare[there]:
                    return came_from, there
                pending.append(there)
    return came_from, None
