import importlib.util

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import mo
from mo import convert_model
from mo.errors import UsageError
from mo.graph import dtypes
from mo.options import Options
from mo.precision import overflow as overflows
from tests.support import compiled, parse, run

rng = np.random.default_rng(0)
SQUARE = rng.uniform(0.5, 1, (8, 8)).astype(np.float32)
STEPS = "[first] a = MatMul(x, w) [up] b = MatMul(a, gain) r = Relu(b) [down] c = MatMul(r, loss) [last] {} = Tanh(c)"
CHAIN = f"g (float[n,8] x) => (float[n,8] y) {{ {STEPS.format('y')} }}"
FEED = {"x": rng.uniform(0, 2, (3, 8)).astype(np.float32)}


def weights(gain):
    return {"w": SQUARE, "gain": SQUARE * np.float32(gain), "loss": SQUARE / np.float32(300 * gain) + np.float32(1e-4)}


def in_float32(result):
    ops = (op for op in result.graph.walk() if op.type != "Cast" and not op.bodies)
    return [op.name if op.type == "MatMul" else op.type for op in ops if op.output.dtype is dtypes.FLOAT32]


def assert_right_in_true_halves(result, feed):
    """onnx's evaluator computes in float16, where ONNX Runtime's CPU provider would widen."""
    onnx.checker.check_model(result.proto, full_check=True)
    np.testing.assert_allclose(ReferenceEvaluator(result.proto).run(None, feed), run(result.source, feed), atol=2e-2)


def test_what_overflows_keeps_float32_and_is_named():
    result = compiled(CHAIN, weights=weights(9000), precision="fp16", explain="lower_precision")
    assert in_float32(result) == ["up", "Relu", "down"]
    assert_right_in_true_halves(result, FEED)
    (warning,) = result.context.warnings
    assert "on generated inputs, so 3 ops keep fp32: MatMul 'up'" in warning
    assert result.context.explanations["lower_precision"][0].startswith("MatMul 'up' keeps fp32: it meets values of")


def test_what_only_extreme_inputs_would_overflow_is_lowered():
    result = compiled(CHAIN, weights=weights(200), precision="fp16")
    assert (in_float32(result), result.context.warnings) == ([], [])


@pytest.mark.parametrize(
    "body",
    [
        "y = If(on) <then_branch = t () => (float[n,8] p) { p = Neg(x) }, else_branch = e () => (float[n,8] q) { @ }>",
        "y = Loop(three, , x) <body = l (int64 i, bool go, float[n,8] s) => (bool more, float[n,8] q) {"
        " more = Identity(go) @ }>",
    ],
    ids=["If", "Loop"],
)
def test_bodies_are_measured(body):
    steps = STEPS.format("q").replace("(x,", "(s," if "Loop" in body else "(x,")
    model = f"g (float[n,8] x, bool on) => (float[n,8] y) <int64 three = {{3}}> {{ {body.replace('@', steps)} }}"
    result = compiled(model, weights=weights(9000), precision="fp16")
    assert in_float32(result) == ["up", "Relu", "down"]
    assert convert_model(result.source, precision="fp16").verification.status == "verified"


def test_a_large_value_is_followed_through_moves_and_masks_of_infinity():
    model = """g (float[8,8] x) => (float[8,8] y) { [up] b = MatMul(x, gain) t = Transpose(b) s = Add(t, mask)
        p = Softmax(s) [last] y = MatMul(p, w) }"""
    mask = np.where(np.tri(8), 0, -np.inf).astype(np.float32)
    result = compiled(model, weights={"w": SQUARE, "gain": SQUARE * 30000, "mask": mask}, precision="fp16")
    assert [op.output.dtype for op in result.graph.ops if op.type == "Softmax"] == [dtypes.FLOAT32]
    assert "last" not in in_float32(result)
    assert_right_in_true_halves(result, {"x": np.float32(np.arange(1, 9)[:, None] * np.ones(8) / 4)})


def test_scores_stay_wide_after_they_are_scaled_just_into_range():
    model = "g (float[n,8] x) => (y) <float k = {0.1}> { b = MatMul(x, gain) r = Abs(b) s = Mul(r, k) y = Softmax(s) }"
    assert "Softmax" in in_float32(compiled(model, weights={"gain": SQUARE * 12000}, precision="fp16"))


@pytest.mark.parametrize(("gain", "dtype"), [(100, dtypes.FLOAT32), (1, dtypes.FLOAT16)])
def test_the_scores_within_attention_are_measured(gain, dtype):
    model = "g (float[1,2,5,8] x) => (y) { q = MatMul(x, w) y = Attention(q, q, x) }"
    assert compiled(model, 23, {"w": SQUARE * gain}, precision="fp16").op("Attention").output.dtype is dtype


@pytest.mark.parametrize("flag", ["calibration_data", "verify_inputs"])
@pytest.mark.parametrize(("gain", "loudness", "kept"), [(200, 100, ["up", "Relu", "down"]), (9000, 0.01, [])])
def test_given_data_decides(tmp_path, flag, gain, loudness, kept):
    np.save(data := tmp_path / "x.npy", FEED["x"] * loudness)
    result = compiled(CHAIN, weights=weights(gain), precision="fp16", **{flag: data})
    assert in_float32(result) == kept
    assert [f"on --{flag}," in warning for warning in result.context.warnings] == [True] * bool(kept)
    assert_right_in_true_halves(result, {"x": FEED["x"] * loudness})


def test_a_large_input_is_not_narrowed():
    data = iter([FEED, {"x": FEED["x"] * 1e5}])
    result = compiled(CHAIN, weights=weights(1) | {"w": SQUARE / 2000}, precision="fp16", calibration_data=data)
    assert in_float32(result) == ["first"]


def test_made_up_inputs_suit_the_means_and_scales():
    model = "g (float[n,8] x) => (y) { r = Relu(x) [up] y = MatMul(r, gain) }"
    flags = {"weights": {"gain": SQUARE * 200}, "precision": "fp16"}
    assert "up" not in in_float32(compiled(model, scale=0.001, **flags))


def test_data_that_the_model_refuses_is_an_error(tmp_path):
    np.save(data := tmp_path / "at.npy", np.int64([99]))
    with pytest.raises(UsageError, match="--calibration_data: the source does not accept"):
        compiled(
            "g (int64[n] at) => (y) { y = Gather(w, at) }", 17, {"w": SQUARE}, precision="fp16", calibration_data=data
        )


def test_calibration_data_needs_something_that_measures():
    with pytest.raises(UsageError, match="--quantize int8 or --precision fp16"):
        Options.parse(precision="fp32", calibration_data="x.npy")


def test_the_bytes_do_not_depend_on_verification_or_on_chance():
    model = parse(
        CHAIN.replace("[up] b = MatMul(a,", "z = RandomNormalLike(a) m = Mul(a, z) [up] b = MatMul(m,"),
        17,
        weights(3000),
    )
    results = (convert_model(model, precision="fp16", no_verify=skips) for skips in (False, True, True))
    assert len({result.to_proto().SerializeToString() for result in results}) == 1


def test_without_the_runtime_the_structure_decides(monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "onnxruntime" else find(name))
    result = compiled(CHAIN, weights=weights(9000), precision="fp16")
    assert in_float32(result) == []
    assert "structure alone, and may overflow: measuring needs onnxruntime" in result.context.warnings[0]


FOREIGN = """<ir_version: 8, opset_import: ["" : 17, "my" : 1]> g (float[n,8] x) => (float[n,8] y) {
    a = my.Same(x) [up] b = MatMul(a, gain) y = Tanh(b) }"""


def test_a_graph_that_cannot_run_says_so():
    (warning,) = compiled(FOREIGN, weights={"gain": SQUARE * 30000}, precision="fp16").context.warnings
    assert "structure alone" in warning
    assert "my::Same" in warning


def test_an_op_that_an_extension_evaluates_is_run():
    same = mo.OpDefinition(
        "my::Same", shape=lambda op: op.inputs[0].shape, dtype=lambda op: op.inputs[0].dtype, evaluate=lambda op, x: x
    )
    assert "up" in in_float32(compiled(FOREIGN, weights={"gain": SQUARE * 30000}, precision="fp16", extensions=same))


def test_a_sound_model_is_measured_once_however_often_it_is_compiled(monkeypatch):
    measure, calls = overflows.overflowing_peaks, []
    monkeypatch.setattr(overflows, "overflowing_peaks", lambda *arguments: calls.append(1) or measure(*arguments))
    masked = """g (float[n,8] x, bool[n,8] on) => (y) <float huge = {-3.4e38}> {
        a = MatMul(x, w) s = Where(on, a, huge) y = Softmax(s) }"""
    wrong = mo.rule("Softmax", name="wrong", phase="back", after="lower_precision")(
        lambda op, build: build.Neg(op.inputs[0]) if build.context.options.precision == "fp16" else None
    )
    with pytest.raises(mo.MismatchError, match="transform 'wrong'"):  # which takes several compiles to find
        convert_model(parse(masked, weights={"w": SQUARE}), precision="fp16", extensions=wrong)
    assert len(calls) == 1
