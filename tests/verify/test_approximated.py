import numpy as np
import pytest

import mo
from mo.patterns import ops, tensor
from mo.testing import parse

x = tensor("x")
MODEL = parse("g (float[N,8] x) => (y, z) { s = Sigmoid(x) y = Mul(x, s) z = Sin(x) }")


def cheapen(op_type="HardSwish", **settings):
    return mo.rule(x * ops.Sigmoid(x), name="cheapen", **settings)(lambda match, build: build.op(op_type, match[x]))


@pytest.mark.parametrize("flags", [{}, {"backend": "ir"}, {"precision": "fp16"}, {"explain": "cheapen"}])
def test_the_error_is_measured_and_stated(flags):
    found = mo.convert_model(MODEL, extensions=cheapen(approximates=True), **flags).verification
    assert found.status == "partly verified" and "--verify_inputs" in found.notes[0]
    assert found.detail.startswith("without cheapen, ") and "approximated by cheapen, output 'y' keeps" in found.detail
    assert 0.1 < found.differences["y"] < 0.16 and found.differences["z"] == 0


def test_it_is_measured_on_the_inputs_that_are_given(tmp_path):
    np.savez(path := tmp_path / "in.npz", x=np.full((2, 8), 3, np.float32))
    found = mo.convert_model(MODEL, extensions=cheapen(approximates=True), verify_inputs=path).verification
    assert found.differences["y"] == pytest.approx(3 - 3 / (1 + np.exp(-3)), rel=1e-4)
    assert "generated" not in found.notes[0]


def test_a_rule_that_does_not_say_so_is_a_mismatch():
    with pytest.raises(mo.MismatchError, match="goes wrong in the transform 'cheapen'"):
        mo.convert_model(MODEL, extensions=cheapen())


def test_a_faulty_rule_does_not_hide_behind_it():
    faulty = mo.rule("Sin", name="faulty")(lambda op, build: build.Mul(build.Cos(op.inputs[0]), 1.01))
    with pytest.raises(mo.MismatchError, match="goes wrong in the transform 'faulty'"):
        mo.convert_model(MODEL, extensions=[cheapen(approximates=True), faulty])


def test_nan_is_no_approximation():
    with pytest.raises(mo.MismatchError, match="output 'y' has NaN or infinity"):
        mo.convert_model(MODEL, extensions=cheapen("Sqrt", approximates=True))


def test_one_that_never_fires_changes_nothing():
    found = mo.convert_model(parse("g (float[N] x) => (y) { y = Sin(x) }"), extensions=cheapen(approximates=True))
    assert found.verification.status == "verified" and "cheapen" not in found.verification.detail


def test_it_is_measured_under_quantizing_too():
    text = "g (float[N,64] x) => (y) { p = MatMul(x, w) s = Sigmoid(p) y = Mul(p, s) }"
    model = parse(text, weights={"w": np.random.default_rng(0).normal(0, 0.1, (64, 64)).astype(np.float32)})
    found = mo.convert_model(model, extensions=cheapen(approximates=True), quantize="int8").verification
    assert "approximated by cheapen" in found.detail


def test_a_rule_that_fires_only_on_the_approximation_is_named():
    faulty = mo.rule("HardSwish", name="faulty")(lambda op, build: build.Neg(op.inputs[0]))
    found = mo.convert_model(MODEL, extensions=[cheapen(approximates=True), faulty]).verification
    assert any(note.startswith("faulty fired only with cheapen") for note in found.notes)


def test_another_shape_is_no_approximation():
    with pytest.raises(mo.MismatchError, match="output 'y' has another shape"):
        mo.convert_model(MODEL, extensions=cheapen("ReduceMax", approximates=True, changes_shape=True))
