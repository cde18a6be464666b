"""How often a command compiles, loads and runs a model. Each of these takes seconds on a real one."""

from collections import Counter

import numpy as np
import pytest

import mo
from mo.back.tensorrt.evaluator.reader import NetworkReader
from mo.measure.runtime.child import Child
from tests.support import parse

LAYERS = """g (float[N,64] x) => (y) {
    a = MatMul(x, first)  b = Relu(a)  c = MatMul(b, second)  d = Tanh(c)  y = MatMul(d, third)
}"""
ATTENTION = """g (float[B,2,T,8] q, float[B,2,T,8] k, float[B,2,T,8] v) => (y) {
    keys = Transpose<perm=[0,1,3,2]>(k)  scores = MatMul(q, keys)  weights = Softmax(scores)  y = MatMul(weights, v)
}"""
EXTENSION = """
import mo
from mo.back.tensorrt.evaluator.reader import NetworkReader

with open({log!r}, "a") as log:
    log.write("loaded ")

@mo.graph_transform()
def note_the_compile(graph, context):
    with open({log!r}, "a") as log:
        log.write("compiled ")
"""


@pytest.fixture
def work_of(tmp_path, monkeypatch):
    """Compiles, verifies and reads the report. Returns the counts, and the report."""
    counts, call = Counter(), Child.call

    def counted(child, action, *arguments):
        counts[action] += 1
        return call(child, action, *arguments)

    monkeypatch.setattr(Child, "call", counted)
    (tmp_path / "noting.py").write_text(EXTENSION.format(log=str(tmp_path / "log")))

    def work(model, **flags):
        report = mo.convert_model(model, extensions=tmp_path / "noting.py", **flags).report
        return counts + Counter((tmp_path / "log").read_text().split()), report

    return work


def layers():
    rng = np.random.default_rng(0)
    return parse(
        LAYERS, weights={name: rng.normal(0, 0.12, (64, 64)).astype("f") for name in ("first", "second", "third")}
    )


def test_a_plain_command_compiles_once_and_loads_an_extension_once_even_with_a_hint(work_of):
    counts, report = work_of(parse(ATTENTION, 23))
    assert report["hint"]
    assert (counts["compiled"], counts["loaded"]) == (1, 1)


def test_nothing_is_run_without_verification(work_of):
    counts, _ = work_of(layers(), no_verify=True)
    assert (counts["load"], counts["run"]) == (0, 0)


SAMPLES = {"x": np.random.default_rng(1).normal(size=(16, 64)).astype("f")}


@pytest.mark.parametrize(
    ("flags", "compiles", "most_loads", "most_runs"),
    [
        ({}, 1, 7, 32),
        ({"precision": "fp16"}, 2, 17, 92),
        ({"quantize": "int8", "calibration_data": SAMPLES}, 2, 16, 110),
    ],
    ids=["plain", "fp16", "int8"],
)
def test_loads_and_runs_are_bounded(work_of, flags, compiles, most_loads, most_runs):
    counts, report = work_of(layers(), **flags)
    assert report["verification"]["status"] == "verified"
    assert counts["compiled"] == compiles
    assert 0 < counts["load"] <= most_loads
    assert 0 < counts["run"] <= most_runs


def test_the_edge_cases_of_many_layers_are_observed_in_one_run(work_of):
    blocks = " ".join(f"s{i} = MatMul(p{i}, w)  p{i + 1} = Softmax(s{i})" for i in range(10))
    model = parse(f"g (float[N,8] p0) => (p10) {{ {blocks} }}", weights={"w": (8, 8)})
    counts, _ = work_of(model, avoid_ops="Softmax")
    loads_for_pieces = 2 * 10
    assert loads_for_pieces < counts["load"] <= loads_for_pieces + 10


def test_a_network_is_read_once_for_all_the_samples_that_it_is_evaluated_on(monkeypatch):
    pytest.importorskip("tensorrt_rtx")
    readings, read = [], NetworkReader.read
    monkeypatch.setattr(NetworkReader, "read", lambda reader: readings.append(reader) or read(reader))
    verification = mo.convert_model(layers(), backend="tensorrt", batch="1..4").verification
    assert len(verification.inputs) > len(readings) == 1
