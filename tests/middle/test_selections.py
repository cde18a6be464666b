import numpy as np
import pytest

from tests.support import compiled_and_compared

RULE = "select_before_computing"
rng = np.random.default_rng(0)


def normal(*sizes):
    return (rng.standard_normal(sizes) / 4).astype(np.float32)


def compile_body(body, x="1,64,32", opset=17, sizes=(1, 5), **weights):
    known = {"w": normal(32, 32), "gain": normal(32), "first": 0, "last": [-1], "end": [2**62], "tokens": [1]} | weights
    used = {name: np.asarray(value) for name, value in known.items() if f" {name}" in body}
    return compiled_and_compared(f"g (float[{x}] x) => (y) {{ {body} }}", opset, used, sizes=sizes)


def matmul_shapes(result):
    return [op.output.shape for op in result.graph.walk() if op.type == "MatMul"]


@pytest.mark.parametrize("selection", ["Slice(d, last, end, tokens)", "Gather<axis=1>(d, first)"])
@pytest.mark.parametrize("x", ["1,64,32", "b,n,32"])
def test_one_token_goes_through_a_residual_block(selection, x):
    body = f"a = MatMul(x, w) b = Tanh(a) c = Add(b, x) d = LayerNormalization(c, gain) y = {selection}"
    result = compile_body(body, x)
    assert result.op_types[0] in ("Slice", "Gather")
    assert result.op_types[1:5] == ["MatMul", "Tanh", "Add", "LayerNormalization"]
    assert result.fired(RULE) == 1


def test_columns_are_taken_from_the_weights():
    result = compile_body("a = MatMul(x, w) y = Slice(a, start, stop, last)", start=[2], stop=[6])
    assert result.op_types == ["MatMul"]


def test_both_axes_of_a_slice_move():
    result = compile_body("a = MatMul(x, w) y = Slice(a, start, stop, axes)", start=[1, 2], stop=[3, 6], axes=[1, 2])
    assert result.op_types == ["Slice", "MatMul"]


ATTENTION = """
    split = Reshape(x, heads) h = Transpose<perm=[0,2,1,3]>(split) q = Tanh(h)
    {attention}
    t = Transpose<perm=[0,2,1,3]>(o) joined = Reshape(t, whole) p = MatMul(joined, w) y = Gather<axis=1>(p, at)
"""
SHAPES = {"heads": [1, 64, 2, 16], "whole": [1, 64, 32], "at": 5}


def test_only_one_query_of_written_out_attention_is_computed():
    attention = "k = Transpose<perm=[0,1,3,2]>(h) s = MatMul(q, k) m = Add(s, mask) a = Softmax(m) o = MatMul(a, h)"
    result = compile_body(ATTENTION.format(attention=attention), mask=normal(64, 64), **SHAPES)
    assert matmul_shapes(result)[:2] == [(1, 2, 1, 64), (1, 2, 1, 16)]


@pytest.mark.parametrize(
    ("attention", "queries"), [("Attention(q, h, h, mask)", 1), ("Attention<is_causal=1>(q, h, h)", 64)]
)
def test_attention_takes_one_query_unless_it_is_causal(attention, queries):
    result = compile_body(ATTENTION.format(attention=f"o = {attention}"), opset=23, mask=normal(64, 64), **SHAPES)
    assert result.op("Attention").inputs[0].shape[-2] == queries


@pytest.mark.parametrize(
    "mixing", ["Softmax<axis=1>(a)", "CumSum(a, one)", "LayerNormalization<axis=1>(a, gain)", "Reshape(t, target)"]
)
def test_a_selection_stops_at_an_op_that_mixes_positions(mixing):
    body = f"a = MatMul(x, w) t = Transpose<perm=[0,2,1]>(a) b = {mixing} y = Slice(b, last, end, tokens)"
    assert matmul_shapes(compile_body(body, one=1, target=[1, 64, 32])) == [(1, 64, 32)]


def test_a_tensor_that_is_read_along_two_axes_is_computed_whole():
    body = "a = MatMul(x, w) t = Transpose<perm=[0,2,1]>(a) b = Add(a, t) y = Slice(b, last, end, tokens)"
    assert matmul_shapes(compile_body(body, "8,32,32")) == [(8, 32, 32)]


def test_a_tensor_with_another_reader_is_computed_whole():
    body = "a = MatMul(x, w) b = Tanh(a) c = Slice(b, last, end, tokens) d = ReduceMax(a) y = Add(c, d)"
    assert matmul_shapes(compile_body(body)) == [(1, 64, 32)]


def test_no_op_is_added_to_save_next_to_nothing():
    assert compile_body("a = Tanh(x) y = Gather<axis=1>(a, first)", "1,4,8").op_types == ["Tanh", "Gather"]


def test_an_activation_stays_next_to_its_conv():
    body = "a = Conv(x, kernel) b = Relu(a) y = Slice(b, last, end, last)"
    assert compile_body(body, kernel=normal(4, 64, 3)).op_types == ["Conv", "Relu", "Slice"]


def test_a_moved_op_keeps_its_name():
    result = compile_body("[head] a = MatMul(x, w) [squash] b = Tanh(a) y = Slice(b, last, end, tokens)")
    assert (result.op("MatMul").name, result.op("MatMul").sources) == ("head", ("head",))


def test_zero_points_are_selected_with_their_columns():
    body = 'p = Abs(x) q = Cast<to=2>(p) a = MatMulInteger(q, table, "", zeros) y = Slice(a, last, end, last)'
    table, zeros = (rng.integers(0, 256, sizes, np.uint8) for sizes in [(32, 8), 8])
    result = compile_body(body, table=table, zeros=zeros)
    assert result.op("MatMulInteger").output.shape == (1, 64, 1)
