"""Calibration data that shows too little of what a model will get."""

import numpy as np
import pytest

from mo.errors import UsageError
from mo.testing import parse
from tests.quantize.networks import forms, normal, perceptron, quantized, rows, session, weights


def with_state(op, shape, weight_shape):
    text = f"""g (float[N,{shape}] x, float[N,{shape}] h) => (y) {{
        [input] a = {op}(x, u)  [state] b = {op}(h, v)  c = Add(a, b)  y = Tanh(c)
    }}"""
    return parse(text, 17, {"u": weights(*weight_shape), "v": weights(*weight_shape, seed=2)})


@pytest.mark.parametrize(
    ("model", "x", "form"),
    [
        (with_state("MatMul", "24,64", (64, 256)), rows(), "int8, run-time range"),
        (with_state("Conv", "64,8,8", (64, 64, 3, 3)), normal(16, 64, 8, 8), "float, stored as int8"),
    ],
    ids=["MatMul", "Conv"],
)
def test_a_state_that_is_always_zero_sets_no_range_and_leaves_a_doubt(model, x, form):
    result = quantized(model, {"x": x, "h": np.zeros_like(x)}, no_verify=False)
    assert forms(result)["state"] == form
    assert result.verification.status == "partly verified"
    assert "only zeros in 'h'" in result.verification.notes[0]
    [got], [wanted] = (session(each).run(None, {"x": x, "h": x[::-1]}) for each in (result.to_proto(), model))
    assert np.square(got - wanted).sum() < np.square(wanted).sum() / 100


def test_a_state_that_is_zero_only_at_first_is_calibrated():
    h = rows(seed=1)
    h[:5] = 0
    result = quantized(with_state("MatMul", "24,64", (64, 256)), {"x": rows(), "h": h}, no_verify=False)
    assert forms(result)["state"] == "int8"
    assert result.verification.status == "verified"


def test_nothing_but_zeros_is_refused():
    with pytest.raises(UsageError, match="nothing but zeros"):
        quantized(perceptron(), np.zeros_like(rows()))


def test_copies_of_one_sample_count_as_one():
    verification = quantized(perceptron(), rows(count=1).repeat(32, 0), no_verify=False).verification
    assert verification.status == "partly verified"
    assert "the sample that it was calibrated on" in verification.notes[0]
