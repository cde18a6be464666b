"""The pass among the other transforms, and its optional steps."""

import pytest

import mo
from mo.cli.listing import listing
from mo.errors import UsageError
from mo.options import Options
from tests.quantize.networks import decibels, forms, op_types, perceptron, quantized, rows

STEPS = ["equalize_channels", "migrate_outliers", "clip_ranges", "round_weights", "correct_biases"]


def relu_to_max(name="relu_to_max", **placement):
    return mo.rule("Relu", phase="back", name=name, **placement)(lambda op, build: build.Max(op.inputs[0], 0))


def content(**flags):
    return quantized(perceptron(), rows(), **flags).to_proto().graph.SerializeToString()


def test_the_pass_cannot_be_disabled_under_its_flag():
    with pytest.raises(UsageError, match="--quantize cannot work without the transform 'quantize'"):
        quantized(perceptron(), rows(), disable="quantize")
    assert "MatMul" in op_types(mo.convert_model(perceptron(), disable="quantize", no_verify=True))


@pytest.mark.parametrize("placement", [{"before": "quantize"}, {"after": "quantize"}])
def test_a_rule_works_on_either_side_of_the_pass(placement):
    result = quantized(perceptron(), rows(), extensions=[relu_to_max(**placement)], no_verify=False)
    assert "Max" in op_types(result)
    assert all(form.startswith("int8") for form in forms(result).values())
    assert decibels(result, perceptron(), rows(9)) > 28


def test_no_rule_can_be_placed_inside_the_pass():
    with pytest.raises(mo.MoError, match="'clip_ranges', which is not a step of the pipeline"):
        quantized(perceptron(), rows(), extensions=[relu_to_max(before="clip_ranges")])


def test_the_environment_disables_a_step_as_the_flag_does(monkeypatch):
    by_default, by_flag = content(), content(disable="round_weights")
    monkeypatch.setenv("MO_DISABLED_TRANSFORMS", "round_weights")
    assert content() == by_flag != by_default


def test_the_listing_shows_the_steps_under_the_pass():
    lines = {line.split()[0]: line for line in listing(Options.parse(disable="clip_ranges"))}
    start = list(lines).index("quantize") + 1
    assert list(lines)[start : start + len(STEPS)] == STEPS
    assert [name for name in STEPS if "(off)" in lines[name]] == ["clip_ranges"]


def test_a_step_leaves_its_name_to_an_extension():
    namesake = [relu_to_max(name="round_weights")]
    assert content(extensions=namesake, disable="round_weights") == content()
    assert content(extensions=namesake, disable="round_weights,mo:round_weights") == content(disable="round_weights")
