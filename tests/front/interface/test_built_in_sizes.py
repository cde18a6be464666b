"""New sizes are refused where the model has the old ones built in, and ranges are recorded."""

import json

import numpy as np
import pytest

import mo
from tests.support import assert_same, compiled, parse, run

GRID = np.arange(30, dtype=np.float32).reshape(1, 2, 15)


def flattened(tail, **weights):
    text = f"""g (float[1,2,6,10] x) => (y) <int64[3] flat = {{1, 2, -1}}> {{
        pooled = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)  r = Reshape(pooled, flat)  s = Sigmoid(r)  {tail}
    }}"""
    return parse(text, weights=weights)


@pytest.mark.parametrize("sizes", ["[1,2,10,6]", "[1,2,?,?]", "[1,2,6..10,6..10]", "[2,2,10,6]"])
@pytest.mark.parametrize(
    ("tail", "table"),
    [
        ("y = Add(s, t)", GRID),
        ("c = Concat<axis=2>(s, r)  u = Transpose<perm=[0,2,1]>(c)  y = Mul(u, t)", GRID.reshape(30, 1)),
        ("y = MatMul(s, t)", GRID.reshape(15, 2)),
        ("y = Reshape(s, t)", np.int64([1, 2, 3, 5])),
    ],
    ids=["anchors", "levels", "dense", "unflattened"],
)
def test_a_grid_of_the_old_size_is_refused(tail, table, sizes):
    with pytest.raises(mo.MoError, match=r"old sizes built in|cannot be"):
        compiled(flattened(tail, t=table), input_shape=sizes)


@pytest.mark.parametrize("sizes", ["[1,2,10,6]", "[1,2,?,?]", "[1,2,6..10,6..10]"])
@pytest.mark.parametrize(
    ("tail", "table"),
    [
        ("y = Add(s, t)", GRID[..., :1]),
        ("sizes = Shape(pooled)  back = Reshape(s, sizes)  y = Add(back, t)", GRID[..., :1, None]),
    ],
    ids=["bias", "unflattened_by_shape"],
)
def test_a_model_that_follows_its_input_takes_new_sizes(tail, table, sizes):
    x = np.random.default_rng(0).standard_normal((1, 2, 10, 6)).astype(np.float32)
    [got] = run(compiled(flattened(tail, t=table), input_shape=sizes).proto, {"x": x})
    wanted = 1 / (1 + np.exp(-x.reshape(1, 2, 5, 2, 3, 2).max((3, 5)))) + GRID[..., :1, None]
    assert_same([got.reshape(wanted.shape)], [wanted])


@pytest.mark.parametrize("target", [[-1, 2, 2, 4, 4], [1, 2, 2, 4, -1], [1, -1, 4, 4], [-1, 64]])
@pytest.mark.parametrize("sizes", ["[1,4,8,8]", "[1,4,?,?]"])
def test_a_minus_one_must_not_take_up_the_change(target, sizes):
    model = parse("g (float[1,4,4,4] x) => (y) { y = Reshape(x, t) }", weights={"t": np.int64(target)})
    with pytest.raises(mo.UsageError, match="would mix up the axes"):
        compiled(model, input_shape=sizes)


def test_opened_sizes_that_a_reshape_fixes_are_refused_and_the_advice_works():
    model = parse("g (float[1,3,8,8] x) => (y) <int64[5] t = {1,3,2,4,8}> { y = Reshape(x, t) }")
    with pytest.raises(mo.UsageError, match=r"(?s)old sizes built in.*--resize"):
        compiled(model, input="x[1,3,?,?]")
    [y] = run(compiled(model, resize="linear").proto, {"x": np.ones((1, 3, 5, 20), np.float32)})
    assert y.shape == (1, 3, 2, 4, 8)


def test_a_height_is_not_taken_for_the_channels():
    model = parse("g (float[1,3,8,8] x) => (y) { y = Conv(x, w) }", weights={"w": np.ones((4, 3, 1, 1), np.float32)})
    with pytest.raises(mo.UsageError) as caught:
        compiled(model, input="x[1,8,8,4]")
    assert "looks channels" not in str(caught.value)


def recorded(proto):
    return [json.loads(entry.value) for entry in proto.metadata_props if entry.key == "mo.input_ranges"]


SEQUENCE = "g (float[b,n,4] x) => (y) { y = Relu(x) }"


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ({"input": "x[1,1..16,4]"}, [{"x": {"n": [1, 16]}}]),
        ({"dims": "b=2..,n=..9"}, [{"x": {"b": [2, None], "n": [0, 9]}}]),
        ({"input": "x[1,16,4]"}, []),
        ({}, []),
    ],
)
def test_ranges_are_recorded(flags, wanted):
    assert recorded(compiled(SEQUENCE, **flags).proto) == wanted


def test_recorded_ranges_outlast_another_compile():
    first = compiled(SEQUENCE, dims="n=1..16").proto
    assert recorded(compiled(first).proto) == [{"x": {"n": [1, 16]}}]
    assert recorded(compiled(first, dims="n=4..64").proto) == [{"x": {"n": [4, 16]}}]
