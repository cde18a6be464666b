from collections import namedtuple

import onnx
import pytest

from mo.cli.main import main
from tests.support import parse

Ran = namedtuple("Ran", "status out err")


@pytest.fixture
def mo_command(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that holds m.onnx."""
    monkeypatch.chdir(tmp_path)
    onnx.save(parse("g (float[N,3] x) => (float[N,3] y) { a = Identity(x) b = Identity(a) y = Sin(b) }"), "m.onnx")
    return lambda line: Ran(main(line.split()), *capsys.readouterr())
