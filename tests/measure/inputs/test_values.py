"""Generated values go where a rule may be wrong, and stay where the source can follow."""

import numpy as np
import pytest

import mo
from mo.measure.runtime import CannotRun
from tests.support import parse


def test_floats_go_far_past_every_bound_on_both_sides(searched):
    values = searched("g (float[200] x) => (y) <float most = {5000}> { y = Min(x, most) }").values()
    assert {0, 5000, 20000, -20000} <= values
    assert any(4990 < x < 5000 for x in values)
    assert any(5000 < x < 5010 for x in values)
    assert any(0 < x < 0.003 for x in values)


def test_at_reduced_precision_floats_pass_the_bounds_and_their_squares_fit(searched):
    values = searched("g (float[200] x) => (y) <float most = {60}> { y = Min(x, most) }", is_reduced=True).values()
    assert (min(values), max(values)) == (-120, 120)


@pytest.mark.parametrize("size", [1, 3, 400])
@pytest.mark.parametrize(
    "body",
    [
        "y = Equal(x, k)",
        "wide = Cast<to=7>(x) far = Cast<to=7>(k) y = Equal(wide, far)",
        "twice = Concat<axis=0>(x, x) y = Less(twice, k)",
        """y = If(yes) <then_branch = a () => (bool[?] p) { p = Equal(x, k) },
                        else_branch = b () => (bool[?] q) { q = Less(x, x) }>""",
    ],
)
def test_a_compared_constant_is_fed_with_its_neighbours(searched, size, body):
    model = f"g (int32[{size}] x, bool yes) => (y) <int32 k = {{50256}}> {{ {body} }}"
    assert {50255, 50256, 50257} <= searched(model).values()


def test_more_constants_than_a_small_input_can_take_are_a_shortfall(searched):
    model = "g (int64[1] x) => (y) { y = Equal(x, many) }"
    (shortfall,) = searched(model, {"many": np.arange(60) * 100}).shortfalls
    assert "not every constant" in shortfall
    assert not searched(model, {"many": np.arange(4) * 100}).shortfalls


def test_two_inputs_tie_with_each_other(searched):
    trials = searched("g (float[20] a, float[20] b) => (y) { y = Less(a, b) }").trials
    assert any((trial.feed["a"] == trial.feed["b"]).all() for trial in trials)


def test_indices_reach_both_ends_of_the_shortest_table_and_no_further(searched):
    found = searched(
        "g (int64[30] x) => (y, z) { y = Gather(long, x) z = Gather(short, x) }", {"long": (90, 2), "short": (40, 2)}
    )
    assert (min(found.values()), max(found.values()), found.refused) == (-40, 39, [])


def test_the_indices_of_a_contrib_op_are_never_negative(searched):
    model = """<ir_version: 8, opset_import: ["" : 18, "com.microsoft" : 1]>
    g (int32[N,8] x) => (float[N,8,4] y) {
        y, lengths = com.microsoft.EmbedLayerNormalization(x, , words, places, , gamma, beta)
    }"""
    found = searched(model, {"words": (24, 4), "places": (8, 4), "gamma": (4,), "beta": (4,)})
    assert (min(found.values()), max(found.values()), found.refused) == (0, 23, [])


def test_an_integer_divisor_is_never_zero(searched):
    found = searched("g (int64[40] a, int64[40] b) => (y) { y = Div(a, b) }", run=lambda feed: {}, further=True)
    assert (0 in found.values("a"), 0 in found.values("b")) == (True, False)


def test_an_input_that_sets_sizes_stays_small(searched):
    model = "g (int64[3] x) => (y) <int64 two = {2}> { more = Mul(x, two) y = ConstantOfShape(more) }"
    assert searched(model, run=lambda feed: {}, further=True).values() <= set(range(1, 10))


@pytest.mark.parametrize("dtype", ["float", "int64", "bool"])
def test_a_mask_is_padded_on_either_side_and_only_an_extreme_one_has_an_empty_row(searched, dtype):
    model = f"""g (float[4,12] x, {dtype}[4,12] mask) => (y) <float low = {{-1e4}}> {{
        kept = Cast<to=9>(mask) scores = Where(kept, x, low) y = Softmax(scores)
    }}"""
    trials = searched(model).trials
    masks = [trial.feed["mask"] for trial in trials if np.isin(trial.feed["mask"], (0, 1)).all()]
    rows = {"".join(str(int(x)) for x in row) for mask in masks for row in mask}
    ordinary = [trial.feed["mask"] for trial in trials if not trial.is_extreme]
    assert all(np.isin(mask, (0, 1)).all() and mask.any(axis=1).all() for mask in ordinary)
    assert (len(masks) < len(trials)) == (dtype == "float")
    assert "0" * 12 in rows
    rows.remove("0" * 12)
    assert any(row[0] == "0" and "10" not in row for row in rows)
    assert any(row[-1] == "0" and "01" not in row for row in rows)


def test_patches_are_not_averaged_out_as_noise_is(searched):
    trials = searched("g (float[1,3,64,64] x) => (y) { y = GlobalAveragePool(x) }", further=True).trials
    patches = next(trial for trial in trials if trial.label.endswith("-2 to 2 in patches"))
    noise, patchy = (trial.feed["x"].mean((2, 3)).std() for trial in (trials[0], patches))
    assert patchy > 5 * noise


@pytest.mark.parametrize(("most", "is_short"), [(20, False), (3, True)])
def test_a_source_that_refuses_large_values_gets_smaller_ones(searched, most, is_short):
    def run(feed):
        if np.abs(feed["x"]).max() > most:
            raise CannotRun("too much")
        return {}

    found = searched("g (float[2000,2000] x) => (y) { y = Abs(x) }", run=run)
    assert (max(trial.feed["x"].max() for trial in found.trials) < 3) == is_short
    assert ["refused large values (too much)" in x for x in found.shortfalls] == [True] * is_short


def test_every_search_makes_the_same_inputs(searched):
    first, second = (searched("g (float[N,3] x) => (y) { y = Abs(x) }").trials for _ in range(2))
    assert [x.feed["x"].tolist() for x in first] == [x.feed["x"].tolist() for x in second]


@pytest.mark.parametrize(
    ("model", "op_type", "wrong"),
    [
        (
            "g (float[9] x) => (y) { y = Softsign(x) }",
            "Softsign",
            lambda b, x: b.Div(x, b.Add(b.Min(b.Abs(x), 300.0), 1.0)),
        ),
        (
            "g (float[9] x) => (y) <float k = {0.37}> { y = LessOrEqual(x, k) }",
            "LessOrEqual",
            lambda b, x, k: b.Less(x, k),
        ),
        ("g (float[9] x) => (y) { y = Round(x) }", "Round", lambda b, x: b.Floor(b.Add(x, 0.5))),
        (
            "g (int64[2,5] x, float[2,5] v) => (y) <int64 pad = {30000}, float zero = {0}>"
            "{ is_pad = Equal(x, pad) y = Where(is_pad, zero, v) }",
            "Where",
            lambda b, is_pad, zero, v: v,
        ),
    ],
    ids=["far out", "at a threshold", "at a half", "the constant is gone"],
)
def test_a_rule_that_is_wrong_at_few_values_is_caught(model, op_type, wrong):
    rule = mo.rule(op_type, name="wrong")(lambda op, build: wrong(build, *op.inputs))
    assert mo.convert_model(parse(model)).verification.status == "verified"
    with pytest.raises(mo.MismatchError):
        mo.convert_model(parse(model), extensions=[rule])


@pytest.mark.parametrize(("width", "most"), [(8, 2), (2000, 0.25)])
def test_a_vector_that_sizes_depend_on_is_small_only_where_runs_are_costly(searched, width, most):
    model = f"""g (float[1,32] x, float[{width},{width}] signal) => (y, z) <float one = {{1}}> {{
        length = ReduceL1<keepdims=0>(x)
        y = Range(one, length, one)
        z = MatMul(signal, signal)
    }}"""
    found = searched(model, run=lambda feed: {})
    assert most / 2 < found.trials[0].feed["x"].max() <= most
    assert found.trials[0].feed["signal"].max() > 1
    assert max(found.values()) >= 1000
