"""No-ops, casts, broadcasts and exact algebra."""

import numpy as np
import pytest

from tests.support import compiled_and_compared


def op_types(body, inputs="float[n,3] x", constants="", **settings):
    initializers = f"<{constants}>" if constants else ""
    return compiled_and_compared(f"g ({inputs}) => (y) {initializers} {{ {body} }}", **settings).op_types


@pytest.mark.parametrize(
    ("idle", "active", "constants"),
    [
        ("Identity(x)", "Abs(x)", ""),
        ("Dropout(x)", "Abs(x)", ""),
        ("Cast<to=1>(x)", "Cast<to=11>(x)", ""),
        ("Reshape(x, a)", "Reshape(x, b)", "int64[2] a = {-1,3}, int64[2] b = {3,-1}"),
        ("Tile(x, a)", "Tile(x, b)", "int64[2] a = {1,1}, int64[2] b = {1,2}"),
        ("Pad(x, a)", "Pad(x, b)", "int64[4] a = {0,0,0,0}, int64[4] b = {0,1,0,-1}"),
        ("Slice(x, a, c, d)", "Slice(x, b, e, d, b)", "int64[1] a = {0}, int64[1] b = {-1}, int64[1] c = {3}, int64[1] d = {1}, int64[1] e = {-9}"),  # noqa: E501
        ("Concat<axis=0>(x)", "Concat<axis=0>(x, x)", ""),
        ("Mul(a, x)", "Div(a, x)", "float[3] a = {1,1,1}"),
        ("Sub(x, a)", "Sub(x, b)", "float a = {0}, float[2,1,1] b = {0,0}"),
        ("Add(x, a)", "Add(x, b)", "float a = {0}, float b = {1e-20}"),
    ],
)  # fmt: skip
def test_an_op_that_changes_nothing_goes_and_its_look_alike_stays(idle, active, constants):
    assert op_types(f"t = {idle} y = Sin(t)", constants=constants) == ["Sin"]
    assert len(op_types(f"t = {active} y = Sin(t)", constants=constants)) == 2


@pytest.mark.parametrize(("size", "expected"), [("1", ["Squeeze"]), ("m", ["ReduceMean"])])
def test_a_reduction_of_one_element_only_reshapes(size, expected):
    assert op_types("y = ReduceMean<axes=[1], keepdims=0>(x)", f"float[n,{size},3] x") == expected


@pytest.mark.parametrize(
    ("source", "middle", "last", "count"),
    [
        ("float", 11, 1, 0),
        ("float16", 1, 6, 1),
        ("int32", 7, 1, 1),
        ("bool", 1, 7, 1),
        ("float", 10, 1, 2),
        ("float", 6, 1, 2),
        ("int64", 1, 7, 2),
        ("int8", 12, 7, 2),
    ],
)
def test_casts_merge_only_if_the_first_loses_nothing(source, middle, last, count):
    found = op_types(f"a = Cast<to={middle}>(x) b = Cast<to={last}>(a) y = Abs(b)", f"{source}[n,3] x")
    assert found.count("Cast") == count


def test_cast_like_is_a_cast():
    assert op_types("y = CastLike(x, like)", "float[n] x, int32[m] like") == ["Cast"]


@pytest.mark.parametrize(("other", "expected"), [("x", ["Add"]), ("z", ["Shape", "Expand", "Add"])])
def test_an_expand_goes_where_its_reader_broadcasts_as_far(other, expected):
    body = f"s = Shape(x) e = Expand(z, s) y = Add(e, {other})"
    assert op_types(body, "float[n,3] x, float[1,3] z", sizes=(0, 1, 4)) == expected


def test_an_expanded_mask_of_zeros_goes():
    body = "s = Shape(x) e = Expand(keep, s) mask = Where(e, zero, low) y = Add(x, mask) "
    constants = "bool[1,3] keep = {1,1,1}, float zero = {0}, float low = {-1e30}"
    assert op_types(body, constants=constants) == ["Identity"]


@pytest.mark.parametrize(("addend", "expected"), [("float c = {2}", ["Add", "Expand"]), ("float[2,1] c = {2,3}", None)])
def test_elementwise_work_comes_before_an_expand(addend, expected):
    found = op_types("e = Expand(x, s) y = Add(e, c)", "float[1,1] x", f"int64[2] s = {{2,3}}, {addend}")
    assert found == (expected or ["Expand", "Add"])


@pytest.mark.parametrize(("fill", "inputs"), [(0, 3), (1, 6)])
def test_a_recurrent_layer_needs_no_state_of_zeros(fill, inputs):
    model = f"""g (float[t,n,3] x) => (y) <int64[1] one = {{1}}, int64[1] four = {{4}}> {{
        batch = Shape<start=1, end=2>(x)
        sizes = Concat<axis=0>(one, batch, four)
        state = ConstantOfShape<value=float[1] {{{fill}}}>(sizes)
        y = GRU<hidden_size=4>(x, w, r, , , state)
    }}"""
    assert len(compiled_and_compared(model, weights={"w": (1, 12, 3), "r": (1, 12, 4)}).op("GRU").inputs) == inputs


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = Neg(x) b = Neg(a) y = Sin(b)", ["Sin"]),
        ("a = Relu(x) y = Relu(a)", ["Relu"]),
        ("a = Tanh(x) y = Tanh(a)", ["Tanh", "Tanh"]),
        ("a = Neg(z) y = Add(a, x)", ["Sub"]),
        ("a = Neg(z) y = Sub(x, a)", ["Add"]),
        ("a = Neg(z) y = Sub(a, x)", ["Neg", "Sub"]),
        ("c = Less(x, z) d = Not(c) y = Where(d, x, z)", ["Less", "Where"]),
        ("a = Where(yes, x, z) y = Sin(a)", ["Sin"]),
        ("y = Where(yes, six, z)", ["Where"]),
        ("a = Relu(x) y = Min(six, a)", ["Clip"]),
        ("a = Max(x, six) y = Min(a, half)", ["Max", "Min"]),
        ("a = Relu(x) y = Min(a, z)", ["Relu", "Min"]),
    ],
)
def test_exact_identities(body, expected):
    assert (
        op_types(body, "float[2,3] x, float[2,3] z", "bool yes = {1}, float six = {1}, float half = {0.5}") == expected
    )


def test_limits_on_one_side_let_infinity_through():
    feeds = [{"x": np.array([np.inf, -1], np.float32)}]
    assert "Clip" not in op_types("a = Relu(x) y = Max(a, c)", "float[2] x", "float c = {1}", feeds=feeds)


@pytest.mark.parametrize("dividend", ["a", "x"])
def test_an_integer_divisor_keeps_the_expand_that_may_leave_none_of_it(dividend):
    model = f"g (int64 a, int64 b, int64[n] x) => (y) {{ s = Shape(x)  e = Expand(b, s)  y = Div({dividend}, e) }}"
    feed = {"a": np.array(1), "b": np.array(0), "x": np.zeros(0, np.int64)}
    assert compiled_and_compared(model, feeds=[feed]).op_types == ["Shape", "Expand", "Div"]


def test_an_integer_divisor_that_is_not_zero_needs_no_expand():
    model = "g (int64[n] x) => (y) <int64 b = {3}> { s = Shape(x)  e = Expand(b, s)  y = Div(x, e) }"
    assert compiled_and_compared(model, sizes=(0, 2)).op_types == ["Div"]
