import numpy as np
import pytest

import mo
from tests.support import parse

MODEL = "g (float[N,3] x) => (y, z) { a = Tanh(x) b = Abs(a) y = Tanh(b) z = Cos(x) }"
CUSTOM = """<ir_version: 8, opset_import: ["" : 17, "my" : 1]>
g (float[N,3] x) => (float[N,3] y, z) { z = Cos(x) y = my.Squash<gain=2.0>(z) }"""
BY_EVALUATING = {"evaluate": lambda op, x: op["gain"] * np.tanh(x)}
BY_DECOMPOSING = {"decompose": lambda op, build: build.Mul(build.Tanh(op.inputs[0]), op["gain"])}


def squash(**ways):
    return mo.OpDefinition("my::Squash", shape=lambda op: op.inputs[0].shape, **ways)


def use_squash(gain):
    return mo.rule("Tanh", name="use_squash")(lambda op, build: build.op("my::Squash", op.inputs[0], gain=gain))


@pytest.mark.parametrize("way", [BY_EVALUATING, BY_DECOMPOSING])
def test_a_replacement_by_a_defined_op_is_checked(way):
    assert mo.convert_model(parse(MODEL), extensions=[squash(**way), use_squash(1.0)]).verification.status == "verified"
    with pytest.raises(mo.MismatchError, match="use_squash"):
        mo.convert_model(parse(MODEL), extensions=[squash(**way), use_squash(1.1)])


@pytest.mark.parametrize("way", [BY_EVALUATING, BY_DECOMPOSING])
def test_a_defined_op_in_the_source_is_run(way):
    assert mo.convert_model(parse(CUSTOM), extensions=[squash(**way)]).verification.status == "verified"


@pytest.mark.parametrize(("model", "extensions"), [(MODEL, [squash(), use_squash(1.0)]), (CUSTOM, [])])
def test_what_depends_on_an_op_that_nothing_runs_is_named_and_the_rest_is_checked(model, extensions):
    found = mo.convert_model(parse(model), extensions=extensions).verification
    assert (found.status, list(found.differences)) == ("partly verified", ["z"])
    assert "'y' was not checked: it depends on my::Squash" in found.notes[0]
    wrong = mo.rule("Cos", name="wrong")(lambda op, build: build.Sin(op.inputs[0]))
    with pytest.raises(mo.MismatchError, match="output 'z'"):
        mo.convert_model(parse(model), extensions=[*extensions, wrong])


def test_what_goes_into_it_is_checked_although_every_output_depends_on_it():
    model = parse(CUSTOM.replace("y, z)", "y)"))
    found = mo.convert_model(model).verification
    assert found.status == "partly verified"
    assert "my::Squash" in found.notes[0]
    wrong = mo.rule("Cos", name="wrong")(lambda op, build: build.Sin(op.inputs[0]))
    with pytest.raises(mo.MismatchError, match="the input 'z' of Squash"):
        mo.convert_model(model, extensions=wrong)
