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
