import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx.reference import ReferenceEvaluator

from tests.support import assert_same, compiled, compiled_and_compared, random_feed, run

LAYER_NORM = "g (float[n,3,8] x) => (y) { y = LayerNormalization(x, s, b) }"
AFFINE = {"s": (8,), "b": (8,)}


def unary(call, x="float[n,6]"):
    return f"g ({x} x) => (y) {{ y = {call} }}"


def fused_by_onnx_runtime(model, folder):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "fused.onnx")
    ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return [node.op_type for node in onnx.load(folder / "fused.onnx").graph.node]


@pytest.mark.parametrize("opset", [11, 13, 16])
@pytest.mark.parametrize(
    ("model", "count", "fused"),
    [
        (LAYER_NORM, 9, "LayerNormalization"),
        (LAYER_NORM.replace("(x, s, b)", "<axis=2>(x, s, b)"), 9, "LayerNormalization"),
        (unary("RMSNormalization(x, s)", "float[n,8]"), 6, "SimplifiedLayerNormalization"),
        (unary("Gelu(x)"), 5, "Gelu"),
        (unary('Gelu<approximate="tanh">(x)'), 8, "FastGelu"),
        (unary("Swish(x)"), 2, "QuickGelu"),
    ],
)
def test_onnx_runtime_fuses_what_is_written_out(model, count, fused, opset, tmp_path):
    followed = model.replace("(y) {", "(z) { z = Sin(y)")  # ONNX Runtime does not fuse all that ends in an output
    result = compiled_and_compared(followed, 24, AFFINE, opset=opset)
    assert len(result.op_types) == count + 1
    assert fused_by_onnx_runtime(result.proto, tmp_path) == [fused, "Sin"]


@pytest.mark.parametrize(
    ("model", "opset", "expected"),
    [
        (unary("HardSwish(x)"), 13, "HardSigmoid Mul"),
        (unary("HardSwish(x)"), 14, "HardSwish"),
        (unary("Mish(x)"), 17, "Softplus Tanh Mul"),
        (unary("Swish<alpha=1.7>(x)"), 23, "Mul Sigmoid Mul"),
        (unary("Swish(x)"), 25, "Sigmoid Mul"),
        (unary("Softmax<axis=0>(x)"), 12, "Transpose Softmax Transpose"),
        (unary("Softmax<axis=1>(x)", "float[n,6,1]"), 12, "Softmax"),
        (unary("Shape<start=-2>(x)", "float[2,n,m]"), 14, "Shape Slice"),
        (unary("GreaterOrEqual(x, s)", "float[n,8]"), 11, "Greater Equal Or"),
        (unary("Celu(x)"), 11, "Elu"),
        (unary("ArgMax<axis=1,select_last_index=1>(x)", "int32[n,6]"), 11, "Slice ArgMax Sub"),
        (unary("Trilu<upper=0>(x)", "float[n,4,5]"), 13, "Where"),
    ],
)
def test_fewest_ops(model, opset, expected):
    assert compiled_and_compared(model, 24, AFFINE, opset=opset).op_types == expected.split()


def test_comparison_with_nan_is_false():
    feed = {"x": np.array([[np.nan] * 8], np.float32)}
    compiled_and_compared(unary("LessOrEqual(x, s)", "float[n,8]"), 16, AFFINE, feeds=[feed], opset=11)


def test_half_precision_statistics_do_not_overflow():
    weights = {name: np.full(8, 1.5, np.float16) for name in "sb"}
    feed = {"x": np.linspace(-9000, 9000, 24).astype(np.float16).reshape(1, 3, 8)}
    result = compiled_and_compared(LAYER_NORM.replace("float", "float16"), 17, weights, feeds=[feed], opset=13)
    assert result.op_types.count("Cast") == 2


@pytest.mark.parametrize(
    ("x", "count"), [("float[n,6,4,5]", 5), ("float[2,6,h,w]", 6), ("float[n,6,h,w]", 7), ("double[n,6,4]", 13)]
)
def test_group_normalization(x, count):
    kind = np.float64 if "double" in x else np.float32
    weights = {"s": np.arange(1, 7, dtype=kind), "b": np.arange(6, dtype=kind)}
    result = compiled_and_compared(
        unary("GroupNormalization<num_groups=2>(x, s, b)", x), 21, weights, opset=18, max_rank=5
    )
    assert len(result.op_types) <= count and "GroupNormalization" not in result.op_types
    empty = random_feed(result.source, {"n": 0, "h": 3, "w": 2})
    assert run(result.proto, empty)[0].shape == empty["x"].shape


@pytest.mark.parametrize(
    ("model", "source_opset"),
    [
        (unary('SpaceToDepth<blocksize=2,mode="CRD">(x)', "float[n,3,4,6]"), 28),
        (unary('SpaceToDepth<blocksize=2,mode="CRD">(x)', "float[2,n,4,6]"), 28),
        (unary("Gemm<transA=1,alpha=0.5,beta=2.0>(x, w, s)", "float[n,4,3]"), 29),
        (unary("Gemm(x, w)", "float[4]"), 29),
    ],
)
def test_forms_that_only_the_reference_evaluator_runs(model, source_opset):
    result = compiled(model, source_opset, {"w": (4, 8), "s": (8,)}, opset=17)
    feed = random_feed(result.source, 5)
    assert_same(run(result.proto, feed), ReferenceEvaluator(result.source).run(None, feed))


@pytest.mark.parametrize("tokens", ["3", "n"])
def test_a_function_body_with_a_scan_and_a_branch(tokens):
    model = f"""g (float[2,{tokens},8] x) => (y, state) {{
        y, state = LinearAttention<q_num_heads=2, kv_num_heads=2, update_rule="linear">(x, x, x) }}"""
    result = compiled(model, 27, opset=23)
    assert ("If" if tokens == "n" else "Scan") in result.op_types
    feed = random_feed(result.source, 5)
    assert_same(run(result.proto, feed), ReferenceEvaluator(result.source).run(None, feed))


def test_pad_with_axes_and_amounts_given_at_run_time():
    model = "g (float[n,3,4] x, int64[4] p) => (y) <int64[2] a = {-1,0}> { y = Pad(x, p, , a) }"
    feed = {"x": np.ones((2, 3, 4), np.float32), "p": np.array([1, 2, 3, 0])}
    compiled_and_compared(model, 18, feeds=[feed], opset=13)


def test_resize_with_axes_keeps_the_other_sizes():
    model = "g (float[n,3,4,5] x) => (y) <int64[2] s = {7,9}> { y = Resize<axes=[3,2]>(x, , , s) }"
    compiled_and_compared(model, 18, opset=11)


def test_split_into_uneven_parts_of_a_dynamic_axis():
    compiled_and_compared(
        "g (float[n] x) => (a, b, c) { a, b, c = Split<num_outputs=3>(x) }", 18, sizes=(8, 9), opset=13
    )


@pytest.mark.parametrize("attributes", ["", "<is_causal=1>", "<softcap=2.0>"])
@pytest.mark.parametrize("mask", ["", ", m"])
def test_attention_with_dynamic_dims(attributes, mask):
    model = f"""g (float[n,4,t,8] q, float[n,2,t,8] k, float[n,2,t,8] v, bool[t,t] m) => (y) {{
        y = Attention{attributes}(q, k, v{mask})
    }}"""
    result = compiled_and_compared(model, 23, opset=13, trust_dim_names=True)
    assert result.op_types.count("MatMul") == 2


def test_attention_whose_mask_may_be_short_takes_the_function_body():
    model = "g (float[n,2,t,8] q, float[n,2,t,8] k, float[t,t] m) => (y) { y = Attention(q, k, k, m) }"
    assert "Attention" not in compiled_and_compared(model, 23, opset=17).op_types


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding_with_dynamic_dims(interleaved):
    model = f"""g (float[n,t,16] x, int64[n,t] p) => (y) {{
        y = RotaryEmbedding<num_heads=2,rotary_embedding_dim=4,interleaved={interleaved}>(x, c, s, p)
    }}"""
    compiled_and_compared(model, 23, {"c": (9, 2), "s": (9, 2)}, opset=13)


@pytest.mark.parametrize(("dilations", "stays"), [("2,2", False), ("1,1", True)])
def test_dilated_average_pool_before_opset_19(dilations, stays):
    model = unary(f"AveragePool<kernel_shape=[2,3], dilations=[{dilations}], pads=[1,0,0,1]>(x)", "float[n,2,9,9]")
    assert ("AveragePool" in compiled_and_compared(model, 19, opset=18).op_types) == stays
