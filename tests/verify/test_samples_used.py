"""The generated inputs suit the model, and the user's own are taken or refused clearly."""

import re

import numpy as np
import onnx
import pytest

import mo
from tests.support import parse


def inputs_tried(text, opset=17, weights=None, **flags):
    found = mo.convert_model(parse(text, opset, weights), **flags).verification
    assert found.status == "verified", found
    return [re.sub(r", (floats|values|zeros,) .*", "", label) for label in found.inputs]


def test_two_sizes_differ_in_every_dim_and_dims_of_one_name_are_equal():
    tried = inputs_tried("g (float[N,S] a, float[N,S] b) => (y) { y = Add(a, b) }")
    assert tried[:3] == ["a[2,7], b[2,7]", "a[1,12], b[1,12]", "a[1,1], b[1,1]"]


def test_sizes_are_tried_until_the_strides_allow_them():
    model = """g (float[1,1,H,W] x) => (y) <float[4] s = {1,1,32,32}> {
        small = MaxPool<kernel_shape=[32,32], strides=[32,32]>(x)
        large = Resize(small, , s)
        y = Concat<axis=1>(x, large)
    }"""
    assert inputs_tried(model)[:2] == ["x[1,1,64,96]", "x[1,1,96,64]"]


def test_sizes_stay_within_the_ranges_given():
    tried = inputs_tried("g (float[N,S] x) => (y) { y = Abs(x) }", input="x[3..4,100..200]")
    assert {label.partition(", ")[0] for label in tried} == {"x[4,107]", "x[3,112]", "x[3,100]", "x[4,200]"}


def test_ids_reach_the_whole_table_and_stay_inside_it():
    model = "g (int32[4,50] ids) => (y) { wide = Cast<to=7>(ids) y = Gather(table, wide) }"

    @mo.rule("Gather")
    def forget_the_last_row(op, build):
        return None if op.inputs[1].made_by("Min") else build.Gather(op.inputs[0], build.Min(op.inputs[1], 38))

    assert inputs_tried(model, weights={"table": (40, 2)})
    with pytest.raises(mo.MismatchError):
        inputs_tried(model, weights={"table": (40, 2)}, extensions=[forget_the_last_row])


@pytest.mark.parametrize(
    "model",
    [
        "g (string[N] x) => (y) { y = Concat<axis=0>(x, x) }",
        "g (seq(float[2,3]) x) => (y, seq(float[2,3]) z) { y = ConcatFromSequence<axis=0>(x) z = SequenceErase(x) }",
        "g (optional(float[2]) x) => (y) { y = OptionalHasElement(x) }",
        "g (bfloat16[N,2] x) => (bfloat16[2,N] y) { y = Transpose(x) }",
        "g (float[] x) => (y) { y = GlobalAveragePool(x) }",
        "g (int64[N] a, int64[N] b) => (y) { y = Div(a, b) }",
        "g (int64[2] shape) => (y) { zeros = ConstantOfShape(shape) y = Size(zeros) }",
        "g (float[7,11] x, int64[3] shape) => (y) { y = Reshape(x, shape) }",
        "g (float[2] x, int64[3] axes) => (y) { y = Unsqueeze(x, axes) }",
        "g (float[0,3] x) => (y) { y = Abs(x) }",
        "g () => (y) { y = Constant<value_float=1.0>() }",
    ],
)
def test_unusual_inputs_are_made_up(model):
    assert inputs_tried(model, 18)


def test_weights_in_other_files_reach_an_instrumented_model(tmp_path):
    model = parse("g (float[2,40] x) => (y) { z = MatMul(x, w) y = Softmax(z) }", weights={"w": (40, 50)})
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    assert mo.convert_model(tmp_path / "m.onnx").verification.status == "verified"


PARTICULAR = "g (float[N] x) => (y) <int64[2] s = {-1, 977}> { r = Reshape(x, s) y = Abs(r) }"


def test_the_users_inputs_serve_where_made_up_ones_do_not(tmp_path):
    found = mo.convert_model(parse(PARTICULAR)).verification
    assert (found.status, "--verify_inputs" in found.notes[0]) == ("not verified", True)
    np.savez(tmp_path / "f.npz", x=np.arange(977.0))
    assert inputs_tried(PARTICULAR, verify_inputs=tmp_path / "f.npz") == [f"x[977], from {tmp_path / 'f.npz'}"]


def test_the_users_inputs_add_to_the_generated_ones():
    model = "g (float[N,T] x, int64[N,T] mask) => (y) { on = Cast<to=9>(mask) s = Where(on, x, low) y = Softmax(s) }"
    unpadded = {"x": np.linspace(-1, 1, 9, dtype="f")[None], "mask": np.ones((1, 9), np.int64)}
    flags = {"weights": {"low": np.array(-1e4, "f")}, "verify_inputs": unpadded}
    drop_mask = mo.rule("Where", name="drop_mask")(lambda op, build: op.inputs[1])
    tried = inputs_tried(model, **flags)
    assert tried[0].startswith("x[1,9], mask[1,9], from")
    assert "x[2,7], mask[2,7]" in tried
    with pytest.raises(mo.MismatchError, match="drop_mask"):
        inputs_tried(model, extensions=drop_mask, **flags)
    assert inputs_tried(model, no_generated_inputs=True, **flags) == tried[:1]
    with pytest.raises(mo.UsageError, match="Add --verify_inputs"):
        inputs_tried(model, no_generated_inputs=True)


def test_a_range_of_batches_is_tried_although_the_users_samples_come_singly():
    @mo.rule("Softmax")
    def mix_samples(op, build):
        return build.Div(build.Exp(op.inputs[0]), build.ReduceSum(build.Exp(op.inputs[0])))

    sample = np.linspace(-1, 1, 8, dtype="f")[None]
    with pytest.raises(mo.MismatchError):
        inputs_tried(
            "g (float[1,8] x) => (y) { y = Softmax(x) }", batch="1..8", verify_inputs=sample, extensions=mix_samples
        )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": np.ones(977)}, "Did you mean 'x'"),
        ({}, "no array for the input 'x'"),
        ({"x": np.ones((977, 1))}, r"takes a float\[N\]"),
        ({"x": np.ones(5)}, "the source does not accept"),
        ({"x": np.array([{}])}, "plain arrays"),
        (None, "cannot read"),
    ],
)
def test_wrong_inputs_from_the_user_are_a_usage_error(tmp_path, arrays, message):
    if arrays is not None:
        np.savez(tmp_path / "f.npz", **arrays)
    with pytest.raises(mo.UsageError, match=message):
        mo.convert_model(parse(PARTICULAR), verify_inputs=tmp_path / "f.npz")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("g (float[2147483647,1] x) => (y) { y = Neg(x) }", "an input would have over"),
        ("g () => (y) <int64[2] size = {60000,60000}> { y = ConstantOfShape(size) }", "'y' would have over"),
        ("g (float[2] x) => (bfloat16[2] y) { y = Neg(x) }", "cannot run the source"),
    ],
)
def test_a_source_that_cannot_be_tried_is_not_verified(text, reason):
    found = mo.convert_model(parse(text)).verification
    assert found.status == "not verified"
    assert reason in found.detail


def test_an_output_of_a_narrow_type_that_folds_to_a_constant():
    assert inputs_tried("g () => (bfloat16[2] y) <float[2] c = {1,2}> { y = Cast<to=16>(c) }") == ["no inputs"]


def test_a_mask_may_have_to_cover_a_cache_and_new_tokens():
    model = """g (float[1,S] new, float[1,T] mask, float[1,P] past) => (y) {
        both = Concat<axis=1>(past, new)
        y = Mul(both, mask)
    }"""
    assert inputs_tried(model)[0] == "new[1,7], mask[1,17], past[1,10]"


def test_the_layers_of_a_cache_may_need_one_length_under_several_names():
    model = """g (float[1,S] new, float[1,T] mask, float[1,1,P] keys, float[1,1,Q] values) => (y, z)
        <int64[1] front = {0}> {
        wide = Unsqueeze(new, front)
        k = Concat<axis=2>(keys, wide)
        v = Concat<axis=2>(values, wide)
        y = Mul(k, mask)
        z = Mul(v, mask)
    }"""
    assert inputs_tried(model)[0] == "new[1,7], mask[1,14], keys[1,1,7], values[1,1,7]"


def test_sizes_that_make_attention_huge_are_tried_last():
    model = """g (float[1,1,H,W] x) => (y) <int64[2] s = {-1,1}, float[4] up = {1,1,8,8}> {
        small = MaxPool<kernel_shape=[8,8], strides=[8,8]>(x)
        large = Resize(small, , up)
        both = Concat<axis=1>(x, large)
        column = Reshape(both, s)
        row = Transpose(column)
        scores = MatMul(column, row)
        y = ReduceMax(scores)
    }"""
    assert inputs_tried(model)[0] == "x[1,1,16,24]"


def test_a_loop_is_verified_at_sizes_that_the_user_sets():
    model = """g (float[N] x) => (float[N] y) <int64 trips = {2}, bool yes = {1}> {
        y = Loop(trips, yes, x) <body = b (int64 trip, bool on, float[N] state) => (bool more, float[N] next) {
            more = Identity(on)
            next = Add(state, state)
        }>
    }"""
    assert inputs_tried(model, input="x[3]")[0] == "x[3]"
