"""Ways in which a fault once hid from the check, and sound models that it once doubted."""

import numpy as np
import pytest

import mo
from tests.support import parse

HEAD = "g (float[4,8] x) => (y)"
MASK = np.where(np.arange(8) < 3, 0, -1e9).astype(np.float32)
SMALL = np.random.default_rng(0).uniform(-1e-3, 1e-3, (8, 8)).astype(np.float32)
RARELY = "t = Constant<value_float=17.25>() s = ReduceSum<keepdims=0>(x) c = Equal(s, t)"
BRANCHES = (
    "If(c) <then_branch = a () => (float[4,8] p) { p = %s(x) }, else_branch = b () => (float[4,8] q) { q = %s(x) }>"
)
IF = f"{HEAD} {{ {RARELY} y = {BRANCHES % ('Neg', 'Sin')} }}"
QUANTIZING = "s = Constant<value_float=0.02>() q = QuantizeLinear(a, s) r = DequantizeLinear(q, s)"


def verification(text, op_type, function, weights=None, **flags):
    rule = mo.rule(op_type, name="wrong")(lambda op, build: function(build, *op.inputs))
    return mo.convert_model(parse(text, 17, weights), extensions=rule, **flags).verification


def softsign_times(factor):
    return lambda b, x: b.Mul(b.Div(x, b.Add(b.Abs(x), 1.0)), factor)


CAUGHT = {
    "a mask of -inf before ArgMax": (
        f"{HEAD} <float t = {{1}}> {{ c = Less(x, t) s = Where(c, x, m) y = ArgMax<axis=1>(s) }}",
        "Where",
        lambda b, c, x, m: x,
        {"m": np.array(-np.inf, np.float32)},
    ),
    "small values beside a mask": (f"{HEAD} {{ y = Add(x, m) }}", "Add", lambda b, x, m: b.Sub(m, x), {"m": MASK}),
    "values below the floor before ArgMax": (
        f"{HEAD} <float k = {{1e-7}}> {{ s = Sin(x) m = Mul(s, k) y = ArgMax<axis=1>(m) }}",
        "Mul",
        lambda b, x, k: b.Div(x, -1e7),
    ),
    "scores beside boxes": (
        """g (float16[16,4] x, float16[16,1] s) => (y) {
            k = Constant<value_float=300.0>() h = Cast<to=10>(k) b = Mul(x, h) p = Sigmoid(s) y = Concat<axis=1>(b, p)
        }""",
        "Concat",
        lambda b, boxes, scores: None if scores.made_by("Neg") else b.Concat(boxes, b.Neg(scores), axis=1),
    ),
    "NaN in fp16": ("g (float16[4,8] x) => (y) { y = Sign(x) }", "Sign", lambda b, x: b.Div(x, b.Abs(x))),
    "quantizing in a body": (
        f"""g (float[3,4,8] x) => (y) {{
            u = Scan<num_scan_inputs=1, body = b (float[4,8] a) => (float[4,8] r) {{ {QUANTIZING} }}>(x)
            y = Softsign(u)
        }}""",
        "Softsign",
        softsign_times(1.04),
    ),
    "another distribution": (
        f"{HEAD} {{ r = RandomNormalLike(x) y = Add(x, r) }}",
        "RandomNormalLike",
        lambda b, x: b.RandomUniformLike(x),
    ),
    "a Dropout that trains": (
        f"{HEAD} <float r = {{0.5}}, bool t = {{1}}> {{ d = Dropout(x, r, t) y = Sin(d) }}",
        "Dropout",
        lambda b, x, *_: x,
    ),
}


@pytest.mark.parametrize("case", CAUGHT)
def test_it_is_caught(case):
    with pytest.raises(mo.MismatchError):
        verification(*CAUGHT[case])


def test_a_changed_batch_is_checked_piece_by_piece_too():
    model = "g (float[1,8] x) => (y) <float top = {6}> { m = MatMul(x, w) y = Clip(m, , top) }"
    with pytest.raises(mo.MismatchError, match="random outputs of the layers"):
        verification(model, "Clip", lambda b, x, *_: b.Min(x, 60.0), {"w": SMALL}, batch=4)


def test_a_rule_cannot_widen_its_own_tolerance():
    def through_fp16(b, x):
        return b.Cast(b.Cast(softsign_times(1.01)(b, x), to=10), to=1)

    with pytest.raises(mo.MismatchError, match=r"Tolerance: 0\.0002"):
        verification(f"{HEAD} {{ y = Softsign(x) }}", "Softsign", through_fp16)
    assert verification(f"{HEAD} {{ y = Softsign(x) }}", "Softsign", through_fp16, tolerance=0.02).status == "verified"


@pytest.mark.parametrize(
    ("op_type", "function"),
    [("If", lambda b, c: b.Sin(c.graph.inputs[0])), ("Equal", lambda b, s, t: b.Less(b.Abs(s), 0.0))],
)
def test_a_branch_that_the_result_cannot_reach_is_missed(op_type, function):
    found = verification(IF, op_type, function)
    assert found.status == "partly verified"
    assert "never ran" in found.notes[0]


def test_a_branch_in_a_local_function_is_run():
    def model(op_type):
        return parse(f"""<ir_version: 8, opset_import: ["" : 17, "my" : 1]> {HEAD} {{ y = my.F(x) }}
        <domain: "my", opset_import: ["" : 17]> F (x) => (y) {{ {RARELY} y = {BRANCHES % (op_type, "Sin")} }}""")

    with pytest.raises(mo.MismatchError):
        mo.compare(model("Neg"), model("Cos"))


def test_a_negated_condition_is_not_forced():
    negated = f"{HEAD} {{ {RARELY.replace('c =', 'e =')} c = Not(e) y = {BRANCHES % ('Sin', 'Neg')} }}"
    assert mo.compare(parse(IF), parse(negated)).status == "partly verified"


@pytest.mark.parametrize("backend", ["onnx", "tensorrt"])
def test_a_path_that_no_input_takes_is_doubted(backend):
    pytest.importorskip("tensorrt_rtx" if backend == "tensorrt" else "onnx")
    model = f"{HEAD} {{ {RARELY} p = Softsign(x) q = Sin(x) y = Where(c, p, q) }}"
    found = verification(model, "Softsign", softsign_times(2.0), backend=backend)
    assert found.status == "partly verified"
    assert "the tensor 'p' differs" in found.notes[-1]


def test_a_branch_that_a_frozen_switch_rules_out_is_not_missed():
    pytest.importorskip("tensorrt_rtx")
    model = parse(f"g (float[4,8] x, bool c) => (y) {{ y = {BRANCHES % ('Neg', 'Sin')} }}")
    assert mo.convert_model(model, backend="tensorrt", input="c->False").verification.status == "verified"


def test_one_sample_that_gives_one_number_throughout_shows_little(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((4, 8), np.float32))
    model = f"{HEAD} {{ s = Softsign(x) y = Sigmoid(s) }}"
    found = verification(
        model, "Softsign", softsign_times(-1.0), verify_inputs=tmp_path / "x.npy", no_generated_inputs=True
    )
    assert found.status == "partly verified"


def test_swapped_operands_are_no_difference():
    model = f"{HEAD} {{ s = Sin(x) c = Equal(x, s) y = Where(c, x, s) }}"
    assert verification(model, "Equal", lambda b, x, s: b.Equal(s, x) if x.name == "x" else None).status == "verified"


def test_a_16_bit_input_that_a_flag_asks_for_widens_only_what_depends_on_it():
    model = parse("g (float[8] a, float[8] b) => (y, z) { y = Sin(a) z = Sin(b) }")
    errors = mo.convert_model(model, input="a{f16},b").verification.errors
    assert {name: error.tolerance for name, error in errors.items()} == {"y": 2e-2, "z": 2e-4}


def test_weights_that_are_only_stored_in_fp16_leave_the_tolerance_tight():
    model = parse(f"{HEAD} {{ v = Cast<to=1>(w) y = MatMul(x, v) }}", weights={"w": SMALL.astype(np.float16)})
    assert mo.convert_model(model).verification.tolerance == 2e-4
