import pytest

from mo.back.tensorrt.editions import Edition
from tests.back.tensorrt.engines import all_of, built_and_compared, layer_kinds

PER_CHANNEL = dict.fromkeys(("gain", "bias", "mean", "variance"), (6,))
SHAPES = ["N,6,L", "N,6,H,W", "N,6,2,H,W"]


@pytest.mark.parametrize("shape", ["N,6", "N,6,H,W"])
def test_batch_normalization_with_constants_and_with_tensors(shape):
    lines = [f"BatchNormalization<epsilon=0.1>(x, {gain}, bias, mean, variance)" for gain in ("gain", "other")]
    built_and_compared(all_of(f"float[{shape}] x, float[6] other", *lines), weights=PER_CHANNEL)


@pytest.mark.parametrize("shape", SHAPES)
def test_instance_and_group_normalization(shape):
    lines = [f"GroupNormalization<num_groups={groups}, epsilon=0.1>(x, gain, bias)" for groups in (1, 2, 6)]
    model = all_of(f"float[{shape}] x", "InstanceNormalization(x, gain, bias)", *lines)
    assert layer_kinds(built_and_compared(model, 21, PER_CHANNEL))["NORMALIZATION"] >= 3


def test_group_normalization_with_the_first_version_of_the_layer(monkeypatch):
    monkeypatch.setattr(Edition, "has_layer", lambda _, kind: kind == "normalization")
    lines = "GroupNormalization<num_groups=2>(x, gain, bias)", "InstanceNormalization(x, gain, bias)"
    built_and_compared(all_of("float[N,6,H,W] x", *lines), 21, PER_CHANNEL)


def test_layer_normalization():
    lines = "LayerNormalization(x, gain, bias)", "LayerNormalization(x, gain)", "LayerNormalization<axis=1>(x, gain)"
    built_and_compared(all_of("float[N,S,6] x", *lines), weights=PER_CHANNEL)


@pytest.mark.parametrize("axes", ["2,3", "1,2,3", "3", "1"])
def test_normalization_that_is_written_out(axes):
    line = """m = ReduceMean(x, axes); d = Sub(x, m); s = Mul(d, d); v = ReduceMean(s, axes); e = Add(v, epsilon);
              r = Sqrt(e); Div(d, r)"""
    constants = f"int64[{axes.count(',') + 1}] axes = {{{axes}}}, float epsilon = {{0.001}}"
    built_and_compared(all_of("float[N,6,H,W] x", line, constants=constants))


def test_local_response_normalization():
    built_and_compared(all_of("float[N,6,H,W] x", "LRN<size=3, alpha=0.5, beta=0.6, bias=2.0>(x)"))


def test_layer_normalization_of_halves_with_a_wider_scale():
    model = "g (float16[N,6] x) => (float[N,6] y) { y = LayerNormalization<axis=-1>(x, gain) }"
    built_and_compared(model, 14, {"gain": (6,)}, tolerance=1e-2)
