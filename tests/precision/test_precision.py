import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from mo import convert_model
from mo.errors import UsageError
from mo.graph import dtypes
from tests.deploying import SPEECH, photo, verified
from tests.support import compiled, parse, run

EYE = {"w": np.eye(40, dtype=np.float32) + np.float32(0.01)}


def weight_types(proto):
    return {tensor.data_type for tensor in proto.graph.initializer if np.prod(tensor.dims) > 64}


def in_halves(body, x, opset=17, inputs="", feed=None, **flags):
    """Checked on onnx's evaluator, which computes in float16 where ONNX Runtime's CPU provider would widen."""
    text = f"""g (float[n,40] x{inputs}) => (float[n,?] y) <float two = {{2}}, float tiny = {{1e-12}},
        float one = {{1}}, float huge = {{-3.4e38}}, int64[1] last = {{1}}> {{ h = MatMul(x, w) {body} }}"""
    result, feed = compiled(text, opset, EYE, precision="fp16", **flags), {"x": np.float32(x), **(feed or {})}
    onnx.checker.check_model(result.proto, full_check=True)
    (got,), (wanted,) = ReferenceEvaluator(result.proto).run(None, feed), run(result.source, feed)
    np.testing.assert_allclose(got, wanted, rtol=2e-2, atol=1e-2 * np.abs(wanted).max())
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    assert np.isfinite(got).all()
    assert weight_types(result.proto) == {onnx.TensorProto.FLOAT16}
    return result


LOUD = np.random.default_rng(0).normal(0, 2000, (2, 40))
LOUD[1] = 0


@pytest.mark.parametrize("opset", [13, 17])
@pytest.mark.parametrize(
    "body",
    [
        "m = ReduceMean<axes=[1]>(h) c = Sub(h, m) s = Pow(c, two) v = ReduceMean<axes=[1]>(s) e = Add(v, tiny) "
        "d = Sqrt(e) n = Div(c, d) y = MatMul(n, w)",
        "s = Mul(h, h) v = ReduceMean<axes=[1]>(s) e = Add(v, tiny) d = Sqrt(e) r = Reciprocal(d) n = Mul(h, r) "
        "y = MatMul(n, w)",
        "l = ReduceL2<axes=[1]>(h) e = Max(l, tiny) n = Div(h, e) y = MatMul(n, w)",
        "a = Abs(h) b = Add(a, a) y = ReduceSum(b, last)",
    ],
    ids=["layer norm", "rms norm", "l2 norm", "sum"],
)
def test_what_would_overflow_keeps_float32(body, opset):
    in_halves(body, LOUD, opset)


def test_a_fully_masked_row_is_as_in_the_source():
    body = "f = Cast<to=1>(mask) o = Sub(one, f) b = Mul(o, huge) s = Add(h, b) p = Softmax(s) y = MatMul(p, w)"
    mask = np.int64([[1] * 20 + [0] * 20, [0] * 40])
    in_halves(body, np.linspace(-90, -85, 80).reshape(2, 40), inputs=", int64[n,40] mask", feed={"mask": mask})


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_attention_runs_in_halves_with_a_huge_mask():
    model = """g (float[1,2,3,4] x, float[1,1,3,3] hidden) => (float[1,2,3,4] y) <float huge = {-3.4e38}> {
        mask = Mul(hidden, huge) y = Attention(x, x, x, mask) }"""
    result = compiled(model, 23, precision="fp16")
    assert result.op("Attention").output.dtype is dtypes.FLOAT16
    feed = {"x": np.float32(LOUD[0, :24] / 1000).reshape(1, 2, 3, 4), "hidden": np.float32([[np.tri(3).T]])}
    (got,), (wanted,) = ReferenceEvaluator(result.proto).run(None, feed), run(result.source, feed)
    assert np.isfinite(got).all()
    np.testing.assert_allclose(got, wanted, atol=2e-2)  # although the first row is fully masked


def test_positions_and_their_angles_keep_float32():
    body = "f = Cast<to=1>(at) a = Div(f, two) s = Sin(a) y = Mul(h, s)"
    in_halves(body, np.ones((1, 40)), inputs=", int64[n,40] at", feed={"at": np.arange(70001, 70041)[None]})


def test_angles_that_are_a_product_of_matrices_keep_float32():
    model = """g (int64[n,1,t] at) => (y) <float[1,2,1] rates = {1.0, 0.3}, int64[2] ones = {1, 1}> {
        batch = Shape<end=1>(at) sizes = Concat<axis=0>(batch, ones) each = Expand(rates, sizes)
        f = Cast<to=1>(at) angles = MatMul(each, f) y = Cos(angles) }"""
    result, feed = compiled(model, precision="fp16"), {"at": np.arange(4001, 4009).reshape(2, 1, 4)}
    assert result.op("MatMul").output.dtype is dtypes.FLOAT32
    np.testing.assert_allclose(run(result.proto, feed)[0], run(result.source, feed)[0], atol=1e-3)


def test_sizes_computed_in_floats_keep_float32():
    model = """g (float[n] x) => (y) <float k = {0.7}, int64[1] zero = {0}> {
        s = Shape(x) f = Cast<to=1>(s) p = Mul(f, k) e = Cast<to=7>(p) c = Slice(x, zero, e) y = Relu(c) }"""
    result = compiled(model, precision="fp16")
    assert (result.op("Mul").output.dtype, result.op("Relu").output.dtype) == (dtypes.FLOAT32, dtypes.FLOAT16)


def test_the_interface_keeps_its_types():
    result = verified(photo(), precision="fp16")
    assert {x.type.tensor_type.elem_type for x in (*result.graph.input, *result.graph.output)} == {1}
    assert weight_types(result) == {onnx.TensorProto.FLOAT16}


def test_bodies_are_lowered_too():
    onnx.checker.check_model(verified(SPEECH, precision="fp16"), full_check=True)
    assert compiled(SPEECH, precision="fp16").op("Abs").output.dtype is dtypes.FLOAT16


def test_an_op_that_lacks_the_type_stays_and_says_so():
    result = compiled(photo(), precision="bf16")
    assert (result.op("Conv").output.dtype, result.op("Relu").output.dtype) == (dtypes.FLOAT32, dtypes.BFLOAT16)
    assert "--opset 22" in result.context.warnings[0]
    with pytest.raises(UsageError, match="opset 13"):
        compiled(photo(), precision="bf16", opset=11)


def test_bf16_is_measured_although_the_runtime_lacks_its_kernels():
    result = convert_model(photo(), precision="bf16", opset=22)
    onnx.checker.check_model(result.to_proto(), full_check=True)
    assert weight_types(result.to_proto()) == {onnx.TensorProto.BFLOAT16}
    assert result.verification.errors
    assert all(30 < error.decibels < 60 for error in result.verification.errors.values() if error.relative)


def test_compression_halves_the_weights_and_computes_as_before():
    assert weight_types(verified(photo(), compress_to_fp16=True)) == {onnx.TensorProto.FLOAT16}
    assert compiled(photo(), compress_to_fp16=True).op("Conv").output.dtype is dtypes.FLOAT32


def test_a_small_compressed_weight_is_not_widened_again_even_from_a_snapshot(tmp_path):
    model = parse("g (float[100] x) => (y) { y = Add(x, w) }", weights={"w": np.arange(100, dtype=np.float32)})
    assert weight_types(verified(model, compress_to_fp16=True)) == {onnx.TensorProto.FLOAT16}
    convert_model(model, compress_to_fp16=True, output_dir=tmp_path / "m.xml")
    convert_model(tmp_path / "m.xml", output_dir=tmp_path / "m.onnx")
    assert weight_types(onnx.load(tmp_path / "m.onnx")) == {onnx.TensorProto.FLOAT16}


@pytest.mark.parametrize(("op", "odd"), [("Add", 1e6), ("Div", 1e-9)])
def test_weights_that_float16_cannot_hold_are_not_compressed(op, odd):
    model = parse(f"g (float[100] x) => (y) {{ y = {op}(x, w) }}", weights={"w": np.float32([odd, *range(1, 100)])})
    assert weight_types(verified(model, compress_to_fp16=True)) == {onnx.TensorProto.FLOAT}


IDS = np.arange(4001, 4101, dtype=np.float32)


@pytest.mark.parametrize("flags", [{"compress_to_fp16": True}, {"precision": "fp16"}], ids=["storage", "computing"])
@pytest.mark.parametrize(
    ("table", "use"),
    [
        (IDS, "y = Neg(a)"),
        (IDS, "y = Equal(a, id)"),
        (IDS / 10, "m = Mul(a, ten) r = Round(m) y = Cast<to=7>(r)"),
        (IDS / 10, "m = ReduceMax(a) s = Mul(m, ten) y = Cast<to=7>(s)"),
        (IDS / 10, "m = If(c) <then_branch = t () => (p) { p = Mul(a, ten) }, else_branch = e () => (q) { q = Neg(a) }>"
         " y = Floor(m)"),
    ],
)  # fmt: skip
def test_what_is_or_becomes_a_whole_number_keeps_its_digits(table, use, flags):
    model = f"g (int64[n] at, bool c) => (y) <float id = {{4003}}, float ten = {{10}}> {{ a = Gather(t, at) {use} }}"
    result, feed = compiled(model, weights={"t": table}, **flags), {"at": np.arange(99), "c": np.array(True)}
    np.testing.assert_array_equal(ReferenceEvaluator(result.proto).run(None, feed), run(result.source, feed))
    assert weight_types(result.proto) == {onnx.TensorProto.FLOAT}


def test_a_table_of_other_numbers_is_compressed():
    model = parse("g (int64[n] at) => (y) { a = Gather(t, at) y = Neg(a) }", weights={"t": IDS / 10})
    assert weight_types(verified(model, compress_to_fp16=True)) == {onnx.TensorProto.FLOAT16}


def test_scalar_inner_tensors_are_verified():
    text = """g (float[2,40] x) => (y) {
        h = MatMul(x, w)  low = ReduceMin<keepdims=0>(h)  high = ReduceMax<keepdims=0>(h)
        shifted = Sub(h, low)  width = Sub(high, low)  y = Div(shifted, width)
    }"""
    assert weight_types(verified(text, 17, EYE, precision="fp16")) == {onnx.TensorProto.FLOAT16}
