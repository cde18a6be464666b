"""A target is added in `mo/back/` alone, since the passes before it ask only what it can do."""

import ast
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import mo
from mo.back.target import Target
from mo.back.targets import TARGETS
from mo.export.lowering.decomposition import legalize
from mo.measure.executable import Executable
from mo.options.backends import BACKEND_BY_ENDING
from mo.verify.result_form import ResultForm
from tests.support import parse

ROOT = Path(__file__).parents[2]
KERNELS = {"Add": np.add, "Mul": np.multiply, "Sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2}
# Swish is fused, and the target lacks it. ONNX's decomposition writes that out, and the target's own pass the Neg.
MODEL = "g (float[N,3] x) => (y) { same = Identity(x) gate = Sigmoid(same) swish = Mul(x, gate) y = Neg(swish) }"


def negation_as_mul(op, build):
    return build.Mul(op.inputs[0], -1) if op.type == "Neg" else None


@mo.rule(phase="back", before="explain_layout")
def lower_to_toy(op, build):
    """Write each op that the toy lacks in those that it has."""
    return legalize(op, build, negation_as_mul)


class ToyTarget(Target):
    """It writes a list of NumPy calls as JSON, and says nothing that it need not."""

    name = "toy"
    passes = (lower_to_toy,)

    def has(self, op_type):
        return op_type in KERNELS

    def write(self, context, path, may_fork=False):
        self.require_legal_ops(context.model)
        graph = context.model.graph
        steps = []
        for op in graph.ops:
            operands = [data.value.tolist() if data.is_constant else data.name for data in op.inputs]
            steps.append([op.output.name, op.type, operands])
        path.write_text(json.dumps({"steps": steps, "outputs": {end.name: end.data.name for end in graph.outputs}}))


class ToyExecutable(Executable):
    def __init__(self, file):
        self.program = json.loads(file.read_text())

    def run(self, feed, outputs=None):
        values = dict(feed)
        for result, op_type, operands in self.program["steps"]:
            values[result] = KERNELS[op_type](*(values[x] if isinstance(x, str) else np.float32(x) for x in operands))
        return {name: values[tensor] for name, tensor in self.program["outputs"].items()}


class RunnableToyTarget(ToyTarget):
    def result_forms(self, context, file):
        if file is None:
            return super().result_forms(context, file)
        return [ResultForm("the toy program", ToyExecutable(file), "run in NumPy", must_run=True)]


class FaultyToyTarget(RunnableToyTarget):
    def write(self, context, path, may_fork=False):
        super().write(context, path)
        path.write_text(path.read_text().replace('"Mul"', '"Add"'))


@pytest.fixture
def convert(monkeypatch, tmp_path):
    def for_target(target, model=MODEL, **flags):
        monkeypatch.setitem(sys.modules, "toy", SimpleNamespace(ToyTarget=target))
        monkeypatch.setitem(TARGETS, "toy", "toy:ToyTarget")
        monkeypatch.setitem(BACKEND_BY_ENDING, ".toy", "toy")
        return mo.convert_model(parse(model), **{"output_dir": tmp_path / "model.toy"} | flags)

    return for_target


def test_a_new_target_is_lowered_written_and_verified(convert, tmp_path):
    result = convert(RunnableToyTarget)
    steps = json.loads((tmp_path / "model.toy").read_text())["steps"]
    assert [op_type for _, op_type, _ in steps] == ["Sigmoid", "Mul", "Mul"]
    assert result.verification.status == "verified"
    assert "the toy program, run in NumPy" in result.verification.detail
    assert result.report["backend"] == "toy"


def test_a_target_that_cannot_run_its_file_is_only_partly_verified(convert):
    verification = convert(ToyTarget).verification
    assert verification.status == "partly verified"
    assert "what is written for toy was not run" in verification.notes


def test_a_fault_in_its_writer_is_caught(convert, tmp_path):
    with pytest.raises(mo.MismatchError):
        convert(FaultyToyTarget)
    assert not (tmp_path / "model.toy").exists()


@pytest.mark.parametrize("flags", [{}, {"output_dir": None, "backend": "toy"}])
def test_an_op_that_cannot_be_lowered_is_refused(convert, flags):
    with pytest.raises(mo.MoError, match="cannot be written for toy, because it has no Sin"):
        convert(ToyTarget, "g (float[N] x) => (y) { y = Sin(x) }", **flags)


def test_it_gets_the_standard_form_of_onnx_runtimes_ops(convert):
    model = '<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]> g (float[N] x) => (y) { %s }'
    assert convert(RunnableToyTarget, model % "y = com.microsoft.QuickGelu(x)").verification.status == "verified"


def asks_for_a_name(node):
    if isinstance(node, ast.keyword):
        return node.arg == "backend"
    if isinstance(node, ast.Attribute):
        return node.attr == "backend" or ast.unparse(node).endswith("target.name")
    if isinstance(node, ast.Compare):
        return ast.unparse(node).endswith(
            tuple(f"target{mark}opset {test} None" for mark in "._" for test in ("is", "is not"))
        )
    return False


@pytest.mark.parametrize(
    "code",
    [
        "options.backend == 'tensorrt'",
        "rule('Mul', backend='onnx')",
        "context.target.name",
        "context.target_opset is None",
        "context.target.opset is not None",
    ],
)
def test_a_question_about_the_name_is_recognized(code):
    assert any(map(asks_for_a_name, ast.walk(ast.parse(code))))


@pytest.mark.parametrize("folder", ["mo/front", "mo/middle", "mo/export", "mo/precision", "extensions"])
def test_passes_ask_about_capabilities_and_not_about_names(folder):
    found = []
    for path in (ROOT / folder).rglob("*.py"):
        tree = ast.parse(path.read_text())
        asserted = {node.test for node in ast.walk(tree) if isinstance(node, ast.Assert)}
        found += [f"{path.name}:{x.lineno}" for x in ast.walk(tree) if asks_for_a_name(x) and x not in asserted]
    assert found == []
