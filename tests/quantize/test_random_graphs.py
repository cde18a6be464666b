"""Random graphs with layers that are wide enough to gain from --quantize."""

import random

import numpy as np
import pytest

from tests.quantize.networks import forms, quantized, session, weights
from tests.random_graphs import Grower, show
from tests.support import run

SHAPE = [1, 32, 4, 32]
MIN_SNR = 20


def wide_conv(grower, x):
    kernel = weights(32, grower.shapes[x][1], 3, 3, seed=len(grower.nodes))
    bias = [grower.floats(32)] if grower.random.random() < 0.5 else []
    return grower.node("Conv", x, kernel, *bias, pads=[1, 1, 1, 1])


def wide_matmul(grower, x):
    return grower.node("MatMul", x, weights(grower.shapes[x][-1], 64, seed=len(grower.nodes)))


def pool(grower, x):
    op_type = grower.random.choice(["MaxPool", "AveragePool"])
    return grower.node(op_type, x, kernel_shape=[3, 3], pads=[1, 1, 1, 1])


LAYERS = [wide_conv, wide_matmul]
OTHERS = [pool, Grower.unary, Grower.clamp, Grower.affine, Grower.binary, Grower.concat, Grower.pad, Grower.batch_norm]


def random_network(seed):
    """Every third step is a layer. Steps may read earlier tensors, so that layers share inputs and results."""
    grower = Grower(chance := random.Random(seed))
    grower.shapes["x"] = SHAPE
    feeds = [{"x": grower.rng.standard_normal(SHAPE, np.float32)} for _ in range(16)]
    for index in range(8):
        step = chance.choice(OTHERS if index % 3 else LAYERS)
        result = step(grower, chance.choice(list(grower.shapes)[-2:]))
        [value] = run(grower.model({"x": SHAPE}, [result]), feeds[0])
        if value.ndim == len(SHAPE):
            grower.shapes[result] = list(value.shape)
    read = {name for node in grower.nodes for name in node.input}
    return grower.model({"x": SHAPE}, [name for name in grower.shapes if name not in read]), feeds


@pytest.mark.parametrize(("kind", "seed"), [*(("int8", x) for x in range(12)), *(("int4", x) for x in range(12, 16))])
def test_a_random_graph_keeps_the_accuracy_that_was_asked_for(kind, seed):
    model, feeds = random_network(seed)
    source = session(model)
    for optimized, plain in zip(source.run(None, feeds[0]), run(model, feeds[0]), strict=True):
        if np.linalg.norm(optimized - plain) > 0.01 * np.linalg.norm(plain):  # 1.23 folds a Pad of zeros into MaxPool
            pytest.skip("this ONNX Runtime's optimizer changes the results of the float model itself")

    result = quantized(model, feeds, quantize=kind, min_snr=MIN_SNR, no_verify=False)
    assert set(forms(result).values()) != {"float"}, show(model)
    assert result.verification.status == "verified", result.verification.notes

    compiled = session(result.to_proto())
    held_out = feeds[3::4]
    for output in model.graph.output:
        wanted = np.stack([source.run([output.name], feed)[0] for feed in held_out])
        got = np.stack([compiled.run([output.name], feed)[0] for feed in held_out])
        assert np.square(got - wanted).sum() <= 10 ** (-MIN_SNR / 10) * np.square(wanted).sum(), show(model)
