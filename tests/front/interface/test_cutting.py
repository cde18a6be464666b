import re

import numpy as np
import pytest

from mo.errors import UsageError
from tests.deploying import SPEECH, declared, op_types, photo, verified
from tests.support import assert_same, compiled, random_feed, run

FORK = """g (float[n,4] a, float[n,4] b, float[4] unused) => (float[n,4] y) <float[4] w = {1,2,3,4}> {
    [sine] s = Sin(a)
    [spare] dead = Cos(a)
    [three] k = Constant<value = float[4] {3,3,3,4}>()
    [halves] left, right = Split<axis=1>(s)
    [swap] swapped = Concat<axis=1>(right, left)
    [sum] t = Add(swapped, s)
    [scale] u = Mul(t, k)
    [shift] v = Sub(u, w)
    [last] y = Div(b, v)
}"""


def test_the_halves_of_a_cut_compose_to_the_whole():
    source = photo()
    feed = random_feed(source, 1)
    (middle,) = run(verified(source, output="features"), feed)
    assert_same(run(verified(source, input="features"), {"features": middle}), run(source, feed))


@pytest.mark.parametrize(
    ("flags", "inputs", "outputs"),
    [
        ({"input": "t"}, ["t", "b"], ["y"]),
        ({"input": "scale"}, ["t", "b"], ["y"]),
        ({"input": "b,sum:0"}, ["b", "t"], ["y"]),
        ({"input": "1:sum"}, ["sum/placeholder_port_1", "a", "b"], ["y"]),
        ({"input": "w,k"}, ["w", "k", "a", "b"], ["y"]),
        ({"input": "b,a"}, ["b", "a", "unused"], ["y"]),
        ({"output": "halves:1,sine"}, ["a"], ["right", "s"]),
        ({"output": "dead,1:last"}, ["a"], ["dead", "v"]),
        ({"output": "three,y"}, ["a", "b"], ["k", "y"]),
        ({"input": "s[2,4]", "output": "t"}, ["s"], ["t"]),
    ],
)
def test_cuts_by_tensor_node_and_port(flags, inputs, outputs):
    graph = verified(FORK, **flags).graph
    assert (list(declared(graph.input)), list(declared(graph.output))) == (inputs, outputs)


def test_a_cut_keeps_the_type_and_shape_of_its_tensor():
    model = "g (float[n,3] x) => (float[n,1] y) { i = ArgMax<axis=1>(x)  y = Cast<to=1>(i) }"
    (info,) = verified(model, input="i").graph.input
    assert (info.type.tensor_type.elem_type, declared([info])) == (7, {"i": ["n", 1]})


def test_the_result_of_a_function_has_its_callers_name():
    model = """<ir_version: 8, opset_import: ["" : 17, "f" : 1]>
        g (float[2] x) => (float[2] y) { mid = f.Twice(x)  y = Sin(mid) }
        <domain: "f", opset_import: ["" : 17]> Twice (p) => (q) { q = Add(p, p) }"""
    assert op_types(verified(model, input="mid")) == ["Sin"]


@pytest.mark.parametrize("flags", [{"input": "rate->16000"}, {"freeze_placeholder_with_value": {"rate": 16000}}])
def test_freezing_takes_the_dead_branch_away(flags):
    result = verified(SPEECH, **flags)
    assert (op_types(result), list(declared(result.graph.input))) == (["Abs"], ["audio"])


@pytest.mark.parametrize(
    ("entry", "value"),
    [("b->[1 2 3 4]", [[1, 2, 3, 4]]), ("b[1,4]{i32}->[1,2,3,4]", [[1, 2, 3, 4]]), ("unused->2,b->[2,2,2,2]", 2)],
)
def test_a_frozen_value_takes_the_shape_and_type_of_its_input(entry, value):
    a = np.ones((1, 4), np.float32)
    rest = {"unused": a[0]} if "unused" not in entry else {}
    result = compiled(FORK, input=entry)
    wanted = run(result.source, {"a": a, "b": a * np.float32(value), "unused": a[0]})
    assert_same(run(verified(FORK, input=entry), {"a": a} | rest), wanted)


@pytest.mark.parametrize(
    ("model", "flags", "said"),
    [
        (FORK, {"input": "swaped"}, "Did you mean 'swapped'"),
        (FORK, {"output": "halves:2"}, "has no output 2"),
        (FORK, {"input": "t,sum:0"}, "the same tensor"),
        (FORK, {"input": "u", "output": "t"}, "no output depends on 'u'"),
        (FORK, {"input": "b->[1,2,3]"}, "3 value(s) do not fill"),
        (FORK, {"input": "b[?,4]->[1,2,3,4]"}, "expected a fixed shape"),
        (FORK, {"input": "a[1,4]", "batch": 2}, "exclude each other"),
        (FORK, {"input": "a,b", "input_shape": "[1,4]"}, "each of the 2 names"),
        (SPEECH, {"input": "rate->1.5"}, "cannot be 1.5"),
        (SPEECH, {"output": "p"}, "inside a body"),
        ("g (float[2] x) => (y) { [n] a = Sin(x) [n] y = Cos(a) }", {"output": "n"}, "could mean"),
    ],
)
def test_wrong_cuts(model, flags, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        compiled(model, **flags)
