"""Wrong results are caught, right ones pass, and what was not checked is said."""

import sys

import numpy as np
import pytest

import mo
from mo.graph import Port
from tests.support import parse


def verification(text, opset=17, weights=None, **flags):
    return mo.convert_model(parse(text, opset, weights), **flags).verification


def replacing(op_type, function, **settings):
    return mo.rule(op_type, name="wrong", **settings)(function)


def to_identity(op_type):
    return replacing(op_type, lambda op, build: op.inputs[0])


def normal(*shape, scale=1.0):
    return (np.random.default_rng(shape).normal(size=shape) * scale).astype(np.float32)


@pytest.mark.parametrize(
    ("last", "bias", "scale"),
    [("Softmax(z)", 0, 1e-3), ("Sigmoid(z)", 1000, 1), ("ArgMax<axis=1>(z)", 0, 1), ("Tanh(z)", -1000, 1)],
)
def test_one_wrong_weight_is_caught_behind_an_op_that_flattens(misweigh, last, bias, scale):
    model = f"g (float[2,4] x) => (y) {{ h = MatMul(x, w) r = Abs(h) z = Gemm(r, v, b) y = {last} }}"
    weights = {"w": normal(4, 3), "v": normal(3, 200, scale=scale), "b": np.full(200, bias, np.float32)}
    assert verification(model, weights=weights).status == "verified"
    with pytest.raises(mo.MismatchError, match="misweigh"):
        verification(model, weights=weights, extensions=[misweigh("w", 1.02)])


def test_an_epsilon_is_checked_on_small_inputs():
    model = "g (float[64] x) => (y) <float e = {1e-5}> { s = ReduceSumSquare(x) t = Add(s, e) y = Div(x, t) }"
    with pytest.raises(mo.MismatchError, match=r"floats from -0\.003"):
        verification(model, extensions=[to_identity("Add")])


def test_a_bound_is_checked_on_large_inputs():
    model = "g (float[64] x) => (y) <float most = {6}> { y = Clip(x, , most) }"
    with pytest.raises(mo.MismatchError, match="values of every size"):
        verification(model, extensions=[to_identity("Clip")])


def test_a_number_where_the_source_has_nan_is_a_difference():
    guard = replacing("Log", lambda op, b: None if op.inputs[0].made_by("Abs") else b.Log(b.Abs(op.inputs[0])))
    assert verification("g (float[9] x) => (y) { y = Log(x) }").status == "verified"
    with pytest.raises(mo.MismatchError, match="the source gives nan"):
        verification("g (float[9] x) => (y) { y = Log(x) }", extensions=[guard])


def test_a_frozen_dim_is_caught_at_the_second_size():
    freeze = replacing("Abs", lambda op, b: b.Reshape(b.Max(op.inputs[0], b.Neg(op.inputs[0])), [2, 3]))
    with pytest.raises(mo.MismatchError, match="cannot be run, although the source can"):
        verification("g (float[N,3] x) => (y) { y = Abs(x) }", extensions=[freeze])


@pytest.mark.parametrize("wrong_in", ["Sin", "Cos"])
@pytest.mark.parametrize(
    ("switch", "condition"),
    [
        (", bool s", "c = Identity(s)"),
        (", int64 s", "k = Constant<value_int=16000>() c = Equal(s, k)"),
        ("", "k = Constant<value_float=0.0>() m = ReduceMax<keepdims=0>(x) c = Less(m, k)"),
    ],
)
def test_both_branches_of_an_if_are_checked(switch, condition, wrong_in):
    model = f"""g (float[30] x{switch}) => (y) {{
        {condition}
        y = If(c) <then_branch = a () => (float[30] p) {{ p = Sin(x) }},
                   else_branch = b () => (float[30] q) {{ q = Cos(x) }}>
    }}"""
    with pytest.raises(mo.MismatchError):
        verification(model, extensions=[replacing(wrong_in, lambda op, build: build.Tan(op.inputs[0]))])


def test_a_branch_that_no_inputs_reach_is_run_by_force():
    model = """g (float[3] x) => (y) <float k = {1e9}> {
        m = ReduceMax<keepdims=0>(x)
        c = Greater(m, k)
        y = If(c) <then_branch = a () => (float[3] p) { p = Sin(x) }, else_branch = b () => (float[3] q) { q = Cos(x) }>
    }"""
    assert verification(model).status == "verified"
    with pytest.raises(mo.MismatchError):
        verification(model, extensions=[to_identity("Sin")])


def test_an_initializer_that_callers_may_override_is_overridden():
    model = "g (float[3] x, float[3] w) => (y) <float[3] w = {1,1,1}> { y = Mul(x, w) }"
    with pytest.raises(mo.MismatchError):
        verification(model, extensions=[to_identity("Mul")])


RANDOM = """g (float[2,3] x) => (y) <float r = {0.5}, bool t = {1}> {
    a = RandomNormalLike(x)
    b = RandomNormalLike(x)
    u = RandomUniform<shape=[2,3], low=1.0, high=2.0>()
    p = Sigmoid(x)
    c = Bernoulli(p)
    d = Dropout(x, r, t)
    m = Multinomial<sample_size=3>(x)
    f = Cast<to=1>(m)
    s = Sub(a, b)
    y = Sum(s, u, c, d, f)
}"""


def test_random_ops_are_pinned_alike_on_both_sides():
    assert verification(RANDOM).differences == {"y": 0}


def test_merging_two_random_ops_is_caught():
    merge = replacing("Sub", lambda op, build: build.Mul(op.inputs[0], 0.0))
    with pytest.raises(mo.MismatchError):
        verification(RANDOM, extensions=[merge])


def off_by_rounding(op, build):
    return build.Mul(build.Gemm(*op.inputs), np.linspace(1 - 3e-7, 1 + 3e-7, 8, dtype=np.float32))


@pytest.mark.parametrize("last", ["y = ArgMax<axis=1>(z)", "v, y = TopK(z, two)"])
def test_a_tie_that_rounding_breaks_is_no_fault(last):
    model = f"g (float[40,4] x) => (y) <int64[1] two = {{2}}> {{ z = MatMul(x, w) {last} }}"
    weights = normal(4, 8)
    weights[:, 7] = weights[:, 0]
    found = verification(model, weights={"w": weights}, extensions=[replacing("MatMul", off_by_rounding)])
    assert found.status == "verified"
    assert "breaks some ties the other way" in found.notes[0]


@pytest.mark.parametrize("opset", [17, 23])
def test_an_ill_conditioned_output_is_no_fault_and_no_pass(opset):
    model = "g (float[40,4] x) => (y) <float k = {1e8}> { z = MatMul(x, w) big = Mul(z, k) y = Sin(big) }"
    found = verification(model, opset, weights={"w": normal(4, 8)}, extensions=[replacing("MatMul", off_by_rounding)])
    assert found.status == "partly verified"
    assert "when its rounding is perturbed" in found.notes[0]
    assert found.excused > 0.1


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        ("g (float[8] x) => (y) { y = Sin(x) }", 2e-4),
        ("g (float16[8] x) => (y) { y = Abs(x) }", 2e-2),
        ("g (float[8] x) => (y) { q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z) }", 2e-4),
    ],
)
def test_the_tolerance_follows_the_precision(model, tolerance):
    assert verification(model).tolerance == tolerance


def test_the_tolerance_yields_to_the_flag(misweigh):
    model, weights = "g (float[2,4] x) => (y) { y = MatMul(x, w) }", {"w": (4, 3)}
    assert verification(model, weights=weights, extensions=[misweigh("w", 1.01)], tolerance=0.1).status == "verified"
    assert verification(model, weights=weights, extensions=[misweigh("w", 1.00001)]).status == "verified"
    with pytest.raises(mo.MismatchError):
        verification(model, weights=weights, extensions=[misweigh("w", 1.00001)], tolerance=1e-8)


def test_outputs_that_are_all_nan_prove_nothing():
    nodes = "e = Exp(x) n = Sub(k, e) y = Sqrt(n)"
    assert verification(f"g (float[3] x) => (y) <float k = {{-1}}> {{ {nodes} }}").status == "not verified"
    found = verification(f"g (float[3] x) => (y, e) <float k = {{-1}}> {{ {nodes} }}")
    assert (found.status, list(found.differences)) == ("partly verified", ["e"])
    assert "'y' was not checked" in found.notes[0]


def test_a_source_that_the_runtime_lacks_a_kernel_for_is_not_verified():
    found = verification("g (bfloat16[3] x) => (y) { y = Cos(x) }", 22)
    assert found.status == "not verified"
    assert "cannot run the source" in found.detail


def test_a_kernel_that_the_runtime_lacks_is_not_a_fault_if_the_user_asked_for_it():
    unrunnable = replacing("Abs", lambda op, build: build.Cast(build.Tan(build.Cast(op.inputs[0], to=11)), to=1))
    model = "g (float[3] x) => (y) { y = Abs(x) }"
    asked = mo.convert_model(parse(model, 22), extensions=[unrunnable], opset=22)
    assert asked.verification.status == "not verified"
    with pytest.raises(mo.MismatchError, match="cannot be run"):
        verification(model, 22, extensions=[unrunnable])


def test_without_onnxruntime_one_line_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    found = verification("g (float[3] x) => (y) { y = Abs(x) }")
    assert str(found) == "not verified: verifying needs onnxruntime: pip install onnxruntime (mo's 'verify' extra)"


def test_an_output_that_an_extension_adds_is_not_checked():
    @mo.graph_transform()
    def add_output(graph, context):
        graph.add_output(graph.inputs[0], Port("extra"))

    found = verification("g (float[3] x) => (y) { y = Abs(x) }", extensions=[add_output])
    assert found.status == "partly verified"
    assert found.notes == ("output 'extra' was not checked: the source has no output of that name",)


@pytest.mark.parametrize(("gain", "status"), [(300, "partly verified"), (1, "verified")])
def test_overflow_in_fp16_is_seen_although_the_runtime_hides_it(gain, status, tmp_path):
    square = np.random.default_rng(0).uniform(0.5, 1, (8, 8)).astype(np.float32)
    model = "g (float[N,8] x) => (y) { a = MatMul(x, w) b = MatMul(a, w) y = MatMul(b, v) }"
    source = parse(model, weights={"w": square * gain, "v": square / 1000})
    np.save(quiet := tmp_path / "quiet.npy", np.zeros((2, 8), np.float32))  # on which the compiler sees no overflow
    found = mo.convert_model(source, precision="fp16", calibration_data=quiet).verification
    assert (found.status, any("fp16 overflows" in note for note in found.notes)) == (status, gain > 1)


def test_an_output_that_never_varies_is_no_proof():
    source = parse("g (float[N] x) => (y) { size = Abs(x) low = Neg(size) y = Relu(low) }")
    found = mo.convert_model(source).verification
    assert found.status == "partly verified"
    assert "'y' was the same on every set of inputs" in found.notes[0]


def test_a_large_mean_does_not_hide_a_fault_in_fp16():
    @mo.rule("Abs")
    def swap_columns(op, build):
        swapped = build.Gather(op.inputs[0], [1, 0], axis=1)
        return build.Max(swapped, build.Neg(swapped))

    source = parse("g (float[N,2] x) => (y) { y = Abs(x) }")
    with pytest.raises(mo.MismatchError):
        mo.convert_model(source, mean_values=124, scale=58, precision="fp16", extensions=swap_columns)


def test_inputs_that_are_spread_stay_within_their_type():
    source = parse("g (float[N,2] x) => (y) { y = ReduceSum(x) }")
    assert mo.convert_model(source, input="x{f16}", scale=1e7).verification.status == "verified"


@pytest.mark.parametrize("gain", [60000, 1])
def test_overflow_that_a_transform_brings_in_is_a_fault(gain):
    @mo.rule("Tanh", phase="back", after="lower_precision")
    def with_a_detour(op, build):
        if (x := op.inputs[0]).made_by("Div"):
            return None
        large = build.Mul(build.ReduceMax(build.Shape(x)), 100_000)
        one = build.Cast(build.Min(large, 1), to=x.dtype)
        return build.Tanh(build.Div(build.Mul(x, gain + 0.5), build.Add(one, gain - 0.5)))

    source = parse("g (float[N,8] x) => (y) { y = Tanh(x) }")
    if gain == 1:
        assert mo.convert_model(source, precision="fp16", extensions=[with_a_detour]).verification.status == "verified"
    else:
        with pytest.raises(mo.MismatchError, match="with_a_detour"):
            mo.convert_model(source, precision="fp16", extensions=[with_a_detour])
