import pytest

import mo
from mo.measure.runtime import loops
from mo.testing import parse
from tests.quantize.networks import WIDTH, forms, quantized, rows, weights


def looping(trips):
    text = f"""g (float[N,T,{WIDTH}] x) => (y) <int64 trips = {{{trips}}}> {{
        [layer] a = MatMul(x, w)
        y = Loop(trips, "", a) <body = b (int64 i, bool go, float[N,T,{WIDTH}] v) => (bool on, float[N,T,{WIDTH}] u) {{
            on = Identity(go)  u = Sin(v)
        }}>
    }}"""
    return parse(text, 17, {"w": weights(WIDTH, WIDTH)})


def test_calibration_stops_a_loop_that_never_ends(monkeypatch):
    monkeypatch.setattr(loops, "LOOP_SECONDS", 0.2)
    with pytest.raises(mo.MoError, match="does not run on the data"):
        quantized(looping(2**62), rows())


def test_without_samples_it_is_quantized_unmeasured(monkeypatch):
    monkeypatch.setattr(loops, "LOOP_SECONDS", 0.2)
    result = quantized(looping(2**62), None)
    assert forms(result)["layer"].startswith("int8")
    assert result.report["quantization"]["held_out_samples"] == 0


def test_a_loop_that_ends_is_measured():
    assert quantized(looping(50), rows()).report["quantization"]["outputs"]["y"]["decibels"] > 20
