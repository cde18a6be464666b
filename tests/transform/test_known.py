import pytest

import mo
from mo.testing import compiled


def op_of(node, shape="[N,3,4]"):
    """Before anything can simplify it."""
    found = []
    look = mo.graph_transform(name="look", before="canonicalize")(lambda graph, _: found.extend(graph.ops))
    model = f"g (float{shape} x, int64[2] open) => (y) <int64[2] axes = {{-1, 0}}> {{ y = {node} }}"
    compiled(model, source_opset=18, extensions=look, disable="remove_idle_reduction")
    return found[0]


@pytest.mark.parametrize(
    ("node", "axes"), [("ReduceSum(x, axes)", (0, 2)), ("ReduceMax(x)", (0, 1, 2)), ("GlobalMaxPool(x)", (2,))]
)
def test_reduced_axes(node, axes):
    assert mo.reduced_axes(op_of(node)) == axes


@pytest.mark.parametrize("node", ["ReduceSum(x, open)", "ReduceL2<noop_with_empty_axes=1>(x)"])
def test_axes_that_are_open_or_absent_are_unknown(node):
    with pytest.raises(mo.Unknown):
        mo.reduced_axes(op_of(node))


def test_another_op_is_an_error():
    with pytest.raises(mo.MoError, match="takes a Reduce op"):
        mo.reduced_axes(op_of("Softmax(x)"))


def test_shapes_and_sizes():
    batch, channels, _ = mo.known_shape(op_of("Relu(x)").output)
    assert mo.fixed_size(channels) == 3
    with pytest.raises(mo.Unknown):
        mo.fixed_size(batch)
    with pytest.raises(mo.Unknown):
        mo.known_shape(op_of("Relu(x)", "[]").output)
