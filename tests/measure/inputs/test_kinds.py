"""Each kind of input gets the values at which a rule for it may be wrong."""

import itertools

import numpy as np
import pytest

import mo
from mo.measure.inputs.switches import mixed_settings, pairwise_settings
from tests.support import parse

LATE_LOOP = """g (float[4] x, int64 n) => (float[4] y) <bool yes = {1}, int64 k = {LIMIT}> {
    y = Loop(n, yes, x) <body = b (int64 i, bool c, float[4] a) => (bool d, float[4] r) {
        d = Identity(c) early = Less(i, k) s = Sin(a) m = Neg(a) r = Where(early, s, m)
    }>
}"""


def chosen(build, condition, x, other):
    return x


def first(build, x, *others):
    return x


def through(code):
    return lambda build, x: build.Cast(build.Cast(x, to=code), to=7)


WRONG_RULES = {
    "a column of bools": ("g (float[4,8] x, bool[4,1] c) => (y) { n = Neg(x) y = Where(c, x, n) }", "Where", chosen),
    "any": (
        "g (float[4,1] x, bool[4,64] c) => (y) <int64[1] axes = {1}>"
        "{ f = Cast<to=1>(c) m = ReduceMax(f, axes) y = Mul(x, m) }",
        "Mul",
        first,
    ),
    "all": (
        "g (float[4,1] x, bool[4,64] c) => (y) <int64[1] axes = {1}>"
        "{ f = Cast<to=1>(c) m = ReduceMin(f, axes) y = Add(x, m) }",
        "Add",
        first,
    ),
    "two switches": (
        "g (float[4,8] x, bool a, bool b) => (y) { c = And(a, b) n = Neg(x) y = Where(c, x, n) }",
        "And",
        lambda build, a, b: b,
    ),
    "a float that is named like a mask": (
        "g (float[1,1,8,8] masked_image) => (y) { y = Relu(masked_image) }",
        "Relu",
        first,
    ),
    "beside fp16": (
        "g (float[4,8] x, float16[4] h) => (y, z) <float lo = {-128}, float hi = {127}>"
        "{ y = Clip(x, lo, hi) z = Neg(h) }",
        "Clip",
        first,
    ),
    "through int16": ("g (int64[1] x) => (y) { y = Neg(x) }", "Neg", lambda b, x: through(5)(b, b.Mul(x, -1))),
    "through float32": ("g (int64[9] x) => (y) { y = Neg(x) }", "Neg", lambda b, x: through(1)(b, b.Mul(x, -1))),
    "through int32": ("g (int64[9] x) => (y) { y = Neg(x) }", "Neg", lambda b, x: through(6)(b, b.Mul(x, -1))),
    "late in a loop": (LATE_LOOP.replace("LIMIT", "12"), "Where", chosen),
    "the sign of a default": (
        "g (float[4,2] x, float[2] b) => (y) <float[2] b = {0, 3}> { s = Softsign(b) y = Add(x, s) }",
        "Softsign",
        lambda b, x: b.Abs(b.Div(x, b.Add(b.Abs(x), 1.0))),
    ),
    "a bound behind a scale": (
        "g (float[4,8] x) => (y) <float s = {255}, float lo = {-6}, float hi = {6}>"
        "{ d = Div(x, s) y = Clip(d, lo, hi) }",
        "Clip",
        first,
    ),
}


@pytest.mark.parametrize("name", WRONG_RULES)
def test_a_rule_that_is_wrong_for_one_kind_of_input_is_caught(name):
    model, op_type, wrong = WRONG_RULES[name]
    rule = mo.rule(op_type, name="wrong")(lambda op, build: wrong(build, *op.inputs))
    assert mo.convert_model(parse(model, 18)).verification.status == "verified"
    with pytest.raises(mo.MismatchError):
        mo.convert_model(parse(model, 18), extensions=[rule])


def test_bools_that_are_all_false_are_extreme(searched):
    trials = searched("g (bool[4,64] x) => (y) { y = Not(x) }").trials
    assert [trial.is_extreme for trial in trials if not trial.feed["x"].any()] == [True]


def test_four_switches_get_every_combination(searched):
    found = searched("g (bool a, bool b, bool[1] c, bool d) => (y, z) { y = And(a, b) z = Or(c, d) }")
    assert len({tuple(x.item() for x in trial.feed.values()) for trial in found.trials}) == 16


@pytest.mark.parametrize("count", [2, 3, 9, 300])
def test_the_first_settings_set_any_two_switches_both_ways(count):
    settings = list(itertools.islice(mixed_settings(count), len(pairwise_settings(count))))
    for a, b in itertools.combinations(range(count), 2):
        assert {(True, False), (False, True)} <= {(x[a], x[b]) for x in settings}


def test_switches_that_a_costly_model_has_no_time_for_are_a_shortfall(searched):
    model = "g (float[2000,2000] x, bool a, bool b, bool c) => (y, z) { y = MatMul(x, x) p = And(a, b) z = Or(p, c) }"
    (shortfall,) = searched(model, run=lambda feed: {}).shortfalls
    assert "not every two of the 3 switches" in shortfall


def test_only_the_input_that_reaches_sixteen_bits_is_kept_small(searched):
    model = "g (float[99] x, float[99] v) => (y, z) { y = Abs(x) s = Sin(v) h = Cast<to=10>(s) z = Neg(h) }"
    found = searched(model, is_reduced=True)
    assert (max(found.values("x")), max(found.values("v"))) == (1000, 32)
    (tiny,) = (trial for trial in found.trials if 0 < np.abs(trial.feed["x"]).max() < 0.01)
    assert tiny.feed["v"].max() > 0.5


@pytest.mark.parametrize(
    ("dtype", "body", "bits"),
    [
        ("int64", "y = Add(x, x)", 31),
        ("uint32", "y = Equal(x, x)", 31),
        ("int64", "y = Cast<to=1>(x)", 31),
        ("int64", "k = Constant<value = int64 {7}>() m = Mod(x, k) f = Cast<to=1>(m) y = Sin(f)", 31),
        ("int32", "y = Add(x, x)", 24),
        ("int64", "n = Cast<to=6>(x) y = Abs(n)", 24),
        ("int32", "y = Mul(x, x)", 15),
        ("int32", "k = Constant<value = int32 {1000}>() y = Mul(x, k)", 15),
        ("int64", "y = Cast<to=11>(x)", 15),
        ("int64", "y = Pow(x, x)", None),
        ("int64", "f = Cast<to=1>(x) y = Sin(f)", None),
        ("int64", "f = Cast<to=1>(x) e = Exp(f) y = Cast<to=7>(e)", None),
        ("int64", "y = Cast<to=10>(x)", None),
        ("int16", "y = Abs(x)", None),
    ],
)
def test_integers_grow_as_far_as_the_source_cannot_overflow(searched, dtype, body, bits):
    found = searched(f"g ({dtype}[9] x) => (y) {{ {body} }}", run=lambda feed: {})
    large = [trial.feed["x"] for trial in found.trials if "large integers" in trial.label]
    assert [int(np.log2(x.max())) for x in large] == [bits] * bool(bits)


@pytest.mark.parametrize(("limit", "most"), [(40, 42), (10**6, 9)])
def test_a_count_passes_the_landmarks_of_its_counter_if_they_are_near(searched, limit, most):
    assert max(searched(LATE_LOOP.replace("LIMIT", str(limit))).values("n")) == most


@pytest.mark.parametrize(
    ("body", "mark"),
    [
        ("d = Div(x, k)", 24),
        ("d = Mul(k, x)", 1.5),
        ("d = Add(x, k)", 2),
        ("d = Sub(x, k)", 10),
        ("d = Sub(k, x)", -2),
        ("s = Sub(x, k) d = Div(s, k)", 28),
    ],
)
def test_a_landmark_is_carried_back_through_constants(searched, body, mark):
    model = f"g (float[200] x) => (y) <float k = {{4}}, float six = {{6}}> {{ {body} y = Less(d, six) }}"
    assert {mark, mark * 1025 / 1024, mark * 1023 / 1024} <= searched(model).values()


@pytest.mark.parametrize(
    ("body", "reach"),
    [
        ("d = Div(x, k) y = Sin(d)", 64000),
        ("d = Div(x, each) y = Sin(d)", 2000),
        ("d = Div(x, k) s = Sin(x) y = Add(d, s)", 1000),
    ],
)
def test_the_reach_grows_with_what_all_of_an_input_is_divided_by(searched, body, reach):
    model = f"g (float[100,2] x) => (y) <float k = {{64}}, float[2] each = {{2, 64}}> {{ {body} }}"
    assert max(searched(model).values()) == reach


def test_a_default_that_only_the_result_has_is_left_alone():
    source, result = (
        parse(f"g (float[4] x{more}) => (float[4] y) <float b = {{2}}> {{ y = Mul(x, b) }}")
        for more in ("", ", float b")
    )
    assert mo.compare(source, result).status == "verified"
