import numpy as np
import onnx
import pytest
from onnx import TensorProto

from mo import convert_model, rule
from mo.errors import MismatchError, UsageError
from mo.transform import interface
from tests.deploying import op_types, photo, verified
from tests.support import compiled, parse, run

F32, F16 = TensorProto.FLOAT, TensorProto.FLOAT16
STEP = "k = MatMul(x, w) @present = Concat<axis=0>(past, k) @logits = MatMul(@present, w)"
HEAD = "g (float[n,8] x, float[m,8] past, bool later) => (float[?,8] logits, float[?,8] present)"
DECODER = f"{HEAD} {{ {STEP.replace('@', '')} }}"
MERGED = f"""{HEAD} {{ logits, present = If(later) <
    then_branch = t () => (float[?,8] t_logits, float[?,8] t_present) {{ {STEP.replace("@", "t_")} }},
    else_branch = e () => (float[?,8] a, float[?,8] b) {{ b = MatMul(x, w) a = MatMul(b, w) }}> }}"""
WEIGHTS = {"w": np.random.default_rng(0).normal(0, 0.3, (8, 8)).astype(np.float32)}


def port_types(proto):
    onnx.checker.check_model(proto, full_check=True)
    return {
        x.name: x.type.tensor_type.elem_type for x in (*proto.graph.input, *proto.graph.output) if x.name != "later"
    }


@pytest.mark.parametrize("model", [DECODER, MERGED], ids=["plain", "merged"])
def test_a_cache_is_narrow_from_end_to_end(model):
    proto = verified(model, weights=WEIGHTS, precision="fp16", narrow_io="past*,present*")
    assert port_types(proto) == {"x": F32, "past": F16, "logits": F32, "present": F16}
    assert compiled(model, weights=WEIGHTS, precision="fp16", narrow_io="past*,present*").op_types.count("Cast") == 2
    assert "Cast" not in compiled(model, weights=WEIGHTS, precision="fp16", narrow_io=True).op_types


def test_an_engine_takes_and_gives_the_types():
    flags = {"input": "x[1..4,8],past[0..9,8]", "output": "logits{i32},present", "narrow_io": "past,present"}
    result = convert_model(parse(DECODER, weights=WEIGHTS), backend="tensorrt", precision="fp16", **flags)
    network = result.network
    ports = [*map(network.get_input, range(2)), *map(network.get_output, range(2))]
    assert [port.dtype.name for port in ports] == ["FLOAT", "HALF", "INT32", "HALF"]
    assert result.verification.status == "verified"


def test_a_narrow_cache_is_still_fused_into_its_attention():
    model = """g (float[1,2,3,8] q, float[1,2,4,8] old_k, float[1,2,4,8] old_v) => (y, k, v) {
        a = MatMul(q, w) b = Neg(a)
        k = Concat<axis=2>(old_k, a) v = Concat<axis=2>(old_v, b) y = Attention(q, k, v) }"""
    plain, narrow = (compiled(model, 23, WEIGHTS, precision="fp16", narrow_io=each) for each in (False, True))
    assert narrow.op_types == [each for each in plain.op_types if each != "Cast"] == ["MatMul", "Neg", "Attention"]


def test_a_type_of_its_own_comes_first():
    flags = {"input": "x{f32}", "output": "logits{f64},present"}
    proto = verified(DECODER, weights=WEIGHTS, precision="fp16", narrow_io="*", **flags)
    assert port_types(proto) == {"x": F32, "past": F16, "logits": TensorProto.DOUBLE, "present": F16}


def test_narrow_ports_go_with_layouts_and_preprocessing():
    flags = {"layout": "image(nhwc->nchw),map(nhwc->nchw)", "mean_values": "[1,2,3]", "batch": 2}
    proto = verified(photo(), precision="fp16", narrow_io="*", **flags)
    assert set(port_types(proto).values()) == {F16}
    assert "Cast" not in op_types(proto)


def test_bfloat16_ports_are_checked_with_the_graph_before_the_cast():
    result = convert_model(photo(), precision="bf16", opset=22, narrow_io="*")
    assert set(port_types(result.to_proto()).values()) == {TensorProto.BFLOAT16}
    assert result.verification.status == "partly verified"


def test_an_input_that_is_an_output_too_and_integers():
    model = "g (float[n] x, int64[n] at) => (float[n] x, float[n] y, int64[n] z) { y = Neg(x) z = Neg(at) }"
    assert port_types(verified(model, precision="fp16", narrow_io="*")) == {"x": F16, "y": F16, "at": 7, "z": 7}
    with pytest.raises(UsageError, match="also an input"):
        compiled(model, output="x{f16}")


def test_an_output_that_cannot_be_narrow_is_refused():
    model = "g (float[n,8] x) => (float[n,8] y) { a = MatMul(x, w) y = Mul(a, a) }"
    with pytest.raises(UsageError, match=r"output 'y' reaches .* which fp16 cannot hold"):
        compiled(model, weights={"w": WEIGHTS["w"] * 1000}, precision="fp16", narrow_io="y")
    compiled(model, weights={"w": WEIGHTS["w"] * 1000}, precision="fp16", narrow_io="x")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"narrow_io": "*"}, "Add --precision fp16"),
        ({"narrow_io": "presnt", "precision": "fp16"}, "Did you mean 'present'"),
        ({"narrow_io": "later", "precision": "fp16"}, "no float32 input or output fits"),
        ({"output": "logits{f17}"}, "there is no type 'f17'"),
        ({"output": "logits{f16},logits"}, "the same tensor"),
    ],
)
def test_bad_flags(flags, message):
    with pytest.raises(UsageError, match=message):
        compiled(DECODER, weights=WEIGHTS, **flags)


@pytest.mark.parametrize("output", ["conv{f16}", [("conv", np.float16)], "features{ float16 }"])
def test_an_output_takes_a_type(output):
    assert port_types(verified(photo(), output=output)) == {"image": F32, "features": F16}


def test_an_output_that_is_read_inside_too_is_cast_only_at_the_edge():
    proto = verified(DECODER, weights=WEIGHTS, output="logits,present{i32}")
    feed = {"x": np.float32(np.ones((1, 8))), "past": np.full((1, 8), 2.5, np.float32)}
    logits, present = run(parse(DECODER, weights=WEIGHTS), feed | {"later": np.array(True)})
    np.testing.assert_allclose(run(proto, feed)[0], logits, atol=1e-5)
    np.testing.assert_array_equal(run(proto, feed)[1], present.astype(np.int32), strict=True)


def test_ties_in_a_cast_to_integers_are_no_fault():
    model = """g (float[64,64,8] x) => (float[64,64,8] y) <float k = {1000.1}, float j = {3.3}> {
        a = MatMul(x, w) b = Mul(a, k) y = Mul(b, j) }"""
    verified(model, weights=WEIGHTS, output="y{i32}", scale=3)


def test_a_name_may_end_in_braces():
    model = 'g (float[n] x) => (float[n] y) { "a{f16}" = Neg(x) y = Sin("a{f16}") }'
    assert port_types(verified(model, output="a{f16}")) == {"x": F32, "a{f16}": F32}


@pytest.mark.parametrize("flags", [{"output": "scores{f16}"}, {"precision": "fp16", "narrow_io": "scores"}])
def test_an_output_left_in_its_old_type_is_caught(monkeypatch, flags):
    monkeypatch.setattr(interface, "_cast_output", lambda *arguments: None)
    with pytest.raises(MismatchError):
        convert_model(photo(), **flags)


@pytest.mark.parametrize(
    ("own", "asked", "given", "wanted"),
    [
        ("float", "u8", np.float32([-3, 7.9, 255.5, 300]), [0, 7, 255, 255]),
        ("float16", "i8", np.float16([-300, -7.9, 127, np.inf]), [-128, -7, 127, 127]),
        ("float", "i32", np.float32([-1e20, 5, 3e9, 1e20]), [-(2**31), 5, 2**31 - 128, 2**31 - 128]),
        ("int64", "u8", np.int64([-1, 5, 256, 2**40]), [0, 5, 255, 255]),
        ("int8", "u8", np.int8([-128, -1, 5, 127]), [0, 0, 5, 127]),
    ],
)
def test_an_integer_output_saturates(own, asked, given, wanted, tmp_path):
    np.savez(tmp_path / "x.npz", x=given)
    model = parse(f"g ({own}[4] x) => ({own}[4] y) {{ y = Identity(x) }}")
    result = convert_model(model, output=f"y{{{asked}}}", verify_inputs=tmp_path / "x.npz")
    assert result.verification.status == "verified"
    assert run(result.to_proto(), {"x": given})[0].tolist() == wanted


def test_an_output_that_fits_is_not_clipped():
    assert compiled("g (uint8[4] x) => (y) { y = Identity(x) }", output="y{i32}").op_types == ["Cast"]


def test_an_output_that_wraps_around_is_caught():
    @rule("Clip")
    def drop_clip(op, build):
        return op.inputs[0]

    model = parse("g (float[64] x) => (float[64] y) <float k = {500}> { y = Mul(x, k) }")
    with pytest.raises(MismatchError):
        convert_model(model, output="y{u8}", extensions=[drop_clip])


def test_ties_before_a_narrowed_index_are_told_from_faults():
    model = parse("g (float[n,64] x) => (int64[n,1] y) <float k = {500}> { m = Mul(x, k)  y = ArgMax<axis=1>(m) }")
    assert convert_model(model, output="y{i32}", precision="fp16").verification.status == "verified"


@pytest.mark.parametrize(("asked", "wanted"), [("u4", [0, 0, 1, 2, 7, 15]), ("i4", [-8, -1, 1, 2, 7, 7])])
def test_an_output_of_four_bits_is_truncated(asked, wanted):
    model = parse("g (float[6] x) => (float[6] y) { y = Neg(x) }", 21)
    result = convert_model(model, output=f"y{{{asked}}}")
    assert result.verification.status == "verified"
    readable = result.to_proto()  # NumPy has no 4-bit type for ONNX Runtime to return
    readable.graph.node.append(onnx.helper.make_node("Cast", ["y"], ["wide"], to=onnx.TensorProto.INT32))
    readable.graph.output[0].name = "wide"
    readable.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT32
    assert run(readable, {"x": -np.float32([-20, -1.9, 1.9, 2.5, 7.9, 99])})[0].tolist() == wanted
