"""A lack of memory, of disk space or of a recent runtime is reported as that, and not as a fault of model or data."""

import errno
import importlib.machinery
import importlib.util
import os

import numpy as np
import pytest

import mo
from mo.measure.runtime import CannotRun, OutOfMemory, Runtime
from mo.measure.runtime.child import Child
from tests.processes import linux_only
from tests.support import parse

DENSE = parse("g (float[N,64] x) => (y) { a = MatMul(x, w) y = Relu(a) }", weights={"w": (64, 64)})
FILL = parse("g (int64[1] size) => (y) { y = ConstantOfShape(size) }")
FILLING_LOOP = """g (float[65536] x, bool go) => (y) {
    y = Loop("", go) <body = b (int64 i, bool c) => (bool d, float[65536] o) { o = Neg(x)  d = Identity(c) }>
}"""


def test_an_allocation_that_fails_is_a_lack_of_memory():
    with pytest.raises(OutOfMemory, match="ran out of memory while running the model"):
        Runtime(FILL.SerializeToString()).run({"size": np.int64([2**55])})


@linux_only
@pytest.mark.parametrize("is_the_machines", [True, False])
def test_only_the_bound_of_the_machine_is_a_lack_of_memory(monkeypatch, is_the_machines):
    if is_the_machines:
        monkeypatch.setattr("mo.measure.runtime.bounds._free_memory", lambda: 100e6)
    else:
        monkeypatch.setattr("mo.measure.runtime.onnx_runtime._LOOP_MEMORY", 100e6)
    runtime = Runtime(parse(FILLING_LOOP).SerializeToString(), time_limit=30)
    with pytest.raises(CannotRun, match=r"stopped at 0\.1 GB of memory") as caught:
        runtime.run({"x": np.ones(65536, "f"), "go": np.array(True)})
    assert isinstance(caught.value, OutOfMemory) == is_the_machines


def test_samples_are_not_blamed_for_a_lack_of_memory(tmp_path):
    np.savez(tmp_path / "data.npz", size=np.int64([2**55]))
    found = mo.convert_model(FILL, verify_inputs=tmp_path / "data.npz").verification
    assert (found.status, found.detail) == ("not verified", "ONNX Runtime ran out of memory while running the model")
    assert "Free some memory" in found.notes[0]


@pytest.fixture
def no_memory_for(monkeypatch):
    """Has the runtime fail to allocate when it runs a model whose folder passes a test."""

    def arrange(is_starved):
        call = Child.call

        def starved(child, action, arguments, bounds):
            if action == "run" and is_starved(child.loaded[arguments[0]]):
                return None, "std::bad_alloc"
            return call(child, action, arguments, bounds)

        monkeypatch.setattr(Child, "call", starved)

    return arrange


def test_calibration_data_is_not_blamed_for_a_lack_of_memory(no_memory_for):
    no_memory_for(lambda folder: True)
    with pytest.raises(mo.MoError, match="ran out of memory") as caught:
        mo.convert_model(DENSE, quantize="int8", calibration_data=[{"x": np.ones((2, 64), "f")}] * 4)
    assert "the data" not in str(caught.value)
    assert "Free some memory" in str(caught.value)


def test_fp16_is_not_chosen_blindly_for_a_lack_of_memory(no_memory_for):
    no_memory_for(lambda folder: True)
    with pytest.raises(mo.MoError, match=r"cannot measure what overflows in fp16: .* ran out of memory"):
        mo.convert_model(DENSE, precision="fp16", no_verify=True)


def test_a_result_that_runs_out_of_memory_is_neither_called_wrong_nor_written(no_memory_for, tmp_path):
    no_memory_for(lambda folder: folder is not None and folder.name.startswith(".mo-"))
    with pytest.raises(mo.MoError, match="cannot verify the result: ONNX Runtime ran out of memory") as caught:
        mo.convert_model(DENSE, output_dir=tmp_path / "m.onnx")
    assert (caught.value.exit_status, list(tmp_path.iterdir())) == (1, [])


def test_an_extension_is_not_blamed_for_a_lack_of_memory():
    @mo.graph_transform()
    def hungry(graph, context):
        np.empty(2**58, np.uint8)

    with pytest.raises(mo.MoError, match=r"^there is not enough memory\n  Free some memory"):
        mo.convert_model(DENSE, extensions=hungry)


@pytest.mark.parametrize("flags", [{}, {"quantize": "int8"}], ids=str)
def test_a_full_temporary_folder_is_called_that(monkeypatch, flags):
    def fill_disk(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("mo.measure.weightless.WeightlessProto.of_graph", fill_disk)
    with pytest.raises(mo.MoError, match=r"^cannot write a temporary copy of the model: .*\n.*TMPDIR") as caught:
        mo.convert_model(DENSE, **flags)
    assert caught.value.exit_status == 1


@pytest.mark.parametrize(("release", "status"), [("1.20.1", "not verified"), ("1.21.0", "verified")])
def test_a_runtime_before_1_21_is_named_with_the_remedy(monkeypatch, tmp_path, release, status):
    (init := tmp_path / "__init__.py").write_text(f'"""The package."""\n__version__ = "{release}"\n')
    spec, find = importlib.machinery.ModuleSpec("onnxruntime", None, origin=str(init)), importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: spec if name == "onnxruntime" else find(name))
    found = mo.convert_model(DENSE).verification
    assert found.status == status
    assert ("1.21 or later, and 1.20 is installed: pip install --upgrade" in found.detail) == (status != "verified")
