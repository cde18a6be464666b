"""The command as a process: what it loads, and how it ends."""

import subprocess
import sys

import onnx
import pytest

from mo.testing import parse
from tests.processes import environment

# Which Transposes stay is left to the minimum cut.
MODEL = """g (float[1,8,8,4] x, float[1,8,8,4] z) => (y, w) {
    a = Transpose<perm=[0,3,1,2]>(x)
    b = Transpose<perm=[0,3,1,2]>(z)
    c = Add(a, b)
    d = Relu(c)
    e = Sigmoid(d)
    y = Transpose<perm=[0,2,3,1]>(e)
    w = GlobalMaxPool(e)
}"""


@pytest.fixture
def command(tmp_path):
    onnx.save(parse(MODEL), tmp_path / "in.onnx")

    def run(*flags, python_flags=(), start=("-c", "from mo.cli.main import run; run()")):
        words = [sys.executable, *python_flags, *start, "in.onnx", "--no_verify", *flags]
        return subprocess.run(words, cwd=tmp_path, env=environment(), capture_output=True, text=True, check=True)

    return run


def test_a_plain_compile_loads_none_of_the_optional_packages(command):
    done = command(python_flags=("-X", "importtime"))
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "mo.middle.layout.min_cut" in loaded
    assert not loaded & {"onnxruntime", "tensorrt", "tensorrt_rtx", "PIL"}


def test_a_profiler_gets_to_write_its_results(command, tmp_path):
    command(start=("-m", "cProfile", "-o", "profile", "-m", "mo"))
    assert (tmp_path / "profile").stat().st_size
