import numpy as np
import pytest

from tests.support import compiled_and_compared

CONSTANTS = "int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, int64[1] v0 = {0}, int64[1] v1 = {1}, int64[1] v2 = {2}"


def test_static_shape_arithmetic_becomes_a_constant():
    model = f"""g (float[n,6] x) => (y) <{CONSTANTS}> {{
        s = Shape(x)
        width = Gather(s, i1)
        half = Div(width, i2)
        factor = Cast<to=1>(half)
        y = Pow(x, factor)
    }}"""
    assert compiled_and_compared(model).op_types == ["Pow"]


def test_a_target_that_repeats_the_input_s_dims_is_a_constant():
    model = """g (float[n,t,6] x) => (y) <int64[2] tail = {2,3}> {
        leading = Shape<end=2>(x)
        target = Concat<axis=0>(leading, tail)
        y = Reshape(x, target)
    }"""
    result = compiled_and_compared(model, sizes=({"n": 0, "t": 4}, {"n": 2, "t": 3}))
    assert result.op_types == ["Reshape"]
    assert result.op("Reshape").inputs[1].ints == (0, 0, 2, 3)


def test_a_product_of_dims_is_not_minus_one_beside_a_dim_that_may_be_zero():
    model = f"""g (float[n,h,w] x) => (y) <{CONSTANTS}> {{
        s = Shape(x)
        batch = Gather(s, v0)
        height = Gather(s, v1)
        width = Gather(s, v2)
        area = Mul(height, width)
        target = Concat<axis=0>(batch, v1, area)
        y = Reshape(x, target)
    }}"""
    result = compiled_and_compared(model, sizes=({"n": 0, "h": 2, "w": 3}, {"n": 2, "h": 2, "w": 3}))
    assert not result.op("Reshape").inputs[1].is_constant


def test_a_size_from_another_input_copies_when_it_is_zero():
    model = """g (float[n,6] x, float[m] z) => (y, s) <int64[1] six = {6}> {
        count = Shape(z)
        target = Concat<axis=0>(count, six)
        y = Reshape(x, target)
        s = Shape(y)
    }"""
    compiled_and_compared(model, sizes=({"n": 2, "m": 0}, {"n": 3, "m": 3}))


def test_an_axis_split_into_blocks_keeps_simple_dims():
    model = f"""g (float[n,h,w] x) => (y) <{CONSTANTS}> {{
        s = Shape(x)
        batch = Gather(s, v0)
        height = Gather(s, v1)
        width = Gather(s, v2)
        rows = Div(height, v2)
        columns = Div(width, v2)
        target = Concat<axis=0>(batch, rows, v2, columns, v2)
        y = Reshape(x, target)
    }}"""
    assert str(compiled_and_compared(model, sizes=(2, 6)).op("Reshape").output.shape) == "(n, h//2, 2, w//2, 2)"


def test_the_same_size_is_computed_once():
    model = f"""g (float[n,t] x) => (a, b) <{CONSTANTS}> {{
        r = Relu(x)
        s1 = Shape(x)
        s2 = Shape(r)
        t1 = Gather(s1, i1)
        t2 = Slice(s2, v1, v2)
        t3 = Squeeze(t2, v0)
        a = Range(i0, t1, i1)
        b = Range(i1, t3, i1)
    }}"""
    assert sorted(compiled_and_compared(model).op_types) == ["Gather", "Range", "Range", "Shape"]


def test_sizes_of_different_inputs_are_not_merged_for_their_name():
    model = """g (float[n] x, float[n] z) => (a, b) { a = Shape(x)  b = Shape(z) }"""
    feeds = [{"x": np.zeros(2, np.float32), "z": np.zeros(3, np.float32)}]
    assert compiled_and_compared(model, feeds=feeds).op_types == ["Shape", "Shape"]


def test_sizes_are_rebuilt_in_fewer_ops():
    model = f"""g (float[n,t] x) => (y) <{CONSTANTS}> {{
        s = Shape(x)
        narrow = Cast<to=6>(s)
        length = Gather(narrow, i1)
        batch = Gather(narrow, i0)
        twice = Add(length, length)
        once = Sub(twice, length)
        first = Unsqueeze(once, v0)
        second = Unsqueeze(batch, v0)
        both = Concat<axis=0>(first, second)
        wide = Cast<to=7>(both)
        y = ConstantOfShape(wide)
    }}"""
    result = compiled_and_compared(model, sizes=({"n": 2, "t": 3}, {"n": 0, "t": 1}))
    assert result.op_types == ["Shape", "Gather", "ConstantOfShape"]


def test_reading_a_shape_does_not_stand_in_the_way_of_a_fusion():
    model = """g (float[n,3,h,w] x) => (y, s) {
        c = Conv(x, k)
        s = Shape(c)
        y = Mul(c, scale)
    }"""
    result = compiled_and_compared(model, weights={"k": (4, 3, 2, 2), "scale": (4, 1, 1)})
    assert result.op_types == ["Conv", "Shape"]


def test_a_shape_is_not_read_after_an_op_that_broadcasts():
    model = """g (float[n,1] x) => (y, s) { r = Relu(x)  s = Shape(r)  y = Mul(r, scale) }"""
    assert compiled_and_compared(model, weights={"scale": (4,)}).op("Shape").output.symbolic[1] == 1


def test_an_expand_is_told_only_what_it_changes():
    model = """g (float[n,1] x) => (y) <int64[1] three = {3}> {
        batch = Shape<end=1>(x)
        target = Concat<axis=0>(batch, three)
        y = Expand(x, target)
    }"""
    assert compiled_and_compared(model, sizes=(0, 1, 4)).op_types == ["Expand"]


def test_an_expand_to_another_input_s_size_stays_computed():
    model = """g (float[n] x, float[m] z) => (y) { s = Shape(z)  y = Expand(x, s) }"""
    assert compiled_and_compared(model, sizes=({"n": 1, "m": 3}, {"n": 3, "m": 1})).op_types == ["Shape", "Expand"]


@pytest.mark.parametrize(("end", "is_constant"), [("Identity(s)", True), ("Sub(s, v2)", False)])
def test_a_slice_to_the_end_needs_no_size(end, is_constant):
    model = f"""g (float[n] x) => (y) <{CONSTANTS}> {{
        s = Shape(x)
        end = {end}
        y = Slice(x, v1, end)
    }}"""
    assert compiled_and_compared(model, sizes=(0, 1, 2, 6)).op("Slice").inputs[2].is_constant == is_constant


@pytest.mark.parametrize(("factor", "is_constant"), [(2.0, True), (1.5, False)])
def test_resize_sizes_become_scales_only_for_whole_factors(factor, is_constant):
    model = f"""g (float[n,2,h,w] x) => (y) <float[4] factors = {{1,1,{factor},{factor}}}> {{
        s = Shape(x)
        real = Cast<to=1>(s)
        scaled = Mul(real, factors)
        floor = Floor(scaled)
        sizes = Cast<to=7>(floor)
        y = Resize<mode="linear">(x, , , sizes)
    }}"""
    assert (compiled_and_compared(model, sizes=(3, 4)).op_types == ["Resize"]) == is_constant


@pytest.mark.parametrize("divisor", ["Neg(zero)", "Mul(zero, minus)", "Transpose(negative_zero)"])
def test_a_folded_zero_keeps_its_sign(divisor):
    model = f"""g (float[3] x) => (y) <float[1] zero = {{0}}, float[1] minus = {{-1}}, float[1] negative_zero = {{-0.0}}> {{
        d = {divisor}  q = Div(x, d)  y = Sigmoid(q)
    }}"""  # noqa: E501
    assert compiled_and_compared(model).op_types == ["Div", "Sigmoid"]


@pytest.mark.parametrize(("length", "is_exact"), [("1..300", True), ("?", False)])
def test_a_multiple_of_a_size_is_rounded_in_float32_as_it_was(length, is_exact):
    model = """g (float[n] x) => (y) <float k = {44100}, float q = {22050}> {
        s = Size(x)  f = Cast<to=1>(s)  m = Mul(f, k)  d = Div(m, q)  e = Ceil(d)  y = Cast<to=7>(e)
    }"""
    result = compiled_and_compared(model, sizes=(300,) if is_exact else (1527,), input=f"x[{length}]")
    assert ("Ceil" not in result.op_types) == is_exact


def test_a_product_of_sizes_is_rounded_in_float32_as_it_was():
    model = """g (float[n] x) => (y) {
        s = Shape(x)  f = Cast<to=1>(s)  m = Mul(f, f)  y = Cast<to=7>(m)
    }"""
    assert "Cast" in compiled_and_compared(model, sizes=(4097,)).op_types


@pytest.mark.parametrize(("length", "is_constant"), [("1..9000", True), ("?", False)])
def test_resize_sizes_stay_where_a_scale_could_miss_them(length, is_constant):
    model = """g (float[1,1,n] x) => (y) <int64[3] factors = {1,1,301}> {
        s = Shape(x)  sizes = Mul(s, factors)  y = Resize(x, , , sizes)
    }"""
    assert (compiled_and_compared(model, input=f"x[1,1,{length}]").op_types == ["Resize"]) == is_constant


@pytest.mark.parametrize(("other", "casts"), [("Neg(x)", 0), ("Neg(wide)", 1)])
def test_no_cast_runs_only_to_be_measured(other, casts):
    model = f"g (float[n,m] x) => (y, z) {{ wide = Cast<to=11>(x) y = Shape(wide) z = {other} }}"
    assert compiled_and_compared(model).op_types.count("Cast") == casts


def test_a_shape_does_not_move_behind_a_cast_that_is_only_measured():
    model = "g (uint8[n,m] x) => (a, b) { t = NonZero(x)  a = Shape(t)  c = Cast<to=1>(t)  b = Shape(c) }"
    assert "Cast" not in compiled_and_compared(model).op_types
