"""What ONNX Runtime makes of the quantized graph."""

import numpy as np
import onnxruntime as ort
import pytest

from mo.cli.summary import summary
from mo.quantize import writing
from mo.testing import parse
from tests.quantize.networks import decibels, forms, kernels, normal, op_types, quantized, weights

WIDTH = 256
FLOAT_KERNELS = {"MatMul", "FusedMatMul", "Gemm", "FusedGemm"}
UNEVEN = np.float32([30] + [1] * 63)[np.arange(WIDTH) % 64]


def dense(shape, body, opset=17, **others):
    constants = {"w": weights(WIDTH, WIDTH), "b": normal(WIDTH)} | others
    used = {name: value for name, value in constants.items() if f" {name}" in body}
    return parse(f"g (float[{shape},{WIDTH}] x) => (y) {{ {body} }}", opset, used)


@pytest.mark.parametrize("kind", ["int8", "int4"])
@pytest.mark.parametrize("shape", ["N", "N,16", "1,16"])
@pytest.mark.parametrize(
    "tail",
    [
        "r = Relu(a)  y = Mul(r, b)",
        "low = Constant<value_float=-1.0>()  r = Clip(a, low)  y = Mul(r, b)",
        "s = Add(a, b)  y = Relu(s)",
        "y = Add(a, x)",
    ],
    ids=["relu", "clip", "bias", "sum"],
)
def test_a_quantized_kernel_runs_the_layer_whatever_follows(kind, shape, tail):
    model = dense(shape, f"a = MatMul(x, w)  {tail}")
    samples = [{"x": normal(*(1, 16)[: shape.count(",") + 1], WIDTH, seed=seed)} for seed in range(8)]
    result = quantized(model, samples, quantize=kind, min_snr=5)
    assert not FLOAT_KERNELS & set(kernels(result))
    assert decibels(result, model, samples[3]["x"]) > (28 if kind == "int8" else 15)


def test_a_static_layer_adds_its_bias_in_its_kernel():
    result = quantized(dense("N,T", "a = MatMul(x, w)  y = Add(a, b)"), normal(16, 24, WIDTH), min_snr=20)
    assert list(forms(result).values()) == ["int8"]
    assert sorted(kernels(result)) == ["DequantizeLinear", "MatMulIntegerToFloat", "QuantizeLinear"]


@pytest.mark.parametrize(
    ("before", "multiplies"),
    [
        ("h = LayerNormalization(x, gain, b)", 0),
        ("n = LayerNormalization(x, gain, b)  h = Relu(n)", 0),
        ("t = Tanh(x)  m = Mul(t, gain)  a = Add(m, b)  h = Relu(a)", 1),
        ("t = Mul(x, gain)  h = Abs(t)", 2),
    ],
)
def test_smoothing_goes_into_the_constants_before_it(before, multiplies):
    model = dense("N,T", f"{before}  y = MatMul(h, w)", gain=UNEVEN, w=weights(WIDTH, WIDTH) / UNEVEN[:, None])
    result = quantized(model, normal(16, 24, WIDTH), min_snr=20)
    assert kernels(result).count("Mul") == multiplies
    assert decibels(result, model, normal(4, 24, WIDTH)) > 30


def test_smoothing_stays_out_of_a_normalization_that_a_residual_reads():
    body = "h = LayerNormalization(x, gain)  a = MatMul(h, w)  y = Add(a, h)"
    model = dense("N,T", body, gain=UNEVEN, w=weights(WIDTH, WIDTH) / UNEVEN[:, None])
    result = quantized(model, normal(16, 24, WIDTH), min_snr=20)
    assert kernels(result).count("Mul") == 1
    assert decibels(result, model, normal(4, 24, WIDTH)) > 40


def test_a_layer_without_its_kernel_is_not_claimed(monkeypatch):
    monkeypatch.setattr(writing, "_respell_reader", lambda matmul, context: None)
    body = "[merged] a = MatMul(x, w)  s = Add(a, x)  t = Tanh(s)  [sound] y = MatMul(t, v)"
    model = dense("N", body, opset=21, v=weights(WIDTH, WIDTH, seed=2))
    result = quantized(model, normal(16, WIDTH), quantize="int4", min_snr=5, no_verify=False)
    assert forms(result) == {"merged": "float, unpacked on each run", "sound": "int4 weights"}
    [warning] = result.report["warnings"]
    assert warning.startswith("this ONNX Runtime unpacks the weights of 1 layer(s) on every run")


def test_the_result_is_timed_against_its_source_and_stays_the_same():
    model, data = dense("N,T", "y = MatMul(x, w)"), normal(16, 24, WIDTH)
    timed, untimed = (quantized(model, data, no_verify=skips) for skips in (False, True))
    assert timed.report["quantization"]["latency"]["ratio"] > 0
    assert f"of the source's time, at x[1,24,{WIDTH}]" in "\n".join(summary(timed.report))
    assert untimed.report["quantization"]["latency"] is None
    assert timed.to_proto().graph == untimed.to_proto().graph


def test_a_residual_add_is_not_fused_into_the_slow_skip_normalization():
    model = dense("1,24", "a = MatMul(x, w)  s = Add(a, x)  y = LayerNormalization(s, b, b)")
    data = [{"x": normal(1, 24, WIDTH, seed=seed)} for seed in range(8)]
    result = quantized(model, data, min_snr=20)
    assert {"Sum", "LayerNormalization"} <= set(kernels(result))
    assert decibels(result, model, normal(1, 24, WIDTH, seed=9)) > 30
    assert "Sum" not in op_types(quantized(model, None, quantize=None))


@pytest.mark.parametrize(("channels", "mean"), [(48, "GlobalAveragePool"), (WIDTH, "ReduceMean")])
def test_a_mean_becomes_a_pool_after_a_float_conv_only(channels, mean):
    text = f"g (float[N,{channels},8,8] x) => (y) {{ a = Conv(x, w)  m = ReduceMean<axes=[2,3]>(a)  y = Mul(a, m) }}"
    model = parse(text, 17, {"w": weights(channels, channels, 1, 1)})
    result = quantized(model, normal(8, channels, 8, 8), min_snr=20)
    assert mean in op_types(result)
    assert decibels(result, model, normal(2, channels, 8, 8)) > 25


@pytest.mark.parametrize("disabled", [[], ["equalize_channels"]])
def test_gelu_after_a_quantized_convolution_still_fuses(disabled):
    text = f"g (float[N,{WIDTH},8,8] x) => (y) {{ a = Conv(x, u)  h = Gelu(a)  y = Conv(h, v) }}"
    constants = {"u": weights(WIDTH, WIDTH, 1, 1) * UNEVEN[:, None, None, None], "v": weights(WIDTH, WIDTH, 1, 1)}
    model = parse(text, 20, constants)
    result = quantized(model, normal(8, WIDTH, 8, 8), min_snr=10, opset=17, disable=disabled)
    assert "Erf" in op_types(result)
    found = kernels(result)
    assert (found.count("QLinearConv"), found.count("Gelu")) == (2, 1)
    assert decibels(result, model, normal(2, WIDTH, 8, 8)) > 20


@pytest.mark.skipif(ort.__version__.startswith("1.23."), reason="this ONNX Runtime has no QuantizeLinear at opset 23")
def test_a_normalization_after_a_quantized_convolution_still_fuses():
    body = "a = Conv(x, u)  t = Transpose<perm=[0,2,3,1]>(a)  y = RMSNormalization(t, gain)"
    model = parse(
        f"g (float[N,{WIDTH},8,8] x) => (y) {{ {body} }}", 23, {"u": weights(WIDTH, WIDTH, 1, 1), "gain": UNEVEN}
    )
    result = quantized(model, normal(8, WIDTH, 8, 8), min_snr=10, opset=15)
    assert {"QLinearConv", "SimplifiedLayerNormalization"} <= set(kernels(result))
    assert decibels(result, model, normal(2, WIDTH, 8, 8)) > 28
