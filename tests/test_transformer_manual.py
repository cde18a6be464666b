"""The commands of docs/transformers.md run, and print what it shows."""

import re
import shlex
from pathlib import Path

import onnx
import pytest

from mo.cli.main import main
from tests.decoders import decoder, merged_decoder

PAGE = (Path(__file__).parents[1] / "docs" / "transformers.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(decoder(), "decoder.onnx")
    onnx.save(merged_decoder(), "merged.onnx")


@pytest.mark.parametrize("command", "".join(blocks("sh")).replace("\\\n", "").splitlines())
def test_commands(command, capsys):
    if ".engine" in command:
        pytest.importorskip("tensorrt_rtx")
    assert main(shlex.split(command)[1:]) == 0
    said = capsys.readouterr().out
    assert "agrees with the source" + " in each of 2 profiles" * ("--profile" in command) in said
    if "--opset 23" in command:
        kinds = [node.op_type for node in onnx.load("decoder.opt.onnx").graph.node]
        assert (kinds.count("Attention"), kinds.count("Softmax")) == (2, 0)


@pytest.mark.parametrize("block", [block for block in blocks("console") if "error:" in block])
def test_errors(block, capsys):
    pytest.importorskip("tensorrt_rtx")
    command, _, shown = block.partition("\n")
    assert main(shlex.split(command)[2:])
    assert re.match(".*".join(map(re.escape, shown.split("..."))), capsys.readouterr().err, re.DOTALL)


def test_python():
    pytest.importorskip("tensorrt_rtx")
    (example,) = blocks("python")
    exec(example, names := {})
    assert names["result"].verification.status == "verified"
    assert Path("decoder.engine").stat().st_size
