import pytest

import mo
from tests.extensions.spelling import spelled
from tests.support import compiled_and_compared


def ops_of(formula, opset=17, inputs="float[N,3] x"):
    return compiled_and_compared(spelled(inputs, f"y = {formula}", opset)).op_types


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize("softmax", ["Softmax(x)", "Softmax(x, axis=1)"])
def test_the_log_of_a_softmax_is_one_op(softmax, opset):
    assert ops_of(f"Log({softmax})", opset) == ["LogSoftmax"]


@pytest.mark.parametrize(
    "formula",
    [
        "p = Softmax(x); y = Log(p) * p",
        "y = Log(Softmax(x) + 1e-9)",
        "y = Softmax(Log(Softmax(x * 100)) / 100)",
        "y = Max(Log(Softmax(x * 100)), -1e4)",
        "g = Log(Softmax(x)); y = Where(IsNaN(g - g), 0, g)",
        "g = Log(Softmax(x)); y = Where(IsInf(g), 0, g)",
        "g = Log(Softmax(x)); y = Where(Less(g, -1e30), 0, g)",
    ],
)
def test_a_softmax_stays_where_its_zeros_or_their_logarithms_matter(formula):
    assert "LogSoftmax" not in compiled_and_compared(spelled("float[N,3] x", formula)).op_types


def test_the_log_of_a_softmax_fuses_in_another_layout():
    formula = "Transpose(Log(Softmax(Transpose(x, perm=[0,2,3,1]))), perm=[0,3,1,2])"
    assert ops_of(formula, 17, "float[1,3,4,5] x") == ["LogSoftmax"]


def test_a_users_rule_for_log_comes_first():
    own = mo.rule("Log", name="own", phase="back")(lambda op, build: build.Sqrt(op.inputs[0]))
    result = mo.convert_model(spelled("float[2,3] x", "y = Log(Softmax(x))"), extensions=[own], no_verify=True)
    assert "Sqrt" in result.report["after"]["ops"]


@pytest.mark.parametrize("phase", ["middle", "back"])
@pytest.mark.parametrize("formula", ["y = LogSoftmax(x)", "y = Log(Softmax(x))"])
def test_a_users_rule_that_writes_log_softmax_out_is_not_undone(formula, phase):
    own = mo.rule("LogSoftmax", name="own", phase=phase)(lambda op, build: build.Log(build.Softmax(op.inputs[0])))
    ops = mo.convert_model(spelled("float[2,3] x", formula), extensions=[own], no_verify=True).report["after"]["ops"]
    assert ops == {"Log": 1, "Softmax": 1}


def test_a_users_transform_that_writes_log_softmax_out_is_not_undone():
    @mo.graph_transform()
    def write_out(graph, context):
        for op in graph.ops:
            build = context.builder(op)
            build.replace(op.output, build.Log(build.Softmax(op.inputs[0])))
            build.finish()

    result = mo.convert_model(spelled("float[2,3] x", "y = LogSoftmax(x)"), extensions=[write_out], no_verify=True)
    assert result.report["after"]["ops"] == {"Log": 1, "Softmax": 1}


def test_a_users_last_transform_still_sees_both_ops():
    seen = []
    look = mo.graph_transform(name="look", phase="back")(lambda graph, context: seen.extend(x.type for x in graph.ops))
    mo.convert_model(spelled("float[2,3] x", "y = Log(Softmax(x))"), extensions=[look], no_verify=True)
    assert seen == ["Softmax", "Log"]
