"""What cutting the models, forcing their branches and probing their bodies shows that the outputs alone would not."""

import numpy as np
import onnx
import pytest

import mo
from mo.measure.instrumentation.saturation import avoid_int8_saturation, saturating_nodes
from mo.measure.weightless import WeightlessProto
from tests.support import parse, run

rng = np.random.default_rng(0)


def verification(text, weights=None, **flags):
    return mo.convert_model(parse(text, 17, weights), **flags).verification


def wrong(op_type, function):
    return mo.rule(op_type, name="wrong")(function)


@mo.rule("MatMul")
def off_by_rounding(op, build):
    return build.Mul(build.Gemm(*op.inputs), np.linspace(1 - 3e-7, 1 + 3e-7, 8, dtype=np.float32))


def test_a_tie_does_not_excuse_a_fault_behind_it():
    model = """g (float[40,4] x) => (y) <int64[1] k = {1}, float[8] table = {1,2,3,4,5,6,7,8}> {
        z = MatMul(x, w)  v, i = TopK(z, k)  chosen = Gather(table, i)  y = Sqrt(chosen)
    }"""
    weights = {"w": rng.normal(size=(4, 4)).astype(np.float32).repeat(2, 1)}
    assert verification(model, weights, extensions=off_by_rounding).status == "verified"
    slightly = wrong("Sqrt", lambda op, build: build.Pow(op.inputs[0], 0.51))
    with pytest.raises(mo.MismatchError, match="--disable wrong avoids it"):
        verification(model, weights, extensions=[off_by_rounding, slightly])


def test_a_layer_is_made_to_give_what_no_input_would_bring():
    model = "g (float[9,4] x) => (y) <float top = {6}> { t = Tanh(x) z = MatMul(t, w) c = Clip(z, , top) y = Sin(c) }"
    weights = {"w": rng.uniform(-0.1, 0.1, (4, 8)).astype(np.float32)}
    assert verification(model, weights).status == "verified"
    with pytest.raises(mo.MismatchError, match="random outputs of the layers"):
        verification(model, weights, extensions=wrong("Clip", lambda op, build: op.inputs[0]))


def test_one_output_in_fp16_does_not_widen_the_tolerance_of_another():
    model = "g (float[30] x) => (y, z) { h = Cast<to=10>(x) y = Abs(h) z = Sin(x) }"
    assert {name: x.tolerance for name, x in verification(model).errors.items()} == {"y": 2e-2, "z": 2e-4}
    slightly = wrong("Sin", lambda op, b: b.Mul(b.Cos(b.Sub(op.inputs[0], np.pi / 2)), 1.005))
    with pytest.raises(mo.MismatchError, match="output 'z'"):
        verification(model, extensions=slightly)


NESTED = """g (float[3] x) => (y) <float k = {1e9}> {
    t = Tanh(x)  m = ReduceMax<keepdims=0>(t)  c = Greater(m, k)  n = Neg(m)  d = Greater(n, k)
    y = If(c) <else_branch = a () => (float[3] p) { p = Cos(x) }, then_branch = b () => (float[3] q) {
        q = If(d) <then_branch = e () => (float[3] r) { r = Sin(x) }, else_branch = f () => (float[3] s) { s = Exp(t) }>
    }>
}"""


@pytest.mark.parametrize("op_type", ["Sin", "Exp"])
def test_a_branch_within_an_unreached_branch_is_run(op_type):
    assert verification(NESTED).status == "verified"
    with pytest.raises(mo.MismatchError, match="forced into"):
        verification(NESTED, extensions=wrong(op_type, lambda op, build: op.inputs[0]))


def loop(trips, body):
    return f"""g (float[4,8] x) => (y) <float k = {{1e9}}> {{
        t = Tanh(x)  m = ReduceMax<keepdims=0>(t)  {trips}
        [loop] y = Loop(n, , t) <body = b (int64 i, bool c, float[4,8] s) => (bool more, float[4,8] next) {{
            more = Identity(c)  {body}
        }}>
    }}"""


def test_a_loop_that_never_turns_is_not_verified():
    found = verification(loop("far = Greater(m, k) n = Cast<to=7>(far)", "next = Sin(s)"))
    assert found.status == "partly verified"
    assert "the body of Loop 'loop' never ran" in found.notes[0]


def test_overflow_in_a_body_is_seen(tmp_path):
    model = loop("n = Constant<value_int=100>()", "a = MatMul(s, w) big = MatMul(a, w) next = Softsign(big)")
    np.save(quiet := tmp_path / "quiet.npy", np.zeros((4, 8), np.float32))  # on which the compiler sees no overflow
    found = verification(model, {"w": np.full((8, 8), 200, np.float32)}, precision="fp16", calibration_data=quiet)
    assert found.status == "partly verified"
    assert any("fp16 overflows" in note for note in found.notes)


def test_the_layer_that_loses_most_is_named():
    model = "g (float[16,8] x) => (y) { a = MatMul(x, exact) b = Sin(a) c = MatMul(b, w) y = Sin(c) }"
    weights = {"exact": np.eye(8, dtype=np.float32) / 2, "w": rng.normal(size=(8, 8)).astype(np.float32)}
    found = verification(model, weights, precision="fp16")
    assert next(iter(found.lossiest_layers)) == "c"
    assert 40 < found.errors["y"].decibels < 90
    assert found.errors["y"].relative == pytest.approx(10 ** (-found.errors["y"].decibels / 20), rel=0.01)


def test_what_follows_an_op_that_nothing_runs_is_checked():
    model = """<ir_version: 8, opset_import: ["" : 17, "my" : 1]>
    g (float[5] x) => (float[5] y) <float[5] b> { a = Cos(x) b = my.Plugin(a) y = Sin(b) }"""
    assert verification(model).status == "partly verified"
    for op_type in ("Cos", "Sin"):
        with pytest.raises(mo.MismatchError):
            verification(model, extensions=wrong(op_type, lambda op, build: build.Tan(op.inputs[0])))


def test_a_wrong_guess_at_its_shape_leaves_the_check_of_what_comes_before():
    model = """<ir_version: 8, opset_import: ["" : 17, "my" : 1]>
    g (float[5] x) => (float[2] y) <int64[1] two = {2}> { a = Cos(x) b = my.Plugin(a) y = Reshape(b, two) }"""
    assert verification(model).status == "partly verified"
    with pytest.raises(mo.MismatchError):
        verification(model, extensions=wrong("Cos", lambda op, build: build.Tan(op.inputs[0])))


def test_a_dead_node_does_not_narrow_the_sizes_that_are_tried():
    model = "g (float[n] x) => (y) <int64[1] size = {1234}> { dead = Reshape(x, size) y = Sin(x) }"
    assert verification(model).status == "verified"


def test_many_outputs_share_one_note():
    names = [f"y{at}" for at in range(9)]
    nodes = " ".join(f"{name} = Relu(low)" for name in names)
    (note,) = verification(f"g (float[3] x) => ({', '.join(names)}) {{ a = Abs(x) low = Neg(a) {nodes} }}").notes
    assert note.startswith("outputs 'y0', 'y1', 'y2' and 6 more were the same")


def test_products_that_could_saturate_are_made_exact():
    model = parse("g (uint8[2,4] x) => (y) { y = MatMulInteger(x, w) }", weights={"w": np.full((4, 3), -127, np.int8)})
    avoid_int8_saturation(edited := WeightlessProto.of(model))
    assert (len(saturating_nodes(WeightlessProto.of(model))), saturating_nodes(edited)) == (1, [])
    onnx.checker.check_model(onnx.shape_inference.infer_shapes(edited.proto))
    (product,) = run(edited.proto, {"x": np.full((2, 4), 255, np.uint8)})
    np.testing.assert_array_equal(product, np.full((2, 3), 4 * 255 * -127))


def test_a_tie_is_seen_although_the_writer_renamed_the_operand():
    model = """g (float[2,4000] x) => (i, j) <int64[1] k = {900}> {
        a, b = Split(x)  u, i = TopK(a, k)  v, j = TopK(b, k)
    }"""
    assert verification(model, precision="fp16").status == "verified"


def test_a_body_may_use_the_name_of_its_owners_result():
    model = """g (float[4,8] x, bool c) => (z) {
        y = If(c) <then_branch = a () => (float[4,8] y) { y = Sin(x) },
                   else_branch = b () => (float[4,8] y) { y = Cos(x) }>
        z = Abs(y)
    }"""
    assert verification(model.replace("float", "float16")).status == "verified"


@pytest.mark.parametrize(
    "twice",
    [
        "a = MatMul(x, w)  b = MatMul(x, w)",
        "p = MatMul(x, w)  q = MatMul(x, w)  r = Tanh(p)  s = Tanh(q)  a = MatMul(r, w)  b = MatMul(s, w)",
    ],
)
def test_a_layer_that_the_source_computes_twice_gets_no_random_output(twice):
    model = f"""g (float[9,4] x) => (y) <float top = {{6}}> {{
        {twice}  c = Relu(a)  d = Mul(c, b)  t = Tanh(d)  z = MatMul(t, w)  e = Clip(z, , top)  y = Sin(e)
    }}"""
    weights = {"w": rng.uniform(-0.5, 0.5, (4, 4)).astype(np.float32)}
    assert verification(model, weights).status == "verified"
    with pytest.raises(mo.MismatchError, match="--disable wrong avoids it"):  # the other layers still get one
        verification(model, weights, extensions=wrong("Clip", lambda op, build: op.inputs[0]))


def test_a_fixed_batch_that_is_merged_with_a_dynamic_dim_is_joined_when_all_samples_are_equal():
    model = "g (float[1,length,4] x) => (y) <int64[1] first = {0}> { rows = Squeeze(x, first)  y = Softmax(rows) }"
    result = mo.convert_model(parse(model, 17), batch=3)
    assert result.verification.status == "verified"
    [y] = run(result.to_proto(), {"x": np.zeros((3, 7, 4), np.float32)})
    np.testing.assert_array_equal(y, np.full((21, 4), 0.25))


def test_a_batch_whose_size_inference_lost_is_joined_when_all_samples_are_equal():
    text = """g (float[1,4,H,W] x) => (y) <int64[1] rest = {-1}, int64[1] same = {0}, int64[1] two = {2}> {
        whole = Round(x)  height = Shape<start=2, end=3>(x)  width = Shape<start=3>(x)  pairs = Div(width, two)
        sizes = Concat<axis=0>(rest, same, height, pairs, two)  y = Reshape(whole, sizes)
    }"""
    assert mo.convert_model(parse(text), batch="1..4").verification.status == "verified"


def test_a_transposed_layer_output_that_fits_any_layout_gets_no_random_values():
    text = """g (float[1,4,3,4] x) => (y) {
        first = MatMul(x, w)  bent = Tanh(first)  silent = MatMul(bent, zeros)  both = Concat<axis=0>(silent, first)
        shares = Softmax<axis=2>(both)  moved = Transpose<perm=[0,3,2,1]>(shares)
        y = MaxPool<kernel_shape=[1,3]>(moved)
    }"""
    weights = {"zeros": np.zeros((3, 3), np.float32), "w": (4, 3)}
    pytest.importorskip("tensorrt_rtx")
    assert mo.convert_model(parse(text, weights=weights), backend="tensorrt").verification.status == "verified"
