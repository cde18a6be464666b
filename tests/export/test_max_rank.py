"""--max_rank, and the limit that the source's own rank sets without it."""

import itertools

import numpy as np
import pytest

import mo
from mo.errors import MoError
from mo.transform.restrictions import greatest_rank
from tests.support import compiled, compiled_and_compared, parse


def rank_of(result):
    return greatest_rank(result.graph.walk())


def fitted(body, sizes=(2, 3, 2, 4, 3), limit=4, opset=18, batch=None, **weights):
    """`body` makes `b` from `a`, which has these sizes. The model's own input and output are flat."""
    declared = f"{batch},{np.prod(sizes[1:])}" if batch else np.prod(sizes)
    model = f"g (float[{declared}] x) => (y) {{ a = Reshape(x, split)\n{body}\ny = Reshape(b, flat) }}"
    weights = {name: value if isinstance(value, tuple) else np.array(value) for name, value in weights.items()}
    weights |= {"split": np.array([-1, *sizes[1:]] if batch else sizes), "flat": np.array([-1])}
    result = compiled_and_compared(model, opset, weights, max_rank=limit)
    assert rank_of(result) <= limit
    return result


def test_a_channel_shuffle_is_still_one_transpose_with_its_batch_in_front():
    result = fitted("b = Transpose<perm=[0,2,1,3,4]>(a)", (1, 3, 4, 5, 7))
    assert result.op_types == ["Reshape", "Transpose", "Reshape"]
    assert result.op("Transpose").output.shape == (1, 4, 3, 35)


def test_windows_are_partitioned_in_one_transpose_for_any_batch():
    result = fitted("b = Transpose<perm=[0,1,3,2,4,5]>(a)", (1, 2, 4, 3, 4, 5), opset=13, batch="n")
    assert result.op_types == ["Reshape", "Transpose", "Reshape"]


@pytest.mark.parametrize("limit", [3, 4])
def test_any_order_of_six_axes(limit):
    for order in list(itertools.permutations(range(6)))[5::67]:
        fitted(f"b = Transpose<perm={list(order)}>(a)", (2, 3, 2, 4, 3, 2), limit)


CASES = {
    "softmax": ("b = Softmax<axis=2>(a)", {}),
    "broadcast": ("b = Mul(a, w)", {"w": (3, 1, 1, 3)}),
    "alternating_broadcast": ("m = ReduceMax(a, k)  b = Sub(a, m)", {"k": [1, 3]}),
    "outer_product": ("m = ReduceMax(a, k)  b = Mul(m, w)", {"k": [1, 3], "w": (3, 1, 4, 1)}),
    "where": ("c = Greater(a, w)  b = Where(c, a, w)", {"w": (2, 1, 1)}),
    "reduction": ("b = ReduceSum<keepdims=0>(a, k)", {"k": [1, 2]}),
    "scattered_reduction": ("b = ReduceSumSquare(a, k)", {"k": [0, 2, 4]}),
    "total": ("b = ReduceMean(a)", {}),
    "argmax": ("i = ArgMax<axis=-2>(a)  b = Cast<to=1>(i)", {}),
    "top": ("b, i = TopK<axis=3>(a, k)", {"k": [2]}),
    "running_sum": ("b = CumSum(a, k)", {"k": 3}),
    "qkv": (
        "t = Transpose<perm=[2,0,3,1,4]>(a)  q = Gather(t, i)  k = Gather(t, j)  b = Mul(q, k)",
        {"i": 0, "j": 1},
    ),
    "split": ("p, q = Split<axis=3>(a, k)  b = Concat<axis=-2>(q, a, p)", {"k": [1, 3]}),
    "gather": ("b = Gather<axis=1>(a, i)", {"i": [[0, 2], [1, 1]]}),
    "slice": ("b = Slice(a, s, e, k)", {"s": [1, 0], "e": [3, 9], "k": [3, 1]}),
    "slices": ("b = Slice(a, s, e, k, t)", {"s": [1, -1, 1], "e": [3, -9, 2], "k": [3, 1, 4], "t": [1, -1, 1]}),
    "pad": ("b = Pad(a, p)", {"p": [0, 0, 0, 1, 0, 0, 0, 0, 2, 0]}),
    "pads": ('b = Pad<mode="reflect">(a, p)', {"p": [0, 1, 0, 1, 0, 0, 0, 0, 2, 1]}),
    "pad_of_listed_axes": ('b = Pad(a, p, "", k)', {"p": [0, 1, 0, 2], "k": [1, -1]}),
    "tile": ("b = Tile(a, k)", {"k": [1, 2, 1, 3, 1]}),
    "expand": ("m = ReduceMax(a, k)  b = Expand(m, s)", {"k": [1, 3], "s": [1, 5, 1, 2, 1]}),
    "dense": ("b = MatMul(a, w)", {"w": (3, 5)}),
    "batched_product": ("t = Transpose<perm=[0,1,2,4,3]>(a)  b = MatMul(a, t)", {}),
    "broadcast_product": ("b = MatMul(a, w)", {"w": (3, 1, 3, 5)}),
    "layer_norm": ("b = LayerNormalization<axis=3>(a, w)", {"w": (4, 3)}),
    "instance_norm": ("b = InstanceNormalization(a, w, v)", {"w": (3,), "v": (3,)}),
    "global_pool": ("b = GlobalMaxPool(a)", {}),
    "triangle": ("b = Trilu(a)", {}),
    "quantized": (
        "q = QuantizeLinear<axis=3>(a, w, z)  b = DequantizeLinear<axis=3>(q, w, z)",
        {"w": (4,), "z": np.zeros(4, np.int8)},
    ),
}


@pytest.mark.parametrize("batch", [None, "n"])
@pytest.mark.parametrize("case", CASES)
def test_ops_of_five_axes(case, batch):
    body, weights = CASES[case]
    fitted(body, batch=batch, **weights)


@pytest.mark.parametrize("case", ["alternating_broadcast", "qkv", "slices", "dense", "scattered_reduction"])
def test_a_limit_of_three(case):
    body, weights = CASES[case]
    fitted(body, limit=3, **weights)


def test_heads_are_repeated_where_dims_may_broadcast():
    model = """g (float[n,2,t,3] x, float[m] z) => (y)
        <int64[1] k = {2}, int64[3] h = {1,1,2}, int64[1] d = {3}, int64[4] s = {0,4,-1,3}> {
        a = Unsqueeze(x, k)  length = Shape(z)  sizes = Concat<axis=0>(h, length, d)
        b = Expand(a, sizes)  y = Reshape(b, s)
    }"""
    sizes = [{"n": 2, "t": 5, "m": 5}, {"n": 3, "t": 1, "m": 4}, {"n": 1, "t": 4, "m": 1}]
    assert rank_of(compiled_and_compared(model, sizes=sizes, max_rank=4)) == 4


def test_a_model_within_the_limit_is_left_alone():
    model = "g (float[2,3,4,5] x) => (y) { t = Transpose<perm=[0,1,3,2]>(x)  y = Softmax<axis=1>(t) }"
    assert compiled(model, max_rank=4).proto.graph == compiled(model).proto.graph


def test_all_that_needs_more_axes_is_listed():
    model = """g (float[1,1,4,4,4] volume, float[64] x) => (y, z) <int64[5] s = {1,1,4,4,4}, int64[1] f = {-1}> {
        a = Reshape(x, s)
        ["pool"] p = MaxPool<kernel_shape=[2,2,2]>(a)
        y = Reshape(p, f)
        ["conv"] z = Conv(volume, w)
    }"""
    with pytest.raises(MoError) as refusal:
        compiled(model, weights={"w": (1, 1, 3, 3, 3)}, max_rank=4)
    assert str(refusal.value).splitlines()[1:5] == [
        "  input 'volume': it has 5 axes",
        "  output 'z': it has 5 axes",
        "  Conv 'conv': it needs 5 axes",
        "  MaxPool 'pool': it needs 5 axes",
    ]


PATCHES = """g (float[1,8,8,8] x) => (y) <int64[4] r = {32,2,4,2}, int64[4] p = {1,8,16,4}, int64[3] t = {4,16,8}> {
    a = Reshape(x, r)
    b = Transpose<perm=[0,2,1,3]>(a)
    c = Reshape(b, p)
    d = Transpose<perm=[0,3,2,1]>(c)
    y = Reshape(d, t)
}"""


def test_no_rule_raises_the_rank_unless_the_limit_allows_it():
    kept = compiled_and_compared(PATCHES)
    assert (rank_of(kept), kept.op_types.count("Transpose")) == (4, 2)
    merged = compiled_and_compared(PATCHES, max_rank=5)
    assert (rank_of(merged), merged.op_types.count("Transpose")) == (5, 1)


def test_explain_says_that_the_rank_stopped_a_rule():
    report = mo.convert_model(parse(PATCHES), explain="merge_transposes_across_reshape", no_verify=True).report
    assert "a tensor of 5 axes, and the limit is 4" in str(report["explanations"])


def test_group_normalization_of_any_batch_is_written_out_without_a_fifth_axis():
    model = "g (float[n,4,h,w] x) => (y) { y = GroupNormalization<num_groups=2>(x, s, b) }"
    assert rank_of(compiled_and_compared(model, 21, {"s": (4,), "b": (4,)}, opset=17)) == 4


@pytest.mark.parametrize("body", ["b = Softmax<axis=2>(a)", "b = LogSoftmax<axis=-2>(a)"])
def test_the_softmax_of_old_opsets_over_several_axes(body):
    fitted(body, opset=11, batch="n")


def test_an_einsum_of_five_axes_fits_once_it_is_avoided():
    model = """g (float[2,72] x) => (y) {
        a = Reshape(x, split)  b = Einsum<equation="bhwnd,hkd->bhwnk">(a, w)  y = Flatten(b)
    }"""
    weights = {"split": np.array([2, 3, 2, 4, 3]), "w": (3, 5, 3)}
    assert rank_of(compiled_and_compared(model, 17, weights, max_rank=4, avoid_ops="Einsum")) <= 4


def test_an_input_of_too_many_dynamic_axes_is_named_in_the_error():
    model = "g (float[n,2,d,h,w] x) => (y) { t = Transpose<perm=[0,3,2,1,4]>(x)  y = Relu(t) }"
    with pytest.raises(MoError, match="input 'x': it has 5 axes"):
        compiled(model, max_rank=4)
