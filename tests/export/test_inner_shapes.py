"""The `value_info` of a result, and the names of its outputs' dims."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support import compiled, compiled_and_compared


def shapes(infos):
    return {x.name: [dim.dim_param or dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in infos}


def test_inner_tensors_have_their_sizes_names_and_formulas():
    model = """g (float[batch,3,height,8] x) => (y) {
        a = Conv<strides=[2,2]>(x, w)
        b = Concat<axis=0>(a, a)
        c = NonZero(b)
        y = Neg(c)
    }"""
    graph = compiled_and_compared(model, weights={"w": (4, 3, 1, 1)}).proto.graph
    assert shapes(graph.value_info) == {
        "a": ["batch", 4, "(height+1)//2", 4],
        "b": ["2*batch", 4, "(height+1)//2", 4],
        "c": [4, "dim"],
    }
    assert [info.type.tensor_type.elem_type for info in graph.value_info] == [1, 1, 7]


def test_they_follow_the_flags_and_not_the_sources_declarations():
    model = "g (float[1,4] x) => (y) <float[9,9] a> { a = Sin(x)  y = Cos(a) }"
    assert shapes(compiled(model, input_shape="[3,4]").proto.graph.value_info) == {"a": [3, 4]}
    assert not compiled(model, disable="declare_inner_shapes").proto.graph.value_info


def test_dims_that_only_share_a_name_do_not_share_a_buffer():
    model = """g (float[n,4] x, float[n,4] z) => (y) {
        a = Sin(x)  b = Cos(a)  c = ReduceSum(b)
        d = Add(z, c)  e = Tanh(d)  f = Exp(e)  y = ReduceMax(f)
    }"""
    result = compiled(model)
    found = shapes(result.proto.graph.value_info)
    assert (found["b"], found["e"]) == (["n", 4], ["n_1", 4])
    feed = {"x": np.ones((2, 4), np.float32), "z": np.ones((7, 4), np.float32)}
    session = onnxruntime.InferenceSession(result.proto.SerializeToString())
    np.testing.assert_allclose(session.run(None, feed)[0], np.exp(np.tanh(1 + 8 * np.cos(np.sin(1)))), rtol=1e-5)


def test_onnx_runtime_is_not_led_to_its_slower_skip_layer_normalization(tmp_path):
    model = """g (float[n,t,8] x) => (y) {
        a = Sin(x)  b = MatMul(a, w)  c = Add(a, b)  y = LayerNormalization(c, s, z)
    }"""
    proto = compiled(model, weights={"w": (8, 8), "s": (8,), "z": (8,)}).proto
    assert shapes(proto.graph.value_info) == {"a": ["n", "t", 8], "b": ["(n)", "(t)", 8], "c": ["n", "t", 8]}
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    onnxruntime.InferenceSession(proto.SerializeToString(), options)
    assert "SkipLayerNormalization" not in [node.op_type for node in onnx.load(tmp_path / "loaded.onnx").graph.node]


def test_sizes_that_onnx_infers_otherwise_are_not_declared():
    pool = "MaxPool<kernel_shape=[2], strides=[2], pads=[1,1], ceil_mode=1>"
    model = f"g (float[1,1,SIZE] x) => (y) {{ a = {pool}(x)  b = Sin(a)  y = ReduceSum(b) }}"
    assert shapes(compiled_and_compared(model.replace("SIZE", "6")).proto.graph.value_info)["b"] == [1, 1, 4]
    onnx.checker.check_model(compiled_and_compared(model.replace("SIZE", "5")).proto, full_check=True)


@pytest.mark.parametrize(
    ("declared", "body", "expected"),
    [
        ("unk__996,unk__997", "y = Sin(x)", ["batch", "time"]),
        ("N,frames", "y = Sin(x)", ["batch", "frames"]),
        ("unk__996,unk__997", "y = Concat<axis=0>(x, x)", ["unk__996", "time"]),
    ],
)
def test_an_output_takes_the_inputs_name_for_its_batch(declared, body, expected):
    model = f"g (float[batch,time] x) => (float[{declared}] y) {{ {body} }}"
    assert shapes(compiled(model).proto.graph.output) == {"y": expected}


@pytest.mark.parametrize(("other", "expected"), [("batch", "batch"), ("rows", "unk__996")])
def test_the_batches_of_two_inputs_give_an_output_their_name_if_they_share_it(other, expected):
    model = f"g (float[batch,3] x, float[{other},3] z) => (float[unk__996,3] y) {{ y = Add(x, z) }}"
    assert shapes(compiled(model).proto.graph.output) == {"y": [expected, 3]}


def test_a_pooled_output_keeps_the_name_of_its_batch():
    model = "g (float[batch,n,3] x, float[batch,n,3] z) => (float[batch,n,3] y) { y = Add(x, z) }"
    assert shapes(compiled(model, output="y[:,mean]").proto.graph.output) == {"y": ["batch", 3]}
