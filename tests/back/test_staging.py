import stat
import sys
from pathlib import Path

import pytest

from mo.back.staging import staged
from mo.errors import MoError, UsageError
from tests.processes import needs_symbolic_links


def contents(folder):
    return {path.name: path.is_file() and path.read_text() for path in folder.iterdir()}


def write_both(target, sources=()):
    with staged(target, sources) as path:
        path.write_text("new")
        path.with_name(f"{path.name}.data").write_text("new data")


def test_files_appear_together_in_a_new_folder(tmp_path):
    write_both(tmp_path / "a/b/m.onnx")
    assert contents(tmp_path / "a/b") == {"m.onnx": "new", "m.onnx.data": "new data"}


@pytest.mark.parametrize("failure", [MoError, KeyboardInterrupt])
def test_failure_leaves_the_older_file(tmp_path, failure):
    (tmp_path / "m.onnx").write_text("old")
    with pytest.raises(failure), staged(tmp_path / "m.onnx") as path:
        path.write_text("half")
        raise failure("stopped")
    assert contents(tmp_path) == {"m.onnx": "old"}


def test_older_data_comes_back_if_the_model_cannot_move(tmp_path):
    (tmp_path / "m.onnx.data").write_text("old data")
    with pytest.raises(MoError, match="cannot write"), staged(tmp_path / "m.onnx") as path:
        path.write_text("new")
        path.with_name("m.onnx.data").write_text("new data")
        (tmp_path / "m.onnx").mkdir()
    assert contents(tmp_path) == {"m.onnx": False, "m.onnx.data": "old data"}


@pytest.mark.parametrize("name", ["m.onnx", "m.onnx.data"])
@pytest.mark.parametrize("link", [Path.hardlink_to, pytest.param(Path.symlink_to, marks=needs_symbolic_links)])
def test_a_source_is_never_overwritten(tmp_path, name, link):
    (tmp_path / name).write_text("source")
    link(tmp_path / "alias", tmp_path / name)
    with pytest.raises(UsageError, match="is the input"):
        write_both(tmp_path / "m.onnx", [tmp_path / "alias"])
    assert contents(tmp_path) == {name: "source", "alias": "source"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
@pytest.mark.parametrize(("older_data", "data_mode"), [(True, 0o640), (False, 0o600)])
def test_permissions_are_kept_and_new_data_takes_those_of_its_model(tmp_path, older_data, data_mode):
    model, data = tmp_path / "m.onnx", tmp_path / "m.onnx.data"
    model.touch(0o600)
    if older_data:
        data.touch()
        data.chmod(0o640)
    write_both(model)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (model, data)] == [0o600, data_mode]


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_text("old")
    monkeypatch.setattr("os.access", lambda *_: False)  # permissions do not bind an administrator
    with pytest.raises(MoError, match="read-only"):
        write_both(tmp_path / "m.onnx")
    assert contents(tmp_path) == {"m.onnx": "old"}
