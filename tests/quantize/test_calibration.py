"""One pass over the samples serves every step, and what is held does not grow with the model."""

import tracemalloc

import numpy as np
import onnx
import pytest

from mo.front.sources import load_source
from mo.graph import dtypes, storage
from mo.measure.dataset import CalibrationDataset
from mo.ops.inference import infer_graph
from mo.options import Options
from mo.quantize import hessian, plan
from mo.quantize.layers import find_layers
from mo.quantize.patches import random_patches
from mo.testing import parse
from mo.transform.capabilities import QuantizedForm
from tests.quantize.networks import decibels, normal, one_product, perceptron, quantized, rows, session, weights


def layers_of(model):
    graph = load_source(model, Options()).graph
    infer_graph(graph)
    layers = find_layers(graph)
    for layer in layers:
        layer.forms = [QuantizedForm(dtypes.INT8)]
    return layers


def stack(count, width):
    body = "  ".join(f"m{i} = MatMul(t{i}, w{i})  t{i + 1} = Add(t{i}, m{i})" for i in range(count))
    constants = {f"w{i}": weights(width, width, seed=i) / 4 for i in range(count)}
    text = f"g (float[N,{width}] x) => (y) {{ t0 = Tanh(x)  {body}  y = Neg(t{count}) }}"
    return parse(text, 21, constants)


def test_the_calibration_samples_are_run_once(monkeypatch):
    passes, runs = [], CalibrationDataset.runs
    monkeypatch.setattr(CalibrationDataset, "runs", lambda *arguments: passes.append(1) or runs(*arguments))
    quantized(perceptron(), rows())
    assert len(passes) == 1


@pytest.mark.parametrize(
    ("attributes", "image", "kernel"),
    [
        ("pads=[1,0,2,1], strides=[2,1]", (2, 4, 7, 6), (6, 4, 3, 2)),
        ("pads=[2,2,2,2], dilations=[2,3], group=2", (1, 4, 7, 8), (6, 2, 3, 3)),
        ('auto_pad="SAME_UPPER", group=4', (2, 4, 9), (4, 1, 4)),
        ("strides=[1,2,1]", (1, 2, 3, 5, 4), (3, 2, 2, 1, 3)),
    ],
)
def test_a_convolution_is_its_patches_times_its_matrix(attributes, image, kernel):
    text = f"g (float{list(image)} x) => (y) {{ y = Conv<{attributes}>(x, w) }}"
    model, x = parse(text, 17, {"w": weights(*kernel)}), normal(*image)
    [layer] = layers_of(model)
    products = random_patches(layer, x, 1000, np.random.default_rng(0)) @ layer.matrix()
    wanted = np.moveaxis(session(model).run(None, {"x": x})[0], 1, -1).reshape(-1, kernel[0])
    np.testing.assert_allclose(products.swapaxes(0, 1).reshape(wanted.shape), wanted, atol=1e-5)


def test_a_hessian_can_be_smoothed_after_it_is_collected():
    [layer] = layers_of(one_product(weights(24, 8)))
    x, scale = normal(1, 100, 6) @ weights(6, 24), np.exp(normal(24))
    before, after = hessian.Hessian(layer, 16, 1), hessian.Hessian(layer, 16, 1)
    before.add(x / scale, np.random.default_rng(0))
    after.add(x, np.random.default_rng(0))
    blocks = after.feedback_blocks(scale)
    assert [sorted(block.rows) for block in blocks] == [list(range(12)), list(range(12, 24))]
    for got, wanted in zip(blocks, before.feedback_blocks(None), strict=True):
        assert got.rows.tolist() == wanted.rows.tolist()
        np.testing.assert_allclose(got.feedback, wanted.feedback, atol=1e-4)


def test_hessians_are_shared_and_shrink_to_fit_their_memory(monkeypatch):
    text = "g (float[N,256] x) => (a, b, c) { a = MatMul(x, u)  b = MatMul(x, v)  c = MatMul(b, u) }"
    layers = layers_of(parse(text, 17, {"u": weights(256, 256), "v": weights(256, 256, seed=2)}))
    monkeypatch.setattr(hessian, "_MOST_BYTES", 2 * 256 * 64 * 4)
    first, second, third = hessian.empty_hessians(layers, 1).values()
    assert first is second is not third
    first.add(normal(8, 256), np.random.default_rng(0))
    assert [len(block.rows) for block in first.feedback_blocks(None)] == [64] * 4


def test_rounding_in_blocks_gains_on_a_deep_layer():
    model, mixture = one_product(weights(2304, 32)), weights(16, 2304)
    data, unseen = (normal(16, 24, 16, seed=seed) @ mixture for seed in (0, 9))
    on, off = (quantized(model, data, quantize="int4", min_snr=0, disable=x) for x in ([], ["round_weights"]))
    assert decibels(on, model, unseen) > decibels(off, model, unseen) + 6


def test_a_channel_that_is_always_large_is_not_clipped():
    """In a sketch of many samples, its few extremes must not be taken for all of its values."""
    data = normal(100, 8, 16, 16)
    data[:, 3] = 12
    model = parse("g (float[N,8,16,16] x) => (y) { y = Conv(x, w) }", 17, {"w": weights(64, 8, 5, 5)})
    off = ["migrate_outliers", "round_weights"]
    clipped, whole = (quantized(model, data, min_snr=0, disable=[*off, *x]) for x in ([], ["clip_ranges"]))
    assert "QuantizeLinear" in [node.op_type for node in clipped.to_proto().graph.node]
    assert decibels(clipped, model, data[:4]) > decibels(whole, model, data[:4]) - 0.5


def test_four_bits_take_no_more_memory_for_more_layers(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MEMORY_BUDGET", 0)
    monkeypatch.setattr(plan, "_MOST_DEPLOYED_WEIGHTS", 0)
    peaks = []
    for count in (2, 2, 10):  # the first compile also imports
        model = stack(count, 1024)
        onnx.save(model, tmp_path / f"{len(peaks)}.onnx")
        tracemalloc.start()
        result = quantized(tmp_path / f"{len(peaks)}.onnx", None, quantize="int4")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + (1 << 20)  # the codes and scales of eight more layers take 6 MB
    assert decibels(result, model, normal(4, 1024)) > 20
