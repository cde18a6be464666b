"""docs/contrib-ops.md lists every op that has a standard form, and its commands run."""

import onnx
import pytest

from mo.testing import parse
from mo.transform.extensions import load_extensions
from tests.extensions.contrib.test_flags import BLOCK, WEIGHTS
from tests.manual.pages import Page, run_command

PAGE = Page("contrib-ops")


def test_the_table_lists_the_ops_that_have_forms():
    table = PAGE.text.partition("| Op | Becomes")[2].partition("\n\n")[0]
    listed = {name for row in table.splitlines()[2:] for name in row.split("|")[1].strip().split(", ")}
    records = load_extensions().definitions.values()
    assert listed == {each.type.rpartition("::")[2] for each in records if each.in_onnx_runtime and each.decompose}


@pytest.mark.parametrize("command", PAGE.commands())
def test_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(BLOCK.replace("batch,tokens", "batch_size,sequence_length"), weights=WEIGHTS), "model.onnx")
    assert "\nverified" in run_command(command)
