"""docs/contrib-ops.md lists every op that has a standard form, and its commands run."""

import re
import shlex
from pathlib import Path

import onnx
import pytest

from mo.cli.main import main
from mo.testing import parse
from mo.transform.extensions import load_extensions
from tests.extensions.contrib.test_flags import BLOCK, WEIGHTS

PAGE = (Path(__file__).parents[3] / "docs" / "contrib-ops.md").read_text()


def test_the_table_lists_the_ops_that_have_forms():
    table = PAGE.partition("| Op | Becomes")[2].partition("\n\n")[0]
    listed = {name for row in table.splitlines()[2:] for name in row.split("|")[1].strip().split(", ")}
    records = load_extensions().definitions.values()
    assert listed == {each.type.rpartition("::")[2] for each in records if each.in_onnx_runtime and each.decompose}


@pytest.mark.parametrize("command", re.findall(r"^mo (.*?) +#", PAGE, re.MULTILINE))
def test_commands(command, tmp_path, monkeypatch, capsys):
    if ".engine" in command:
        pytest.importorskip("tensorrt_rtx")
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(BLOCK.replace("batch,tokens", "batch_size,sequence_length"), weights=WEIGHTS), "model.onnx")
    assert main(shlex.split(command)) == 0
    assert "\nverified" in "".join(capsys.readouterr())
