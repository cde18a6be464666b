import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.back.tensorrt.engines import all_of, built_and_compared, evaluated, layer_kinds, network_of
from tests.support import assert_same, parse

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def normal(*shape):
    return np.random.default_rng(sum(shape)).normal(0, 0.6, shape).astype(np.float32)


def weights_of(kind, directions):
    rows = GATES[kind] * 4
    shapes = {"w": (rows, 3), "r": (rows, 4), "b": (2 * rows,), "p": (12,)}
    return {name: normal(directions, *shape) for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("RNN", 'activations=["Elu", "LeakyRelu"], activation_alpha=[0.5, 0.2]'),
        ("GRU", "clip=0.7"),
        ("GRU", "linear_before_reset=1"),
        ("LSTM", "clip=0.7"),
        ("LSTM", "input_forget=1"),
    ],
)
def test_both_directions_with_lengths_and_initial_states(kind, attributes):
    outputs, more = ("y, h, c", ", first, p") if kind == "LSTM" else ("y, h", "")
    model = f"""g (float[S,N,3] x, int32[N] lengths, float[2,N,4] first) => ({outputs}) {{
        {outputs} = {kind}<hidden_size=4, direction="bidirectional", {attributes}>(x, w, r, b, lengths, first{more})
    }}"""
    feeds = [
        {"x": normal(max(lengths), len(lengths), 3), "lengths": np.int32(lengths), "first": normal(2, len(lengths), 4)}
        for lengths in ([2, 1], [3, 5, 1])
    ]
    built_and_compared(model, weights=weights_of(kind, 2), feeds=feeds)


def test_weights_may_be_inputs():
    built_and_compared("""g (float[S,N,3] x, float[1,16,3] w, float[1,16,4] r, float[1,32] b) => (h) {
        y, h = LSTM<hidden_size=4, direction="reverse">(x, w, r, b)
    }""")


def test_batch_first():
    """ONNX Runtime lacks this layout."""
    text = "g (float[2,5,3] x) => (y, h) { y, h = GRU<hidden_size=4, layout=1>(x, w, r) }"
    model, feed = parse(text, 19, weights_of("GRU", 1)), {"x": normal(2, 5, 3)}
    assert_same(evaluated(network_of(model), feed), ReferenceEvaluator(model).run(None, feed))


def test_a_plain_rnn_with_a_state_and_both_results():
    model = "g (float[4,3,5] x, float[1,3,6] h) => (y, last) { y, last = RNN<hidden_size=6>(x, w, r, , , h) }"
    built_and_compared(model, weights={"w": (1, 6, 5), "r": (1, 6, 6)})


@pytest.mark.parametrize(("activations", "loops"), [('"Tanh", "Tanh"', 1), ('"Tanh", "Sigmoid"', 2)])
def test_both_directions_share_a_loop_if_they_are_alike(activations, loops):
    call = f'RNN<hidden_size=6, direction="bidirectional", activations=[{activations}]>(x, w, r)'
    network = built_and_compared(all_of("float[N,3,5] x", call), weights={"w": (2, 6, 5), "r": (2, 6, 6)}, build=False)
    assert layer_kinds(network)["TRIP_LIMIT"] == loops
