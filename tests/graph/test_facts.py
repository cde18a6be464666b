import pytest

from mo.graph import dims
from mo.graph.facts import Facts


@pytest.fixture
def facts():
    learner = Facts()
    learner.learning = True
    return learner


def test_newer_symbols_resolve_to_the_oldest(facts):
    a, b, c = (dims.symbol(name) for name in "abc")
    facts.learn_equal(c, 2 * b)
    facts.learn_equal(a + 1, b)
    assert facts.resolve(c) == 2 * a + 2
    facts.learn_equal(c, 10)
    assert facts.resolve(a) == 4


def test_equation_with_many_solutions_teaches_nothing(facts):
    a, b = dims.symbol(), dims.symbol()
    facts.learn_equal(a * b, 12)
    facts.learn_equal(a * b, a)
    facts.learn_equal(a * b + b, 4)
    assert (facts.resolve(a), facts.resolve(b)) == (a, b)


def test_quotient_is_learned_and_its_dividend_is_not(facts):
    a = dims.symbol()
    facts.learn_equal(a // 2, 3)
    assert (facts.resolve(a // 2), facts.resolve(a)) == (3, a)


def test_positive_size_raises_lower_bounds(facts):
    a, b, c, d, e = (dims.symbol() for _ in range(5))
    facts.learn_positive((a - 7) // 2 + 1)
    facts.learn_positive(b * c)
    facts.learn_positive(d + e)
    assert [dims.bounds(dim)[0] for dim in (a, b, c, d, e)] == [7, 1, 1, 0, 0]


def test_nothing_is_learned_unless_asked():
    facts, a = Facts(), dims.symbol()
    facts.learn_equal(a, 3)
    facts.learn_positive(a)
    assert (facts.resolve(a), dims.bounds(a)[0]) == (a, 0)
