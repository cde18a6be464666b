"""Whatever the dims conclude about an expression holds for every size that its symbols may take."""

import itertools
import math
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mo.graph import dims
from tests.ops.random_ops import quickly

thoroughly = settings(quickly, max_examples=3 * quickly.max_examples)

SYMBOLS = {"a": dims.symbol("a"), "b": dims.symbol("b", low=1), "c": dims.symbol("c", low=2, high=5)}
SIZES = [dict(zip("abc", sizes, strict=True)) for sizes in itertools.product((0, 1, 2, 7, 12), (1, 2, 9), (2, 3, 5))]


def plain_broadcast(a, b):
    if min(a, b) < 0 or (a != b and 1 not in (a, b)):
        raise ArithmeticError
    return b if a == 1 else a


ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod}
PLAIN = ARITHMETIC | {"min": min, "max": max, "broadcast": plain_broadcast}
SYMBOLIC = ARITHMETIC | {"min": dims.minimum, "max": dims.maximum, "broadcast": dims.broadcast}

trees = st.recursive(
    st.sampled_from("abc") | st.integers(-4, 6),
    lambda inner: (
        st.tuples(st.sampled_from(list(PLAIN)), inner, inner)
        | st.tuples(st.sampled_from(["//", "%", "*"]), inner, st.integers(2, 4))
    ),
    max_leaves=7,
)


def computed(tree, leaves, operations):
    """None where the expression is undefined."""
    if not isinstance(tree, tuple):
        return leaves.get(tree, tree)
    operands = [computed(branch, leaves, operations) for branch in tree[1:]]
    try:
        return None if None in operands else operations[tree[0]](*operands)
    except ArithmeticError:
        return None


def at(dim, sizes):
    return dims.substitute(dim, {SYMBOLS[name].atom: size for name, size in sizes.items()})


def samples(*some_trees):
    """The simplified dims, and for each choice of sizes at which all are defined, their plain values."""
    rows = [(sizes, *(computed(tree, sizes, PLAIN) for tree in some_trees)) for sizes in SIZES]
    rows = [row for row in rows if None not in row]
    return [computed(tree, SYMBOLS, SYMBOLIC) if rows else 0 for tree in some_trees], rows


@thoroughly
@given(trees)
def test_simplifying_keeps_the_value_and_bounds_and_factors_hold(tree):
    (dim,), rows = samples(tree)
    low, high = dims.bounds(dim)
    for sizes, value in rows:
        assert at(dim, sizes) == value
        assert low <= value <= high
        assert any(at(factor, sizes) == 0 for factor in dims.factors(dim)) == (value == 0)


@thoroughly
@given(trees, trees)
def test_comparisons_and_exact_division_are_sound(left, right):
    (a, b), rows = samples(left, right)
    at_least, equal, quotient = dims.at_least(a, b), dims.equal(a, b), dims.exact_divide(a, b)
    for sizes, x, y in rows:
        assert at_least in (None, x >= y)
        assert equal in (None, x == y)
        assert quotient is None or at(quotient, sizes) * y == x


@quickly
@given(trees, trees)
def test_form_is_canonical(left, right):
    (a, b), _ = samples(left, right)
    assert (a + b) * (a - b) == a * a - b * b
    assert hash(a + b) == hash(b + a)
    assert dims.maximum(a, b) == dims.maximum(b, a) or dims.equal(a, b)
    assert b == 0 or dims.exact_divide(a * b, b) == a


def test_what_real_models_need_is_proved():
    a, b, c = SYMBOLS.values()
    assert ((a + 1) // 2 + 1) // 2 == (a + 3) // 4
    assert (6 * a * b) // (2 * b) == 3 * a
    assert dims.at_least(a, 2 * (a // 2))
    assert dims.bounds(a % 3) == (0, 2)
    assert dims.minimum(c, 9) == c
    assert dims.broadcast(a, c) == c
    assert dims.equal(a, b) is None
    assert dims.bounds(a) == (0, math.inf)


def test_symbols_with_one_name_differ():
    assert dims.symbol("n") != dims.symbol("n")


@pytest.mark.parametrize(("shape", "text"), [(None, "[...]"), ((2, None, 2 * SYMBOLS["a"] - 1), "[2,?,2*a-1]")])
def test_show(shape, text):
    assert dims.show(shape) == text
