import numpy as np
import onnx
import pytest
from onnx import TensorProto

from tests.deploying import verified
from tests.support import nodes, parse, run

WEIGHTS = {"w": np.random.default_rng(0).normal(0, 0.2, (32, 32))}
X = np.random.default_rng(1).normal(size=(3, 32))


def converted(text, x=X, **flags):
    """The type of each op's result, by op type. The interface and, nearly, the numbers are the source's."""
    source = parse(text, 17, WEIGHTS)
    proto = verified(text, 17, WEIGHTS, **{"precision": "fp16"} | flags)
    (got,), (wanted,) = run(proto, {"x": x}), run(source, {"x": x})
    assert got.dtype == wanted.dtype
    np.testing.assert_allclose(got, wanted, atol=1e-2 * np.abs(wanted).max())
    graph = onnx.shape_inference.infer_shapes(proto, strict_mode=True).graph
    infos = [*graph.value_info, *graph.output]
    types = {info.name: info.type.tensor_type.elem_type for info in infos}
    return {node.op_type: types.get(node.output[0]) for node in nodes(graph)}


def test_a_float64_model_computes_in_fp16_and_keeps_its_interface():
    types = converted("g (double[n,32] x) => (y) { a = Neg(x)  b = Sigmoid(a)  c = MatMul(b, w)  y = Tanh(c) }")
    assert {types[kind] for kind in ("Sigmoid", "MatMul", "Tanh")} == {TensorProto.FLOAT16}


def test_float64_weights_behind_a_float32_input_are_converted():
    text = "g (float[n,32] x) => (y) { a = Cast<to=11>(x)  b = MatMul(a, w)  y = Tanh(b) }"
    assert converted(text, np.float32(X))["MatMul"] == TensorProto.FLOAT16


def test_a_branch_is_converted_and_keeps_the_type_of_its_result():
    text = """g (double[n,32] x) => (y) <double zero = {0}> {
        a = MatMul(x, w)  top = ReduceMax<keepdims=0>(x)  is_up = Greater(top, zero)
        y = If(is_up) <then_branch = t () => (double[n,32] u) { u = Tanh(a) },
                       else_branch = e () => (double[n,32] v) { v = Sin(a) }>
    }"""
    types = converted(text)
    assert (types["MatMul"], types["If"]) == (TensorProto.FLOAT16, TensorProto.DOUBLE)


def test_arithmetic_that_was_cast_up_on_purpose_stays():
    text = "g (float[n,32] x) => (y) { a = Cast<to=11>(x)  b = Tanh(a)  y = Cast<to=1>(b) }"
    assert converted(text, np.float32(X))["Tanh"] == TensorProto.DOUBLE


def test_arithmetic_that_becomes_an_integer_stays():
    text = "g (double[n,32] x) => (y) <double k = {1000.1}> { a = Mul(x, k)  y = Cast<to=7>(a) }"
    assert converted(text)["Mul"] == TensorProto.DOUBLE


def test_a_large_offset_is_taken_off_in_float64(tmp_path):
    text = """g (double[n,32] x) => (y) <double epoch = {1700000000}> {
        a = Sub(x, epoch)  b = Tanh(a)  y = MatMul(b, w)
    }"""
    np.savez(tmp_path / "x.npz", x=X + 1.7e9)
    types = converted(text, X + 1.7e9, verify_inputs=tmp_path / "x.npz")
    assert (types["Sub"], types["MatMul"]) == (TensorProto.DOUBLE, TensorProto.FLOAT16)


@pytest.mark.parametrize("flags", [{"keep_precision": "MatMul"}, {"precision": None}])
def test_float64_stays_on_request_and_by_default(flags):
    assert (
        converted("g (double[n,32] x) => (y) { a = MatMul(x, w)  y = Tanh(a) }", **flags)["MatMul"]
        == TensorProto.DOUBLE
    )
