import numpy as np
import pytest

from tests.support import compiled_and_compared

rng = np.random.default_rng(0)
SIZES = {"full": (8, 8, 3, 3), "point": (8, 8, 1, 1), "row": (8, 8, 1, 3), "column": (8, 8, 3, 1)}
SIZES |= {"depthwise": (8, 1, 3, 3), "halves": (8, 4, 3, 3), "quarters": (8, 2, 1, 1), "bias": (8,), "gain": (8,)}
WEIGHTS = {name: rng.uniform(0.1, 1, sizes).astype(np.float32) for name, sizes in SIZES.items()}
FULL = "Conv<pads=[1,1,1,1]>(x, full, bias)"
NORM = "BatchNormalization(x, gain, bias, bias, gain)"


def summed(*branches, x="n,8,6,6", more=""):
    lines = [f"b{at} = {branch}" for at, branch in enumerate(branches)] + ["s0 = Identity(b0)"]
    lines += [f"s{at} = Add(s{at - 1}, b{at})" for at in range(1, len(branches))]
    body = "\n".join([*lines, more or f"y = Identity(s{len(branches) - 1})"])
    weights = {name: value for name, value in WEIGHTS.items() if name in body}
    return compiled_and_compared(f"g (float[{x}] x) => (y) {{ {body} }}", weights=weights).op_types


@pytest.mark.parametrize(
    "branches",
    [
        (NORM, "Identity(x)", "Conv(x, point)", FULL),
        ("Conv<pads=[0,1,0,1]>(x, row)", "Conv<pads=[1,0,1,0]>(x, column)", FULL),
        (NORM, "Conv<group=8, pads=[2,2,2,2], dilations=[2,2]>(x, depthwise)"),
        ("Conv<group=2, pads=[1,1,1,1]>(x, halves)", "Conv<group=4>(x, quarters)", NORM),
        ("Conv<pads=[1,1,1,1], strides=[2,2]>(x, full)", "Conv<strides=[2,2]>(x, point, bias)"),
        ('Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, full)', "Conv<strides=[2,2]>(x, point)"),
        ('Conv<auto_pad="SAME_LOWER", strides=[2,2]>(x, full)', "Conv<strides=[2,2]>(x, point)"),
        ("Conv<pads=[2,0,0,2]>(x, full)", "Identity(x)"),
    ],
)
def test_summed_branches_are_one_conv(branches):
    assert summed(*branches) == ["Conv"]


def test_open_sizes_and_other_terms_are_kept():
    assert sorted(summed(FULL, "Tanh(x)", NORM, x="n,8,h,w")) == ["Add", "Conv", "Tanh"]


@pytest.mark.parametrize(
    "branches",
    [
        ("Conv<pads=[0,1,0,1]>(x, row)", "Conv<pads=[1,0,1,0]>(x, column)"),
        ("Conv<group=8, pads=[1,1,1,1]>(x, depthwise)", "Conv(x, point)"),
        (FULL, "Conv<group=8, pads=[2,2,2,2], dilations=[2,2]>(x, depthwise)"),
        ("Conv<strides=[2,2]>(x, full)", "Conv<strides=[3,3]>(x, point)"),
    ],
)
def test_branches_stay_apart_unless_one_reads_all_that_the_other_does(branches):
    assert summed(*branches) == ["Conv", "Conv", "Add"]


def test_a_branch_that_is_read_elsewhere_stays():
    assert summed(FULL, "Conv(x, point)", more="y = Mul(s1, b1)").count("Conv") == 2
