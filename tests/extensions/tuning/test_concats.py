import pytest

from .applying import applied, weight_shapes

JOINED = "g (float[N,3,6,6] a, float[N,5,6,6] b) => (y) { joined = Concat<axis=1>(a, b) %s }"
WEIGHTS = {"w": (4, 8, 3, 3), "bias": (4,), "depthwise": (8, 1, 3, 3), "grouped": (8, 4, 1, 1), "slopes": (8, 1, 1)}


def test_a_conv_of_a_concat_is_a_sum():
    result = applied("distribute_conv_over_concat", JOINED % "y = Conv<pads=[1,1,1,1]>(joined, w, bias)", WEIGHTS)
    assert result.op_types == ["Conv", "Conv", "Add"]
    assert sorted(weight_shapes(result)) == [(4, 3), (4, 5)]


def test_channelwise_ops_on_the_way_are_applied_to_each_part():
    rest = "d = Conv<group=8>(joined, depthwise) r = PRelu(d, slopes) y = Conv(r, w, bias)"
    result = applied("distribute_conv_over_concat", JOINED % rest, WEIGHTS)
    assert sorted(weight_shapes(result)) == [(3, 1), (4, 3), (4, 5), (5, 1)]
    assert "Concat" not in result.op_types


@pytest.mark.parametrize(
    "model",
    [
        JOINED % "y = Conv<group=2>(joined, grouped)",
        JOINED % "g = Conv<group=2>(joined, grouped) r = Relu(g) y = Conv(r, w)",
        JOINED % "s = Softmax<axis=1>(joined) y = Conv(s, w)",
        JOINED % "c = Conv(joined, w) y = Floor(c)",
        "g (float[N,8,6,6] a, float[N,8,6,6] b) => (y) { joined = Concat<axis=2>(a, b) y = Conv(joined, w) }",
    ],
)
def test_other_concats_stay(model):
    assert "Concat" in applied("distribute_conv_over_concat", model, WEIGHTS).op_types


SPLIT = """g (float[N,4,8,8] x) => (y, z) <int64[2] sizes = {3, 5}> {
    c = Conv(x, w, bias) whole = PRelu(c, slopes) a, b = Split<axis=%d>(whole, sizes) y = Tanh(a) z = %s
}"""
SPLIT_WEIGHTS = {"w": (8, 4, 1, 1), "bias": (8,), "slopes": (8, 1, 1)}


@pytest.mark.parametrize("other", ["Neg(b)", "Concat<axis=1>(whole, b, y)"])
def test_a_split_conv_is_two(other):
    result = applied("split_conv", SPLIT % (1, other), SPLIT_WEIGHTS)
    assert sorted(weight_shapes(result)) == [(3, 4), (5, 4)]
    assert "Split" not in result.op_types


@pytest.mark.parametrize(("axis", "other"), [(2, "Neg(b)"), (1, "Neg(whole)"), (1, "Neg(c)")])
def test_a_split_of_rows_or_of_what_is_needed_whole_stays(axis, other):
    assert not applied("split_conv", SPLIT % (axis, other), SPLIT_WEIGHTS).fired("split_conv")
