import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import pytest

import mo
from mo.measure.runtime.child import the_child
from mo.options import Options
from tests.support import parse

MODEL = "g (float[2,3] x) => (float[2,3] y) { a = Identity(x) y = Sin(a) }"


def test_nothing_is_written_until_it_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = parse(MODEL)
    result = mo.convert_model(source)
    assert not list(tmp_path.iterdir())
    assert source == parse(MODEL)
    assert result.verification.status == "verified"
    assert result.report["after"]["ops"] == {"Sin": 1}
    result.save("new/m.onnx")
    assert onnx.load("new/m.onnx") == result.to_proto()


def test_saving_over_the_source_is_refused(tmp_path):
    onnx.save(parse(MODEL), tmp_path / "m.onnx")
    with pytest.raises(mo.UsageError, match="is the input"):
        mo.convert_model(tmp_path / "m.onnx", no_verify=True).save(tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx") == parse(MODEL)


def write_in_place(new, old):
    if sys.platform == "win32":
        pytest.skip("on Windows, a file's status has no time of change")
    old.write_bytes(new.read_bytes())


@pytest.mark.parametrize("replace", [os.replace, write_in_place])
def test_saving_is_refused_once_the_source_is_replaced_by_a_file_of_its_size_and_time(tmp_path, replace):
    old, new = tmp_path / "old.onnx", tmp_path / "new.onnx"
    for path, value in ((old, 2), (new, 3)):
        weights = {"w": np.full((300, 300), value, np.float32)}
        onnx.save(parse("g (float[1,300] x) => (y) { y = MatMul(x, w) }", weights=weights), path)
    result, status = mo.convert_model(old, no_verify=True), old.stat()
    time.sleep(0.02)  # the clock of a file system is coarse
    replace(new, old)
    os.utime(old, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(mo.MoError, match="has changed since it was read"):
        result.save(tmp_path / "out.onnx")
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("flags", [{}, {"precision": "fp16"}, {"batch": 2}, {"quantize": "int8"}], ids=str)
@pytest.mark.parametrize("writes", [False, True])
def test_no_folder_goes_while_the_runtime_has_its_files_loaded(tmp_path, monkeypatch, flags, writes):
    """Windows refuses to delete or move a file that is mapped."""
    held, remove = [], shutil.rmtree

    def watch(folder, *arguments, **keywords):
        with the_child() as child:
            held.extend(place for place in child.loaded.values() if place == Path(folder).resolve())
        remove(folder, *arguments, **keywords)

    monkeypatch.setattr(shutil, "rmtree", watch)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    source = parse("g (float[1,64] x) => (y) { a = MatMul(x, w) y = Relu(a) }", weights={"w": (64, 64)})
    result = mo.convert_model(source, output_dir=tmp_path / "m.onnx" if writes else None, **flags)
    assert result.verification.status != "not verified"
    assert held == []
    assert [path.name for path in tmp_path.iterdir()] == (["m.onnx"] if writes else [])


def test_the_callers_files_are_let_go_although_an_error_is_kept(tmp_path):
    paths = [tmp_path / "a.onnx", tmp_path / "b.onnx"]
    for value, path in enumerate(paths):
        weights = {"w": np.full((64, 64), value, np.float32)}
        onnx.save(parse("g (float[1,64] x) => (y) { y = MatMul(x, w) }", weights=weights), path)
    with pytest.raises(mo.MismatchError) as caught:
        mo.compare(*paths)
    with the_child() as child:
        assert tmp_path.resolve() not in child.loaded.values(), caught.value


@pytest.mark.parametrize("ending", [".engine", ".plan", ".trt", ".TRT"])
def test_these_endings_mean_an_engine(ending):
    assert Options.parse(output_dir=f"m{ending}").backend == "tensorrt"


def test_saving_under_another_back_ends_ending_is_refused(tmp_path):
    with pytest.raises(mo.UsageError, match='backend="tensorrt"'):
        mo.convert_model(parse(MODEL), no_verify=True).save(tmp_path / "m.engine")


def test_wrong_arguments_are_usage_errors():
    with pytest.raises(mo.UsageError, match="Did you mean 'no_verify'"):
        mo.convert_model(parse(MODEL), noverify=True)
    with pytest.raises(mo.UsageError, match="a path or an onnx"):
        mo.convert_model(b"bytes")
    with pytest.raises(mo.UsageError, match="only a result for TensorRT"):
        _ = mo.convert_model(parse(MODEL), no_verify=True).network


def test_every_export_can_be_imported():
    assert all(hasattr(mo, name) for name in mo.__all__)
    assert not hasattr(mo, "missing")
