"""The mistakes of a first extension each get their remedy."""

import pytest

import mo
from mo.patterns import ops, tensor
from tests.support import compiled

MODEL = "g (float[2,3] x) => (y) { y = Relu(x) }"
x = tensor("x")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda match, build: build.LeakyRelu(match[x], alpah=0), "no attribute 'alpah'. Did you mean 'alpha'"),
        (lambda match, build: build.ReduceSum(match[x], axes=[1]), "In the newest opset that is an input"),
        (lambda match, build: build.Mul(match[x]), "Mul cannot have 1 input"),
        (lambda match, build: build.LRN(match[x]), "needs the attribute 'size'"),
        (lambda match, build: build.op("Mine", match[x]), '"com.example::Mine"'),
        (lambda match, build: build.Abs(x), r"Write match\[part\]"),
        (lambda match, build: build.Abs(match.root), "op.output"),
        (lambda match, build: match["x"], "with no quotes"),
    ],
)
def test_a_mistake_in_a_rule(body, message):
    with pytest.raises(mo.MoError, match=f"(?s)the extension 'mine' failed at Relu.*{message}"):
        compiled(MODEL, extensions=mo.rule(ops.Relu(x), name="mine")(body))


def test_a_misspelt_backend_does_not_turn_a_rule_off():
    with pytest.raises(mo.MoError, match="has the backend 'trt'"):
        compiled(MODEL, extensions=mo.rule("Relu", backend="trt")(lambda op, build: None))


def test_a_decorator_without_its_brackets():
    with pytest.raises(mo.MoError, match="needs its brackets"):
        mo.graph_transform(lambda graph, context: None)
