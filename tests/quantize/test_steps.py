"""The steps of --quantize among the other transforms."""

import pytest

import mo
from mo.errors import UsageError
from tests.quantize.networks import decibels, forms, op_types, perceptron, quantized, rows


def relu_to_max(**placement):
    return mo.rule("Relu", phase="back", name="relu_to_max", **placement)(lambda op, build: build.Max(op.inputs[0], 0))


@pytest.mark.parametrize("step", ["start_quantizing", "calibrate", "insert_quantizers"])
def test_a_step_that_quantizing_needs_cannot_be_disabled(step):
    with pytest.raises(UsageError, match=f"--quantize cannot work without the transform '{step}'"):
        quantized(perceptron(), rows(), disable=step)
    assert "MatMul" in op_types(mo.convert_model(perceptron(), disable=step, no_verify=True))


@pytest.mark.parametrize(
    "placement", [{"after": "calibrate", "before": "clip_ranges"}, {"before": "insert_quantizers"}]
)
def test_a_rule_between_the_steps_is_refused(placement):
    with pytest.raises(UsageError, match=r"'relu_to_max' would run in the middle of --quantize"):
        quantized(perceptron(), rows(), extensions=[relu_to_max(**placement)])


@pytest.mark.parametrize("placement", [{"before": "calibrate"}, {"after": "insert_quantizers"}])
def test_a_rule_works_where_the_refusal_sends_it(placement):
    result = quantized(perceptron(), rows(), extensions=[relu_to_max(**placement)], no_verify=False)
    assert "Max" in op_types(result)
    assert all(form.startswith("int8") for form in forms(result).values())
    assert decibels(result, perceptron(), rows(9)) > 28
