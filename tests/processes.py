"""For tests of mo as a process, and of its children."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ENDLESS = """g (float[2] x, bool go) => (float[2] y) {
    y = Loop("", go, x) <body = b (int64 i, bool c, float[2] s) => (bool c, float[2] s) {}>
}"""

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it relies on /proc and on fork")
needs_symbolic_links = pytest.mark.skipif(sys.platform == "win32", reason="on Windows, symbolic links need a privilege")


def command_line(line):
    return [sys.executable, "-m", "mo", *line.split()]


def environment(**variables):
    """In which a process finds this copy of mo."""
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)} | variables
