"""The examples of docs/editing.md run, and print what it shows."""

import re
import shlex
from pathlib import Path

import onnx
import pytest

from mo.cli.main import main
from tests.deploying import photo
from tests.support import parse

PAGE = (Path(__file__).parents[1] / "docs" / "editing.md").read_text()
BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def blocks(language):
    return [text for kind, text in BLOCKS if kind == language]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(photo(), "photo.onnx")
    onnx.save(parse("g (float[n,5] logits) => (probabilities) { probabilities = Softmax(logits) }", 19), "head.onnx")
    Path("phone.txt").write_text(blocks("text")[0])


def test_commands(capsys):
    for command in blocks("sh"):
        assert main(shlex.split(command)[1:]) == 0
    said = capsys.readouterr().out
    assert [
        line for text in blocks("") for line in text.splitlines() if line not in said and " in 0." not in line
    ] == []


def test_python(capsys):
    exec(blocks("python")[0], {})
    assert f"the flags are `{capsys.readouterr().out.splitlines()[-1]}`" in PAGE
