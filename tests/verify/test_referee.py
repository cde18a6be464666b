"""Where the models disagree, the source's own rounding may be the cause. That must never excuse a wrong result."""

import numpy as np
import onnx
import pytest

import mo
from mo.measure.instrumentation.float64 import compute_in_float64
from mo.measure.weightless import WeightlessProto
from tests.support import run


def parsed(signature, body, opset=17, **constants):
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
    model = onnx.parser.parse_model(f"{header} g {signature} {{ {body} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items())
    return model


def scaling(op_type, factor):
    @mo.graph_transform()
    def scale(graph, context):
        op = next(op for op in graph.ops if op.type == op_type)
        build = context.builder(op)
        build.replace(op.output, build.Mul(build.copy(op)[0], factor))
        build.finish()

    return scale


def cancelling(offset):
    body = "a = Add(x, offset) y = Sub(a, offset)"
    return parsed("(float[4,64] x) => (float[4,64] y)", body, offset=np.float32(offset))


def pooled_codes():
    """A quarter of the means lie half-way between two levels."""
    body = (
        "q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z) "
        "p = AveragePool<kernel_shape=[2,2], strides=[2,2]>(a) "
        "r = QuantizeLinear(p, s, z) y = DequantizeLinear(r, s, z)"
    )
    return parsed("(float[N,4,12,12] x) => (float[N,4,6,6] y)", body, s=np.float32(0.07), z=np.int8(0))


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("op", ["GlobalAveragePool(x)", "InstanceNormalization(x, scale, bias)"])
def test_ops_without_a_float64_kernel_are_computed_exactly(op, opset):
    scale, bias = np.float32([2, 3]), np.float32([1, -1])
    model = WeightlessProto(
        parsed("(float[1,2,H,W] x) => (float[1,2,?,?] y)", f"y = {op}", opset, scale=scale, bias=bias)
    )
    x = np.random.default_rng(0).uniform(1000, 1001, (1, 2, 300, 200)).astype(np.float32)
    expected = x.mean((2, 3), np.float64, keepdims=True)
    if "Norm" in op:
        deviation = np.sqrt(x.var((2, 3), np.float64, keepdims=True) + 1e-5)
        expected = (x - expected) / deviation * scale[:, None, None] + bias[:, None, None]
    compute_in_float64(model)
    np.testing.assert_allclose(run(model.proto, {"x": x})[0], expected, rtol=1e-7, atol=1e-7)


def test_a_result_that_is_more_accurate_than_the_source_is_verified():
    exact = parsed("(float[4,64] x) => (float[4,64] y)", "y = Identity(x)")
    found = mo.compare(cancelling(16384), exact, verify_inputs=[{"x": x} for x in normal_samples()])
    assert found.status == "verified"
    assert "float64" in " ".join(found.notes)


def normal_samples():
    return np.random.default_rng(0).normal(size=(2, 4, 64)).astype(np.float32)


def test_rounding_that_the_source_relies_on_is_not_refereed_away():
    exact = parsed("(float[4,64] x) => (float[4,64] y)", "y = Identity(x)")
    with pytest.raises(mo.MismatchError):
        mo.compare(cancelling(1.5 * 2**23), exact, strict=True)


def mean_of_image():
    body = "s = Sigmoid(x) t = Transpose<perm=[0,2,3,1]>(s) y = ReduceMean<axes=[1,2]>(t)"
    return parsed("(float[1,3,512,512] x) => (float[1,1,1,3] y)", body)


def test_a_mean_over_a_large_image_is_verified():
    assert mo.convert_model(mean_of_image()).verification.status == "verified"


def test_a_wrong_mean_over_a_large_image_is_not():
    with pytest.raises(mo.MismatchError):
        mo.convert_model(mean_of_image(), extensions=[scaling("ReduceMean", 1.01)])


def test_an_engine_for_an_stft_whose_length_is_no_power_of_two():
    pytest.importorskip("tensorrt_rtx")
    window = np.hanning(400).astype(np.float32)
    model = parsed("(float[1,2000,1] x) => (float[1,11,201,2] y)", "y = STFT(x, hop, w)", hop=np.int64(160), w=window)
    assert mo.convert_model(model, backend="tensorrt").verification.status == "verified"


def test_a_tie_in_an_engine_with_a_batch_is_verified():
    pytest.importorskip("tensorrt_rtx")
    assert mo.convert_model(pooled_codes(), backend="tensorrt", batch="1..4").verification.status == "verified"


def test_ties_do_not_excuse_a_wrong_pool_under_batch():
    with pytest.raises(mo.MismatchError):
        mo.convert_model(pooled_codes(), batch="1..4", extensions=[scaling("AveragePool", 1.2)])


def test_a_tie_within_a_quantized_op_with_an_integer_output():
    body = "y = com.microsoft.QLinearAdd(a, s, z, b, s, z, t, z)"
    signature = "(uint8[8,16] a, uint8[8,16] b) => (uint8[8,16] y)"
    model = parsed(signature, body, s=np.float32(0.03), t=np.float32(0.06), z=np.uint8(128))
    assert mo.convert_model(model, standard_ops=True).verification.status == "verified"


def test_a_resized_frame_is_sampled_where_the_runtime_samples_it():
    model = parsed("(float[1,3,160,160] x) => (float[1,3,160,160] y)", "y = Neg(x)")
    frames = np.random.default_rng(0).normal(size=(2, 1, 3, 1976, 55)).astype(np.float32)
    found = mo.convert_model(model, resize="linear", verify_inputs=[{"x": x} for x in frames]).verification
    assert found.status == "verified"


def test_a_source_that_mixes_its_dynamic_batch_is_refused_and_no_transform_is_blamed():
    body = "y = Slice(x, one, end, zero)"
    model = parsed("(float[N,3] x) => (float[?,3] y)", body, one=[1], end=[99], zero=[0])
    with pytest.raises(mo.MoError, match="other results in a batch than alone") as refusal:
        mo.convert_model(model, batch="1..4")
    assert not isinstance(refusal.value, mo.MismatchError)
    assert mo.convert_model(model, input="x[1..4,3]").verification.status == "verified"


def test_the_label_among_one_class_is_no_cause_for_doubt():
    signature = "(float[N,4] x) => (float[N,1] score, int64[N,1] label)"
    model = parsed(signature, "score = MatMul(x, w) label = ArgMax<axis=1>(score)", w=np.ones((4, 1), np.float32))
    assert mo.convert_model(model).verification.status == "verified"


def test_a_label_that_merely_did_not_vary_still_is():
    body = "t = Tanh(x) score = Add(t, b) label = ArgMax<axis=1>(score)"
    model = parsed("(float[N,2] x) => (int64[N,1] label)", body, b=np.float32([0, 9]))
    assert mo.convert_model(model).verification.status == "partly verified"


@pytest.mark.parametrize("centring", ["LayerNormalization(x, w)", "Sub(x, w)"])
def test_a_sign_that_sixteen_bits_tip_is_no_fault(centring):
    body = f"a = {centring} y = Sign(a)"
    model = parsed("(float[500,3] x) => (float[500,3] y)", body, w=np.float32([0.8, 0.67, 0.9]))
    assert mo.convert_model(model, precision="bf16").verification.status in ("verified", "partly verified")


def quantizer():
    body = "t = Transpose(x) q = QuantizeLinear(t, s, z) d = DequantizeLinear(q, s, z) y = Add(d, b)"
    return parsed("(float[40,30] x) => (float[30,40] y)", body, s=np.float32(0.05), z=np.int8(0), b=np.float32(-0.78))


def test_a_level_that_sixteen_bits_tip_is_no_fault():
    pytest.importorskip("tensorrt_rtx")
    assert mo.convert_model(quantizer(), backend="tensorrt", precision="bf16").verification.status == "verified"


def test_tipped_levels_do_not_excuse_a_wrong_scale():
    body = "h = Cast<to=10>(x) t = Cast<to=1>(h) q = QuantizeLinear(t, s, z) y = DequantizeLinear(q, s, z)"
    source, wrong = (
        parsed("(float[40,30] x) => (float[40,30] y)", body, s=np.float32(scale), z=np.int8(0)) for scale in (0.1, 0.11)
    )
    with pytest.raises(mo.MismatchError):
        mo.compare(source, wrong, strict=True)


def channels_of_one_value(opset):
    body = "n = InstanceNormalization(x, scale, bias) y = Add(n, shift)"
    constants = {"scale": -np.ones(4, np.float32), "bias": np.ones(4, np.float32), "shift": np.float32(1.071082)}
    return parsed("(float[3,4,1] x) => (float[3,4,1] y)", body, opset, **constants)


@pytest.mark.parametrize("opset", [13, 18])
def test_the_runtime_rounding_a_normalized_channel_of_one_value_is_no_fault(opset):
    result = mo.convert_model(channels_of_one_value(opset))
    assert result.verification.status in ("verified", "partly verified")


def test_that_does_not_excuse_a_wrong_normalization():
    with pytest.raises(mo.MismatchError):
        mo.convert_model(channels_of_one_value(18), extensions=[scaling("InstanceNormalization", 1.01)])


def test_a_source_that_fails_on_the_batch_is_refused_and_no_transform_is_blamed():
    body = (
        "n = Shape<end=1>(x) length = Shape<start=1, end=2>(x) pairs = Div(n, two) "
        "target = Concat<axis=0>(pairs, two, length, four) r = Reshape(x, target) y = Relu(r)"
    )
    model = parsed("(float[N,L,C] x) => (float[?,2,?,4] y)", body, two=[2], four=[4])
    with pytest.raises(mo.MoError, match="cannot take --batch 3") as refusal:
        mo.convert_model(model, batch=3)
    assert not isinstance(refusal.value, mo.MismatchError)


def test_equal_values_that_sixteen_bits_tip_together_are_no_fault():
    """Each zero gives -0.72 * 1.2145, near an edge between levels. The Softmax moves if all cross it."""
    pytest.importorskip("tensorrt_rtx")
    body = (
        "m = MatMul(x, w) q = QuantizeLinear(m, s, z) d = DequantizeLinear(q, s, z) n = Mul(d, gain) "
        "p = Softmax<axis=2>(n) r = QuantizeLinear(p, s, z) y = DequantizeLinear(r, s, z)"
    )
    constants = {"w": np.float32([[1.2145083]]), "s": np.float32(0.05), "z": np.int8(0), "gain": np.float32(1.02)}
    model = parsed("(float[1,1,8,1] x) => (float[1,1,8,1] y)", body, **constants)
    samples = [{"x": np.float32([0] * 7 + [last]).reshape(1, 1, 8, 1)} for last in np.linspace(0.5, 2, 30)]
    flags = {"backend": "tensorrt", "precision": "fp16", "layout": "x(nchw)", "mean_values": "x[0.72]"}
    assert mo.convert_model(model, verify_inputs=samples, **flags).verification.status == "verified"


def test_a_choice_among_values_that_underflow_on_extreme_inputs_is_no_fault():
    pytest.importorskip("tensorrt_rtx")
    body = "p = Softmax<axis=1>(x) best = ArgMax<axis=0>(p) top = GatherElements<axis=0>(x, best) y = Floor(top)"
    model = parsed("(float[a,b,c,3] x) => (float[1,b,c,3] y)", body)
    flags = {"backend": "tensorrt", "precision": "fp16", "dims": "a=1..6,b=1..4,c=1..4"}
    assert mo.convert_model(model, **flags).verification.status == "verified"


def test_a_softmax_that_rounds_large_float32_logits_is_no_fault():
    """At this opset, ConvTranspose has no bfloat16, so the Cast comes after the tensor at which the models are cut."""
    body = "logits = ConvTranspose(x, w) y = Softmax<axis=2>(logits)"
    model = parsed(
        "(float[2,2,37] x) => (float[2,2,37] y)", body, 18, w=np.float32([[[-0.96], [-0.88]], [[1.09], [-1.44]]])
    )
    assert mo.convert_model(model, precision="bf16").verification.status in ("verified", "partly verified")


def test_an_engine_whose_sigmoid_stays_above_zero_where_the_runtimes_does_not():
    pytest.importorskip("tensorrt_rtx")
    body = "s = Sigmoid(x) m = Sign(s) y = ReduceMin<axes=[1]>(m)"
    model = parsed("(float[6,64] x) => (float[6,1] y)", body)
    assert mo.convert_model(model, backend="tensorrt", precision="bf16").verification.status == "verified"


def test_a_choice_among_nearly_equal_probabilities_is_no_fault():
    """The Softmax of tiny values rounds away their differences, so the ArgMax meets ties."""
    pytest.importorskip("tensorrt_rtx")
    body = "s = Mul(x, x) p = Softmax<axis=1>(s) best = ArgMax<axis=2>(p) y = GatherElements<axis=2>(s, best)"
    model = parsed("(float[200,6,26] x) => (float[200,6,1] y)", body)
    assert mo.convert_model(model, backend="tensorrt").verification.status == "verified"


def test_a_probability_that_underflows_in_bf16_alone_on_extreme_inputs_is_no_fault():
    body = "p = Softmax<axis=0>(x) y = Sign(p)"
    model = parsed("(float[2,400] x) => (float[2,400] y)", body)
    assert mo.convert_model(model, precision="bf16").verification.status in ("verified", "partly verified")
