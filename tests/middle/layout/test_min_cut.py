import itertools
import random

import networkx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mo.middle.layout.min_cut import CostTerm, cheapest_subset

TERMS = st.lists(st.tuples(st.sets(st.integers(0, 5), min_size=1, max_size=3), st.booleans(), st.integers(1, 4)))


@given(TERMS)
@settings(max_examples=200, derandomize=True, deadline=None)
def test_the_cut_is_the_cheapest_subset_and_the_smallest_among_those(terms):
    def cost(chosen):
        paid = (weight for items, when_chosen, weight in terms if (items & chosen if when_chosen else items - chosen))
        return sum(paid), len(chosen)

    subsets = (set(items) for count in range(7) for items in itertools.combinations(range(6), count))
    assert cost(cheapest_subset([CostTerm(set(items), *rest) for items, *rest in terms])) == min(map(cost, subsets))


@pytest.mark.parametrize("seed", range(20))
def test_presolving_does_not_change_a_large_cut(seed):
    draw = random.Random(seed)
    terms = [
        CostTerm({at + draw.randrange(8) for _ in range(draw.randint(1, 4))}, draw.random() < 0.5, draw.randint(1, 9))
        for at in range(100)
        for _ in range(4)
    ]
    network = networkx.DiGraph()
    for term in terms:
        network.add_edge(*(("left", term) if term.when_chosen else (term, "chosen")), capacity=term.weight)
        network.add_edges_from((term, item) if term.when_chosen else (item, term) for item in term.items)
    _, (_, chosen) = networkx.minimum_cut(network, "left", "chosen")
    assert cheapest_subset(terms) == {node for node in chosen if isinstance(node, int)}


def test_a_long_chain_is_settled_without_a_cut(monkeypatch):
    monkeypatch.delattr("networkx.minimum_cut")
    links = [CostTerm({at, at + 1}, side, 1) for at in range(5000) for side in (False, True)]
    assert cheapest_subset([CostTerm({0}, False, 1), *links, CostTerm({5000}, False, 1)]) == set(range(5001))


@pytest.mark.parametrize(("when_chosen", "expected"), [(False, {0, 1, 2}), (True, set())])
def test_terms_that_all_pull_one_way_need_no_cut(monkeypatch, when_chosen, expected):
    monkeypatch.delattr("networkx.minimum_cut")
    links = [CostTerm(items.copy(), side, 5) for items in ({0, 1}, {1, 2}, {3, 4}) for side in (False, True)]
    assert cheapest_subset([CostTerm({0}, when_chosen, 1), *links]) == expected


def test_a_cut_that_repeats_is_solved_once(monkeypatch):
    def terms(reward):
        together = [CostTerm({0, 1}, when_chosen, 1000) for when_chosen in (False, True)]
        return [*together, CostTerm({0}, False, reward), CostTerm({1}, True, 500)]

    assert cheapest_subset(terms(499)) == set()
    assert cheapest_subset(terms(501)) == {0, 1}
    monkeypatch.delattr("networkx.minimum_cut")
    assert cheapest_subset(terms(501)) == {0, 1}
