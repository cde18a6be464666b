"""Underflow and cancellation: what they keep in float32, and that verification sees them."""

from types import SimpleNamespace

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import mo
from mo.graph import dtypes
from mo.measure.runtime import CannotRun
from mo.precision import mixed_precision, rounding_search
from tests.support import compiled, parse, run

rng = np.random.default_rng(0)
X = rng.uniform(-2, 2, (6, 16)).astype(np.float32)


def matrix(scale):
    return (rng.normal(size=(16, 16)) * scale).astype(np.float32)


def model(body, opset=17, **weights):
    return parse(f"g (float[n,16] x) => (y) {{ {body} }}", opset, weights)


UNDERFLOWS = model(
    "[first] h = MatMul(x, w) t = Tanh(h) [small] a = MatMul(t, u) r = Relu(a) [tiny] b = MatMul(r, u) s = Relu(b)"
    " [large] y = MatMul(s, v)",
    w=matrix(0.25),
    u=matrix(4e-5),
    v=matrix(4000),
)
CANCELS = model(
    "[first] h = MatMul(x, w) t = Tanh(h) a = Add(t, k) r = Abs(a) y = Sub(r, k)", w=matrix(0.25), k=np.float32([900])
)


def in_float32(result):
    ops = (op for op in result.graph.walk() if op.type != "Cast" and op.output.dtype is dtypes.FLOAT32)
    return {op.name if op.type == "MatMul" else op.type for op in ops}


def assert_right_in_true_fp16(result, x):
    (got,), (wanted,) = ReferenceEvaluator(result.proto).run(None, {"x": x}), run(result.source, {"x": x})
    np.testing.assert_allclose(got, wanted, atol=0.01 * np.abs(wanted).max())


@pytest.mark.parametrize(
    ("source", "kept"), [(UNDERFLOWS, {"tiny", "Relu", "large"}), (CANCELS, {"Add", "Abs", "Sub"})]
)
def test_the_ops_that_lose_the_digits_keep_float32_and_no_others(source, kept):
    result = compiled(source, precision="fp16")
    assert in_float32(result) == kept
    assert "underflow or cancellation" in result.context.warnings[0]
    assert_right_in_true_fp16(result, X)
    assert mo.convert_model(source, precision="fp16").verification.status == "verified"


def test_bf16_keeps_what_cancels_but_has_the_range_for_small_values():
    assert in_float32(compiled(CANCELS, precision="bf16")) == {"Add", "Abs", "Sub"}
    assert in_float32(compiled(UNDERFLOWS, precision="bf16")) == set()


def test_verification_sees_underflow_that_the_search_missed(monkeypatch):
    monkeypatch.setattr(mixed_precision, "find_lossy_ops", lambda *_: [])
    with pytest.raises(mo.MismatchError):
        mo.convert_model(UNDERFLOWS, precision="fp16")


def test_a_tie_that_rounding_breaks_keeps_nothing():
    source = model(
        "h = MatMul(x, w) on = Greater(h, zero) y = Where(on, x, k)", w=matrix(1), zero=np.float32([0]), k=X[0]
    )
    many = rng.normal(size=(4000, 16)).astype(np.float32)
    assert in_float32(compiled(source, precision="fp16", verify_inputs=many)) == set()


def test_entropy_is_finite_on_inputs_larger_than_those_measured():
    body = "[first] h = MatMul(x, w) p = Softmax(h) l = Log(p) m = Mul(p, l) y = ReduceSum(m)"
    result = compiled(model(body, w=matrix(0.25)), precision="fp16")
    assert "first" not in in_float32(result)
    assert_right_in_true_fp16(result, X * 8)


def test_calibration_data_decides_and_gives_the_stated_error():
    source = model("a = Sub(x, mean) h = MatMul(a, w) y = Tanh(h)", mean=np.float32([1013.25]), w=matrix(0.25))
    x = X + np.float32(1013.25)
    result = mo.convert_model(source, precision="fp16", calibration_data=x)
    (got,), (wanted,) = ReferenceEvaluator(result.to_proto()).run(None, {"x": x}), run(source, {"x": x})
    measured = np.linalg.norm(got - wanted) / np.linalg.norm(wanted)
    assert measured < 2e-3
    assert result.verification.errors["y"].relative > measured / 2


def test_a_search_that_cannot_run_leaves_a_doubt(monkeypatch):
    def refuse(*_):
        raise CannotRun("no such kernel")

    monkeypatch.setattr(mixed_precision, "find_lossy_ops", refuse)
    found = mo.convert_model(model("y = MatMul(x, w)", w=matrix(1)), precision="fp16").verification
    assert found.status == "partly verified"
    assert "structure alone" in found.notes[0]


def test_a_source_that_overflows_by_itself_is_no_fault():
    text = """g (float16[n,16] x) => (y) { q = MatMul(x, w) k = Transpose(q) s = MatMul(q, k) a = Softmax(s)
        y = MatMul(a, q) }"""
    found = mo.convert_model(parse(text, weights={"w": matrix(40).astype(np.float16)})).verification
    assert found.status != "verified"
    assert any("the source itself overflows" in note for note in (found.detail, *found.notes))


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@pytest.mark.parametrize("huge", [-1e9, -3e38])
@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize(("shape", "heads"), [((2, 2, 4, 6), ""), ((2, 4, 12), ", q_num_heads=2, kv_num_heads=2")])
def test_fully_masked_rows_keep_their_values(huge, is_causal, shape, heads):
    text = f"""g (float{list(shape)} x, float[2,1,4,4] hidden) => (y) {{
        mask = Mul(hidden, huge) y = Attention<is_causal={is_causal}{heads}>(x, x, x, mask) }}"""
    result = compiled(text, 23, {"huge": np.float32([huge])}, precision="fp16")
    assert result.op("Attention").output.dtype is dtypes.FLOAT16
    padding = np.float32([[1, 1, 0, 0], [1, 1, 1, 1]])[:, None, None].repeat(4, axis=2)
    feed = {"x": X.reshape(shape), "hidden": padding}
    np.testing.assert_allclose(run(result.proto, feed), run(result.source, feed), atol=1e-2)


def test_scores_that_are_ranked_for_suppression_are_not_rounded():
    text = """g (float[1,5,4] boxes, float[1,5,16] x) => (y) <int64[1] most = {3}> {
        [first] h = MatMul(x, w) p = Softmax(h) scores = Transpose<perm=[0,2,1]>(p)
        y = NonMaxSuppression(boxes, scores, most) }"""
    assert in_float32(compiled(text, weights={"w": matrix(0.25)}, precision="fp16")) == {"Softmax", "Transpose"}


@pytest.mark.parametrize(("error", "kept", "most_trials"), [(0.02, 0, 40), (0.5, 100, 210)])
def test_the_search_leaves_a_mild_error_that_every_op_causes_but_not_a_severe_one(error, kept, most_trials):
    trials = []

    def error_with(feed, expected, converted, tolerance):
        trials.append(converted)
        return error if converted else 0

    search = rounding_search._Search(SimpleNamespace(error=error_with), range(100), tolerance=0.02)
    search.fit({}, {})
    assert len(search.kept) == kept
    assert len(trials) <= most_trials


@pytest.mark.parametrize("backend", ["onnx", "tensorrt"])
def test_an_overflow_on_extreme_inputs_that_a_gate_in_a_body_hides_is_no_fault(backend):
    if backend == "tensorrt":
        pytest.importorskip("tensorrt_rtx")
    text = """g (float[4,16] x, bool on) => (float[4,16] y) {
        y = If(on) <then_branch = gated () => (float[4,16] gate) {
            large = MatMul(x, up)  size = Abs(large)  small = Mul(size, down)  logits = Sub(small, six)
            gate = Sigmoid(logits)
        }, else_branch = plain () => (float[4,16] same) { same = Identity(x) }>
    }"""
    weights = {"up": np.eye(16, dtype=np.float32) * 2400, "down": np.float32([2**-14]), "six": np.float32([6])}
    source = parse(text, 17, weights)
    assert mo.convert_model(source, precision="fp16", backend=backend).verification.status == "verified"


def standardizing(mean, deviation):
    body = "centred = Sub(x, mean)  standard = Div(centred, deviation)  h = MatMul(standard, w)  y = Tanh(h)"
    return model(body, mean=np.float32([mean] * 16), deviation=np.float32([deviation] * 16), w=matrix(0.25))


@pytest.mark.parametrize(("mean", "deviation"), [(37.77, 0.03), (100, 1)])
def test_an_input_is_rounded_only_after_its_mean_is_taken_from_it(mean, deviation):
    result = compiled(standardizing(mean, deviation), precision="fp16")
    assert in_float32(result) in ({"Sub"}, {"Add"})
    assert_right_in_true_fp16(result, mean + deviation * X)


def test_a_mean_of_a_few_deviations_is_still_folded_in_fp16():
    result = compiled(standardizing(120, 58), precision="fp16")
    assert not in_float32(result)
    assert_right_in_true_fp16(result, 120 + 58 * X)
