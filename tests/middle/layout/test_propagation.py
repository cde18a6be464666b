"""Every kind of move, against ONNX Runtime, for every order that it accepts."""

import itertools

import numpy as np
import pytest

from mo.driver.compilation import compile_model
from mo.export.writer import to_model_proto
from mo.graph import Port, dims
from mo.middle.layout.moves import Endpoint
from mo.middle.layout.propagation import propagate_order
from mo.middle.layout.special_moves import reshaped_order
from mo.ops.orders import inverse
from mo.options import Options
from tests.support import assert_same, parse, random_feed, run


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


# An op on x, which is [2,3,4,6]; its constants; and how many of the 24 orders it takes.
CASES = {
    "y = Tanh(x)": ({}, 24),
    "y = Clip(x, a)": ({"a": np.array(0, np.float32)}, 24),
    "y = Mul(x, a)": ({"a": (6,)}, 24),
    "y = Sub(a, x)": ({"a": (3, 1, 6)}, 24),
    "y = Add(x, row)": ({}, 24),
    "y = Add(x, a)": ({"a": (2, 1, 1, 1, 1)}, 24),
    "y = PRelu(x, a)": ({"a": (4, 6)}, 24),
    "y = Concat<axis=-1>(x, x)": ({}, 24),
    "y, z = Split(x, a)": ({"a": ints(1, 1)}, 24),
    "y = Pad(x, a)": ({"a": ints(0, 1, 2, 3, 1, 0, 4, 2)}, 24),
    'y = Pad<mode="reflect">(x, a, , b)': ({"a": ints(1, 2, 0, 1), "b": ints(-1, 1)}, 24),
    "y = Tile(x, a)": ({"a": ints(1, 2, 3, 1)}, 24),
    "y = Expand(x, a)": ({"a": ints(2, 1, 1, 1, 6)}, 24),
    "y = Slice(x, a, b)": ({"a": ints(1, 1), "b": ints(2, 3)}, 24),
    "y = Slice(x, a, b, c, c)": ({"a": ints(5), "b": ints(0), "c": ints(-1)}, 24),
    "y = Gather<axis=1>(x, a)": ({"a": np.array(2)}, 24),
    "y = Gather<axis=-1>(x, a)": ({"a": ints(0, 5, 2, 1).reshape(2, 2)}, 24),
    "y = GatherElements<axis=3>(x, a)": ({"a": np.arange(24).reshape(2, 3, 4, 1) % 5}, 24),
    "y = ReduceSum<keepdims=0>(x, a)": ({"a": ints(-2)}, 24),
    "y = ReduceMax(x, a)": ({"a": ints(1, 2)}, 24),
    "y = ReduceL2(x)": ({}, 24),
    "y = ArgMax<keepdims=0>(x)": ({}, 24),
    "y, z = TopK(x, a)": ({"a": ints(2)}, 24),
    "y = CumSum(x, a)": ({"a": np.array(-1)}, 24),
    "y = Softmax(x)": ({}, 24),
    "y = LpNormalization(x)": ({}, 24),
    "y = LayerNormalization(x, a)": ({"a": (6,)}, 6),
    "y = QuantizeLinear(x, a)": ({"a": floats(0.1, 0.02, 0.3)}, 24),
    "y = Resize(x, , a)": ({"a": floats(1, 2, 3, 1)}, 24),
    'y = Resize<mode="linear">(x, , , a)': ({"a": ints(2, 5, 7, 6)}, 4),
    'y = Resize<mode="cubic", axes=[3,2]>(x, , a)': ({"a": floats(2, 3)}, 4),
    "y = Reshape(x, a)": ({"a": ints(2, 3, 4, 2, 3)}, 24),
    "y = Reshape(x, a)  ": ({"a": ints(2, 12, 6)}, 6),
    "y = Reshape(x, a)   ": ({"a": ints(2, 3, 6, 4)}, 6),
    "y = Unsqueeze(x, a)": ({"a": ints(2)}, 24),
    "y = Flatten(x)": ({}, 2),
    "y = MatMul(x, a)": ({"a": (6, 5)}, 12),
    "y = MatMul(x, a) ": ({"a": (3, 6, 5)}, 2),
    "y = Conv(x, a)": ({"a": (2, 3, 1, 1)}, 0),
}


def loaded(model):
    """The inferred graph, with its one op as it was written."""
    contexts = []

    class Inferred(Exception):
        pass

    def stop(step, context):
        contexts.append(context)
        raise Inferred

    with pytest.raises(Inferred):
        compile_model(model, Options.parse(), stop)
    return contexts[0]


@pytest.mark.parametrize("text", CASES)
def test_op_gives_the_same_numbers_in_every_order_that_it_accepts(text):
    weights, expected = CASES[text]
    outputs = text.partition("=")[0]
    model = parse(f"g (float[2,3,4,6] x, float[4,6] row) => ({outputs}) {{ {text} }}", 19, weights)
    context, feed = loaded(model), random_feed(model, 1)
    graph = context.model.graph
    (op,) = graph.ops
    end = Endpoint(op, op.inputs.index(graph.inputs[0]), False)
    moves = [
        move for order in itertools.permutations(range(4)) if (move := propagate_order(end, order, context.target))
    ]
    assert len(moves) == expected
    assert all(propagate_order(Endpoint(op, 0, True), move.outputs[0], context.target) for move in moves)
    build = context.builder(op)
    for number, move in enumerate(moves):
        operands = [
            build.Transpose(x, perm=move.inputs[at]) if at in move.inputs else x for at, x in enumerate(op.inputs)
        ]
        for at, result in enumerate(move.rebuild(build, operands)):
            graph.add_output(build.Transpose(result, perm=inverse(move.outputs[at])), Port(f"moved{number}_{at}"))
    results = run(to_model_proto(context.model, None), feed)
    assert_same(results, run(model, feed) * (len(moves) + 1))


N, H, W = (dims.symbol(name) for name in "nhw")


@pytest.mark.parametrize(
    ("given", "other", "expected"),
    [
        ((N, H, W, 8), (N, H * W, 2, 4), (0, 2, 3, 1)),
        ((1, H, W, 8), (1, H, W, 8, 1), (0, 3, 4, 1, 2)),
        ((N, H, W, 8), (N, H, 1, W, 8), (0, 4, 1, 2, 3)),
        ((N, 1, 1, 8), (N, 8), (0, 1)),
        ((N, H, W, 8), (N, H, 8 * W), None),
        ((N, H, W, 8), (N, W, H, 8), (0, 3, 1, 2)),
        ((N, H, W, 8), (N * H * W, 8), None),
    ],
)
def test_channels_first_is_carried_through_a_reshape(given, other, expected):
    assert reshaped_order(given, (0, 3, 1, 2), other) == expected
