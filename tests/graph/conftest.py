import pytest

from mo.front.onnx.loader import load_onnx
from tests.support import parse


@pytest.fixture
def graph():
    """Relu feeds a Loop only by being captured in its body. Each op has the name of its result."""
    source = parse("""g (float[n,2] x, int64 count) => (y) <bool yes = {1}, float[2] w = {1, 2}> {
        relu = Relu(x)
        add = Add(x, w)
        y = Loop(count, yes, add) <body = b (int64 i, bool c, float[n,2] v) => (c, mul) { mul = Mul(v, relu) }>
    }""")
    for node in (*source.graph.node, *source.graph.node[2].attribute[0].g.node):
        node.name = node.output[0]
    return load_onnx(source).graph


@pytest.fixture
def ops(graph):
    return {op.name: op for op in graph.walk()}
