import numpy as np
import onnx
import pytest
from onnx import helper

from mo.errors import MoError
from mo.front.onnx.loader import load_onnx
from tests.support import parse

WEIGHT = np.arange(3000, dtype=np.float32)


def weighted():
    return parse("g (float[3000] x) => (y) { y = Add(x, w) }", weights={"w": WEIGHT})


def weight_of(path):
    return load_onnx(path).graph.ops[0].inputs[1].tensor


def external(path, location, offset=0):
    model = weighted()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, offset)
    model.graph.initializer[0].ClearField("raw_data")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("raw", [True, False])
def test_large_weights_stay_on_disk(tmp_path, raw):
    model = weighted()
    model.graph.initializer[0].CopyFrom(helper.make_tensor("w", 1, [3000], WEIGHT.tobytes() if raw else WEIGHT, raw))
    onnx.save(model, tmp_path / "m.onnx")
    tensor = weight_of(tmp_path / "m.onnx")
    assert tensor.span is not None
    np.testing.assert_array_equal(tensor.array, WEIGHT)


def test_external_data_in_a_subfolder_at_an_offset(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w").write_bytes(bytes(12) + WEIGHT.tobytes())
    np.testing.assert_array_equal(weight_of(external(tmp_path / "m.onnx", "data/w", 12)).array, WEIGHT)


def test_download_cache_of_links_to_blobs(tmp_path):
    external(tmp_path / "blobs/aaa", "m.onnx_data")
    (tmp_path / "blobs/bbb").write_bytes(WEIGHT.tobytes())
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "m.onnx").symlink_to("../../blobs/aaa")
    (snapshot / "m.onnx_data").symlink_to("../../blobs/bbb")
    np.testing.assert_array_equal(weight_of(snapshot / "m.onnx").array, WEIGHT)


@pytest.mark.parametrize("location", ["../outside", "{folder}/outside", "link", "linked_folder/outside"])
def test_data_outside_the_models_folder_is_refused(tmp_path, location):
    (tmp_path / "outside").write_bytes(WEIGHT.tobytes())
    path = external(tmp_path / "model/m.onnx", location.format(folder=tmp_path))
    (path.parent / "link").symlink_to(tmp_path / "outside")
    (path.parent / "linked_folder").symlink_to(tmp_path)
    with pytest.raises(MoError, match="the model's folder"):
        load_onnx(path)


def test_missing_or_short_data(tmp_path):
    path = external(tmp_path / "m.onnx", "w")
    with pytest.raises(MoError, match="there is no file"):
        load_onnx(path)
    (tmp_path / "w").write_bytes(bytes(100))
    with pytest.raises(MoError, match="too short"):
        load_onnx(path)
    with pytest.raises(MoError, match="pass the model's path"):
        load_onnx(onnx.load(path, load_external_data=False))


@pytest.mark.parametrize("content", [b"", b"not a model at all", weighted().SerializeToString()[:5000]], ids=len)
def test_file_that_is_no_model(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(MoError, match="not an ONNX model"):
        load_onnx(tmp_path / "m.onnx")


def test_missing_file_and_folder(tmp_path):
    for path, message in ((tmp_path / "m.onnx", "cannot read"), (tmp_path, "is a folder")):
        with pytest.raises(MoError, match=message):
            load_onnx(path)
