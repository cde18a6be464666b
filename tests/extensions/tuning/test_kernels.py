import pytest

from .applying import applied

NORMALIZED = "g (float[N,5,8] a, float[%s] b) => (y) { s = Add(a, b) y = %s }"


def test_a_residual_add_is_a_sum():
    result = applied("sum_before_normalization", NORMALIZED % ("N,5,8", "LayerNormalization(s, w)"), {"w": (8,)})
    assert result.op_types == ["Sum", "LayerNormalization"]


@pytest.mark.parametrize("parts", [("8", "LayerNormalization(s, w)"), ("N,5,8", "Softmax(s)")])
def test_other_adds_stay(parts):
    assert applied("sum_before_normalization", NORMALIZED % parts, {"w": (8,)}).op_types[0] == "Add"


SOFTMAX = "g (float[N,4,5] x) => (y) <float large = {200}> { m = Mul(x, large) y = Softmax<axis=%d>(m) }"


@pytest.mark.parametrize("axis", [1, -2])
def test_an_inner_softmax_is_written_out_and_does_not_overflow(axis):
    assert applied("write_out_softmax", SOFTMAX % axis).op_types[1:] == ["ReduceMax", "Sub", "Exp", "ReduceSum", "Div"]


@pytest.mark.parametrize("axis", [0, 2, -1])
def test_a_softmax_over_the_last_or_an_open_axis_stays(axis):
    assert "Softmax" in applied("write_out_softmax", SOFTMAX % axis).op_types
