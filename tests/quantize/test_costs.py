"""Which layers the cost model lets compute in integers."""

import pytest

from mo.measure.timing import Comparison
from mo.quantize import tuning
from mo.testing import parse
from tests.quantize.networks import forms, kernels, normal, quantized, weights

STORED = "float, stored as int8"


def chain(channels, length, activation="Relu"):
    steps = (f"[conv{at}] c{at} = Conv(x{at}, w{at})  x{at + 1} = {activation}(c{at})" for at in range(length))
    constants = {f"w{at}": weights(channels, channels, 1, 1, seed=at) for at in range(length)}
    model = parse(f"g (float[N,{channels},H,W] x0) => (x{length}) {{ {'  '.join(steps)} }}", 17, constants)
    return set(forms(quantized(model, normal(4, channels, 16, 16), min_snr=0)).values())


@pytest.mark.parametrize(("channels", "form"), [(48, STORED), (128, "int8")])
def test_a_lone_conv_is_quantized_only_where_its_arithmetic_pays_for_its_conversions(channels, form):
    assert chain(channels, 1) == {form}


def test_a_chain_gains_where_none_of_its_convs_would_alone():
    assert chain(48, 6) == {"int8"}


def test_a_chain_that_loses_its_fused_activations_stays_in_float():
    assert chain(48, 6, "HardSwish") == {STORED}


def test_a_small_shortcut_is_quantized_to_keep_the_residual_in_integers():
    text = """g (float[N,16,16,16] x) => (y) {
        a = Conv<pads=[1,1,1,1]>(x, u)  [shortcut] b = Conv(x, v)  s = Add(a, b)  y = Conv<pads=[1,1,1,1]>(s, w)
    }"""
    model = parse(text, 17, {"u": weights(64, 16, 3, 3), "v": weights(64, 16, 1, 1), "w": weights(64, 64, 3, 3)})
    result = quantized(model, normal(4, 16, 16, 16), min_snr=0, disable="merge_summed_branches")
    assert forms(result)["shortcut"] == "int8"
    assert kernels(result).count("QLinearAdd") == 1


def test_a_transposed_convolution_is_stored_small():
    model = parse("g (float[N,32,8,8] x) => (y) { [up] y = ConvTranspose(x, w) }", 17, {"w": weights(32, 48, 2, 2)})
    result = quantized(model, normal(8, 32, 8, 8), min_snr=35)
    assert forms(result) == {"up": STORED}
    assert kernels(result) == ["ConvTranspose"]


@pytest.mark.parametrize(("ratio", "form"), [(0.5, "int8"), (1, STORED)])
def test_under_tune_the_clock_decides_and_the_cache_repeats_it(monkeypatch, tmp_path, ratio, form):
    """The cost model alone leaves this Conv in float. The one other choice is given as faster, or as no faster."""
    timings = iter([Comparison(1, ratio, noise=0.01)])
    monkeypatch.setattr(tuning, "_compared", lambda best, candidate: next(timings))
    model = parse("g (float[N,64,16,16] x) => (y) { [conv] y = Conv(x, w) }", 17, {"w": weights(64, 64, 1, 1)})
    flags = {"min_snr": 20, "tune": True, "timing_cache": tmp_path / "timings.json"}
    first, second = (quantized(model, normal(8, 64, 16, 16), **flags) for _ in range(2))
    assert forms(first) == {"conv": form}
    assert first.report["quantization"]["tuned"] == {"ratio": ratio, "from_cache": False}
    assert second.report["quantization"]["tuned"] == {"ratio": ratio, "from_cache": True}
    assert first.to_proto().graph == second.to_proto().graph


@pytest.mark.parametrize(("groups", "form"), [(32, STORED), (2, "int8")])
def test_narrow_groups_are_slower_in_integers(groups, form):
    text = f"g (float[N,256,16,16] x) => (y) {{ [conv] y = Conv<group={groups}>(x, w) }}"
    model = parse(text, 17, {"w": weights(256, 256 // groups, 3, 3)})
    assert forms(quantized(model, normal(4, 256, 16, 16), min_snr=0)) == {"conv": form}
