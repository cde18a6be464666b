"""Flags in combination, as people type them."""

import numpy as np
import pytest

import mo
from mo.options import Options
from tests.support import assert_same, parse, run

MODEL = """g (float[N,3,4,5] x) => (y) {
    [first] a = Sin(x)
    [second] b = Neg(a)
    [third] y = Exp(b)
}"""


def test_other_flags_take_the_nodes_that_a_cut_named():
    result = mo.convert_model(
        parse(MODEL),
        input="second",
        output="second:0",
        layout="second(nchw->nhwc),second:0(nchw->nwhc)",
        mean_values="second[1,2,3]",
    )
    assert result.verification.status == "verified"
    fed = np.random.default_rng(0).random((2, 4, 5, 3), np.float32)
    assert_same(run(result.to_proto(), {"a": fed}), [(np.float32([1, 2, 3]) - fed).transpose(0, 2, 1, 3)])


@pytest.mark.parametrize("flags", [{"scale": 2}, {"reverse_input_channels": True}, {"input": "x{u8}"}])
def test_an_input_that_is_an_output_keeps_its_values(flags):
    with pytest.raises(mo.UsageError, match="'x' is both an input and an output"):
        mo.convert_model(parse(MODEL), output="x,y", no_verify=True, **flags)


def test_an_input_that_is_an_output_may_change_its_layout():
    assert mo.convert_model(parse(MODEL), output="x,y", layout="x(nchw->nhwc)").verification.status == "verified"


def test_flags_for_engines_are_not_ignored_in_silence():
    result = mo.convert_model(parse(MODEL), maxShapes="x:8x3x4x5", optimization_level=0, no_verify=True)
    assert [line.split()[0] for line in result.report["warnings"]] == ["--maxShapes", "--optimization_level"]


def test_a_tuple_has_its_shape_and_type_in_either_order():
    assert Options.parse(input=("x", np.uint8)) == Options.parse(input="x{u8}")
    assert Options.parse(input=("x", np.uint8, [2])) == Options.parse(input=("x", [2], np.uint8))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"output_dir": "a.onnx", "model_name": "b"}, "leave out --model_name"),
        ({"input_shape": "x[1,3]"}, "those go in --input"),
        ({"input_shape": "x:1x3"}, "those go in --input"),
        ({"input_shape": {"x": [1, 3]}}, "those go in --input"),
        ({"input": [1, 3]}, r"a tuple \(name, shape, type\)"),
        ({"opset": 17.5}, "a whole number"),
        ({"opset": {"x": np.zeros((9, 9, 9))}}, r"^[^\n]{,200}$"),
    ],
)
def test_mistakes(flags, message):
    with pytest.raises(mo.UsageError, match=message):
        Options.parse(**flags)


@pytest.mark.parametrize("flags", [{"input": "x[4,2,3]"}, {"input_shape": "[?,2,3]"}, {"input": "x[1..8,2,3]"}])
def test_a_new_batch_is_not_merged_into_one_sample(flags):
    source = parse("g (float[1,2,3] x) => (y) <int64[2] s = {1,-1}> { flat = Reshape(x, s) y = Softmax(flat) }")
    result = mo.convert_model(source, **flags)
    assert result.verification.status == "verified"
    fed = np.random.default_rng(0).random((4, 2, 3), np.float32)
    one_by_one = np.concatenate([run(source, {"x": sample[None]})[0] for sample in fed])
    assert_same(run(result.to_proto(), {"x": fed}), [one_by_one])


def test_a_new_batch_that_is_mixed_gets_a_warning():
    source = parse("g (float[1,3] x) => (y) { [mean] m = ReduceMean(x) y = Sub(x, m) }")
    result = mo.convert_model(source, input="x[4,3]")
    assert result.report["warnings"] == [
        "the source had a batch of 1, and with more, ReduceMean 'mean' mixes the samples"
    ]
    fed = np.random.default_rng(0).random((4, 3), np.float32)
    assert_same(run(result.to_proto(), {"x": fed}), [fed - fed.mean()])
