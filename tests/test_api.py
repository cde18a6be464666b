import os
import time

import numpy as np
import onnx
import pytest

import mo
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


@pytest.mark.parametrize("replace", [os.replace, lambda new, old: old.write_bytes(new.read_bytes())])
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


@pytest.mark.parametrize("by_flag", [True, False])
def test_a_small_result_takes_the_place_of_a_large_one_and_its_data(tmp_path, by_flag):
    target = tmp_path / "m.onnx"
    target.write_text("older")
    (tmp_path / "m.onnx.data").write_text("its weights")
    if by_flag:
        mo.convert_model(parse(MODEL), no_verify=True, output_dir=target)
    else:
        mo.convert_model(parse(MODEL), no_verify=True).save(target)
    assert list(tmp_path.iterdir()) == [target]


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
