import re

import numpy as np
import pytest

from mo.errors import UsageError
from mo.graph import dims
from tests.deploying import declared, op_types, photo, verified
from tests.support import assert_same, compiled, random_feed, run

OPEN = """g (float[batch,3,height,width] image) => (float[batch,?] y) <int64[1] rest = {-1}> {
    c = Conv(image, w)
    n = Shape<end=1>(c)
    target = Concat<axis=0>(n, rest)
    y = Reshape(c, target)
}"""
W = {"w": (2, 3, 3, 3)}


def test_fixed_shapes_leave_no_shape_op():
    result = verified(OPEN, weights=W, input_shape="2x3x5x6", static_shape=True)
    assert (op_types(result), declared(result.graph.output)) == (["Conv", "Reshape"], {"y": [2, 24]})


def test_a_range_bounds_the_dim_and_keeps_its_name():
    result = compiled(OPEN, weights=W, input="image[1..8,3,?,16]")
    assert dims.bounds(result.graph.inputs[0].port.shape[0]) == (1, 8)
    assert declared(result.proto.graph.input) == {"image": ["batch", 3, "height", 16]}


def test_a_fixed_size_can_be_changed_or_opened():
    model = "g (float[1,3,8,8] x) => (float[1,2,6,6] y) { y = Conv(x, w) }"
    assert declared(verified(model, weights=W, input_shape="[2,3,5,?]").graph.output) == {"y": [2, 2, 3, 0]}


def test_a_hard_coded_batch_is_rebatched_when_the_shape_needs_it():
    assert declared(verified(photo(), input="image[1..8,8,10,3]").graph.output)["scores"] == ["batch", 5]
    assert declared(verified(photo(), input_shape="[3,8,10,3]").graph.output)["scores"] == [3, 5]


@pytest.mark.parametrize(
    "flags",
    [
        {"layout": "image(nhwc->nchw),map(NHWC->NCHW)"},
        {"source_layout": "image(n...c),map(nhwc)", "target_layout": "map(nchw),image(nc...)"},
    ],
)
def test_layouts_of_inputs_and_outputs(flags):
    source, result = photo(), verified(photo(), **flags)
    feed = random_feed(source, 1)
    scores, features = run(source, feed)
    got = run(result, {"image": feed["image"].transpose(0, 3, 1, 2)})
    assert_same(got, [scores, features.transpose(0, 3, 1, 2)])
    assert declared(result.graph.input) == {"image": [1, 3, 8, 10]}


def test_dim_names_move_with_their_axes():
    model = "g (float[n,3,h,w] x) => (float[a,3,b,c] y) { y = Relu(x) }"
    graph = verified(model, layout="x(nchw->nhwc),y(nchw->nhwc)").graph
    assert declared([*graph.input, *graph.output]) == {"x": ["n", "h", "w", 3], "y": ["n", "b", "c", 3]}


def test_an_input_takes_another_type():
    source, pixels = photo(), np.arange(240, dtype=np.uint8).reshape(1, 8, 10, 3)
    result = verified(source, input="image{u8}")
    assert_same(run(result, {"image": pixels}), run(source, {"image": pixels.astype(np.float32)}))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"input_shape": "[1,96,128,3]"}, "looks channels-last; the model's input 'image' is [batch,3,height,width]"),
        ({"input_shape": "[3,96,128]"}, "expected 4 sizes"),
        ({"input_shape": "[1,3,9,9],[2]"}, "a shape for each of the inputs 'image', not 2"),
        ({"input": "image[1,1..4,9,9]"}, "the model's ops need 3"),
        ({"static_shape": True}, "needs fixed sizes"),
        ({"layout": "ncw->nwc"}, "has 3 axes, but 'image' has 4"),
        ({"layout": "nchw->ndhw"}, "axis 'd' that nchw lacks"),
        ({"layout": "imag(nchw)"}, "Did you mean 'image'"),
        ({"target_layout": "nhwc"}, "no source layout"),
    ],
)
def test_wrong_shapes_and_layouts(flags, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        compiled(OPEN, weights=W, **flags)
