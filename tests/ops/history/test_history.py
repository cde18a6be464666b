"""Each old form of an op: it stays one node at its own opset, and means the same at later ones."""

import numpy as np
import onnx
import pytest

from mo.ops.history.spelling import spell
from tests.support import compiled, compiled_and_compared

WEIGHTS = {
    "mixed": np.array([1, 1, 0.6, 1.7], np.float32),
    "down": np.array([1, 1, 0.6, 0.4], np.float32),
    "up": np.array([1, 1, 1.5, 2.5], np.float32),
    "none": np.array([], np.float32),
    "two": (2,),
    "each": (4, 5, 7),
}
TF = 'coordinate_transformation_mode="tf_half_pixel_for_nn"'
OLD_FORMS = [
    (7, "Upsample<scales=[1.0,1.0,2.0,1.5]>(x)"),
    (7, "BatchNormalization<spatial=0>(x, each, each, each, each)"),
    (9, 'Upsample<mode="linear">(x, up)'),
    (9, "Slice<starts=[1],ends=[-1],axes=[2]>(x)"),
    (10, "Resize(x, mixed)"),
    (10, "Resize(x, down)"),
    (10, 'Resize<mode="linear">(x, mixed)'),
    (10, "Clip<min=-0.5>(x)"),
    (10, "Pad<pads=[0,0,1,2,0,0,0,1],value=3.0>(x)"),
    (11, "Softmax(x)"),
    (11, "Hardmax<axis=2>(x)"),
    (11, "ReduceSum<axes=[-1]>(x)"),
    (11, f"Resize<{TF}>(x, none, mixed)"),
    (11, f'Resize<{TF},nearest_mode="floor">(x, none, mixed)'),
    (11, f'Resize<{TF},nearest_mode="floor">(x, none, up)'),
    (12, "Unsqueeze<axes=[-1]>(x)"),
    (18, "GroupNormalization<num_groups=2>(x, two, two)"),
]


@pytest.mark.parametrize(("source_opset", "call"), OLD_FORMS)
def test_old_form(source_opset, call):
    model = f"g (float[n,4,5,7] x) => (y) {{ y = {call} }}"
    assert compiled_and_compared(model, source_opset, WEIGHTS).op_types == [call.split("(")[0].split("<")[0]]
    for opset in (11, 13, 19, 23):
        result = compiled_and_compared(model, source_opset, WEIGHTS, opset=opset)
        onnx.checker.check_model(result.proto, full_check=True)


def test_resize_10_with_scales_given_at_run_time():
    model = "g (float[1,1,5,7] x, float[4] s) => (y) { y = Resize(x, s) }"
    x = np.arange(35, dtype=np.float32).reshape(1, 1, 5, 7)
    feeds = [{"x": x, "s": WEIGHTS[name]} for name in ("mixed", "up", "down")]
    assert compiled_and_compared(model, 10, feeds=feeds).op_types == ["Resize"]
    compiled_and_compared(model, 10, feeds=feeds, opset=13)


@pytest.mark.parametrize(("opset", "kept"), [(None, True), (13, False), (19, False), (21, True)])
def test_group_normalization_18_with_scale_given_at_run_time(opset, kept):
    model = "g (float[n,6,5] x, float[2] s, float[2] b) => (y) { y = GroupNormalization<num_groups=2>(x, s, b) }"
    result = compiled_and_compared(model, 18, opset=opset)
    assert ("GroupNormalization" in result.op_types) is kept
    assert len(result.op_types) <= 3


def test_inference_goes_past_a_form_with_no_counterpart():
    result = compiled("g (float[1,4,5,7] x) => (y) { r = Resize(x, mixed) y = Shape(r) }", 10, WEIGHTS)
    assert result.op_types == []


def test_mask_of_an_old_dropout_stays_as_it_ran():
    compiled_and_compared("g (float[n] x) => (y, m) { y, m = Dropout(x) }", 11)


def test_axes_that_inference_knows_become_an_attribute():
    model = "g (float[n,3,4] x, float[2] like) => (y) { a = Shape(like) y = ReduceMean(x, a) }"
    assert compiled_and_compared(model, 18, opset=13).op_types == ["ReduceMean"]


@pytest.mark.parametrize(
    ("call", "attribute", "expected"),
    [("Concat<axis=-1>(x, x)", "axis", 2), ("Unsqueeze(x, a)", "axes", (3,)), ("ReduceMax(x, a)", "axes", (2,))],
)
def test_axes_count_from_the_front_below_opset_11(call, attribute, expected):
    (op,) = compiled(f"g (float[n,3,4] x) => (y) <int64[1] a = {{-1}}> {{ y = {call} }}", 18).graph.ops
    assert spell(op, 10).attrs[attribute] == expected


def test_gemm_gains_a_bias_below_opset_11():
    (op,) = compiled("g (float[n,3] x, float[4,3] w) => (y) { y = Gemm<transB=1>(x, w) }").graph.ops
    assert spell(op, 9).inputs[2].uniform_value == 0
    assert len(spell(op, 11).inputs) == 2
