import pytest

from mo.graph import dims
from mo.testing import compiled, compiled_and_compared

SAME = "g (float[n,3] a, float[n,3] b) => (y) { s = Shape(b)  y = Reshape(a, s) }"
CACHE = """g (float[b,"past + s"] mask, float[b,past] k, float[b,s] x) => (y) {
    c = Concat<axis=1>(k, x)  size = Shape(mask)  y = Reshape(c, size)
}"""


def inputs(result):
    return [data.port.shape for data in result.context.model.graph.inputs]


def declared(model):
    return [[dim.dim_param or dim.dim_value for dim in x.type.tensor_type.shape.dim] for x in model.graph.input]


@pytest.mark.parametrize("given", ["n=1..8", " n = 1 .. 8 ", {"n": (1, 8)}, {"n": "1..8"}, ["n=1..8"]])
def test_dims_of_a_given_name_are_equal(given):
    result = compiled_and_compared(SAME, dims=given)
    a, b = inputs(result)
    assert a == b and dims.bounds(a[0]) == (1, 8)
    assert "Reshape" not in result.op_types


def test_dims_of_other_names_stay_apart():
    _, k, x = inputs(compiled(CACHE, dims="s=1..4"))
    assert k[0] != x[0]


def test_a_dim_that_is_named_by_a_sum_is_that_sum_and_keeps_its_name():
    sizes = [{"b": 2, "past": past, "s": 3, "past + s": past + 3} for past in (0, 4)]
    result = compiled_and_compared(CACHE, sizes=sizes, dims="b=1..2,past=0..9,s=1..4")
    mask, k, x = inputs(result)
    assert mask[1] == k[1] + x[1]
    assert result.op_types == ["Concat"]
    assert declared(result.proto)[0] == ["b", "past + s"]
