import numpy as np
import pytest

import mo
from tests.middle.layout.kit import checked, transposes
from tests.support import compiled


def between_convolutions(body, constants="", weights=None, opset=17, sizes="n,4,6,8", channels=4, **flags):
    """`body` takes `a`, which is channels-last with 4 channels, to `b`."""
    text = f"""g (float[{sizes}] x) => (y) {f"<{constants}>" if constants else ""} {{
        c = Conv(x, k1) a = Last(c) {body} d = First(b) y = Conv(d, k2)
    }}"""
    return checked(text, opset, {"k1": (4, 4, 1, 1), "k2": (2, channels, 1, 1), **(weights or {})}, **flags)


def test_a_residual_block_loses_every_transpose():
    body = "s = Add(a, bias) r = Relu(s) f = First(r) e = Conv(f, k3) l = Last(e) b = Add(l, r)"
    assert transposes(between_convolutions(body, weights={"bias": (4,), "k3": (4, 4, 1, 1)})) == 0


@pytest.mark.parametrize("sizes", ["1,4,6,8", "n,4,h,w", "n,4,1,w"])
def test_group_normalization_follows_through_reshapes(sizes):
    body = """s = Shape(a) p = Slice(s, zero, three) t = Concat<axis=0>(p, groups) g = Reshape(a, t)
        m = ReduceMean<axes=[1,2,4]>(g) e = Sub(g, m) v = Mul(e, gamma) b = Reshape(v, s)"""
    constants = "int64[1] zero = {0}, int64[1] three = {3}, int64[2] groups = {2,2}"
    assert transposes(between_convolutions(body, constants, {"gamma": (2, 2)}, 13, sizes)) == 0


def test_squeeze_and_excite_with_convolutions_needs_no_reshape():
    body = """m = ReduceMean<axes=[1,2]>(a) f = First(m) e = Conv(f, k3) l = Last(e) g = Sigmoid(l) b = Mul(a, g)"""
    result = between_convolutions(body, weights={"k3": (4, 4, 1, 1)})
    assert result.op_types == ["Conv", "ReduceMean", "Conv", "Sigmoid", "Mul", "Conv"]


def test_squeeze_and_excite_with_dense_layers_and_spatial_attention():
    body = """m = ReduceMean<axes=[1,2], keepdims=0>(a) e = MatMul(m, w) g = Reshape(e, unit) h = Mul(a, g)
        p = ReduceMax<axes=[3]>(h) q = ReduceMean<axes=[3]>(h) r = Concat<axis=3>(p, q)
        f = First(r) s = Conv(f, k3) l = Last(s) t = Sigmoid(l) b = Mul(h, t)"""
    result = between_convolutions(body, "int64[4] unit = {-1,1,1,4}", {"w": (4, 4), "k3": (1, 2, 1, 1)})
    assert transposes(result) == 0
    assert result.op_types.count("Reshape") == 1


def test_channel_shuffle_keeps_only_its_own_transpose():
    body = "g = Reshape(a, split) t = Transpose<perm=[0,1,2,4,3]>(g) b = Reshape(t, merged)"
    result = between_convolutions(body, "int64[5] split = {-1,6,8,2,2}, int64[4] merged = {-1,6,8,4}")
    assert result.op_types == ["Conv", "Reshape", "Transpose", "Reshape", "Conv"]


def test_pixel_shuffle_becomes_depth_to_space():
    body = "g = Reshape(a, split) t = Transpose<perm=[0,1,3,2,4,5]>(g) b = Reshape(t, merged)"
    constants = "int64[6] split = {-1,6,8,2,2,1}, int64[4] merged = {-1,12,16,1}"
    assert between_convolutions(body, constants, channels=1).op_types == ["Conv", "DepthToSpace", "Conv"]


def test_a_reshape_that_mixes_channels_and_pixels_keeps_its_transposes():
    result = between_convolutions("r = Reshape(a, mixed) b = Relu(r)", "int64[4] mixed = {-1,6,16,2}", channels=2)
    assert transposes(result) >= 1
    assert result.op_types.count("Conv") == 2


def test_a_dense_layer_between_convolutions_becomes_one():
    result = between_convolutions("m = MatMul(a, w) b = Relu(m)", weights={"w": (4, 4)})
    assert set(result.op_types) == {"Conv", "Relu"}


def test_a_layer_normalization_op_keeps_its_last_axis():
    result = between_convolutions("b = LayerNormalization(a, w)", weights={"w": (4,)})
    assert result.op_types == ["Conv", "Transpose", "LayerNormalization", "Transpose", "Conv"]


@pytest.mark.parametrize(("opset", "left"), [(11, 2), (13, 0)])
def test_softmax_leaves_the_last_axis_only_where_the_opset_can_say_so(opset, left):
    assert transposes(between_convolutions("b = Softmax<axis=-1>(a)", opset=opset)) == left


def test_quantization_pairs_move_together():
    body = """q = QuantizeLinear<axis=3>(a, scale) r = DequantizeLinear<axis=3>(q, scale)
        w = DequantizeLinear(packed, step) b = Add(r, w)"""
    weights = {"scale": (4,), "packed": np.arange(32, dtype=np.int8).reshape(8, 4)}
    result = between_convolutions(body, "float step = {0.5}", weights)
    assert transposes(result) == 0
    assert result.op_types.count("DequantizeLinear") == 2


@pytest.mark.parametrize("step", [(), (4,)])
def test_a_quantized_bias_keeps_its_dequantize_next_to_its_reader(step):
    weights = {"step": np.full(step, 0.5, np.float32), "packed": np.arange(4, dtype=np.int8)}
    result = between_convolutions("w = DequantizeLinear<axis=0>(packed, step) b = Add(a, w)", weights=weights)
    assert sorted(result.op_types) == ["Add", "Conv", "Conv", "DequantizeLinear"]


def test_many_small_images_keep_their_matrix_product():
    assert "MatMul" in between_convolutions("b = MatMul(a, w)", weights={"w": (4, 4)}, sizes="9,4,2,2").op_types


def test_no_transpose_comes_between_quantize_and_dequantize():
    text = """g (float[2,4,6,8] x) => (y) <float s = {0.1}> {
        a = Last(x) q = QuantizeLinear(a, s) y = DequantizeLinear(q, s)
    }"""
    assert checked(text).op_types == ["Transpose", "QuantizeLinear", "DequantizeLinear"]


def test_a_transpose_moves_to_the_smaller_tensor():
    text = "g (float[n,4,6,8] x) => (y) { a = Last(x) r = Relu(a) y = ReduceMax<axes=[1], keepdims=0>(r) }"
    assert checked(text).op("Transpose").output.shape[1:] == (8, 4)


def test_a_tie_changes_nothing():
    text = "g (float[n,4,6,8] x) => (y) { r = Relu(x) a = Last(r) y = Tanh(a) }"
    assert checked(text).op_types == ["Relu", "Transpose", "Tanh"]


def test_a_large_shared_constant_is_not_copied():
    text = """g (float[1,8,16,16] x, float[1,16,16,8] z) => (y, other) {
        a = Last(x) b = Add(a, table) y = First(b) other = Mul(z, table)
    }"""
    result = checked(text, weights={"table": (1, 16, 16, 8)})
    assert len(result.proto.graph.initializer) == 1
    assert transposes(result) == 1


def test_a_shape_is_read_from_the_moved_tensor():
    text = "g (float[n,4,h,w] x) => (y, s) { a = Last(x) r = Relu(a) s = Shape<start=1>(r) y = First(r) }"
    assert transposes(checked(text, sizes=[{"n": 2, "h": 3, "w": 5}])) == 0


def test_a_tensor_that_is_also_an_output_keeps_its_order():
    text = "g (float[n,4,6,8] x) => (y, r) { a = Last(x) r = Relu(a) t = Tanh(r) y = First(t) }"
    assert transposes(checked(text)) == 1


def test_regions_reach_into_bodies():
    text = """g (float[n,4,6,8] x, bool c) => (y) {
        a = Last(x) r = Relu(a)
        y = If(c) <then_branch = t () => (float[n,4,6,8] u) { p = Mul(r, w) u = First(p) },
                   else_branch = e () => (float[n,4,6,8] v) { q = Tanh(r) v = First(q) }>
    }"""
    feeds = [{"x": np.arange(-96, 96, dtype=np.float32).reshape(1, 4, 6, 8), "c": np.array(c)} for c in (True, False)]
    assert transposes(checked(text, weights={"w": (4,)}, feeds=feeds)) == 0


@pytest.mark.parametrize(
    "dense",
    [
        "y = MatMul(f, w)",
        "y = Gemm<transB=1>(f, wide)",
        "s = Mul(f, scale) r = Relu(s) p = MatMul(r, w) q = Gemm<transB=1>(f, wide) y = Add(p, q)",
        "q = QuantizeLinear(f, step) r = DequantizeLinear(q, step) v = DequantizeLinear(packed, step) y = MatMul(r, v)",
    ],
)
def test_flattening_into_a_dense_layer_reorders_its_weights(dense):
    text = f"g (float[n,4,3,5] x) => (y) <float step = {{0.25}}> {{ a = Last(x) e = Elu(a) f = Flatten(e) {dense} }}"
    packed = np.arange(120, dtype=np.int8).reshape(60, 2)
    weights = {"w": (60, 2), "wide": (2, 60), "scale": (60,), "packed": packed}
    assert transposes(checked(text, weights=weights)) == 0


def test_flattened_features_that_something_else_reads_keep_their_order():
    text = "g (float[n,4,3,5] x) => (y, f) { a = Last(x) f = Flatten(a) y = MatMul(f, w) }"
    assert transposes(checked(text, weights={"w": (60, 2)})) == 1


@pytest.mark.parametrize(("axes", "left"), [(None, 2), ("elementwise", 0), (["along"], 0)])
def test_an_unknown_op_pins_its_layout_unless_an_extension_says_otherwise(axes, left):
    text = """<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]> g (float[2,4,6,8] x) => (y) {
        a = Transpose<perm=[0,2,3,1]>(x) b = com.example.Custom<along=-1>(a) y = Transpose<perm=[0,3,1,2]>(b)
    }"""
    definition = mo.OpDefinition("com.example::Custom", shape=lambda op: op.inputs[0].shape, axes=axes)
    result = compiled(text, extensions=[definition])
    assert transposes(result) == left
    assert result.op("com.example::Custom")["along"] == (1 if axes == ["along"] else -1)


def test_no_transpose_moves_to_a_type_that_the_opset_cannot_transpose():
    text = "g (float[2,4,6,8] x) => (y) { a = Transpose<perm=[0,2,3,1]>(x) y = Cast<to=17>(a) }"
    assert compiled(text, 19).op_types == ["Transpose", "Cast"]
