import numpy as np
import pytest

from mo.testing import parse
from tests.quantize.networks import WIDTH, decibels, normal, quantized, rows, weights

CONSTANTS = {
    "w": weights(WIDTH, 256),
    "all": np.int64([-1]),
    "zero": np.array(0),
    "k": np.int64([3]),
    "flat": np.int64([-1, 256]),
}


def counts(result):
    return tuple(result.report["quantization"][key] for key in ("calibration_samples", "held_out_samples"))


def test_time_steps_stay_together():
    model = parse(f"g (float[T,1,{WIDTH}] x) => (y) {{ s = CumSum(x, zero) y = MatMul(s, w) }}", 17, CONSTANTS)
    feeds = [{"x": normal(50, 1, WIDTH, seed=seed)} for seed in range(8)]
    result = quantized(model, feeds, min_snr=20)
    assert counts(result) == (6, 2)
    real = decibels(result, model, feeds[3]["x"])
    assert real > 25
    assert result.report["quantization"]["outputs"]["y"]["decibels"] == pytest.approx(real, abs=3)


def test_the_nodes_of_a_graph_stay_together():
    text = f"g (float[N,{WIDTH}] x, float[N,N] edges) => (y) {{ a = MatMul(edges, x) y = MatMul(a, w) }}"
    feeds = [{"x": normal(20, WIDTH, seed=seed), "edges": normal(20, 20, seed=seed)} for seed in range(8)]
    assert counts(quantized(parse(text, 17, CONSTANTS), feeds)) == (6, 2)


@pytest.mark.parametrize(
    ("axis", "end", "wanted"),
    [
        ("N", "y = Relu(a)", (12, 4)),
        ("N", "y = Transpose<perm=[1,0,2]>(a)", (12, 4)),
        ("N", "y = Reshape(a, flat)", (12, 4)),
        ("N", "y = SequenceConstruct(a, a)", (12, 4)),
        ("N", "top, i = TopK(a, k) y = NonZero(i)", (12, 4)),
        ("N", "f = Reshape(a, all) n = Neg(f) up = Greater(f, n) y = Compress<axis=0>(f, up)", (12, 4)),
        ("N", "y = Softmax<axis=0>(a)", (1, 1)),
        ("N", "y = ReduceMax<axes=[0]>(a)", (1, 1)),
        ("N", "s = CumSum(a, zero) y = ArgMax<axis=2>(s)", (1, 1)),
        ("batch", "y = ReduceMax<axes=[0]>(a)", (12, 4)),
    ],
)
def test_only_a_batch_is_taken_apart(axis, end, wanted):
    output = "seq(float) y" if "Sequence" in end else "y"
    model = parse(f"g (float[{axis},T,{WIDTH}] x) => ({output}) {{ a = MatMul(x, w) {end} }}", 17, CONSTANTS)
    assert counts(quantized(model, rows())) == wanted
