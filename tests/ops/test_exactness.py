"""Arithmetic keeps its order ahead of an op whose result jumps, and only there."""

import numpy as np
import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared

WHOLE = np.arange(200, dtype=np.float32)


def exactly(formula, inputs="float[N] x", x=WHOLE, **weights):
    return compiled_and_compared(spelled(inputs, formula, **weights), feeds=[{"x": x}], tolerance=0).op_types


@pytest.mark.parametrize(
    "step",
    [
        "Ceil(r)",
        "Floor(-r)",
        "Round(r + 0.5)",
        "Cast(-r, to=7)",
        "Cast(r - 15, to=9)",
        "Greater(r, 15)",
        "Sign(r - 15)",
        "Mod(r, 3, fmod=1)",
        "ThresholdedRelu(r, alpha=15.0)",
        "QuantizeLinear(r, 2)",
        "Ceil(Max(Reshape(r, [2,-1]), 1))",
    ],
)
def test_factors_stay_apart_ahead_of_a_step(step):
    assert exactly(f"r = x * 3 / 5; y = {step}")[:2] == ["Mul", "Div"]


@pytest.mark.parametrize(
    ("formula", "kept"), [("x / 41 * 16", "Div"), ("-x * 0.25 / 41", "Div"), ("x / 8 * 0.6", "Mul")]
)
def test_a_power_of_two_is_merged_even_ahead_of_a_step(formula, kept):
    assert exactly(f"y = Ceil({formula})", x=WHOLE * 41) == [kept, "Ceil"]


@pytest.mark.parametrize("later", ["Sin(r)", "Cast(r, to=11)", "ArgMax(Softmax(r))", "Expand(r, Shape(r))"])
def test_factors_are_merged_ahead_of_other_ops(later):
    assert "Div" not in compiled_and_compared(spelled("float[N] x", f"r = x * 3 / 5; y = {later}")).op_types


@pytest.mark.parametrize(
    "body",
    [
        "m = Mul(x, three) r = Div(m, five) y = If(c) <then_branch = t () => (p) { p = Ceil(r) }, "
        "else_branch = e () => (q) { q = Neg(r) }>",
        "r = If(c) <then_branch = t () => (p) { m = Mul(x, three) p = Div(m, five) }, "
        "else_branch = e () => (q) { q = Neg(x) }> y = Ceil(r)",
        "m = Mul(x, three) r = Div(m, five) y = Loop(one, c, r) <body = b (int64 i, bool go, float[N] s) => "
        "(bool on, float[N] t) { on = Identity(go) t = Ceil(s) }>",
    ],
    ids=["captured", "returned", "carried"],
)
def test_a_step_is_found_across_the_edge_of_a_body(body):
    model = f"g (float[N] x, bool c) => (y) <float three = {{3}}, float five = {{5}}, int64 one = {{1}}> {{ {body} }}"
    assert "Div" in compiled_and_compared(model, feeds=[{"x": WHOLE, "c": np.array(True)}], tolerance=0).op_types


@pytest.mark.parametrize(
    "formula",
    [
        "Conv(x, w) / 41",
        "Conv(x / 41, w)",
        "Transpose(Conv(x, w), perm=[0,2,1]) / 41",
        "ReduceSum(x, [1]) * 0.02439024",
    ],
)
def test_a_count_is_not_scaled_term_by_term_ahead_of_a_step(formula):
    x = np.broadcast_to(WHOLE, (1, 41, 200)).copy()
    found = exactly(f"y = Floor({formula})", "float[1,41,200] x", x, w=np.ones((1, 41, 1), np.float32))
    assert {"Div", "Mul"} & set(found)


def test_a_trained_layer_takes_its_scale_even_ahead_of_a_step():
    model = spelled("float[1,41,9] x", "y = Greater(Conv(x, w) / 41, 0)", w=(2, 41, 1))
    assert compiled_and_compared(model).op_types == ["Conv", "Greater"]


@pytest.mark.parametrize(
    "formula",
    [
        "Clip(x / 50 + 0.1, 0, 1) * 50",
        "x * (Clip(x + 3, 0, 6) / 6) * 6",
        "BatchNormalization(x, one, zero, zero, one, epsilon=0.0) * 3 / 5",
    ],
)
def test_plain_arithmetic_is_not_fused_ahead_of_a_step(formula):
    ones = np.ones(1, np.float32)
    assert "Div" in exactly(f"y = Ceil({formula})", "float[N,1] x", WHOLE[:, None] - 9, one=ones, zero=ones * 0)


@pytest.mark.parametrize(("below", "is_fused"), [("x / 41", False), ("x * 3 / 5", False), ("x * 0.6", True)])
def test_a_slope_is_one_factor_only_if_it_was_so_ahead_of_a_step(below, is_fused):
    assert ("LeakyRelu" in exactly(f"y = Floor(Max(x, {below}))", x=-WHOLE)) == is_fused
