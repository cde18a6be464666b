"""The command as a process, when it is told to stop and when native code crashes or hangs."""

import contextlib
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.processes import ENDLESS, command_line, environment, linux_only

pytestmark = linux_only

# An extension that does something to the command at the moment when it logs a stage.
EXTENSION = """
import ctypes, hashlib, logging, tempfile, time
import numpy as np
import mo, mo.back.tensorrt.target, mo.measure.runtime, mo.testing

@mo.graph_transform()
def nothing(graph, context):
    pass

def endless_model():
    model = mo.measure.runtime.Runtime(mo.testing.parse({endless!r}).SerializeToString())
    return lambda: model.run({{"x": np.ones(2, "f"), "go": np.array(True)}})

def at_stage(record):
    if record.getMessage().startswith({stage!r}):
        work = {work}
        with {scratch}:
            print("ready", flush=True)
            work()
    return True

logging.getLogger("mo").addFilter(at_stage)
{setup}
"""
ONNX = "-o new/out.onnx --report r.json --no_verify", "writing", "tempfile.TemporaryDirectory()"
ENGINE = "-o new/out.engine --input x[2,3] --no_verify", "building the engine: ", "memoryview(b'')"
NATIVE = "lambda: hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)"
BUSY = {
    "Python": (ONNX, "lambda: time.sleep(60)"),
    "a native call": (ONNX, NATIVE),
    "ONNX Runtime": (ONNX, "endless_model()"),
    "the builder": (ENGINE, NATIVE),
}


@pytest.fixture
def start(mo_command):
    """Starts the command, and returns it once it is at its work."""
    with contextlib.ExitStack() as stack:

        def start(target, work, setup="", ignored=None):
            flags, stage, scratch = target
            Path("tmp").mkdir()
            Path("e.py").write_text(
                EXTENSION.format(endless=ENDLESS, stage=stage, work=work, scratch=scratch, setup=setup)
            )

            def set_signals():  # since whatever started the tests may have ignored some
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    signal.signal(number, signal.SIG_IGN if number == ignored else signal.SIG_DFL)

            process = subprocess.Popen(
                command_line(f"m.onnx --extensions e.py {flags}"),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                env=environment(TMPDIR=str(Path("tmp").absolute()), PYTHONDONTWRITEBYTECODE="1"),
                preexec_fn=set_signals,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stdout.readline() == "ready\n", process.stderr.read()
            return process

        yield start


def parent_of(pid):
    """None once it has ended."""
    with contextlib.suppress(OSError):
        state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return None if state == "Z" else int(parent)


def children_of(process):
    return [path.name for path in Path("/proc").glob("[0-9]*") if parent_of(path.name) == process.pid]


def have_ended(pids):
    deadline = time.monotonic() + 5
    while (living := [pid for pid in pids if parent_of(pid) is not None]) and time.monotonic() < deadline:
        time.sleep(0.02)
    return not living


def left_behind():
    return {str(path) for path in Path().rglob("*")} - {"m.onnx", "e.py", "tmp"}


@pytest.mark.parametrize(
    ("busy", "name"),
    [
        ("Python", "SIGHUP"),
        ("a native call", "SIGINT"),
        ("a native call", "SIGTERM"),
        ("ONNX Runtime", "SIGINT"),
        ("the builder", "SIGTERM"),
    ],
)
def test_a_signal_ends_the_command_at_once_and_nothing_is_left(start, busy, name):
    number = signal.Signals[name]  # by name, since Windows has no SIGHUP
    process = start(*BUSY[busy])
    children = children_of(process)
    assert len(children) == (busy in ("ONNX Runtime", "the builder"))
    time.sleep(0.1)
    process.send_signal(number)
    assert process.wait(2) == 128 + number
    assert have_ended(children)
    assert (process.stderr.read(), left_behind()) == ("interrupted\n", set())


@pytest.mark.parametrize("busy", ["ONNX Runtime", "the builder"])
def test_no_child_outlives_a_command_that_is_killed(start, busy):
    process = start(*BUSY[busy])
    children = children_of(process)
    time.sleep(0.1)
    process.kill()
    assert children
    assert have_ended(children)


def test_a_signal_raises_nothing_in_a_module_that_is_loading(start, tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    (folder / "touchy.py").write_text(
        "import os, signal\ntry:\n    signal.raise_signal(signal.SIGTERM)\nfinally:\n    os._exit(99)\n"
    )
    process = start(ONNX, "lambda: __import__('touchy')", f"import sys; sys.path.append({str(folder)!r})")
    assert (process.wait(30), process.stderr.read(), left_behind()) == (143, "interrupted\n", set())


def test_under_nohup_a_hangup_is_ignored(start):
    process = start(ONNX, "lambda: time.sleep(0.3)", ignored=signal.SIGHUP)
    process.send_signal(signal.SIGHUP)
    assert process.wait(60) == 0
    assert left_behind() == {"new", "new/out.onnx", "r.json"}


@pytest.mark.parametrize(
    ("work", "setup", "ending"),
    [
        ("lambda: ctypes.string_at(0)", "", "crashed with SIGSEGV"),
        (NATIVE, "mo.back.tensorrt.target._BUILDER_SILENCE = 3", "was stopped after 3 s"),
    ],
    ids=["crash", "hang"],
)
def test_a_builder_that_crashes_or_hangs_is_a_message(start, work, setup, ending):
    process = start(ENGINE, work, setup)
    assert process.wait(30) == 1
    assert re.match(rf"error: TensorRT\S* [\d.]+ {ending} while building the engine\n", process.stderr.read())
    assert not left_behind()


def test_what_the_child_makes_and_says_is_what_one_process_would(mo_command):
    for line in ("m.onnx -o out.engine --input x[1..4,3] --optimization_level 0 --silent", "m.onnx -o out.engine"):
        done = subprocess.run(command_line(line), capture_output=True, text=True, env=environment())
        assert (done.returncode, done.stdout, done.stderr) == mo_command(line)
    assert done.returncode == 2
    assert left_behind() == {"out.engine"}
