"""A file, a graph and a network are loaded, run and timed in one way."""

import tempfile

import numpy as np
import onnx
import pytest

from mo.back.tensorrt.executables import NetworkExecutable
from mo.front.sources import load_source
from mo.graph import Tensor
from mo.measure.instrumentation import Instrumentation
from mo.measure.onnx_executables import FileExecutable, GraphExecutable, ProtoExecutable
from mo.measure.runtime import CannotRun
from mo.measure.weightless import WeightlessProto
from mo.options import Options
from tests.back.tensorrt.engines import network_of
from tests.support import compiled, parse

MODEL = "g (float[3] x) => (float[3] y, float[3] z) { a = Neg(x)  y = Relu(a)  z = Abs(x) }"
FEED = {"x": np.float32([-1, 2, -3])}


@pytest.fixture(params=["file", "proto", "graph", "network"])
def executable(request, tmp_path):
    if request.param == "file":
        onnx.save(parse(MODEL), tmp_path / "model.onnx")
        return FileExecutable(tmp_path / "model.onnx")
    if request.param == "proto":
        return ProtoExecutable(WeightlessProto.of(parse(MODEL)))
    if request.param == "graph":
        return GraphExecutable(compiled(MODEL).context.model, None)
    pytest.importorskip("tensorrt_rtx")
    return NetworkExecutable(network_of(MODEL))


def as_lists(values):
    return {name: value.tolist() for name, value in values.items()}


def test_it_gives_all_outputs_or_those_that_are_named(executable):
    with executable:
        assert as_lists(executable.run(FEED)) == {"y": [1, 0, 3], "z": [1, 2, 3]}
        assert as_lists(executable.run(FEED, ["z"])) == {"z": [1, 2, 3]}


def test_it_can_be_loaded_again_and_as_users_load_it(executable):
    for each in (executable, executable, executable.as_deployed()):
        with each:
            assert each.run(FEED)["y"].tolist() == [1, 0, 3]


def test_it_gives_a_time_for_each_run(executable):
    with executable:
        seconds = executable.time(FEED, 3)
    assert len(seconds) == 3 and min(seconds) > 0


def test_inputs_that_it_refuses_are_cannot_run(executable):
    with executable, pytest.raises(CannotRun):
        executable.run({"x": np.ones(4, np.float32)})


def test_a_graph_leaves_no_temporary_file_even_if_it_does_not_load(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    unknown = '<ir_version: 8, opset_import: ["": 17, "my": 1]> g (float[3] x) => (float[3] y) { y = my.Op(x) }'
    with GraphExecutable(compiled(MODEL).context.model, None):
        assert list(tmp_path.iterdir())
    with pytest.raises(CannotRun), GraphExecutable(compiled(unknown).context.model, None):
        pass
    assert not list(tmp_path.iterdir())


def test_a_graph_runs_on_the_weights_in_its_source_file(tmp_path, monkeypatch):
    weights = np.random.default_rng(0).normal(size=(2, 64, 64)).astype(np.float32)
    model = parse("g (float[1,64] x) => (float[1,64] y) { a = MatMul(x, v)  b = Sin(a)  y = MatMul(b, w) }")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights, "vw"))
    onnx.save(model, tmp_path / "model.onnx")
    graph = load_source(tmp_path / "model.onnx", Options())
    graph.graph.ops[-1].inputs[1].tensor = Tensor.of(-weights[1])
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    x = np.ones((1, 64), np.float32)
    with GraphExecutable(graph, None) as executable:
        np.testing.assert_allclose(executable.run({"x": x})["y"], np.sin(x @ weights[0]) @ -weights[1], atol=1e-3)
        assert sum(path.stat().st_size for path in scratch.glob("*/*")) == weights[1].nbytes


def test_a_graph_loads_with_a_long_list_of_sizes():
    parts = [f"p{index}" for index in range(600)]
    model = parse(f"g (float[1199] x) => (float[1] p0) {{ {', '.join(parts)} = Split(x, sizes) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([1] + [2] * 599), "sizes"))
    with GraphExecutable(load_source(model, Options()), None) as executable:
        assert executable.run({"x": np.arange(5, 1204, dtype=np.float32)})["p0"].tolist() == [5]


@pytest.mark.parametrize(("large", "kept"), [(1 << 20, 2), (1 << 10, 1)])
def test_a_large_model_keeps_one_session(large, kept, monkeypatch, tmp_path):
    monkeypatch.setattr("mo.measure.onnx_executables._LARGE_WEIGHTS", large)
    text = "g (float[3] x) => (y) { a = Neg(x)  y = MatMul(a, w) }"
    onnx.save(parse(text, weights={"w": (3, 4096)}), tmp_path / "model.onnx")
    with FileExecutable(tmp_path / "model.onnx") as executable:
        plain = executable.run(FEED)
        traced = executable.trace(FEED, Instrumentation(debug_outputs=("a",)))
        assert len(executable._sessions) == kept
        np.testing.assert_array_equal(traced["y"], plain["y"])
        np.testing.assert_array_equal(executable.run(FEED)["y"], plain["y"])
