import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx.helper import np_dtype_to_tensor_dtype

from tests.back.tensorrt.lowering.checks import assert_refused, lowered

SMALL = ["uint8", "int8", "uint16", "int16", "uint32"]


def edges(name):
    info = np.iinfo(name)
    values = np.array([info.min, info.min + 1, 3, 100, info.max // 2 + 1, info.max - 1, info.max], name)
    return {"a": np.repeat(values, 7), "b": np.tile(values, 7)}


@pytest.mark.parametrize("name", SMALL)
def test_overflow_wraps_around_between_ops_and_at_the_output(name):
    model = f"""g ({name}[49] a, {name}[49] b) => (y, z) <{name} three = {{3}}> {{
        y = Mul(a, b)
        difference = Sub(y, b)
        z = Div(difference, three)
    }}"""
    result = lowered(model, feeds=[edges(name)], oracle=divided, build=name == "uint8")
    assert len(result.context.warnings) == (0 if name.endswith("8") else 4)


def divided(a, b):
    return [a * b, np.trunc((a * b - b) / 3).astype(a.dtype)]


def test_moving_bytes_casts_once_each_way_and_never_wraps():
    model = "g (uint8[2,3] x) => (y) { t = Transpose(x) \n y = Concat<axis=0>(t, t) }"
    assert lowered(model).op_types == ["Cast", "Transpose", "Concat", "Cast"]


@pytest.mark.parametrize("to", [2, 3, 4, 5, 12])
def test_a_cast_through_a_small_type_keeps_its_loss(to):
    feed = {"x": np.array([-(2**40) - 3, -129, -1, 127, 128, 300, 2**31 + 5, 2**33 + 70000])}
    lowered(f"g (int64[8] x) => (y) {{ small = Cast<to={to}>(x) \n y = Cast<to=7>(small) }}", feeds=[feed])


def test_float64_inside_is_narrowed_and_reported():
    result = lowered("g (float[4] x) => (y) { d = Cast<to=11>(x) \n e = Exp(d) \n y = Cast<to=1>(e) }")
    assert result.op_types == ["Exp"]
    assert ["narrowed to float32" in warning for warning in result.context.warnings] == [True]


def test_float64_at_the_interface_is_reported_by_name():
    warnings = "\n".join(lowered("g (double[4] x) => (y) { y = Exp(x) }").context.warnings)
    assert "input 'x' is narrowed to float32" in warnings
    assert "output 'y' is narrowed to float32" in warnings


def test_a_model_in_native_types_is_left_alone():
    result = lowered("g (int32[4] x) => (y) { y = Mul(x, x) }")
    assert (result.op_types, result.context.warnings) == (["Mul"], [])


def test_the_state_of_a_loop_wraps_around():
    model = """g (uint8[3] x) => (y) <int64 n = {5}, bool go = {1}> {
        y = Loop<body = b (int64 i, bool c, uint8[3] s) => (bool d, uint8[3] t) {
            d = Identity(c)
            sum = Add(s, x)
            t = Mul(sum, s)
        }>(n, go, x)
        }"""
    lowered(model, feeds=[{"x": np.array([3, 77, 255], np.uint8)}], build=True)


def test_branches_may_give_a_small_type():
    model = """g (bool c, uint8[3] x) => (y) {
        y = If<then_branch = t () => (uint8[3] a) { a = Add(x, x) },
               else_branch = e () => (uint8[3] b) { b = Mul(x, x) }>(c)
    }"""
    lowered(model, feeds=[{"c": np.array(c), "x": np.array([3, 77, 255], np.uint8)} for c in (True, False)])


def test_booleans_are_reduced_as_integers():
    lowered("g (bool[3,2] x) => (y) <int64[1] axes = {1}> { y = ReduceMax(x, axes) }")


def test_uint64_has_no_legal_type():
    assert_refused("g (uint64[2] x) => (y) { y = Add(x, x) }", "Add")


def test_the_maximum_of_no_booleans_is_false():
    model = "g (bool[3,0] x) => (y) <int64[1] axes = {1}> { y = ReduceMax(x, axes) }"
    lowered(model, oracle=lambda x: [x.any(1, keepdims=True)], on_runtime=False)


@pytest.mark.parametrize("name", ["uint8", "int8"])
def test_an_output_of_constant_bytes(name):
    model = f"g (float[2] x) => (y, z) <{name}[2] c = {{1,120}}> {{ y = Neg(x) \n z = Identity(c) }}"
    lowered(model, build=True)


STEPS = {
    "Add(x, x)": lambda x: x + x,
    "Mul(x, x)": lambda x: x * x,
    "Abs(x)": np.abs,
    "Max(x, x, x)": lambda x: x,
    "BitwiseNot(x)": np.invert,
    "Transpose(x)": np.transpose,
}
TYPES = [*SMALL, "int32", "int64"]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.sampled_from(SMALL), st.lists(st.sampled_from([*STEPS, *TYPES]), min_size=2, max_size=6))
def test_any_chain_of_casts_and_arithmetic_wraps_as_numpy_does(first, steps):
    x = y = edges(first)["a"].reshape(7, 7)
    lines = []
    for at, step in enumerate(steps):
        y = STEPS[step](y) if step in STEPS else y.astype(step)
        call = step if step in STEPS else f"Cast<to={np_dtype_to_tensor_dtype(y.dtype)}>(x)"
        name, operands = call.split("(")
        lines.append(f"v{at + 1} = {name}({operands.replace('x', f'v{at}')}")
    model = f"g ({first}[7,7] v0) => (v{len(steps)}) {{ {' '.join(lines)} }}"
    lowered(model, feeds=[{"v0": x}], oracle=lambda v0: [y], on_runtime=False)
