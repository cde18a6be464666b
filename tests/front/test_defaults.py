"""Initializers that are also inputs."""

import mo
from tests.support import compiled, parse

MODEL = """g (float[1,2,4,4] x, float[2,2,1,1] w, float[2,1,1] gain) => (y) { c = Conv(x, w)  y = Mul(c, gain) }"""
WEIGHTS = {"w": (2, 2, 1, 1), "gain": (2, 1, 1)}


def input_names(proto):
    return [info.name for info in proto.graph.input]


def test_weights_stay_inputs_with_a_warning():
    result = compiled(MODEL, weights=WEIGHTS)
    assert input_names(result.proto) == ["x", "w", "gain"]
    (warning,) = result.context.warnings
    assert "quantized: 'w'. To make constants of them, add --enable freeze_defaults" in warning


def test_a_default_that_is_no_weight_is_not_warned_of():
    assert not compiled(
        "g (float[3] x, float[3] low) => (y) { y = Max(x, low) }", weights={"low": (3,)}
    ).context.warnings


def test_frozen_defaults_fold():
    result = mo.convert_model(parse(MODEL, weights=WEIGHTS), enable="freeze_defaults")
    proto = result.to_proto()
    assert (input_names(proto), [node.op_type for node in proto.graph.node]) == (["x"], ["Conv"])
    assert (result.verification.status, result.report["warnings"]) == ("verified", [])


def test_an_input_that_is_listed_stays():
    result = compiled(MODEL, weights=WEIGHTS, enable="freeze_defaults", input="x,gain")
    assert input_names(result.proto) == ["x", "gain"]
