"""`mo A --compare B` and `mo.compare`."""

import json

import numpy as np
import onnx
import pytest

import mo
from mo.cli.main import main
from tests.support import parse

HEAD = "g (float[n,3] x) => (float[n,3] y)"
SOURCE = f"{HEAD} {{ a = Sin(x) b = Abs(a) c = Exp(b) y = Cos(c) }}"
SAME = f"{HEAD} {{ a = Sin(x) m = Neg(a) b = Max(a, m) c = Exp(b) y = Cos(c) }}"
OTHER = SOURCE.replace("Abs", "Relu")


def compare(source, result, **flags):
    return mo.compare(parse(source), parse(result), **flags)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(source, result, *flags):
        onnx.save(parse(source), "a.onnx")
        onnx.save(parse(result), "b.onnx")
        return main(["a.onnx", "--compare", "b.onnx", *flags]), "".join(capsys.readouterr())

    return run


def test_models_that_agree_leave_only_a_report(command, tmp_path):
    status, said = command(SOURCE, SAME, "--report", "r.json")
    assert status == 0
    assert said.startswith("verified")
    assert {path.name for path in tmp_path.iterdir()} == {"a.onnx", "b.onnx", "r.json"}
    report = json.loads((tmp_path / "r.json").read_text())
    assert ("Abs" in report["before"]["ops"], "Max" in report["after"]["ops"]) == (True, True)
    assert report["verification"]["status"] == "verified"


def test_the_first_tensor_that_differs_is_named(command):
    status, said = command(SOURCE, OTHER)
    assert status == 3
    assert "The first tensor that differs is 'b'" in said
    assert "The source is 'a.onnx', and the result is 'b.onnx'" in said


def test_the_advice_to_widen_the_tolerance_works(command):
    close = SOURCE.replace("y = Cos(c)", "d = Cos(c) k = Constant<value_float=1.01>() y = Mul(d, k)")
    assert command(SOURCE, close)[0] == 3
    assert command(SOURCE, close, "--tolerance", "0.02", "--silent") == (0, "")


def test_one_name_for_two_things_is_no_difference():
    source = f"{HEAD} {{ a = Neg(x) b = Sin(a) c = Neg(b) y = Exp(c) }}"
    assert compare(source, f"{HEAD} {{ a = Identity(x) b = Sin(a) c = Identity(b) y = Exp(c) }}").status == "verified"


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        ("g (float[n,3] z) => (y) { y = Abs(z) }", "it has no input 'x', but only 'z'"),
        ("g (float[n,3] x, float[3] k) => (y) { y = Add(x, k) }", "the source has no input 'k'"),
        ("g (float[n,3] x) => (z) { z = Abs(x) }", "it has no output 'y', but only 'z'"),
        ("g (float[n,4] x) => (y) { y = Abs(x) }", r"input 'x' is float\[n,4\], but the source takes float\[n,3\]"),
        ("g (int32[n,3] x) => (y) { y = Abs(x) }", "input 'x' is int32"),
    ],
)
def test_other_inputs_or_outputs_are_a_difference(result, cause):
    with pytest.raises(mo.MismatchError, match=cause):
        compare(SOURCE, result)


def test_inputs_that_nothing_reads_and_the_order_of_outputs_do_not_matter():
    source = "g (float[3] x, float[2] idle) => (y, z) { y = Sin(x) z = Cos(x) }"
    result = "g (float[3] x) => (z, y) { y = Sin(x) z = Cos(x) }"
    assert compare(source, result).status == compare(result, source).status == "verified"


def test_only_sizes_that_both_take_are_tried():
    fixed = SAME.replace("n,3", "7,3")
    assert compare(fixed, SOURCE).status == "verified"
    found = compare(SOURCE, fixed)
    assert (found.status, "fixes sizes of 'x'" in found.notes[0]) == ("partly verified", True)
    assert compare(SOURCE, fixed, input="x[7,3]").status == "verified"


def test_integers_that_wrap_around_differ_and_no_tolerance_is_offered():
    with pytest.raises(mo.MismatchError) as caught:
        compare(
            "g (int64[30] x) => (y) { y = Mul(x, x) }",
            "g (int64[30] x) => (int8[30] y) { t = Mul(x, x) y = Cast<to=3>(t) }",
        )
    assert "--tolerance" not in str(caught.value)


def test_another_operand_of_a_last_op_is_only_a_doubt():
    shifted = f"{HEAD} <float k = {{1}}> {{ s = Sin(x) a = Add(s, k) y = Softmax(a) }}"
    assert compare(f"{HEAD} {{ a = Sin(x) y = Softmax(a) }}", shifted).status == "partly verified"


def test_the_model_that_is_broken_is_named(command):
    status, said = command(SOURCE, "g (float[2,3] x) => (y) <int64[1] s = {5}> { y = Reshape(x, s) }")
    assert (status, said.startswith("error: in 'b.onnx'")) == (1, True)


def test_a_range_is_tried_to_its_top():
    assert any(label.startswith("x[300,3]") for label in compare(SOURCE, SAME, input="x[1..300,3]").inputs)


def test_only_the_source_and_the_flags_allow_for_fp16():
    full, half = "g (float[9] x) => (float[9] y) { y = Exp(x) }", "g (float16[9] x) => (float16[9] y) { y = Exp(x) }"
    with pytest.raises(mo.MismatchError, match="give --precision fp16"):
        compare(full, half)
    for found in (compare(full, half, precision="fp16"), compare(half, full)):
        assert (found.status, found.tolerance) == ("verified", 2e-2)
    with pytest.raises(mo.MismatchError):
        compare(full, half.replace("Exp", "Cosh"), precision="fp16")


def test_a_cast_in_the_second_model_excuses_nothing():
    rounded = f"{HEAD} <float k = {{0.95}}> {{ s = Sin(x) a = Mul(s, k) b = Cast<to=16>(a) y = Cast<to=1>(b) }}"
    with pytest.raises(mo.MismatchError, match=r"Tolerance: 0\.0002"):
        compare(f"{HEAD} {{ y = Sin(x) }}", rounded)


def test_real_inputs_add_to_the_generated_ones(tmp_path):
    np.save(tmp_path / "x.npy", np.float32([[0.1, 0.2, 0.3]]))
    with pytest.raises(mo.MismatchError):
        compare(SOURCE, OTHER, verify_inputs=tmp_path / "x.npy")
    assert compare(SOURCE, OTHER, verify_inputs=tmp_path / "x.npy", no_generated_inputs=True).status == "verified"


def classifier(names, weights, last="y = ArgMax<axis=1>({2})"):
    """It gives class 0 on every generated input but the widest, so its labels alone show little."""
    body = "{0} = MatMul(x, w) {1} = Relu({0}) {2} = Gemm({1}, v, bias) " + last
    bias = np.float32([30, 0, 0, 0, 0])
    return parse(f"g (float[n,8] x) => (y) {{ {body.format(*names)} }}", weights={**weights, "bias": bias})


@pytest.mark.parametrize("last", ["y = ArgMax<axis=1>({2})", "k = Constant<value_ints=[1]>() top, y = TopK({2}, k)"])
@pytest.mark.parametrize("damaged", [None, "w", "v"])
def test_inner_tensors_are_compared_whatever_their_names(damaged, last):
    rng = np.random.default_rng(0)
    weights = {"w": rng.normal(size=(8, 6)).astype("f"), "v": rng.normal(size=(6, 5)).astype("f")}
    other = {name: value * np.float32(1.002) if name == damaged else value for name, value in weights.items()}
    found = mo.compare(classifier("abc", weights), classifier("cqa", other, last))
    assert found.status == ("partly verified" if damaged else "verified")
    assert any("although no output showed it" in note for note in found.notes) == bool(damaged)


@pytest.mark.parametrize("batch", ["n", "1"])
def test_an_offset_does_not_hide_a_small_signal(batch):
    head = f"g (float[{batch},2] x) => (y) <float k = {{0.005}}, float[2] c = {{48.85, -120.5}}>"
    source = f"{head} {{ a = Tanh(x) b = Mul(a, k) y = Add(b, c) }}"
    with pytest.raises(mo.MismatchError):
        compare(source, source.replace("Add(b, c)", "Sub(c, b)"))
    reordered = f"{head} {{ p = Tanh(x) q = Div(c, k) r = Add(p, q) y = Mul(r, k) }}"
    assert compare(source, reordered).status == "verified"


def test_a_snapshot_can_be_compared(tmp_path):
    mo.convert_model(parse(SOURCE), output_dir=tmp_path / "m.xml", no_verify=True)
    assert mo.compare(parse(SOURCE), tmp_path / "m.xml").status == "verified"


def test_models_that_cannot_be_run_are_not_taken_to_agree(command):
    model = '<ir_version: 8, opset_import: ["" : 17, "my" : 1]> g (float[3] x) => (float[3] y) { y = my.Op(x) }'
    status, said = command(model, model)
    assert status == 1
    assert "not verified" in said


@pytest.mark.parametrize("flags", [["-o", "c.onnx"], ["--opset", "21"], ["--input", "b"], ["--report", "b.onnx"]])
def test_flags_that_would_compile_are_refused(command, flags):
    status, said = command(SOURCE, SAME, *flags)
    assert status == 2
    assert said.startswith("error: ")


def test_a_missing_file_is_named(command, capsys):
    command(SOURCE, SAME)
    assert main(["a.onnx", "--compare", "c.onnx"]) == 1
    assert "c.onnx" in capsys.readouterr().err
