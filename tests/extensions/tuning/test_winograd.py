import pytest

from .applying import applied

CONV = "g (float[N,%d,%s] x) => (y) { y = Conv<%s>(x, w, b) }"


def convolved(channels, size, attributes, kernel=(3, 3), groups=1, **flags):
    weights = {"w": (channels + 8, channels // groups, *kernel), "b": (channels + 8,)}
    return applied("use_winograd", CONV % (channels, size, attributes), weights, **flags)


@pytest.mark.parametrize(
    ("channels", "size", "pads", "places"),
    [
        (128, "20,20", [1, 1, 1, 1], 36),
        (128, "23,22", [0, 2, 2, 1], 36),
        (128, "22,22", [0, 0, 0, 0], 36),
        (208, "14,15", [1, 1, 1, 1], 25),
        (352, "7,7", [1, 1, 1, 1], 16),
    ],
)
def test_a_wide_conv_is_a_matmul_for_each_place_in_a_window(channels, size, pads, places):
    result = convolved(channels, size, f"pads={pads}", sizes=(0, 2), tolerance=5e-5)
    assert "Conv" not in result.op_types
    assert result.op_types.count("MatMul") == places + 2


def test_an_old_opset_has_the_ops():
    assert convolved(128, "20,20", "pads=[1,1,1,1]", source_opset=9).fired("use_winograd")


@pytest.mark.parametrize(
    "arguments",
    [
        (128, "48,48", "strides=[2,2]"),
        (128, "28,28", "dilations=[2,2]"),
        (128, "28,28", "group=1", (3, 1)),
        (128, "28,28", "group=2", (3, 3), 2),
        (64, "8,8", "group=1"),
        (16, "128,128", "group=1"),
        (64, "H,W", "pads=[1,1,1,1]"),
    ],
)
def test_other_convs_stay(arguments):
    assert convolved(*arguments).op_types == ["Conv"]
