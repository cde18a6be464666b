import pytest

import mo
from tests.support import compiled, compiled_and_compared

MODEL = "g (float[n,3] x) => (y) { [first] a = Sin(x)  [second] y = Cos(a) }"


def test_rules_that_undo_each_other_are_named():
    there = mo.rule("Sin", name="there")(lambda op, build: build.Tan(op.inputs[0]))
    back = mo.rule("Tan", name="back")(lambda op, build: build.Sin(op.inputs[0]))
    with pytest.raises(mo.MoError, match=r"never finish.*back, there"):
        compiled(MODEL, extensions=[there, back])


def test_what_a_rule_builds_and_does_not_use_is_dropped():
    @mo.rule("Sin")
    def hesitates(op, build):
        build.Exp(build.Abs(op.inputs[0]))

    assert compiled_and_compared(MODEL, extensions=[hesitates]).op_types == ["Sin", "Cos"]


def test_a_replacement_keeps_the_names_and_remembers_its_sources():
    both = mo.rule("Cos", name="both")(lambda op, build: build.Tan(op.inputs[0].producer.inputs[0]))
    result = compiled(MODEL, extensions=[both])
    (node,) = result.proto.graph.node
    assert (node.name, list(node.output), result.op("Tan").sources) == ("second", ["y"], ("second", "first"))


def test_a_replacement_of_another_shape_is_refused_unless_the_rule_says_so():
    def widen(op, build):
        return build.Concat(op.inputs[0], op.inputs[0], axis=1)

    with pytest.raises(mo.MoError, match="changes_shape=True"):
        compiled(MODEL, extensions=[mo.rule("Sin")(widen)])
    assert compiled(MODEL, extensions=[mo.rule("Sin", changes_shape=True)(widen)]).op("Cos").output.shape[1] == 6
