import pytest

from mo.driver.compilation import compile_model
from mo.graph import dims
from mo.options import Options
from tests.support import compiled_and_compared, parse


def sliced(name, source, start, end, axis, step=1):
    arguments = dict(zip("seap", (start, end, axis, step), strict=True))
    constants = "".join(f"{name}{key} = Constant<value_ints=[{value}]>()\n" for key, value in arguments.items())
    return f"{constants}{name} = Slice({source}, {name}s, {name}e, {name}a, {name}p)\n"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((1, 12, 1, 2), (1, 99, -1, 2)),
        ((-1, -99, 1, -1), (2, 99, 1, 3)),
        ((0, 9, 1), (-1, -99, 1, -2)),
        ((1, 3, 0), (2, 5, 1)),
    ],
)
def test_two_slices_are_one(first, second):
    model = f"g (float[n,13] x) => (y) {{ {sliced('a', 'x', *first)} {sliced('y', 'a', *second)} }}"
    assert compiled_and_compared(model).op_types == ["Slice"]


def test_slices_of_one_dynamic_axis_stay_apart():
    model = f"g (float[n] x) => (y) {{ {sliced('a', 'x', -3, 99, 0)} {sliced('y', 'a', 1, -1, 0)} }}"
    assert compiled_and_compared(model, sizes=(1, 2, 7)).op_types == ["Slice", "Slice"]


@pytest.mark.parametrize(("second", "expected"), [((2, 99, 1), ["Split"]), ((3, 99, 1), None), ((2, 5, 1), None)])
def test_slices_that_cover_an_axis_are_a_split(second, expected):
    model = f"g (float[n,6] x) => (a, b) {{ {sliced('b', 'x', *second)} {sliced('a', 'x', 0, 2, 1)} }}"
    assert compiled_and_compared(model).op_types == (expected or ["Slice", "Slice"])


@pytest.mark.parametrize(("start", "expected"), [(2, ["Relu"]), (1, ["Concat", "Slice", "Relu"])])
def test_a_slice_of_a_concat_that_is_one_operand(start, expected):
    model = f"""g (float[n,2] x, float[n,3] z) => (y) {{
        c = Concat<axis=1>(x, z) {sliced("s", "c", start, 5, 1)} y = Relu(s)
    }}"""
    assert compiled_and_compared(model).op_types == expected


@pytest.mark.parametrize(("order", "expected"), [("a, b, z", ["Concat"]), ("b, a, z", ["Split", "Concat"])])
def test_parts_put_back_in_order_are_the_whole(order, expected):
    model = f"""g (float[n,6] x, float[n,1] z) => (y) {{
        a, b = Split<axis=1>(x)
        y = Concat<axis=-1>({order})
    }}"""
    assert compiled_and_compared(model).op_types == expected


@pytest.mark.parametrize(("axis", "count"), [(-1, 1), (0, 2)])
def test_nested_concats_on_one_axis_are_one(axis, count):
    model = f"""g (float[2,3] x, float[2,3] z) => (y) {{
        inner = Concat<axis={axis}>(x, z)
        other = Relu(inner)
        outer = Concat<axis={axis}>(z, x)
        y = Concat<axis=1>(other, outer)
    }}"""
    assert compiled_and_compared(model).op_types.count("Concat") == count + 1


def test_empty_operands_go_and_constants_join():
    model = """g (float[2] x, float[0] empty) => (y) <float[1] a = {1}, float[2] b = {2,3}> {
        y = Concat<axis=0>(a, empty, b, x)
    }"""
    assert len(compiled_and_compared(model).op("Concat").inputs) == 2


@pytest.mark.parametrize(("axis", "expected"), [(2, ["Gather"]), (1, ["Slice", "Squeeze"])])
def test_one_position_without_its_axis_is_a_gather(axis, expected):
    model = f"""g (float[n,1,4,3] x) => (y) <int64[1] dropped = {{{axis}}}> {{
        {sliced("s", "x", -2, -1, 2)} y = Squeeze(s, dropped)
    }}""".replace("n,1,4,3", "n,1,4,3" if axis == 2 else "n,1,m,3")
    assert compiled_and_compared(model).op_types == expected


def test_two_long_steps_do_not_overflow():
    model = """g (float[5] x) => (y) <int64[1] zero = {0}, int64[1] end = {5}, int64[1] step = {4294967296}> {
        a = Slice(x, zero, end, zero, step)  y = Slice(a, zero, end, zero, step)
    }"""
    assert compiled_and_compared(model, disable="remove_idle_slice").op_types == ["Slice"]


def test_a_chain_of_concats_is_opened_in_one_step():
    links = " ".join(f"c{at + 1} = Concat<axis={at % 2 * -2 + 1}>(c{at}, z)" for at in range(50))
    model = f"g (float[n,2] c0, float[n,1] z) => (c50) {{ {links} }}"
    assert compiled_and_compared(model).op_types == ["Concat"]
    assert compile_model(parse(model), Options.parse()).tallies["simplify_concat"].changes == 1


@pytest.mark.parametrize(("count", "atoms"), [(3, 3), (300, 1)])
def test_a_very_long_sum_of_lengths_becomes_one_dim(count, atoms):
    names = [f"x{at}" for at in range(count)]
    model = parse(f"g ({', '.join(f'float[?] {x}' for x in names)}) => (y) {{ y = Concat<axis=0>({','.join(names)}) }}")
    [length] = compile_model(model, Options.parse()).model.graph.outputs[0].data.shape
    assert dims.size(length) == atoms
