"""Read the code blocks of the manual's pages, and run them as a reader would."""

import contextlib
import importlib.util
import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from mo.cli.main import main
from tests.processes import ROOT, environment

HAS_TENSORRT = importlib.util.find_spec("tensorrt_rtx") is not None
_DECIMAL = r"\d+(?:\.\d+)?e[-+]\d+|\d+\.\d+"


class Page:
    def __init__(self, name):
        self.text = (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")
        self._blocks = re.findall(r"^```(\w*)\n(.*?)^```", self.text.replace("\\\n", ""), re.DOTALL | re.MULTILINE)

    def blocks(self, language):
        return [text for kind, text in self._blocks if kind == language]

    def commands(self):
        """Those of the `sh` blocks, whose output is not shown."""
        return "".join(self.blocks("sh")).splitlines()

    def sessions(self):
        """Each command of the `console` blocks, with the output that is shown."""
        return [session for block in self.blocks("console") for session in _sessions(block)]

    def follow(self):
        """Save the blocks that start with a file's name, and run the others in order. Gives what the Python printed."""
        printed = io.StringIO()
        for language, text in self._blocks:
            if file := re.match(r"# (\S+\.\w+)\n", text):
                Path(file[1]).parent.mkdir(exist_ok=True)
                Path(file[1]).write_text(text, encoding="utf-8")
            elif language == "python":
                with contextlib.redirect_stdout(printed):
                    exec(text, {})
            elif language == "sh":
                for command in text.splitlines():
                    run_command(command)
            elif language == "console":
                for command, shown in _sessions(text):
                    if HAS_TENSORRT or ".engine" not in command:
                        run_as_shown(command, shown)
        return printed.getvalue()


def _sessions(block):
    return [session.partition("\n")[::2] for session in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]


def run_command(command, should_fail=False):
    """What it prints on both streams."""
    if ".engine" in command:
        pytest.importorskip("tensorrt_rtx")
    program, *words = shlex.split(command, comments=True)
    if program == "mo":
        stream = io.StringIO()
        with contextlib.redirect_stdout(stream), contextlib.redirect_stderr(stream):
            status = main(words)
        printed = stream.getvalue()
    else:
        start = {"python": [sys.executable], "pytest": [sys.executable, "-m", "pytest"]}[program]
        words = [ROOT / word if word.startswith("examples/") else word for word in words]
        ended = subprocess.run([*start, *words], capture_output=True, text=True, env=environment(), check=False)
        status, printed = ended.returncode, ended.stdout + ended.stderr
    assert bool(status) == should_fail, f"{command}\n{printed}"
    return printed


def run_as_shown(command, shown):
    printed = run_command(command, should_fail=shown.startswith("error:"))
    assert shows(shown, printed), f"{command}\n{printed}"


def shows(shown, printed):
    """Whether the output starts so. `...` is any text, and a decimal is any number: times and errors vary."""
    parts = re.split(rf"(\.\.\.)|({_DECIMAL})", shown.rstrip())
    pattern = ""
    for part in filter(None, parts):
        if part == "...":
            pattern += ".*?"
        elif re.fullmatch(_DECIMAL, part):
            pattern += r"[\d.e+-]+"
        else:
            pattern += " +".join(map(re.escape, re.split(" +", part)))
    return re.match(pattern, printed, re.DOTALL) is not None
