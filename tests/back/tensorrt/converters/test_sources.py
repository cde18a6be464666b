import pytest

import mo
from mo.back.tensorrt.building import build_engine
from mo.options import Options
from tests.back.tensorrt.engines import all_of, built_and_compared, layer_kinds, network_of


def test_shapes_fills_and_ranges_of_dynamic_sizes():
    lines = [
        *("Shape<start=-1>(x)", "Size(x)", "s = Shape(x); ConstantOfShape<value=int64[1] {7}>(s)"),
        *("n = Size(x); Range(one, n, three)", "Range(n, one, back)", "f = Cast<to=1>(n); Range(half, f, step)"),
    ]
    constants = "int64 one = {1}, int64 three = {3}, int64 back = {-2}, float half = {0.5}, float step = {1.5}"
    built_and_compared(all_of("float[N,M] x", *lines, constants=constants))


def test_random_numbers_build():
    model = all_of("float[N,3] x", "RandomNormalLike<scale=2.0>(x)", "RandomUniform<shape=[2,3], dtype=10>()")
    network = network_of(model, input="x[1..4,3]")
    assert layer_kinds(network)["FILL"] == 2
    assert [tuple(network.network.get_output(index).shape) for index in (0, 1)] == [(-1, 3), (2, 3)]
    assert build_engine(network, Options()).nbytes


def test_a_float_input_cannot_decide_a_shape():
    with pytest.raises(mo.MoError, match="follows from the values of float input 'end'"):
        network_of(all_of("float end", "Range(one, end, one)", constants="float one = {1}"))


def test_a_size_that_is_computed_serves_as_a_shape():
    line = "n = Size(x); s = Unsqueeze(n, zero); ConstantOfShape(s)"
    built_and_compared(all_of("float[N,M] x", line, "Tile(zero, s)", constants="int64[1] zero = {0}"))
