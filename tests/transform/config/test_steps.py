import numpy as np
import onnx
import pytest

import mo
from tests.support import compiled, compiled_and_compared, parse
from tests.transform.config.kit import blocks, points, saved, scope

OP = "com.example::Block"


@pytest.fixture
def config(tmp_path):
    return lambda *entries: {"transformations_config": saved(tmp_path, *entries)}


@pytest.fixture
def matches(config):
    def found(entry, model=None, **flags):
        seen = []

        @mo.config_rule("it")
        def note(match, build):
            seen.append([" ".join(x.name for x in part) for part in (match.inputs, match.ops, match.outputs)])

        compiled(model or blocks(), extensions=note, **config(entry), **flags)
        return seen

    return found


def port(node, index=0):
    return {"node": node, "port": index}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        (points(["one/Neg"], ["one/Add"]), ["a", "one/Neg one/Mul one/Add", "d"]),
        (points(["a"], ["d"]), ["a", "one/Neg one/Mul one/Add", "d"]),
        (points(["two/Mul"], ["head"], include_inputs_to_sub_graph=False), ["e", "two/Tanh head", "y"]),
        (points(["two/Mul"], ["head"], include_outputs_to_sub_graph=False), ["d", "two/Mul two/Tanh", "f"]),
        (points(["one/Add"], ["two/Mul"]), ["c a", "one/Add two/Mul", "e"]),
        (points(["one/Mul", "one/half"], ["unused"]), ["b half", "one/Mul unused", "dead"]),
        (points(["head", "w"], ["head", "w"]), ["f w", "head", "y w"]),
        (scope("one/"), ["a", "one/Neg one/Mul one/Add", "d"]),
        (scope("tw."), ["d w", "two/Mul two/Tanh", "f"]),
        (
            scope("one", inputs=[[port("Mul", 1)], [port("Neg$"), port("Add", 1)]], outputs=[port("Add"), port("M")]),
            ["half a", "one/Neg one/Mul one/Add", "d c"],
        ),
        ({"id": "it", "match_kind": "general"}, ["", "", ""]),
    ],
)
def test_what_an_entry_matches(matches, entry, expected):
    assert matches(entry) == [expected]


def test_each_scope_is_one_match(matches):
    assert [outputs for _, _, outputs in matches(scope("one/", "two/"))] == ["d", "f"]


def test_names_hold_through_the_other_flags(matches):
    flags = {"input": "a[2,4]", "output": "f", "scale": 2, "layout": "a(nc->cn)"}
    assert matches(scope(".*"), **flags) == [["a", "one/Neg one/Mul one/Add two/Mul two/Tanh", "f"]]
    assert matches(points(["one/Mul", "one/half"], ["one/Mul"]), **flags) == [["b half", "one/Mul", "c"]]
    with pytest.raises(mo.UsageError, match="cut it away"):
        matches(scope("head"), **flags)


FUNCTION = """<ir_version: 8, opset_import: ["" : 17, "local" : 1]>
g (float[2] x, bool c) => (float[2] y) {
    ["call"] t = local.Twice(x)
    ["if"] y = If(c) <then_branch = a () => (float[2] p) { ["inner"] p = Neg(t) },
                      else_branch = b () => (float[2] q) { q = Abs(x) }>
}
<domain: "local", opset_import: ["" : 17]> Twice (a) => (b) { ["sum"] b = Add(a, a) }"""


def test_functions_and_bodies(matches):
    assert matches(scope("call/"), FUNCTION) == [["x", "call/sum", "t"]]
    assert matches(scope("if"), FUNCTION) == [["c t x", "if", "y"]]
    with pytest.raises(mo.UsageError, match=r"(?s)local function.*'call/sum'"):
        matches(points(["call"], ["if"]), FUNCTION)
    with pytest.raises(mo.UsageError, match="inside a body of If"):
        matches(scope("inner"), FUNCTION)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (points(["one/Ngg"], ["head"], op=OP), "Did you mean 'one/Neg'"),
        (scope("onee/", op=OP), "Did you mean 'one/'"),
        (scope("zzzzzzzzzz", op=OP), "names such as 'stem'"),
        (scope("Tanh", op=OP), "not at the start of 'two/Tanh'"),
        (scope("unused", op=OP), "no output of the model depends"),
        (scope("one/"), "no extension has a rule"),
        (scope("one/Neg|one/Add", op=OP), "not convex"),
        (points(["one/Mul"], ["one/Add"], op=OP), "reaches the model's input 'x'"),
        (points(["head"], ["stem"], op=OP), "does not depend on any"),
        (points(["stem", "head"], ["stem"], op=OP), "start point 'head'"),
        (scope("one", op=OP, inputs=[[port("Nag")]]), "Did you mean 'Neg'"),
        (scope("one", op=OP, inputs=[[port(".")]]), "could be"),
        (scope("one", op=OP, inputs=[[port("Neg", 1)]]), "has no input 1"),
        (scope("one", op=OP, inputs=[[port("Mul")]]), "does not enter"),
        (scope("one", op=OP, custom_attributes={"a": {"b": 1}}), "attribute 'a' cannot go on a node"),
        (scope("one", op="Add"), r"cannot have the match's 1 input"),
        (scope("one", op="Elu", custom_attributes={"alhpa": 1}), "Did you mean 'alpha'"),
        (scope("one", op="Elu", custom_attributes={"alpha": "1"}), "of type float"),
    ],
)
def test_an_entry_that_cannot_hold_is_an_error(config, entry, message):
    with pytest.raises(mo.UsageError, match=message):
        compiled(blocks(), **config(entry))


@pytest.mark.parametrize(
    ("flags", "sizes"), [({}, ["N", 4]), ({"batch": 3}, [3, 4]), ({"precision": "fp16"}, ["N", 4])]
)
def test_a_custom_node_keeps_the_type_and_shape_of_what_it_replaced(config, flags, sizes):
    attributes = {"gain": 0.5, "on": True, "axes": [1, 2], "name": "n", "none": None}
    result = compiled(blocks(), **config(scope("one/", op=OP, custom_attributes=attributes)), **flags)
    assert [x for x in result.op_types if x != "Cast"] == ["Abs", "Block", "Mul", "Tanh", "Sigmoid"]
    assert result.op(OP).attrs == {"gain": 0.5, "on": 1, "axes": (1, 2), "name": "n"}
    assert result.op("Tanh").output.shape == result.graph.inputs[0].shape
    (info,) = (info for info in result.proto.graph.value_info if info.name == result.op(OP).output.name)
    assert info.type == onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, sizes)
    onnx.checker.check_model(result.proto, full_check=True)


def test_a_bare_name_and_lost_weights_are_warned_of(config):
    result = compiled(blocks(), **config(points(["two/Mul"], ["two/Tanh"], op="Block")))
    assert len(result.op("custom::Block").inputs) == 1
    assert ["domain 'custom'" in result.context.warnings[0], "reads 'w'" in result.context.warnings[1]] == [True, True]


def test_a_match_collapses_into_a_standard_or_a_defined_op(config):
    halve = mo.OpDefinition(
        OP, shape=lambda op: op.inputs[0].shape, decompose=lambda op, build: build.Mul(op.inputs[0], op["gain"])
    )
    entry = scope("one/", op="Block", custom_attributes={"gain": 0.5})
    assert "Neg" not in compiled_and_compared(blocks(), extensions=halve, **config(entry)).op_types
    entry = scope("one/", op="HardSigmoid", custom_attributes={"alpha": 1})
    assert compiled(blocks(), **config(entry)).op("HardSigmoid").attrs == {"alpha": 1.0}


@mo.config_rule("it")
def scaled(match, build):
    return build.Mul(match.inputs[0], match.attributes["gain"])


def test_a_rule_is_verified_and_a_wrong_one_is_blamed(config):
    right, wrong = (scope("one/", custom_attributes={"gain": gain}) for gain in (0.5, 0.25))
    assert mo.convert_model(blocks(), extensions=scaled, **config(right)).verification.status == "verified"
    with pytest.raises(mo.MismatchError, match="--disable config:it avoids it"):
        mo.convert_model(blocks(), extensions=scaled, **config(wrong))
    with pytest.raises(mo.MoError, match=r"(?s)entry 1 \('it'\): its rule failed: KeyError.*test_steps.py"):
        compiled(blocks(), extensions=scaled, **config(scope("one/")))


def test_a_custom_node_is_said_to_be_unchecked(config):
    verification = mo.convert_model(blocks(), **config(scope("one/", op=OP))).verification
    assert (verification.status, OP in verification.notes[-1]) == ("partly verified", True)


@pytest.mark.parametrize("flags", [{}, {"output": "y", "batch": 3, "scale": 2, "precision": "fp16"}])
@pytest.mark.parametrize("outputs", [{"y": "y", "more": "dead"}, {"y": "d"}, {"z": "d"}])
def test_outputs_that_change_on_purpose_are_no_mismatch(config, outputs, flags):
    @mo.config_rule("it")
    def choose(match, build):
        build.graph.set_outputs({name: match.tensor(source) for name, source in match.attributes.items()})

    outputs = {name: "c" if flags and source == "dead" else source for name, source in outputs.items()}
    entry = {"id": "it", "match_kind": "general", "custom_attributes": outputs}
    result = mo.convert_model(blocks(), extensions=choose, **config(entry), **flags)
    assert [info.name for info in result.to_proto().graph.output] == list(outputs)
    assert result.verification.status == "partly verified"
    assert list(result.verification.differences) == list(outputs)
    assert "on purpose" in " ".join([result.verification.detail, *result.verification.notes])


def test_a_fault_behind_a_new_output_is_still_caught(config):
    @mo.config_rule("it")
    def rename(match, build):
        build.graph.set_outputs({"y": match.tensor("y"), "z": match.tensor("y")})

    @mo.rule("Tanh")
    def wrong(op, build):
        return build.Relu(op.inputs[0])

    with pytest.raises(mo.MismatchError, match="--disable wrong avoids it"):
        mo.convert_model(blocks(), extensions=[rename, wrong], **config({"id": "it", "match_kind": "general"}))


def test_a_shape_that_changes_on_purpose_is_no_mismatch():
    @mo.rule("Abs", changes_shape=True)
    def first_row(op, build):
        return build.Gather(op.inputs[0], np.array([0]))

    model = parse("g (float[3,4] x) => (float[3,4] y, float[3,4] z) { a = Abs(x) y = Tanh(a) z = Neg(x) }")
    verification = mo.convert_model(model, extensions=first_row).verification
    assert (verification.status, list(verification.differences)) == ("partly verified", ["z"])
