import math

import pytest

import mo
from mo.patterns import constant, number, ops, tensor
from mo.testing import compiled, parse

x, k, v, w, b = tensor("x"), tensor("k"), tensor("v"), constant("w"), constant("b")
SILU = "g (float[N,4] x) => (y) { s = Sigmoid(x) y = Mul(x, s) }"
CENTRED = x - ops.ReduceMean(x, ...)


def marking(pattern, name="mine", **settings):
    return mo.rule(pattern, name=name, **settings)(lambda match, build: build.op(f"com.example::{name}", match[x]))


@pytest.mark.parametrize(
    ("pattern", "nodes", "fusion"),
    [
        (x * ops.Sigmoid(x), "s = Sigmoid(x) y = Mul(x, s)", "fuse_swish"),
        (ops.Sin(x * ops.Sigmoid(x)), "s = Sigmoid(x) m = Mul(x, s) y = Sin(m)", "fuse_swish"),
        (x * ops.Tanh(ops.Softplus(x)), "s = Softplus(x) t = Tanh(s) y = Mul(t, x)", "fuse_mish"),
        (
            x * (ops.Erf(x / math.sqrt(2)) + 1) / 2,
            "d = Div(x, root) e = Erf(d) p = Add(e, one) m = Mul(x, p) y = Mul(m, half)",
            "fuse_gelu",
        ),
        (
            CENTRED / ops.Sqrt(ops.ReduceMean(CENTRED**2, ...) + number("epsilon")),
            "m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) q = Mul(c, c) v = ReduceMean<axes=[-1]>(q)"
            " e = Add(v, half) d = Sqrt(e) y = Div(c, d)",
            "fuse_standardization",
        ),
        (ops.MatMul(x, w) + b, "p = MatMul(x, w) y = Add(p, b)", "fuse_gemm"),
    ],
)
def test_a_pattern_that_spells_out_a_fusion_fires(pattern, nodes, fusion):
    text = f"g (float[N,4] x) => (y) <float root = {{1.4142135}}, float one = {{1}}, float half = {{0.5}}> {{{nodes}}}"
    model = parse(text, weights={"w": (4, 4), "b": (4,)})
    assert compiled(model).fired(fusion) == 1
    result = compiled(model, extensions=marking(pattern))
    assert (result.op_types, result.fired("mine"), result.context.warnings) == (["mine"], 1, [])


def test_attention_can_be_spelled_out():
    model = """g (float[1,2,5,4] x, float[1,2,5,4] k, float[1,2,5,4] v) => (y) <float half = {0.5}> {
        t = Transpose<perm=[0,1,3,2]>(k) p = MatMul(x, t) s = Mul(p, half) a = Softmax(s) y = MatMul(a, v) }"""
    assert compiled(model, source_opset=23).fired("fuse_attention") == 1
    rule = marking(ops.MatMul(ops.Softmax(ops.MatMul(x, k) * 0.5), v))
    assert compiled(model, source_opset=23, extensions=rule).op_types == ["mine"]


@pytest.mark.parametrize(
    "rule",
    [
        marking(ops.Sigmoid(x)),
        marking(x * k),
        marking(x * ops.Sigmoid(x), after="fuse_swish"),
        marking(x * ops.Sigmoid(x), after="choose_layout"),
        marking(x * ops.Sigmoid(x), backend="ir"),
        marking(x * ops.Sigmoid(x), enabled=False),
        mo.rule(x * ops.Sigmoid(x), name="mine")(lambda match, build: None),
    ],
)
def test_the_fusion_stays_for_a_rule_that_takes_part_of_it_or_must_wait_or_declines(rule):
    result = compiled(SILU, extensions=rule)
    assert (result.fired("mine"), result.fired("fuse_swish")) == (0, 1)


@pytest.mark.parametrize(
    "other",
    [
        marking(ops.Swish(x), "other"),
        marking(ops.Sigmoid(x), "other", before="fuse_swish"),
        marking(ops.Sigmoid(x), "other", before="choose_layout"),
    ],
)
def test_a_rule_that_fires_in_its_own_turn_keeps_the_place(other):
    result = compiled(SILU, extensions=[marking(x * ops.Sigmoid(x)), other])
    assert (result.fired("mine"), result.fired("other")) == (0, 1)


def test_a_rule_is_not_applied_to_its_own_result():
    @mo.rule(x * ops.Sigmoid(x))
    def clamp(match, build):
        return build.Min(build.Mul(match[x], build.Sigmoid(match[x])), 6.0)

    assert compiled(SILU, extensions=clamp).fired("clamp") == 1


def test_a_match_that_no_fusion_takes_is_still_offered_once_and_after_folding():
    seen = []

    @mo.rule(ops.Sigmoid(ops.Conv(x, w, ...)) * k)
    def look(match, build):
        seen.append(match[w].value.item())

    model = """g (float[1,1,4,4] x, float[1,1,4,4] k) => (y) <float[1,1,1,1] w = {2}, float three = {3}> {
        m = Mul(x, three) c = Conv(m, w) s = Sigmoid(c) y = Mul(s, k) }"""
    compiled(model, extensions=look)
    assert seen == [6]
