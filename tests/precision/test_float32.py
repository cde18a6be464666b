"""--precision fp32."""

import numpy as np
import pytest
from onnx import TensorProto

import mo
from tests.support import compiled, compiled_and_compared, parse

DENSE = "g (TYPE[n,64] x) => (y) { a = MatMul(x, w)  b = Relu(a)  y = MatMul(b, v) }"


def dense(name, dtype):
    rng = np.random.default_rng(0)
    weights = {key: (rng.normal(size=(64, 64)) / 8).astype(dtype) for key in "wv"}
    return parse(DENSE.replace("TYPE", name), weights=weights)


def weight_types(proto):
    return {tensor.data_type for tensor in proto.graph.initializer}


@pytest.mark.parametrize(("name", "dtype"), [("float16", np.float16), ("double", np.float64)])
def test_other_floats_become_float32_between_casts(name, dtype):
    source = dense(name, dtype)
    result = mo.convert_model(source, precision="fp32")
    proto = result.to_proto()
    assert [node.op_type for node in proto.graph.node] == ["Cast", "MatMul", "Relu", "MatMul", "Cast"]
    assert weight_types(proto) == {TensorProto.FLOAT}
    assert proto.graph.output[0].type.tensor_type.elem_type == source.graph.input[0].type.tensor_type.elem_type
    assert result.verification.status == "verified"
    assert "without the flag they are kept" in result.report["warnings"][0]


def test_without_the_flag_the_types_are_kept():
    assert weight_types(compiled(dense("float16", np.float16)).proto) == {TensorProto.FLOAT16}


def test_a_float32_model_is_unchanged():
    result = compiled(dense("float", np.float32), precision="fp32")
    assert result.proto.graph == compiled(result.source).proto.graph
    assert not result.context.warnings


def test_float32_ports_leave_no_cast():
    result = compiled(dense("float16", np.float16), precision="fp32", input="x{f32}", output="y{f32}")
    assert result.op_types == ["MatMul", "Relu", "MatMul"]


def test_keep_precision_is_honoured():
    result = compiled_and_compared(dense("float16", np.float16), precision="fp32", keep_precision="MatMul_1")
    assert weight_types(result.proto) == {TensorProto.FLOAT16, TensorProto.FLOAT}


def test_weights_that_are_stored_narrow_and_filled_tensors_are_widened():
    model = """g (float[n,256] x) => (y) {
        wide = Cast<to=1>(w)  a = MatMul(x, wide)
        s = Shape(a)  ones = ConstantOfShape<value=float16[1] {15360}>(s)  filled = Cast<to=1>(ones)
        y = Concat<axis=1>(a, filled)
    }"""
    result = compiled_and_compared(model, weights={"w": np.eye(256, 2048, dtype=np.float16)}, precision="fp32")
    assert "Cast" not in result.op_types


def test_bodies_are_widened_and_a_loops_state_keeps_its_type():
    model = """g (float16[3] x, int64 n) => (y) <bool go = {1}> {
        a = Sin(x)
        y = Loop(n, go, a) <body = b (int64 i, bool c, float16[3] s) => (bool d, float16[3] t) {
            d = Identity(c)  t = Add(s, a)
        }>
    }"""
    feed = {"x": np.ones(3, np.float16), "n": np.array(3)}
    result = compiled_and_compared(model, feeds=[feed], precision="fp32")
    assert str(result.op("Add").output.dtype) == "float"
    assert str(result.op("Loop").output.dtype) == "float16"


def test_a_widened_model_is_quantized():
    data = np.random.default_rng(1).normal(size=(64, 64)).astype(np.float16)
    result = mo.convert_model(dense("float16", np.float16), precision="fp32", quantize="int8", calibration_data=data)
    assert weight_types(result.to_proto()) & {TensorProto.INT8, TensorProto.UINT8}
    assert result.verification.status == "verified"
