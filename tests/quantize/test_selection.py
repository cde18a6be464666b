import re

import numpy as np
import pytest

import mo
from mo.cli.summary import summary
from mo.testing import parse
from tests.quantize.networks import WIDTH, decibels, forms, normal, perceptron, quantized, rows, weights


def with_a_fragile_layer():
    """The sine magnifies the error of the second layer."""
    text = f"""g (float[N,T,{WIDTH}] x) => (y) {{
        [sound] a = MatMul(x, u)  b = Tanh(x)
        [fragile] c = MatMul(b, v)  d = Sin(c)  y = Add(a, d)
    }}"""
    return parse(text, 17, {"u": weights(WIDTH, WIDTH), "v": 20 * weights(WIDTH, WIDTH, seed=2)})


def test_the_worst_layer_stays_in_float_until_the_target_is_met():
    result = quantized(with_a_fragile_layer(), rows(), min_snr=33)
    assert forms(result)["sound"] in ("int8", "int8, run-time range")  # which cost the same
    assert forms(result)["fragile"] == "float, stored as fp16"
    assert decibels(result, with_a_fragile_layer(), rows(seed=9)) > 33
    text = "\n".join(summary(result.report))
    assert "stored in fp16 and run in float, as it is among the most sensitive: 'fragile'" in text
    assert "the error was measured on 4 sample(s), after calibrating on 12" in text


def beside_a_large_layer(fragile_width):
    """The fragile layer alone leaves about 22 dB, between the 15 that int8 must keep and the 30 that it aims for."""
    text = f"""g (float[N,T,{WIDTH}] x) => (y, z) {{
        [sound] y = MatMul(x, u)  b = Tanh(x)
        [fragile] c = MatMul(b, v)  z = Sin(c)
    }}"""
    return parse(text, 17, {"u": weights(WIDTH, 1024), "v": 12 * weights(WIDTH, fragile_width)})


def test_by_default_a_cheap_layer_is_given_up_to_reach_30_db():
    result = quantized(beside_a_large_layer(48), rows())
    assert forms(result)["sound"] in ("int8", "int8, run-time range")  # which cost the same
    assert forms(result)["fragile"] == "float, stored as fp16"
    assert decibels(result, beside_a_large_layer(48), rows(9), output=0) > 30


def test_by_default_a_dear_layer_is_not_given_up_to_reach_30_db():
    result = quantized(beside_a_large_layer(400), rows())
    assert forms(result) == {"sound": "int8", "fragile": "int8"}
    assert 15 < decibels(result, beside_a_large_layer(400), rows(9), output=1) < 30


def ever_more_fragile_layers():
    blocks = " ".join(f"m{at} = MatMul(x, w{at})  s{at} = Sin(m{at})" for at in range(8))
    text = f"g (float[N,T,{WIDTH}] x) => (y) {{ {blocks}  y = Sum({', '.join(f's{at}' for at in range(8))}) }}"
    return parse(text, 17, {f"w{at}": 0.5 * 2**at * weights(WIDTH, 256, seed=at) for at in range(8)})


def test_the_default_is_at_the_knee_and_min_snr_picks_any_other_point():
    record = quantized(ever_more_fragile_layers(), rows()).report["quantization"]
    [chosen] = (point for point in record["curve"] if point["is_chosen"])
    assert chosen["is_measured"]
    assert chosen["decibels"] == record["outputs"]["y"]["strict_decibels"]
    assert record["curve"][0]["decibels"] < 15 < 22 < chosen["decibels"] < 30

    wanted = next(point for point in record["curve"] if point["decibels"] > chosen["decibels"] + 8)
    again = quantized(ever_more_fragile_layers(), rows(), min_snr=wanted["decibels"] - 2).report["quantization"]
    [got] = (point for point in again["curve"] if point["is_chosen"])
    assert got["decibels"] >= wanted["decibels"] - 2
    assert got["time"] == pytest.approx(wanted["time"], abs=0.02)
    assert got["time"] > chosen["time"]


def test_the_page_plots_the_curve_against_time_and_size(tmp_path):
    record = quantized(ever_more_fragile_layers(), rows(), report=tmp_path / "r.html").report["quantization"]
    [chosen] = (point for point in record["curve"] if point["is_chosen"])
    marks = re.findall(r'<circle[^>]* class="chosen"><title>([^<]*)', (tmp_path / "r.html").read_text())
    assert marks == [f"{chosen['decibels']} dB, time {chosen['time']}, size {chosen['size']}"] * 2


def test_a_modest_target_leaves_all_quantized():
    assert "float" not in forms(quantized(with_a_fragile_layer(), rows(), min_snr=3)).values()


def test_the_reported_error_is_the_real_one():
    result = quantized(perceptron(), rows(), min_snr=20)
    found = result.report["quantization"]["outputs"]["y"]
    assert found["decibels"] == pytest.approx(decibels(result, perceptron(), rows()[3::4]), abs=0.3)
    assert found["decibels"] - 3 < found["strict_decibels"] < found["decibels"]
    assert 0.8 < found["agreement"] <= 1


def test_a_target_out_of_reach_writes_nothing(tmp_path):
    with pytest.raises(mo.MismatchError, match=r"--min_snr 90 cannot be met .* the best was \d\d"):
        quantized(perceptron(), rows(), min_snr=90, output_dir=tmp_path / "out.onnx")
    assert not list(tmp_path.iterdir())


def test_by_default_nonsense_is_never_written():
    text = f"g (float[N,T,{WIDTH}] x) => (y) {{ a = MatMul(x, w) y = Sin(a) }}"
    result = quantized(parse(text, 17, {"w": 300 * weights(WIDTH, WIDTH)}), rows())
    assert list(forms(result).values()) == ["float, stored as fp16"]


@pytest.mark.parametrize("kept", ["first", "f*", "Add"])
def test_keep_precision(kept):
    result = quantized(perceptron(), rows(), keep_precision=kept, min_snr=20)
    assert forms(result)["first"] == "float"
    assert forms(result)["second"].startswith("int8")


def test_a_reordered_top_k_is_no_error():
    text = f"""g (float[N,T,{WIDTH}] x) => (y, i) <int64[1] k = {{32}}> {{
        [layer] a = MatMul(x, w)  top, i = TopK(a, k)  y = GatherElements<axis=2>(a, i)
    }}"""
    result = quantized(parse(text, 17, {"w": weights(WIDTH, WIDTH)}), rows(), min_snr=20, no_verify=False)
    assert forms(result) == {"layer": "int8"}
    assert result.verification.status == "partly verified"
    assert "one changed choice" in result.verification.notes[0]


def test_the_page_plots_layers_by_sensitivity(tmp_path):
    quantized(with_a_fragile_layer(), rows(), min_snr=33, report=tmp_path / "r.html")
    section = (tmp_path / "r.html").read_text().partition("<h2>Quantization</h2>")[2].partition("<h2>")[0]
    assert section.index("fragile") < section.index('class="kept" style="width:100.0%"') < section.index("sound")


def test_the_same_data_gives_the_same_bytes_from_any_source(tmp_path):
    np.savez(tmp_path / "data.npz", x=rows())
    sources = [rows(), tmp_path / "data.npz", ({"x": row[None]} for row in rows())]
    assert len({quantized(perceptron(), each).to_proto().graph.SerializeToString() for each in sources}) == 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "holds no samples"),
        ([{"z": rows()}], "'x'"),
        (normal(4, 3, 5), "64"),
        (rows() * np.nan, "must be finite"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(mo.UsageError, match=message):
        quantized(perceptron(), data)
