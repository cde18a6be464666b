"""Run a command, and say what it cost."""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass
from pathlib import Path

MO = str(Path(sysconfig.get_path("scripts"), "mo"))


@dataclass(frozen=True)
class Usage:
    seconds: float  # of CPU time, in the process and its children
    megabytes: float  # the peak of the largest of them
    failure: str | None  # the error, if it failed


def job(name: str, *arguments: object) -> list[str]:
    """The command that runs a file of this folder."""
    return [sys.executable, str(Path(__file__).with_name(f"{name}.py")), *map(str, arguments)]


def usage_of(command: list[str], folder: Path | None = None) -> Usage:
    """A child's peak memory starts from its parent's, so the calling process must have imported nothing large."""
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors) as process:
            _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        failure = errors.read().strip().rpartition("error: ")[2] if status else None
    return Usage(
        usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), failure
    )
