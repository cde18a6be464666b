import numpy as np
import onnx
import onnxruntime
import pytest

from tests.middle.quantized import PAIR, codes, quantized
from tests.support import compiled_and_compared

IMAGE = "(float[1,4,6,8] x) => (y)"
KERNEL = {"w": codes(4, 4, 3, 3), "ws": np.float32(0.00313)}
PADS = [0, 0, 1, 2, 0, 0, 2, 1]


def op_types(body, signature=IMAGE, **constants):
    return compiled_and_compared(quantized(signature, body, **constants)).op_types


@pytest.mark.parametrize(
    "body",
    [
        "a = Pair_s(x) b = Reshape(a, flat) c = Pair_s(b) d = Reshape(c, whole) y = Pair_s(d)",
        "a = Pair_s(x) b = Reshape(a, flat) c = Q_s(b) d = Reshape(c, whole) y = DQ_s(d)",
        "a = Q_s(x) b = Reshape(a, flat) c = DQ_s(b) y = Reshape(c, whole)",
    ],
)
def test_moves_cancel_across_quantizers(body):
    assert op_types(body, flat=[4, 48], whole=[1, 4, 6, 8]) == PAIR


@pytest.mark.parametrize(
    "second",
    ["c = Pair_t(b)", "q = QuantizeLinear(b, s, other) c = DequantizeLinear(q, s, other)", "q = Q_s(b) c = DQ_t(q)"],
)
def test_a_pair_on_another_grid_stays(second):
    found = op_types(f"a = Pair_s(x) b = Flatten(a) {second} y = Sin(c)", other=np.int8(100))
    assert found == [*PAIR, "Flatten", *PAIR, "Sin"]


@pytest.mark.parametrize(
    "move",
    [
        "Transpose<perm=[0,2,3,1]>(a)",
        "MaxPool<kernel_shape=[2,2]>(a)",
        "Concat<axis=1>(a, a)",
        "Resize(a, , twice)",
        'Pad<mode="edge">(a, pads)',
    ],
)
@pytest.mark.parametrize("zero", [np.int8(-7), np.uint8(100)])
def test_a_move_that_stays_keeps_its_form(move, zero):
    constants = {"twice": np.float32([1, 1, 2, 2]), "pads": PADS, "zero": zero}
    kind = move.partition("(")[0].partition("<")[0]
    assert op_types(f"a = Pair_s(x) b = {move} y = Pair_s(b)", **constants) == [*PAIR, kind, *PAIR]
    assert op_types(f"a = Q_s(x) b = {move} y = DQ_s(b)", **constants) == [PAIR[0], kind, PAIR[1]]


def test_a_split_of_integers_stays_one():
    body = "a = Q_s(x) b, c = Split<axis=1>(a) d = DQ_s(b) e = DQ_s(c) y = Sub(d, e)"
    assert op_types(body) == [PAIR[0], "Split", PAIR[1], PAIR[1], "Sub"]


@pytest.mark.parametrize("move", ['Resize<mode="linear">(a, , twice)', "Pad(a, pads, odd)", "Concat<axis=1>(a, x)"])
def test_new_numbers_are_still_rounded(move):
    constants = {"twice": np.float32([1, 1, 2, 2]), "pads": PADS, "odd": np.float32(0.01)}
    model = quantized(IMAGE, f"a = Pair_s(x) b = {move} y = Pair_s(b)", **constants)
    assert compiled_and_compared(model).fired("set_pairs_aside") == 0


def convolution(before, after="y = Pair_t(c)", **constants):
    body = f"{before} k = DequantizeLinear(w, ws) c = Conv(b, k) {after}"
    return compiled_and_compared(quantized(IMAGE, body, pads=PADS, **KERNEL, **constants))


@pytest.mark.parametrize(
    "before",
    [
        "a = Pair_s(x) p = Pad(a, pads) b = Pair_s(p)",
        "a = Q_s(x) p = Pad(a, pads, z) b = DQ_s(p)",
        "p = Pad(x, pads) b = Pair_s(p)",
        "a = Pair_s(x) n = Pair_t(nothing) p = Pad(a, pads, n) b = Pair_s(p)",
    ],
)
def test_a_convolution_pads_across_quantizers(before):
    result = convolution(before, nothing=np.float32(0))
    assert result.op("Conv")["pads"] == (1, 2, 2, 1)
    assert sorted(result.op_types) == sorted([*PAIR, *PAIR, PAIR[1], "Conv"])


def test_padding_integers_with_another_than_the_zero_point_stays():
    assert "Pad" in convolution("a = Q_s(x) p = Pad(a, pads) b = DQ_s(p)").op_types


@pytest.mark.parametrize(("step", "stays"), [(1, False), (2, True)])
def test_a_convolution_crops_across_its_pair(step, stays):
    body = """b = Pair_s(x) k = DequantizeLinear(w, ws) c = Conv<pads=[1,1,1,1]>(b, k) d = Pair_t(c)
        y = Slice(d, one, end, axis, step)"""
    assert ("Slice" in op_types(body, one=[1], end=[99], axis=[2], step=[step], **KERNEL)) == stays


def test_pairs_come_back_in_a_body():
    body = """a = Pair_s(x) y = If(flag) <
        then_branch = yes () => (u) { b = Flatten(a) c = Pair_s(b) u = Sin(c) },
        else_branch = no () => (v) { v = Flatten(x) }>"""
    assert op_types(body, "(float[1,4,6,8] x, bool flag) => (y)").count(PAIR[0]) == 2


DILATED = """a = Pair_s(x) p = Pad(a, around) u = Transpose<perm=[1,0,2,3]>(p) v = SpaceToDepth<blocksize=2>(u)
    q = Q_s(v) r = Transpose<perm=[1,0,2,3]>(q) b = DQ_s(r) k = DequantizeLinear(w, ws) c = Conv(b, k) {}"""
UNDONE = "e = Transpose<perm=[1,0,2,3]>(d) f = DepthToSpace<blocksize=2>(e) g = Transpose<perm=[1,0,2,3]>(f)"


def dilated(ending, **constants):
    around = [0, 0, 2, 2, 0, 0, 2, 2]
    return compiled_and_compared(quantized(IMAGE, DILATED.format(ending), around=around, **KERNEL, **constants))


@pytest.mark.parametrize("zero", [np.int8(-7), np.uint8(100)])
def test_a_quantized_dilated_convolution_ends_as_one_integer_kernel(zero, tmp_path):
    result = dilated(f"d = Q_t(c) {UNDONE} y = DQ_t(g)", zero=zero)
    assert sorted(result.op_types) == sorted([*PAIR, *PAIR, PAIR[1], "Conv"])
    assert fused(result, tmp_path) == [PAIR[0], "QLinearConv", PAIR[1]]


@pytest.mark.parametrize(("zero", "stays"), [(np.int8(-7), True), (np.uint8(100), False)])
def test_a_layer_still_fuses_if_its_input_is_shared(zero, stays, tmp_path):
    after = "d = Pair_t(c) e = ReduceMax(a) y = Mul(d, e)"
    result = convolution("a = Pair_s(x) p = Pad(a, pads) b = Pair_s(p)", after, zero=zero)
    assert ("Pad" in result.op_types) == stays
    assert "QLinearConv" in fused(result, tmp_path)


def fused(result, folder):
    """What ONNX Runtime makes of it."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "fused.onnx")
    onnxruntime.InferenceSession(result.proto.SerializeToString(), options)
    return [node.op_type for node in onnx.load(folder / "fused.onnx").graph.node]


def test_a_scale_for_each_block_keeps_the_blocks():
    ending = f"h = QuantizeLinear<axis=0>(c, each) d = DequantizeLinear<axis=0>(h, each) {UNDONE} y = Sin(g)"
    assert "SpaceToDepth" in dilated(ending, each=np.float32([0.011, 0.023, 0.037, 0.041])).op_types


CHANNELS_LAST_POOL = """a = Pair_s(x) b = Pad(a, pads) c = Pair_s(b) d = Transpose<perm=[0,3,1,2]>(c) e = Pair_s(d)
    f = AveragePool<kernel_shape=[3,3]>(e) g = Pair_s(f) h = Transpose<perm=[0,2,3,1]>(g) y = Pair_s(h)"""


@pytest.mark.parametrize("opset", [21, 23])
@pytest.mark.parametrize(
    "body",
    [
        CHANNELS_LAST_POOL,
        "a = Pair_s(x) b = Reshape(a, flat) c = Transpose(b) y = Sin(c)",
        "a = Pair_s(x) y = MaxPool<kernel_shape=[2,2]>(a)",
        "a = QuantizeLinear<output_dtype=3>(x, s, z) b = DQ_s(a) y = Sin(b)",
    ],
)
def test_int8_results_load_in_a_default_session(body, opset):
    model = quantized("(float[N,4,6,8] x) => (y)", body, opset=opset, pads=[0, 1, 1, 0] * 2, flat=[-1, 48])
    result = compiled_and_compared(model).proto
    assert not any(x.name == "output_dtype" for node in result.graph.node for x in node.attribute)
    onnxruntime.InferenceSession(result.SerializeToString())


@pytest.mark.parametrize(("opset", "zero", "pairs"), [(21, np.int8(-7), 2), (19, np.int8(-7), 1), (21, np.uint8(7), 1)])
def test_a_move_gets_a_pair_only_where_onnx_runtime_needs_it(opset, zero, pairs):
    model = quantized(IMAGE, "a = Pair_s(x) b = Transpose(a) y = Sin(b)", zero, opset)
    assert compiled_and_compared(model).op_types.count("QuantizeLinear") == pairs


def test_a_float_reader_beside_a_pair_gets_the_pair_too():
    body = "a = Pair_s(x) b = Transpose(a) c = Pair_t(b) d = Sin(b) y = Add(c, d)"
    result = compiled_and_compared(quantized(IMAGE, body, opset=21))
    assert next(op for op in result.graph.ops if op.type == "Sin").inputs[0].made_by("DequantizeLinear")
    onnxruntime.InferenceSession(result.proto.SerializeToString())
