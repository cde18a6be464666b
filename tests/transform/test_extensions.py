import re

import pytest

import mo
from tests.support import compiled

MODEL = "g (float[2,3] x) => (y) { y = Relu(x) }"
TO_MAX = """
import mo

@mo.rule("Relu")
def relu_to_max(op, build):
    return build.Max(op.inputs[0], 0)
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_a_file_is_loaded_for_one_compile_only(tmp_path):
    file = write(tmp_path / "mine.py", TO_MAX)
    assert compiled(MODEL, extensions=str(file)).op_types == ["Max"]
    assert compiled(MODEL).op_types == ["Relu"]
    assert list(tmp_path.iterdir()) == [file]


def test_an_edited_file_is_read_again(tmp_path):
    file = write(tmp_path / "mine.py", TO_MAX)
    compiled(MODEL, extensions=file)
    assert compiled(MODEL, extensions=write(file, TO_MAX.replace("Max", "Min"))).op_types == ["Min"]


def test_a_rule_may_be_given_as_an_object():
    @mo.rule("Relu")
    def relu_to_abs(op, build):
        return build.Abs(op.inputs[0])

    assert compiled(MODEL, extensions=[relu_to_abs]).op_types == ["Abs"]


def test_the_folder_sets_the_default_phase(tmp_path):
    note = "import mo\n@mo.graph_transform({})\ndef {}(graph, context):\n    context.warn({!r})\n"
    write(tmp_path / "back" / "a.py", note.format("", "a", "back"))
    write(tmp_path / "back" / "b.py", note.format("phase='middle'", "b", "chosen"))
    write(tmp_path / "front" / "onnx" / "c.py", note.format("", "c", "front"))
    write(tmp_path / "front" / "test_c.py", "raise SystemExit")
    assert compiled(MODEL, extensions=tmp_path).context.warnings == ["front", "chosen", "back"]


def test_folders_of_one_name_do_not_collide_and_their_files_import_each_other(tmp_path):
    write(tmp_path / "a" / "extensions" / "helpers.py", "FLOOR = 0")
    write(tmp_path / "a" / "extensions" / "middle" / "rules.py", "from ..helpers import FLOOR" + TO_MAX)
    other = TO_MAX.replace('"Relu"', '"Max"').replace("relu_to_max", "to_min").replace("build.Max", "build.Min")
    write(tmp_path / "b" / "extensions" / "middle" / "rules.py", other)
    assert compiled(MODEL, extensions=f"{tmp_path}/a/extensions,{tmp_path}/b/extensions").op_types == ["Min"]


def test_an_exception_names_its_file_line_and_node(tmp_path):
    file = write(tmp_path / "mine.py", TO_MAX.replace("build.Max", "build.Maxx"))
    with pytest.raises(
        mo.MoError, match=rf"(?s)'relu_to_max' failed at Relu '.*Did you mean 'Max'.*{re.escape(str(file))}:6"
    ):
        compiled(MODEL, extensions=file)


@pytest.mark.parametrize("text", ["\ndef broken(:", "\nimport no_such_package"])
def test_a_file_that_cannot_be_imported_names_its_line(tmp_path, text):
    with pytest.raises(mo.MoError, match=r"(?s)cannot be loaded.*mine\.py:2"):
        compiled(MODEL, extensions=write(tmp_path / "mine.py", text))


@pytest.mark.parametrize(("name", "message"), [("mien.py", "Did you mean 'mine.py'"), ("mine.py", "holds no rule")])
def test_a_path_without_extensions_is_refused(tmp_path, name, message):
    write(tmp_path / "mine.py", "")
    with pytest.raises(mo.UsageError, match=message):
        compiled(MODEL, extensions=tmp_path / name)


def test_a_plain_function_is_refused():
    with pytest.raises(mo.UsageError, match="Decorate"):
        compiled(MODEL, extensions=[write])


def test_a_rule_that_returns_no_tensor_is_named(tmp_path):
    file = write(tmp_path / "mine.py", TO_MAX.replace("build.Max(op.inputs[0], 0)", "op"))
    with pytest.raises(mo.MoError, match=r"(?s)'relu_to_max' failed at Relu.*returns a tensor.*mine\.py:4"):
        compiled(MODEL, extensions=file)


def test_a_misspelt_op_type_is_explained(tmp_path):
    file = write(tmp_path / "mine.py", TO_MAX.replace('"Relu"', '"ReLU"'))
    result = compiled(MODEL, extensions=file, explain="relu_to_max")
    assert result.context.explanations["relu_to_max"][-1] == "Did you mean 'Relu'?"
