"""The weights file beside an output is never deleted, and is replaced only with the output that refers to it."""

import functools
from pathlib import Path

import numpy as np
import onnx
import pytest

import mo
from mo.export.writer import write_onnx
from tests.support import parse


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model(value=1):
    return parse("g (float[3000] x) => (y) { y = Mul(x, w) }", weights={"w": np.arange(3000, dtype="f") + value})


def by_flag(source, name):
    mo.convert_model(source, no_verify=True, output_dir=name)


def by_save(source, name):
    mo.convert_model(source, no_verify=True, backend="ir" if name.endswith(".xml") else "onnx").save(name)


@pytest.fixture(params=[by_flag, by_save])
def write(request):
    return request.param


@pytest.fixture
def large_results(monkeypatch):
    monkeypatch.setattr("mo.back.onnx.target.write_onnx", functools.partial(write_onnx, size_limit=0))


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def save_with_data(name):
    onnx.save(model(), name, save_as_external_data=True, location="out.onnx.data")


@pytest.mark.parametrize("owner", ["out.onnx", "other.onnx"])
def test_data_is_never_deleted_and_stale_data_is_named(write, owner, caplog):
    onnx.save(model(), "out.onnx")
    save_with_data(owner)
    data = files()["out.onnx.data"]
    write(model(2), "out.onnx")
    assert files()["out.onnx.data"] == data
    assert ("'out.onnx.data' holds the weights of the older 'out.onnx'" in caplog.text) == (owner == "out.onnx")


def test_data_that_the_source_reads_is_not_called_stale(write, caplog):
    save_with_data("out.onnx")
    Path("copy.onnx").write_bytes(files()["out.onnx"])
    write("copy.onnx", "out.onnx")
    assert not caplog.text


@pytest.mark.parametrize("older", [None, b"not a model", model().SerializeToString()], ids=["none", "junk", "inline"])
def test_the_data_of_another_model_is_not_replaced(write, large_results, older):
    save_with_data("other.onnx")
    if older:
        Path("out.onnx").write_bytes(older)
    before = files()
    with pytest.raises(mo.UsageError, match=r"'out\.onnx\.data', but that file exists"):
        write(model(2), "out.onnx")
    assert files() == before


def test_data_is_replaced_with_its_model(write, large_results):
    save_with_data("out.onnx")
    write(model(2), "out.onnx")
    assert onnx.numpy_helper.to_array(onnx.load("out.onnx").graph.initializer[0])[0] == 2


@pytest.mark.parametrize("older", [None, "<net/>", "<mo_snapshot/>", "snapshot"])
def test_a_bin_file_that_is_not_the_snapshots_is_not_replaced(write, older):
    if older == "snapshot":
        write(model(), "out.xml")
    elif older:
        Path("out.xml").write_text(older)
    Path("out.bin").write_text("weights")
    before = files()
    with pytest.raises(mo.UsageError, match=r"'out\.bin', but that file exists"):
        write(model(2), "out.xml")
    assert files() == before


def test_a_snapshot_replaces_an_older_one(write):
    write(model(), "out.xml")
    write(model(2), "out.xml")
    weights = mo.convert_model("out.xml", no_verify=True).to_proto().graph.initializer[0]
    assert onnx.numpy_helper.to_array(weights)[0] == 2


def test_a_dump_replaces_an_older_dump_and_no_other_bin_file():
    def dump():
        mo.convert_model(model(), no_verify=True, output_dir="out.onnx", dump_after="infer_shapes")

    dump()
    dump()
    Path("out.after.infer_shapes.bin").write_text("weights")
    with pytest.raises(mo.UsageError, match="that file exists"):
        dump()
    assert files()["out.after.infer_shapes.bin"] == b"weights"
