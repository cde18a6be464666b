import pytest

from mo.back.staging import staged
from mo.errors import MoError, UsageError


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
    (tmp_path / "m.onnx").mkdir()
    (tmp_path / "m.onnx.data").write_text("old data")
    with pytest.raises(MoError, match="cannot write"):
        write_both(tmp_path / "m.onnx")
    assert contents(tmp_path) == {"m.onnx": False, "m.onnx.data": "old data"}


@pytest.mark.parametrize("name", ["m.onnx", "m.onnx.data"])
def test_a_source_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("source")
    (tmp_path / "alias").symlink_to(name)
    with pytest.raises(UsageError, match="is the input"):
        write_both(tmp_path / "m.onnx", [tmp_path / "alias"])
    assert contents(tmp_path) == {name: "source", "alias": "source"}


def write_small(target, sources=()):
    with staged(target, sources, companions=[target.with_name(f"{target.name}.data")]) as path:
        path.write_text("small")


def test_older_data_goes_with_the_model_that_it_belonged_to(tmp_path):
    write_both(tmp_path / "m.onnx")
    write_small(tmp_path / "m.onnx")
    assert contents(tmp_path) == {"m.onnx": "small"}


def test_data_stays_if_the_source_reads_it(tmp_path):
    write_both(tmp_path / "m.onnx")
    write_small(tmp_path / "m.onnx", [tmp_path / "m.onnx.data"])
    assert contents(tmp_path) == {"m.onnx": "small", "m.onnx.data": "new data"}


def test_data_stays_if_its_model_was_renamed(tmp_path):
    write_both(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").rename(tmp_path / "kept.onnx")
    write_small(tmp_path / "m.onnx")
    assert contents(tmp_path) == {"kept.onnx": "new", "m.onnx": "small", "m.onnx.data": "new data"}
