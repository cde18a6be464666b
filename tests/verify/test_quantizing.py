"""The verdict on a result that mo quantized."""

import pytest

import mo
from tests.quantize.networks import decibels, perceptron, quantized, rows


def verdict(data, **flags):
    return quantized(perceptron(), data, no_verify=False, **flags).verification


def louder(factor, **when):
    @mo.rule("Relu", **when)
    def make_louder(op, build):
        return build.Mul(build.Max(op.inputs[0], 0.0), factor)

    return make_louder


def test_the_error_is_that_of_the_result_itself():
    result = quantized(perceptron(), rows(), no_verify=False, min_snr=20)
    assert result.verification.status == "verified"
    assert "; with --quantize, the result" in result.verification.detail
    real = decibels(result, perceptron(), rows()[3::4])
    stated = result.verification.errors["y"].decibels
    assert real - 3 < stated < real
    assert stated == pytest.approx(result.report["quantization"]["outputs"]["y"]["strict_decibels"], abs=0.1)


def test_a_fault_far_smaller_than_the_error_of_quantizing_is_found():
    with pytest.raises(mo.MismatchError, match="make_louder"):
        verdict(rows(), extensions=[louder(1.002)])


def test_a_fault_in_the_quantized_graph_alone_is_found():
    @mo.rule("MatMulInteger", phase="back", after="quantize")
    def lose_the_sign(op, build):
        return build.Abs(build.copy(op)[0]) if op.output.users[0].type == "Cast" else None

    with pytest.raises(mo.MismatchError, match="where quantizing alone left"):
        verdict(rows(), extensions=[lose_the_sign])


@pytest.mark.parametrize(("data", "doubt"), [(None, "generated inputs only"), (rows()[:1], "it was calibrated on")])
def test_too_little_data_leaves_a_doubt(data, doubt):
    found = verdict(data)
    assert found.status == "partly verified"
    assert doubt in found.notes[0]


def test_a_result_that_cannot_run_is_wrong():
    @mo.rule("MatMulInteger", phase="back", after="quantize")
    def read_past_the_end(op, build):
        return build.Gather(build.copy(op)[0], [1000]) if op.output.users[0].type == "Cast" else None

    with pytest.raises(mo.MismatchError, match="it cannot be run, although the source can"):
        verdict(rows(), extensions=[read_past_the_end])


def with_added_noise(times, **flags):
    """The verdict on a result whose output is scaled so as to have so many times the noise that quantizing gave it."""
    expected = verdict(rows(), **flags).errors["y"].relative

    @mo.graph_transform(phase="back", after="quantize")
    def scale_the_output(graph, context):
        if not context.options.quantize:
            return
        [output] = graph.outputs
        build = context.builder(output.data.producer)
        [again] = build.copy(output.data.producer)
        build.replace(output.data, build.Mul(again, 1 + expected * (times - 1) ** 0.5))
        build.finish()

    return verdict(rows(), extensions=[scale_the_output], **flags)


def test_twice_the_expected_noise_is_within_the_leeway():
    assert with_added_noise(2).status == "verified"


def test_eight_times_the_expected_noise_leaves_a_doubt():
    found = with_added_noise(8)
    assert found.status == "partly verified"
    assert "where quantizing alone left" in found.notes[0]


def test_eight_times_the_expected_noise_is_a_fault_below_the_minimum():
    with pytest.raises(mo.MismatchError, match="where quantizing alone left"):
        with_added_noise(8, min_snr=32)
