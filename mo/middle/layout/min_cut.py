"""Choose the subset of items with the lowest cost, by a minimum s-t cut.

The cost is a sum of terms. A term is paid once if any of its items is chosen, or once if any of them is not. Such a
cost is submodular, so a minimum cut finds its exact minimum.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

_MAX_ITEMS_FOR_TIES = 1000  # with more undecided items, preferring the smallest subset is not worth a large cut
_SOURCE = -1
_SINK = -2  # items are numbered from 0


@dataclass(eq=False, slots=True)
class CostTerm:
    items: set[int]
    when_chosen: bool  # True: paid if any item is chosen. False: paid if any item is not.
    weight: int


def cheapest_subset(terms: Iterable[CostTerm]) -> set[int]:
    """The items to choose. This consumes the terms."""
    undecided: dict[int, list[CostTerm]] = defaultdict(list)
    for term in terms:
        for item in term.items:
            undecided[item].append(term)
    chosen = _presolve(undecided, min_saving=1)
    if len(undecided) > _MAX_ITEMS_FOR_TIES:
        chosen |= _presolve(undecided, min_saving=0)
    open_terms = list(dict.fromkeys(term for terms in undecided.values() for term in terms if term.items))
    unopposed = _unopposed_choice(open_terms, undecided)
    if unopposed is not None:
        return chosen | unopposed
    return chosen | _sink_side(tuple((tuple(sorted(term.items)), term.when_chosen, term.weight) for term in open_terms))


def _presolve(undecided: dict[int, list[CostTerm]], min_saving: int) -> set[int]:
    """Decide and remove the items whose best choice does not depend on the others. Return the chosen among them."""
    chosen = set()
    pending = list(undecided)
    while pending:
        item = pending.pop()
        if item not in undecided:
            continue
        is_chosen = _dominant_choice(undecided[item], min_saving)
        if is_chosen is None:
            continue
        if is_chosen:
            chosen.add(item)
        for term in undecided.pop(item):
            term.items.discard(item)
            if term.when_chosen is is_chosen:
                pending += term.items
                term.items.clear()  # it is paid, whatever the others do
            elif len(term.items) == 1:
                pending += term.items
    return chosen


def _dominant_choice(terms: list[CostTerm], min_saving: int) -> bool | None:
    """Whether to choose the item that has these terms, or None if that depends on other items."""
    min_if_chosen = max_if_chosen = min_if_left = max_if_left = 0
    for term in terms:
        if not term.items:
            continue
        is_only_item = len(term.items) == 1
        if term.when_chosen:
            max_if_chosen += term.weight
            if is_only_item:
                min_if_chosen += term.weight
        else:
            max_if_left += term.weight
            if is_only_item:
                min_if_left += term.weight
    if max_if_left <= min_if_chosen:
        return False
    if max_if_chosen + min_saving <= min_if_left:
        return True
    return None


def _unopposed_choice(terms: list[CostTerm], terms_of: dict[int, list[CostTerm]]) -> set[int] | None:
    """The items to choose where all terms pull one way, as between two Transposes that cancel. Otherwise None.

    Of two opposite terms over the same items, one is always paid, so only the difference of their weights pulls.
    """
    savings: dict[frozenset[int], int] = defaultdict(int)  # of choosing all of these items, over choosing none
    for term in terms:
        savings[frozenset(term.items)] += -term.weight if term.when_chosen else term.weight
    pending = [item for items, saving in savings.items() if saving > 0 for item in items]
    if pending and min(savings.values()) < 0:
        return None
    # To part the items of a term would pay both it and its opposite, so the choice spreads to all that are connected.
    chosen = set()
    unvisited = set(terms)
    while pending:
        item = pending.pop()
        chosen.add(item)
        for term in unvisited.intersection(terms_of[item]):
            unvisited.remove(term)
            pending += term.items
    return chosen


@functools.lru_cache(maxsize=256)  # a large model repeats a few blocks, and so asks for the same cuts many times
def _sink_side(terms: tuple[tuple[tuple[int, ...], bool, int], ...]) -> frozenset[int]:
    """The chosen items are those on the sink's side, which networkx makes as small as a minimum cut allows.

    Each term has a node between its items and one terminal. Cutting it off from that terminal costs its weight.
    """
    import networkx as nx  # takes 0.1 s, and the presolve often leaves nothing to cut

    network: nx.DiGraph[int] = nx.DiGraph()
    network.add_nodes_from((_SOURCE, _SINK))
    for index, (items, when_chosen, weight) in enumerate(terms):
        node = _SINK - 1 - index
        if when_chosen:
            edges = [(_SOURCE, node), *((node, item) for item in items)]
        else:
            edges = [(node, _SINK), *((item, node) for item in items)]
        network.add_edges_from(edges, capacity=weight)
    _, (_, sink_side) = nx.minimum_cut(network, _SOURCE, _SINK, flow_func=nx.flow.boykov_kolmogorov)
    return frozenset(node for node in sink_side if node >= 0)
