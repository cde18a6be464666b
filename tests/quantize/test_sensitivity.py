"""Finding the sensitive layers with few runs of the model."""

import numpy as np
import pytest

from mo.measure.runtime.child import Child
from mo.quantize.sensitivity import group_test
from mo.testing import parse
from tests.quantize.networks import WIDTH, forms, normal, perceptron, quantized, rows, weights


def estimated(noises, suspicion, measurements):
    """With layers that are numbers. Also returns how many groups were measured."""
    measured = []

    def noise_of(layers):
        measured.append(layers)
        return sum(noises[layer] for layer in layers)

    found = group_test(dict(enumerate(suspicion)), noise_of, measurements)
    return np.array([found[layer] for layer in range(len(noises))]), len(measured)


def test_few_layers_are_each_measured_alone():
    found, count = estimated([3, 1, 2], [1, 1, 1], measurements=10)
    assert (found.tolist(), count) == ([3, 1, 2], 3)


@pytest.mark.parametrize("is_suspect", [True, False])
def test_two_noisy_layers_are_found_among_hundreds(is_suspect):
    noises = np.full(400, 1e-6)
    noises[[70, 333]] = 1e-2, 3e-3
    found, count = estimated(noises, noises if is_suspect else np.ones(400), measurements=36)
    assert count <= 37
    assert found == pytest.approx(noises, rel=1e-3)


def chain(depth, fragile):
    """Residual layers, of which one has its error magnified by a sine."""
    blocks = [
        f"[layer{at}] m{at} = MatMul(h{at}, {'v' if at == fragile else 'u'})  s{at} = Sin(m{at})"
        f"  t{at} = Mul(s{at}, {'one' if at == fragile else 'little'})  h{at + 1} = Add(t{at}, h{at})"
        for at in range(depth)
    ]
    constants = {"u": weights(WIDTH, WIDTH), "v": 40 * weights(WIDTH, WIDTH, seed=2)}
    constants |= {"one": np.float32([1]), "little": np.float32([1e-3])}
    return parse(f"g (float[N,T,{WIDTH}] h0) => (h{depth}) {{ {' '.join(blocks)} }}", 17, constants)


@pytest.fixture
def runs(monkeypatch):
    made, call = [], Child.call

    def counted(child, action, *arguments):
        if action == "run":
            made.append(action)
        return call(child, action, *arguments)

    monkeypatch.setattr(Child, "call", counted)
    return made


def test_a_deep_model_takes_fewer_runs_than_it_has_layers(runs):
    found = forms(quantized(chain(160, fragile=1), rows(count=8), min_snr=35))
    assert len(runs) < 150
    assert found["layer1"] == "float, stored as fp16"
    assert sum(form.startswith("int8") for form in found.values()) > 150


def test_no_layer_is_measured_if_all_may_be_quantized(runs):
    record = quantized(perceptron(), rows(), min_snr=20).report["quantization"]
    assert len(runs) < 35
    assert record["curve"] == []
    assert [layer["decibels"] for layer in record["layers"]] == [None, None]


def test_a_report_has_every_sensitivity_and_changes_no_choice(tmp_path):
    result = quantized(perceptron(), rows(), min_snr=20, report=tmp_path / "report.json")
    assert all(30 < layer["decibels"] < 50 for layer in result.report["quantization"]["layers"])
    assert result.to_proto().graph == quantized(perceptron(), rows(), min_snr=20).to_proto().graph


def test_a_layer_whose_first_token_is_massive_gets_a_range_per_token():
    """That token is nearly all of the layer's signal, and the norm after it makes the others count as much."""
    text = """g (float[N,T,512] x) => (y) { [layer] a = MatMul(x, w)  y = LpNormalization(a) }"""
    data = normal(16, 24, 512)
    data[:, 0] *= 300
    assert forms(quantized(parse(text, 17, {"w": weights(512, 512)}), data)) == {"layer": "int8, range per token"}


def test_like_layers_before_a_confident_softmax_are_found_alike(tmp_path):
    """With one row of probabilities in a sample, their own error is that of a value or two."""
    products = " ".join(f"a{at} = MatMul(x, w{at})" for at in range(30))
    total = f"Sum({', '.join(f'a{at}' for at in range(30))})"
    constants = {f"w{at}": weights(WIDTH, 256, seed=at) for at in range(30)}
    model = parse(f"g (float[N,1,{WIDTH}] x) => (y) {{ {products}  s = {total}  y = Softmax(s) }}", 17, constants)
    result = quantized(model, normal(4, 1, WIDTH), min_snr=0, report=tmp_path / "report.json")
    assert np.ptp([layer["decibels"] for layer in result.report["quantization"]["layers"]]) < 4
