import re

import numpy as np
import pytest

from mo.errors import UsageError
from tests.deploying import op_types, photo, verified
from tests.support import assert_same, compiled, compiled_and_compared, run

MEAN, SCALE = np.float32([120, 110, 100]), np.float32([50, 60, 70])


def test_float_rgb_channels_last_becomes_uint8_bgr_channels_first():
    flags = {"mean_values": MEAN, "scale_values": SCALE, "reverse_input_channels": True}
    result = verified(photo(), input="image{u8}", layout="image(nhwc->nchw),map(nhwc->nchw)", **flags)
    bgr = np.random.default_rng(0).integers(0, 256, (1, 3, 8, 10), np.uint8)
    rgb = bgr[:, ::-1].transpose(0, 2, 3, 1)
    assert_same(run(result, {"image": bgr})[0], run(photo(), {"image": (rgb - MEAN) / SCALE})[0])
    assert op_types(result)[:2] == ["Cast", "Conv"]


TWO = "g (float[1,3,4,5] a, float[1,2] b, int64[1] i) => (p, q, r) { p = Sin(a) q = Sin(b) r = Neg(i) }"


@pytest.mark.parametrize(
    ("flags", "a", "b"),
    [
        ({"scale": 4}, lambda x: x / 4, lambda x: x / 4),
        ({"mean_values": "b[1,2]"}, lambda x: x, lambda x: x - np.float32([1, 2])),
        (
            {"mean_values": "a[1]", "scale_values": "a[1,2,4]"},
            lambda x: (x - 1) / np.float32([[[1]], [[2]], [[4]]]),
            None,
        ),
        ({"reverse_input_channels": True}, lambda x: x[:, ::-1], None),
    ],
)
def test_each_input_gets_its_own_treatment(flags, a, b):
    feed = {"a": np.arange(60, dtype=np.float32).reshape(1, 3, 4, 5), "b": np.float32([[1, 2]]), "i": np.int64([3])}
    wanted = [np.sin(a(feed["a"])), np.sin(b(feed["b"]) if b else feed["b"]), np.int64([-3])]
    assert_same(run(verified(TWO, **flags), feed), wanted)


def test_the_layout_settles_which_axis_holds_the_channels():
    model = "g (float[1,3,5,3] x) => (y) { y = Sin(x) }"
    for flags in ({"mean_values": "[1,2,3]"}, {"reverse_input_channels": True}):
        with pytest.raises(UsageError, match="--layout"):
            compiled(model, **flags)
        assert op_types(verified(model, layout="nhwc", **flags))[-1] == "Sin"


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"mean_values": "a[1,2]"}, "expected one value or 3"),
        ({"mean_values": "[1,2,3]"}, "a list for each of the inputs 'a', 'b', 'i', not 1"),
        ({"scale_values": "A[2]"}, "Did you mean 'a'"),
        ({"mean_values": "i[1]"}, "reads as floats"),
        ({"scale_values": "a[1e-60]"}, "cannot hold"),
        ({"output": "q", "reverse_input_channels": True}, "three channels"),
    ],
)
def test_wrong_preprocessing(flags, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        compiled(TWO, **flags)


def reordered(body, order="1,2,0"):
    text = f"""g (float[1,3,5,5] x) => (y) <int64[3] i = {{{order}}}, int64[8] p = {{0,0,1,1,0,0,1,1}}> {{
        g = Gather<axis=1>(x, i) {body} }}"""
    return compiled_and_compared(text, weights={"w": (3, 3, 3, 3), "d": (3, 1, 3, 3), "m": (3, 1, 1), "k": (3, 2)})


@pytest.mark.parametrize(
    "body",
    [
        'a = Sub(g, m) b = Pad<mode="reflect">(a, p) y = Conv(b, w)',
        "a = Conv(g, w) t = Tanh(g) b = Conv(t, w) y = Mul(a, b)",
        "t = Transpose<perm=[0,2,3,1]>(g) y = MatMul(t, k)",
    ],
)
def test_an_order_of_channels_goes_into_the_weights(body):
    assert "Gather" not in reordered(body).op_types


@pytest.mark.parametrize(
    ("body", "order"),
    [
        ("y = Conv(g, w)", "0,0,1"),
        ("y = Conv<group=3>(g, d)", "2,1,0"),
        ("c = Conv<pads=[1,1,1,1]>(g, w) y = Add(c, g)", "2,1,0"),
        ("a = Mul(g, x) y = Conv(a, w)", "2,1,0"),
    ],
)
def test_an_order_that_something_else_sees_stays(body, order):
    assert "Gather" in reordered(body, order).op_types
