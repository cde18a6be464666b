import numpy as np
import pytest

from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared


def test_a_chain_of_reshapes_is_one():
    model = """g (float[n,4,6] x) => (y) <int64[1] a = {1}, int64[3] s = {0,3,8}> {
        u = Unsqueeze(x, a)
        r = Reshape(u, s)
        y = Flatten(r)
    }"""
    assert compiled_and_compared(model, sizes=(0, 1, 3)).op_types == ["Reshape"]


def test_reshapes_that_undo_each_other_go():
    model = """g (float[n,m] x) => (y) <int64[1] a = {1}> {
        u = Unsqueeze(x, a)
        s = Squeeze(u, a)
        y = Relu(s)
    }"""
    assert compiled_and_compared(model, sizes=(0, 3)).op_types == ["Relu"]


def test_a_zero_in_the_target_keeps_the_size_that_it_copied():
    model = """g (float[n,m,k] x) => (y) <int64[1] a = {0}, int64[4] s = {1,0,0,-1}> {
        u = Unsqueeze(x, a)
        t = Flatten<axis=3>(u)
        v = Unsqueeze(t, a)
        y = Reshape(v, s)
    }"""
    compiled_and_compared(model, sizes=({"n": 2, "m": 3, "k": 4},))


@pytest.mark.parametrize(("addend", "expected"), [("float[1] c = {2}", ["Relu", "Add"]), ("float[2] c = {2,3}", None)])
def test_reshapes_merge_across_elementwise_ops_on_single_numbers(addend, expected):
    model = f"""g (float[3,4] x) => (y) <int64[2] s = {{6,2}}, int64[2] t = {{3,4}}, {addend}> {{
        r = Reshape(x, s)
        a = Relu(r)
        b = Add(a, c)
        y = Reshape(b, t)
    }}"""
    assert compiled_and_compared(model).op_types == (expected or ["Reshape", "Relu", "Add", "Reshape"])


@pytest.mark.parametrize(("axis", "expected"), [(1, ["ReduceMax"]), (2, ["ReduceMax", "Unsqueeze"])])
def test_an_unsqueeze_of_the_reduced_axis_is_keepdims(axis, expected):
    model = f"""g (float[n,3,5] x) => (y) <int64[1] a = {{{axis}}}> {{
        r = ReduceMax<axes=[1], keepdims=0>(x)
        y = Unsqueeze(r, a)
    }}"""
    assert compiled_and_compared(model).op_types == expected


@pytest.mark.parametrize(("axis", "expected"), [(1, ["Gather"]), (0, ["Gather", "Unsqueeze"])])
def test_an_unsqueeze_of_the_gathered_axis_goes_into_the_indices(axis, expected):
    model = f"""g (float[n,3,5] x) => (y) <int64 i = {{2}}, int64[1] a = {{{axis}}}> {{
        r = Gather<axis=1>(x, i)
        y = Unsqueeze(r, a)
    }}"""
    assert compiled_and_compared(model).op_types == expected


def test_a_dense_layer_needs_no_flattening():
    model = """g (float[n,t,4] x) => (y) <int64[2] flat = {-1,4}, int64[1] six = {6}> {
        rows = Reshape(x, flat)
        product = Gemm<transB=1>(rows, w, b)
        leading = Shape<end=2>(x)
        target = Concat<axis=0>(leading, six)
        y = Reshape(product, target)
    }"""
    assert compiled_and_compared(model, weights={"w": (6, 4), "b": (6,)}).op_types == ["MatMul", "Add"]


def test_a_dense_layer_with_a_bias_for_each_row_stays_flat():
    model = """g (float[2,3,4] x) => (y) <int64[2] flat = {6,4}, int64[3] back = {2,3,5}> {
        rows = Reshape(x, flat)
        product = Gemm(rows, w, b)
        y = Reshape(product, back)
    }"""
    assert compiled_and_compared(model, weights={"w": (4, 5), "b": (6, 5)}).op_types == ["Reshape", "Gemm", "Reshape"]


@pytest.mark.parametrize("layer", ["Conv<pads=[0,1,0,2], strides=[1,2]>(u, w)", "MaxPool<kernel_shape=[1,2]>(u)"])
def test_a_2d_layer_on_one_row_is_1d(layer):
    model = f"""g (float[n,3,9] x) => (y) <int64[1] a = {{2}}> {{
        u = Unsqueeze(x, a)
        c = {layer}
        y = Squeeze(c, a)
    }}"""
    assert compiled_and_compared(model, weights={"w": (4, 3, 1, 3)}).op_types == [layer.split("<")[0]]


def test_a_kernel_that_reaches_into_the_padding_of_the_row_stays_2d():
    model = """g (float[n,3,9] x) => (y) <int64[1] a = {2}> {
        u = Unsqueeze(x, a)
        c = Conv<pads=[1,0,1,0]>(u, w)
        y = Squeeze(c, a)
    }"""
    result = compiled_and_compared(model, weights={"w": np.arange(36, dtype=np.float32).reshape(4, 3, 3, 1)})
    assert result.op_types == ["Unsqueeze", "Conv", "Squeeze"]


@pytest.mark.parametrize(("axis", "is_merged"), [(3, True), (0, False)])
def test_an_axis_is_added_to_the_constant_end_of_a_computed_target(axis, is_merged):
    formula = f"y = Unsqueeze(Reshape(x, Concat(Shape(z), [2,3], axis=0)), [{axis}])"
    feeds = [{"x": np.arange(36, dtype=np.float32), "z": np.zeros((2, 3), np.float32)}]
    result = compiled_and_compared(spelled("float[M] x, float[N,T] z", formula), feeds=feeds)
    assert ("Unsqueeze" not in result.op_types) == is_merged


@pytest.mark.parametrize(("pads", "rank"), [([0, 0, 0, 0], 3), ([1, 0, 1, 0], 4)])
@pytest.mark.parametrize(
    "formula",
    [
        "c = Conv(Transpose(Unsqueeze(x, [1]), perm=[0,3,1,2]), w, ); y = Squeeze(Transpose(c, perm=[0,2,3,1]), [1])",
        "c = Conv(Conv(Unsqueeze(x, [2]), v), w, ); y = Squeeze(c, [2])",
    ],
)
def test_transposed_and_chained_convolutions_lose_their_unit_axis(formula, pads, rank):
    formula = formula.replace("w, )", f"w, pads={pads}, strides=[3,1])")
    result = compiled_and_compared(spelled("float[N,7,7] x", formula, w=(3, 7, 1, 3), v=(7, 7, 1, 3)))
    assert {op.inputs[1].rank for op in result.graph.ops if op.type == "Conv"} == {rank}


@pytest.mark.parametrize(("fill", "inputs"), [(0, 3), (1, 6)])
def test_joined_states_are_dropped_if_all_are_zero(fill, inputs):
    formula = f"""
        s = Concat([1], Slice(Shape(x), [1], [2]), [2], axis=0)
        h = Concat(Expand(0, s), Expand({fill}, s), axis=0)
        y = RNN(x, w, r, b, n, h, direction="bidirectional", hidden_size=2)
    """
    model = spelled("float[T,N,3] x", formula, w=(2, 2, 3), r=(2, 2, 2))
    model.graph.node[-1].input[3:5] = "", ""
    assert len(compiled_and_compared(model).graph.ops[-1].inputs) == inputs


def test_reshapes_that_the_layout_brings_together_are_merged():
    formula = "k = Transpose(Reshape(Transpose(x, perm=[0,2,1,3]), [-1,5,3]), perm=[0,2,1]); y = Reshape(k, [-1,4,3,5])"
    assert compiled_and_compared(spelled("float[N,5,4,3] x", formula)).op_types == ["Transpose"]


def test_with_allowzero_a_size_is_inferred_beside_one_that_is_zero():
    model = """g (float[2,n,6] x) => (y) <int64[1] open = {-1}, int64[1] three = {3}> {
        n = Shape<start=1, end=2>(x)
        target = Concat<axis=0>(open, n, three)
        y = Reshape<allowzero=1>(x, target)
    }"""
    assert "Reshape" in compiled_and_compared(model, sizes=(0, 5)).op_types


def test_a_size_with_no_axis_to_copy_is_not_zero_even_if_it_is_a_sum():
    formula = """x = Concat(a, b, axis=2); n = Shape(x, start=2, end=3)
                 t = Transpose(Reshape(x, Concat([-1], n, [3], axis=0)), perm=[0,2,1])
                 y = Reshape(t, Concat([2,4,3], n, axis=0))"""
    model = spelled("float[2,4,P,3] a, float[2,4,S,3] b", formula)
    sizes = [{"P": 0, "S": 2}, {"P": 2, "S": 0}]
    assert compiled_and_compared(model, sizes=sizes).op_types == ["Concat", "Transpose"]


def test_the_batch_of_an_attention_is_not_empty():
    formula = "t = Concat(Shape(x, end=1), [-1], axis=0); y = Reshape(Attention(x, x, x), t, allowzero=1)"
    assert compiled_and_compared(spelled("float[N,2,S,4] x", formula, 23)).op_types == ["Attention", "Reshape"]
