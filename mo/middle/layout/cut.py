"""Choosing a subset at the least cost, by a minimum cut.

The cost is a sum of terms. Each is paid if any of its items is chosen, or else if any of them is left.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

_MOST_FOR_TIES = 1000  # past this many open items, settling ties for the fewest chosen is not worth a large cut


@dataclass(eq=False, slots=True)
class Term:
    items: set[int]
    when_chosen: bool
    weight: int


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
    """The chosen items are on the sink's side, which networkx makes as small as it can be."""
    import networkx as nx  # most compiles never get here, and it takes a tenth of a second to load

    source, sink = -1, -2
    network: nx.DiGraph[int] = nx.DiGraph()
    network.add_nodes_from((source, sink))
    open_terms = dict.fromkeys(term for terms in by_item.values() for term in terms if term.items)
    for index, term in enumerate(open_terms):
        gate = -3 - index
        if term.when_chosen:
            network.add_edge(source, gate, capacity=term.weight)
            network.add_edges_from(((gate, item) for item in sorted(term.items)), capacity=term.weight)
        else:
            network.add_edge(gate, sink, capacity=term.weight)
            network.add_edges_from(((item, gate) for item in sorted(term.items)), capacity=term.weight)
    _, (_, chosen) = nx.minimum_cut(network, source, sink, flow_func=nx.flow.boykov_kolmogorov)
    return {item for item in chosen if item >= 0}
