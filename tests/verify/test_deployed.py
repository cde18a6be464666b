"""The result is also run with ONNX Runtime's optimizer on."""

import numpy as np
import pytest

import mo
from mo.measure.runtime import CannotRun
from mo.measure.runtime.worker import new_session
from mo.verify.reference import Reference
from tests.support import parse

# The optimizer makes y / x of (1 / x) * y, which for integers is something else.
HEAD = "g (int32[9] x) => (y) <int32 one = {1}, int32 two = {2}>"
DIVISOR = "a = Abs(x) n = Add(a, two)"
SAFE = f"{HEAD} {{ {DIVISOR} q = Div(one, n) s = Neg(q) p = Mul(s, n) y = Sub(x, p) }}"
SPOILED = f"{HEAD} {{ {DIVISOR} q = Div(one, n) p = Mul(q, n) y = Sub(x, p) }}"


@pytest.fixture
def optimizer_is_wrong():
    session = new_session(parse(SPOILED).SerializeToString(), threads=1, optimized=True)
    if session.run(None, {"x": np.ones(9, np.int32)})[0][0] == 1:
        pytest.skip("this release of ONNX Runtime does not merge the Div and the Mul")


@pytest.mark.usefixtures("optimizer_is_wrong")
def test_a_result_that_only_the_optimizer_spoils_is_a_fault_and_the_rule_is_named():
    @mo.rule("Neg")
    def drop_sign_of_zero(op, build):
        return op.inputs[0]

    with pytest.raises(mo.MismatchError, match=r"(?s)optimizer on.*'y' differs.*--disable drop_sign_of_zero avoids"):
        mo.convert_model(parse(SAFE), extensions=drop_sign_of_zero)


@pytest.mark.usefixtures("optimizer_is_wrong")
def test_drift_that_the_source_shows_too_is_no_fault():
    assert mo.compare(parse(SPOILED), parse(SPOILED)).status == "verified"
    assert mo.compare(parse(SPOILED), parse(SAFE)).status == "verified"
    with pytest.raises(mo.MismatchError, match="optimizer on"):
        mo.compare(parse(SAFE), parse(SPOILED))


@pytest.mark.usefixtures("optimizer_is_wrong")
def test_drift_is_a_doubt_if_the_source_cannot_be_run_with_the_optimizer_on(monkeypatch):
    def refuse(reference, feed):
        raise CannotRun("it does not load")

    monkeypatch.setattr(Reference, "run", refuse)  # every other run of the source is traced
    found = mo.compare(parse(SAFE), parse(SPOILED))
    assert found.status == "partly verified"
    assert "optimizer on" in found.notes[0]


def test_random_ops_give_the_same_constants_with_the_optimizer_on():
    model = parse("g (float[9] x) => (y) { r = RandomNormalLike(x) y = Add(x, r) }")
    assert mo.convert_model(model).verification.status == "verified"


@pytest.mark.parametrize(
    ("activations", "transposes"),
    [("a = Relu(x)", 1), ("q = QuantizeLinear(x, s, zero) a = DequantizeLinear(q, s, zero)", 0)],
)
def test_a_transpose_stays_where_it_keeps_the_optimizer_from_rounding_float_activations(activations, transposes):
    text = f"""g (float[2,4,64] x) => (y) <float s = {{0.02}}, uint8 zero = {{128}}> {{
        {activations} d = DequantizeLinear(w, s) t = Transpose(d) y = MatMul(a, t)
    }}"""
    result = mo.convert_model(parse(text, weights={"w": np.random.default_rng(0).integers(-60, 60, (32, 64), np.int8)}))
    assert result.verification.status == "verified"
    assert [node.op_type for node in result.to_proto().graph.node].count("Transpose") == transposes


def test_a_result_that_loads_only_with_the_optimizer_off_is_a_fault():
    def model(ops):
        head = "g (float[2,4] x) => (y) <float s = {0.02}, int8 zero = {0}>"
        return parse(f"{head} {{ {ops} y = Sin(b) }}", opset=21)

    source = model("t = Transpose(x) q = QuantizeLinear(t, s, zero) b = DequantizeLinear(q, s, zero)")
    result = model("q = QuantizeLinear(x, s, zero) d = DequantizeLinear(q, s, zero) b = Transpose(d)")
    try:
        new_session(result.SerializeToString(), threads=1, optimized=True)
    except Exception:
        with pytest.raises(mo.MismatchError, match="optimizer on, as it is by default, it cannot be run"):
            mo.compare(source, result)
    else:
        pytest.skip("this release of ONNX Runtime loads a Transpose of dequantized int8 data")
