"""docs/flags.md lists every flag, and its examples run."""

import re
import shlex
from pathlib import Path

import onnx
import pytest

from mo.cli.main import main
from mo.options import Options
from tests.deploying import SPEECH, photo
from tests.support import parse

PAGE = (Path(__file__).parents[1] / "docs" / "flags.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(photo(), "photo.onnx")
    onnx.save(parse(SPEECH), "speech.onnx")


def test_every_flag_is_listed():
    assert [name for name in Options.flags() if f"`--{name}`" not in PAGE] == []


@pytest.mark.parametrize("command", "".join(blocks("sh")).replace("\\\n", "").splitlines())
def test_commands(command, models, capsys):
    assert main(shlex.split(command)[1:]) == 0
    said = "".join(capsys.readouterr())
    assert "verified" in said
    assert "not verified" not in said


def test_python(models):
    (example,) = blocks("python")
    exec(example, {})
    assert [info.name for info in onnx.load("photo.planes.onnx").graph.output] == ["scores"]
