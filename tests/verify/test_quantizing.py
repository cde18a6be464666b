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
    assert result.verification.errors["y"].decibels == pytest.approx(real, abs=0.3)


def test_a_fault_far_smaller_than_the_error_of_quantizing_is_found():
    with pytest.raises(mo.MismatchError, match="make_louder"):
        verdict(rows(), extensions=[louder(1.002)])


def test_a_fault_in_the_quantized_graph_alone_is_found():
    @mo.rule("DequantizeLinear", phase="back", after="insert_quantizers")
    def lose_the_sign(op, build):
        return build.Abs(build.copy(op)[0]) if op.output.users[0].type == "MatMul" else None

    with pytest.raises(mo.MismatchError, match="where quantizing alone left"):
        verdict(rows(), extensions=[lose_the_sign])


@pytest.mark.parametrize(("data", "doubt"), [(None, "made-up inputs only"), (rows()[:1], "it was calibrated on")])
def test_too_little_data_leaves_a_doubt(data, doubt):
    found = verdict(data)
    assert found.status == "partly verified"
    assert doubt in found.notes[0]


def test_a_result_that_was_not_measured_must_still_run():
    @mo.rule("DequantizeLinear", phase="back", after="insert_quantizers")
    def read_past_the_end(op, build):
        is_activation = not op.inputs[0].is_constant and op.output.users[0].type == "MatMul"
        return build.Gather(build.copy(op)[0], [1000]) if is_activation else None

    found = verdict(rows(), disable="choose_precisions")
    assert found.status == "partly verified"
    assert "runs, but its error is not judged" in found.notes[0]
    with pytest.raises(mo.MismatchError, match="it cannot be run, although the source can"):
        verdict(rows(), disable="choose_precisions", extensions=[read_past_the_end])
