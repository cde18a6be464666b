import numpy as np
import onnx
import pytest

import mo
from mo.testing import parse
from tests.quantize.networks import (
    WIDTH,
    branch_before_a_layer,
    decibels,
    forms,
    images,
    kernels,
    normal,
    one_product,
    op_types,
    perceptron,
    quantized,
    residual_network,
    rows,
    session,
    weights,
)


def test_products_run_in_integer_kernels():
    result = quantized(perceptron(), rows(), min_snr=20)
    assert {node.domain for node in result.to_proto().graph.node} == {""}
    assert not {"MatMul", "FusedMatMul", "Gemm"} & set(kernels(result))
    assert decibels(result, perceptron(), rows(seed=9)) > 30


def test_a_residual_block_stays_in_integers():
    result = quantized(residual_network(), images(), min_snr=20, disable="merge_summed_branches")
    found = kernels(result)
    assert (found.count("QLinearConv"), found.count("QLinearAdd"), found.count("QuantizeLinear")) == (3, 1, 1)
    assert decibels(result, residual_network(), images(seed=9)) > 26


def test_two_neighbouring_weights_never_saturate_sixteen_bits():
    model = one_product(np.abs(weights(WIDTH, WIDTH)) + 1)  # all of one sign, and near the largest
    result = quantized(model, np.abs(rows()), min_snr=20)
    [codes] = [x for x in map(onnx.numpy_helper.to_array, result.to_proto().graph.initializer) if x.ndim == 2]
    assert np.abs(codes[::2].astype(int) + codes[1::2]).max() <= 128
    assert decibels(result, model, np.abs(rows(seed=9))) > 35


@pytest.mark.parametrize(
    ("call", "constants"),
    [
        ("Gemm<transB=1, alpha=0.5, beta=2.0>(x, w, b)", {"w": weights(48, WIDTH), "b": normal(48)}),
        ("Gemm<beta=2.0>(x, w, x)", {"w": weights(WIDTH, WIDTH)}),
        ("Gemm(x, w, b)", {"w": weights(WIDTH, 48), "b": normal(1)}),
        ("Gemm(x, w, b)", {"w": weights(WIDTH, 48) * np.float32(1e-9), "b": normal(48)}),
    ],
)
@pytest.mark.parametrize("kind", ["int8", "int4"])
def test_gemm_keeps_its_factors_and_its_addend(call, constants, kind):
    model = parse(f"g (float[N,{WIDTH}] x) => (y) {{ y = {call} }}", 21, constants)
    result = quantized(model, normal(64, WIDTH), quantize=kind, min_snr=10)
    assert "float" not in forms(result).values()
    assert decibels(result, model, normal(64, WIDTH, seed=9)) > (30 if kind == "int8" else 17)


@pytest.mark.parametrize(
    ("attributes", "shape"),
    [
        ("group=2, strides=[2,2], pads=[1,0,1,2]", (256, 16, 3, 3)),
        ("dilations=[2,1]", (64, 32, 3, 3)),
        ('auto_pad="SAME_UPPER"', (256, 32, 2, 2)),
    ],
)
def test_windows_of_any_kind(attributes, shape):
    model = parse(f"g (float[N,32,8,8] x) => (y) {{ y = Conv<{attributes}>(x, w) }}", 17, {"w": weights(*shape)})
    result = quantized(model, images(), min_snr=20)
    assert list(forms(result).values()) == ["int8"]
    assert decibels(result, model, images(seed=9)) > 30


def test_a_layer_that_would_get_slower_stays_in_float():
    model = parse("g (float[N,32,8,8] x) => (y) { y = Conv<group=32>(x, w) }", 17, {"w": weights(32, 1, 3, 3)})
    result = quantized(model, images())
    assert op_types(result) == ["Conv"]
    assert result.report["warnings"] == ["--quantize int8 left every layer as it was: it would only get slower"]


def test_a_product_of_two_activations_is_no_layer():
    model = parse(f"g (float[N,{WIDTH},{WIDTH}] x) => (y) {{ y = MatMul(x, x) }}")
    assert op_types(quantized(model, normal(4, WIDTH, WIDTH))) == ["MatMul"]


def test_without_data_ranges_are_found_at_run_time():
    result = quantized(perceptron(), None)
    assert op_types(result).count("DynamicQuantizeLinear") == 2
    assert decibels(result, perceptron(), 1000 * rows()) > 28


def test_a_range_is_left_to_run_time_where_samples_differ_in_size():
    model, loudness = one_product(weights(WIDTH, WIDTH)), np.float32(np.geomspace(0.01, 10, 16))[:, None, None]
    assert list(forms(quantized(model, rows() * loudness, min_snr=20)).values()) == ["int8, run-time range"]
    assert list(forms(quantized(model, rows(), min_snr=20)).values()) == ["int8"]


def test_layers_in_a_body_find_their_ranges_at_run_time():
    text = f"""g (float[N,T,{WIDTH}] x) => (y) <float zero = {{0}}> {{
        top = ReduceMax<keepdims=0>(x)  is_up = Greater(top, zero)
        y = If(is_up) <then_branch = t () => (a) {{ a = MatMul(x, w) }}, else_branch = e () => (b) {{ b = Neg(x) }}>
    }}"""
    model = parse(text, 17, {"w": weights(WIDTH, WIDTH)})
    result = quantized(model, rows())
    assert list(forms(result).values()) == ["int8, run-time range"]
    assert decibels(result, model, rows(seed=9)) > 30


def test_a_tensor_is_quantized_in_each_scope_that_reads_it():
    result = quantized(branch_before_a_layer(), rows(), min_snr=20)
    assert forms(result) == {"inner": "int8", "outer": "int8"}
    assert decibels(result, branch_before_a_layer(), rows(seed=9)) > 30


def tied_embedding():
    text = "g (int64[N,T] x) => (y) { e = Gather(table, x) h = Tanh(e) t = Transpose(table) y = MatMul(h, t) }"
    return parse(text, 17, {"table": normal(2048, WIDTH)})


@pytest.mark.parametrize(("kind", "least", "share"), [("int8", 30, 0.6), ("int4", 17, 0.4)])
def test_a_tied_table_is_quantized_for_both_of_its_uses(kind, least, share):
    model, ids = tied_embedding(), np.random.default_rng(0).integers(0, 512, (16, 24))
    result = quantized(model, ids, quantize=kind, min_snr=10)
    assert result.to_proto().ByteSize() < share * model.ByteSize()
    assert decibels(result, model, ids[::-1] // 2) > least
    assert session(result.to_proto()).run(None, {"x": ids[:, :0]})[0].shape == (16, 0, 2048)


def test_four_bits_reach_the_runtimes_kernel_and_raise_the_opset():
    result = quantized(perceptron(), rows(), quantize="int4", min_snr=10)
    assert kernels(result).count("MatMulNBits") == 2
    assert result.report["warnings"] == ["--quantize int4 needs opset 21, so that is written, not 17"]
    assert decibels(result, perceptron(), rows(seed=9)) > 17


@pytest.mark.parametrize(
    ("flags", "message"),
    [({"quantize": "fp8"}, "is for engines"), ({"quantize": "int4", "opset": 17}, "needs opset 21")],
)
def test_what_onnx_cannot_have_is_refused(flags, message):
    with pytest.raises(mo.UsageError, match=message):
        quantized(perceptron(), rows(), **flags)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mask", [-np.inf, -3.4e38, -1e9])
@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ("N,T", "a = MatMul(x, w) y = Add(a, m)"),
        ("N", "a = MatMul(x, w) y = Add(a, m)"),
        ("N", "y = Gemm(x, w, m)"),
    ],
)
def test_a_mask_is_added_in_float(mask, shape, body):
    constants = {"w": weights(WIDTH, 256), "m": np.float32([mask] * 3 + [0] * 253)}
    model = parse(f"g (float[{shape},{WIDTH}] x) => (y) {{ {body} }}", 17, constants)
    x = rows() if "T" in shape else normal(64, WIDTH)
    result = quantized(model, x, min_snr=25, no_verify=False)
    assert next(iter(forms(result).values())).startswith("int8")
    assert result.verification.status == "verified"
    got, wanted = (session(each).run(None, {"x": x})[0] for each in (result.to_proto(), model))
    np.testing.assert_allclose(got, wanted, atol=0.2)


@pytest.mark.filterwarnings("error")
def test_a_convolution_with_a_mask_in_its_bias_stays_in_float():
    model = residual_network(c=np.float32([-np.inf] + [0] * 31))
    result = quantized(model, images(), min_snr=20)
    assert forms(result) == {"first": "float", "second": "float", "third": "int8"}
    assert decibels(result, model, images(seed=9)) > 28


def test_a_float16_source_gets_four_bits_as_it_is():
    text, x = f"g (float16[N,T,{WIDTH}] x) => (y) {{ [layer] y = MatMul(x, w) }}", np.float16(rows())
    model = parse(text, 17, {"w": np.float16(weights(WIDTH, WIDTH))})
    assert forms(quantized(model, x, quantize="int4")) == {"layer": "int4 weights"}
    result = quantized(model, x, quantize="int4", no_verify=False)  # which warns if the runtime has no kernel for it
    assert result.verification.status == "verified"
