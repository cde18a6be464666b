import pytest

import mo
from tests.support import parse

MODEL = """g (float[2,3] x) => (y) {
    a = Identity(x)
    b = Cos(a)
    p = Exp(b)
    [harmless] c = Softsign(p)
    d = Sin(a)
    [harmful] e = Softsign(d)
    y = Add(c, e)
}"""


@mo.rule("Softsign")
def assume_positive(op, build):
    return build.Div(op.inputs[0], build.Add(op.inputs[0], 1.0))


@mo.rule("Cos")
def innocent(op, build):
    return build.Sin(build.Add(op.inputs[0], 1.5707964))


@mo.rule("Exp")
def also_wrong(op, build):
    return build.Cosh(op.inputs[0])


def message(*extensions, **flags):
    with pytest.raises(mo.MismatchError) as caught:
        mo.convert_model(parse(MODEL), extensions=extensions, **flags)
    return str(caught.value)


def test_the_transform_the_node_and_the_tensor_are_named():
    text = message(assume_positive, innocent)
    assert "the transform 'assume_positive', at Softsign 'harmful'" in text
    assert "first tensor that differs is 'e'" in text
    assert "--disable assume_positive avoids it" in text
    assert "innocent" not in text
    assert len(text.splitlines()) <= 6


def test_an_output_that_is_the_first_tensor_to_differ_is_described_once():
    with pytest.raises(mo.MismatchError) as refusal:
        mo.compare(parse("g (float[4] x) => (y) { y = Abs(x) }"), parse("g (float[4] x) => (y) { y = Sqrt(x) }"))
    assert str(refusal.value).count("output 'y'") == 1


def test_the_advice_works():
    result = mo.convert_model(parse(MODEL), extensions=[assume_positive, innocent], disable="assume_positive")
    assert result.verification.status == "verified"


def test_it_says_so_when_one_disable_is_not_enough():
    assert "--disable also_wrong is not enough" in message(assume_positive, also_wrong)


def test_a_whole_graph_transform_is_blamed(misweigh):
    model = parse("g (float[2,4] x) => (y) { h = MatMul(x, w) y = Abs(h) }", weights={"w": (4, 3)})
    with pytest.raises(mo.MismatchError, match=r"differs is 'h'.*\n.*transform 'misweigh'\."):
        mo.convert_model(model, extensions=[misweigh("w", 2)])


def test_the_flags_still_hold_while_transforms_are_withheld():
    assert "--disable assume_positive avoids it" in message(assume_positive, output="e", opset=13)


def test_a_result_that_cannot_run_in_bf16_is_blamed_before_its_cast():
    source = parse("g (float[2,3] x) => (y) { a = MatMul(x, w) y = Softsign(a) }", weights={"w": [3, 3]})
    with pytest.raises(mo.MismatchError, match="--disable assume_positive avoids it"):
        mo.convert_model(source, extensions=assume_positive, precision="bf16")


def test_a_fold_that_only_exposes_a_wrong_rule_to_random_layer_outputs_is_not_blamed():
    @mo.rule("Min", phase="front")
    def drop_the_cap(op, build):
        return op.inputs[0]

    text = """g (float[N,8] x) => (y) <float five = {5}, float cap = {4.135}> {
        deltas = MatMul(x, w)  scaled = Div(deltas, five)  capped = Min(scaled, cap)  y = Exp(capped)
    }"""
    with pytest.raises(mo.MismatchError, match="random outputs of the layers") as refusal:
        mo.convert_model(parse(text, weights={"w": (8, 2)}), extensions=[drop_the_cap])
    assert "--disable drop_the_cap avoids it" in str(refusal.value)
