"""Layers that need more than a Q/DQ pair: in bodies, recurrent, of 16-bit floats, or with quantizers."""

import numpy as np
import onnx
import pytest

import mo
from mo.export.writer import write_onnx
from mo.front.sources import load_source
from mo.measure.onnx_executables import FileExecutable
from mo.options import Options
from mo.testing import parse
from tests.quantize.networks import (
    decibels,
    forms,
    kernels,
    normal,
    op_types,
    perceptron,
    quantized,
    session,
    weights,
)

WIDTH = 128


def rows(seed=0, count=4):
    return normal(count, 24, WIDTH, seed=seed)


def merged_decoder():
    """Both branches read the same weights, one of them in a loop."""
    text = f"""g (float[N,T,{WIDTH}] x, bool[1] is_later) => (float[N,T,{WIDTH}] y) <int64 trips = {{9}}> {{
        y = If(is_later) <
            then_branch = later () => (a) {{ [later] m = MatMul(x, w)  a = Tanh(m) }},
            else_branch = first () => (b) {{
                b = Loop(trips, , x) <body = step (int64 i, bool go, float[N,T,{WIDTH}] h) => (still, sum) {{
                    still = Identity(go)  [first] n = MatMul(h, w)  t = Sigmoid(n)  sum = Add(t, x)
                }}>
            }}
        >
    }}"""
    return parse(text, 17, {"w": weights(WIDTH, WIDTH)})


def assert_close_in_both_branches(model):
    for is_later in (False, True):
        feed = {"x": rows(seed=9), "is_later": np.array([is_later])}
        [got], [wanted] = (session(each).run(None, feed) for each in (model, merged_decoder()))
        assert 0 < np.linalg.norm(got - wanted) < 0.12 * np.linalg.norm(wanted)


def merged_decoder_in_four_bits():
    feeds = [{"x": rows(seed, 1), "is_later": np.array([seed % 3 == 0])} for seed in range(16)]
    return quantized(merged_decoder(), feeds, quantize="int4", min_snr=10, no_verify=False)


def test_matmuls_in_bodies_get_four_bits_that_the_runtime_multiplies_by(tmp_path):
    result = merged_decoder_in_four_bits()
    assert forms(result) == {"later": "int4 weights", "first": "int4 weights"}
    assert result.verification.status == "verified"
    assert_close_in_both_branches(result.to_proto())
    result.save(tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").stat().st_size < 0.45 * merged_decoder().ByteSize()
    with FileExecutable(tmp_path / "model.onnx").as_deployed() as deployed:
        assert deployed.run({"x": rows(), "is_later": np.array([True])})["y"].shape == rows().shape


def test_weights_of_a_body_go_to_the_data_file_of_a_large_model(tmp_path):
    merged_decoder_in_four_bits().save(tmp_path / "whole.onnx")
    model = load_source(tmp_path / "whole.onnx", Options())
    write_onnx(model, None, tmp_path / "split.onnx", size_limit=0)
    assert (tmp_path / "split.onnx.data").stat().st_size >= 2 * WIDTH * WIDTH // 2
    assert_close_in_both_branches(onnx.load(tmp_path / "split.onnx"))


def trained_with_quantizers(quantized_operand="w"):
    text = f"""g (float[N,16,6,6] x, float[16,16,3,3] given) => (y) <float step = {{0.03}}, int8 zero = {{0}}> {{
        q = QuantizeLinear(x, step, zero)  d = DequantizeLinear(q, step, zero)
        codes = QuantizeLinear<axis=0>({quantized_operand}, scales, zeros)
        kernel = DequantizeLinear<axis=0>(codes, scales, zeros)
        y = Conv(d, kernel)
    }}"""
    scales = np.linspace(0.001, 0.004, 16, dtype=np.float32)  # the smaller ones saturate
    return parse(text, 13, {"w": weights(16, 16, 3, 3), "scales": scales, "zeros": np.zeros(16, np.int8)})


def test_weights_behind_a_trained_quantizer_are_stored_as_its_integers():
    model = trained_with_quantizers()
    result = mo.convert_model(model, quantize="int8")
    assert op_types(result).count("QuantizeLinear") == 1
    assert result.to_proto().ByteSize() < 0.35 * model.ByteSize()
    assert result.verification.status == "verified"
    assert result.report["warnings"] == ["--quantize int8 found the model quantized already, and kept its scales"]
    feed = {"x": normal(2, 16, 6, 6), "given": weights(16, 16, 3, 3)}
    np.testing.assert_array_equal(mo.testing.run(result.to_proto(), feed), mo.testing.run(model, feed))


@pytest.mark.parametrize(("operand", "flags"), [("given", {"quantize": "int8"}), ("w", {})])
def test_a_quantizer_stays_on_an_input_and_without_the_flag(operand, flags):
    result = mo.convert_model(trained_with_quantizers(operand), no_verify=True, **flags)
    assert op_types(result).count("QuantizeLinear") == 2


def test_a_layer_goes_by_its_own_name_after_a_norm_is_folded_into_it():
    text = """g (float[N,64,4,4] x) => (y) {
        [stem] c = Conv<pads=[1,1,1,1]>(x, w)  [norm] y = BatchNormalization(c, gain, shift, shift, gain)
    }"""
    model = parse(text, 17, {"w": weights(64, 64, 3, 3), "gain": np.abs(normal(64)) + 1, "shift": normal(64)})
    result = quantized(model, normal(16, 64, 4, 4))
    assert list(forms(result)) == ["stem"]
    assert decibels(result, model, normal(4, 64, 4, 4, seed=9)) > 25


def recurrent(op_type, inputs=41, hidden=64, weights_of_input="w"):
    """Bidirectional, with a bias, an initial state and an odd number of inputs. The last state is an output too."""
    columns = {"LSTM": 4, "GRU": 3, "RNN": 1}[op_type] * hidden
    given = f", float[2,{columns},{inputs}] given" if weights_of_input == "given" else ""
    text = f"""g (float[12,1,{inputs}] x{given}) => (y, last) {{
        [cell] y, last = {op_type}<hidden_size={hidden}, direction="bidirectional">(x, {weights_of_input}, r, b, , h)
    }}"""
    constants = {
        "w": normal(2, columns, inputs) / 700,  # far smaller than R, as its inputs are large
        "r": normal(2, columns, hidden) / 12,
        "b": normal(2, 2 * columns) / 4,
        "h": normal(2, 1, hidden),
    }
    return parse(text, 17, constants)


@pytest.mark.parametrize(
    ("op_type", "backend", "form", "written"),
    [
        ("LSTM", "onnx", "float, stored as int8", "LSTM"),
        ("GRU", "onnxruntime", "float, stored as int8", "GRU"),
        ("RNN", "onnx", "float, stored as int8", "RNN"),
        ("LSTM", "onnxruntime", "int8, run-time range", "DynamicQuantizeLSTM"),
    ],
)
def test_a_recurrent_layer_gets_int8_weights(op_type, backend, form, written):
    model = recurrent(op_type)
    feeds = [{"x": 100 * normal(12, 1, 41, seed=seed)} for seed in range(17)]
    result = quantized(model, feeds[:16], backend=backend, no_verify=False)
    assert forms(result) == {"cell": form}
    assert written in op_types(result)
    assert result.verification.status == "verified"
    assert result.to_proto().ByteSize() < 0.36 * model.ByteSize()
    got, wanted = (session(each).run(None, feeds[16]) for each in (result.to_proto(), model))
    for output, exact in zip(got, wanted, strict=True):
        assert 0 < np.linalg.norm(output - exact) < 0.03 * np.linalg.norm(exact)


def test_a_recurrent_layer_that_is_too_sensitive_is_stored_in_float16():
    feeds = [{"x": 100 * normal(12, 1, 41, seed=seed)} for seed in range(16)]
    model = recurrent("LSTM")
    model.graph.node.append(onnx.helper.make_node("MatMul", ["x", "signs"], ["z"], "exact_in_int8"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.sign(normal(41, 128)), "signs"))
    model.graph.output.add(name="z")
    result = quantized(model, feeds, backend="onnxruntime", min_snr=50, disable=["round_weights", "migrate_outliers"])
    assert forms(result)["cell"] == "float, stored as fp16"
    got, wanted = (session(each).run(["y"], feeds[0])[0] for each in (result.to_proto(), model))
    np.testing.assert_allclose(got, wanted, atol=3e-3)


def test_a_recurrent_layer_whose_weights_are_an_input_is_left():
    result = mo.convert_model(recurrent("GRU", weights_of_input="given"), quantize="int8", no_verify=True)
    assert op_types(result) == ["GRU"]


def test_a_float16_source_is_quantized_in_float32_and_keeps_its_interface():
    text = f"g (float16[N,T,{WIDTH}] x) => (y) {{ [first] a = MatMul(x, u)  r = Tanh(a)  [second] y = MatMul(r, v) }}"
    constants = {name: np.float16(weights(WIDTH, WIDTH, seed=seed)) for seed, name in enumerate("uv")}
    model = parse(text, 17, constants)
    result = quantized(model, np.float16(rows(count=16)), no_verify=False)
    assert forms(result) == {"first": "int8", "second": "int8"}
    assert result.verification.status == "verified"
    [got], [wanted] = (session(each).run(None, {"x": np.float16(rows(9))}) for each in (result.to_proto(), model))
    assert got.dtype == np.float16
    assert np.linalg.norm(np.float32(got - wanted)) < 0.04 * np.linalg.norm(np.float32(wanted))


def test_integer_sums_are_scaled_in_float32_without_being_measured():
    result = quantized(perceptron(), normal(16, 24, 64), precision="fp16")
    assert kernels(result).count("MatMulIntegerToFloat") == 2
    assert not result.report["warnings"]


def test_weights_that_layers_share_are_not_unpacked_on_each_run():
    text = f"""g (float[N,T,{WIDTH}] x) => (y) {{
        [first] a = MatMul(x, shared)  b = Tanh(a)  [again] c = MatMul(b, shared)  d = Tanh(c)
        [last] y = MatMul(d, own)
    }}"""
    model = parse(text, 21, {"shared": weights(WIDTH, WIDTH), "own": weights(WIDTH, WIDTH, seed=2)})
    result = quantized(model, rows(count=16), quantize="int4", min_snr=10)
    assert forms(result) == {"first": "float, stored as int8", "again": "float, stored as int8", "last": "int4 weights"}
    assert "DequantizeLinear" not in kernels(result)
    assert result.to_proto().ByteSize() < model.ByteSize() / 4
    assert decibels(result, model, rows(seed=1)) > 18


def test_a_toolchain_without_cast_gets_quantize_and_dequantize_pairs():
    result = quantized(perceptron(), normal(16, 24, 64), avoid_ops="Cast")
    assert set(forms(result).values()) == {"int8"}
    assert "Cast" not in op_types(result)
