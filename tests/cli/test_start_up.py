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


def test_a_plain_compile_loads_nothing_that_only_flags_need(command):
    done = command(python_flags=("-X", "importtime"))
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "mo.middle.layout.cut" in loaded
    assert not loaded & {
        "networkx",
        "onnxruntime",
        "tensorrt_rtx",
        "xml",
        "mo.back.tensorrt.network",
        "mo.front.interface.batch.tracking",
        "mo.precision.computing",
        "mo.quantize.plan",
        "mo.precision.overflow_search",
        "mo.transform.config.entries",
        "mo.measure.inputs",
    }


@pytest.mark.parametrize("is_installed", [False, True])
def test_a_file_that_an_extension_leaves_open_is_flushed(command, tmp_path, is_installed):
    (tmp_path / "logger.py").write_text(
        "import mo\n"
        "log = open('log.txt', 'w')\n"
        "@mo.graph_transform()\n"
        "def write_log(graph, context):\n"
        "    log.write('seen')\n"
    )
    if is_installed:  # Python's -c puts the current folder on the path
        (package := tmp_path / "logger-1.0.dist-info").mkdir()
        (package / "METADATA").write_text("Metadata-Version: 2.1\nName: logger\nVersion: 1.0\n")
        (package / "entry_points.txt").write_text("[mo.extensions]\nlogger = logger\n")
        command()
    else:
        command("--extensions", "logger.py")
    assert (tmp_path / "log.txt").read_text() == "seen"


def test_a_profiler_gets_to_write_its_results(command, tmp_path):
    command(start=("-m", "cProfile", "-o", "profile", "-m", "mo"))
    assert (tmp_path / "profile").stat().st_size
