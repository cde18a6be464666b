import errno
import io
import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

from mo.cli import terminal
from mo.options import Options
from tests.processes import command_line, environment, linux_only

WRONG = "import mo\n@mo.rule('Sin')\ndef swap(op, build):\n    return build.Cos(op.inputs[0])\n"


def files():
    return sorted(str(path) for path in Path().rglob("*") if "__pycache__" not in str(path))


def test_it_writes_the_result_and_closes_with_a_table(mo_command):
    status, out, err = mo_command("m.onnx")
    assert (status, err, files()) == (0, "", ["m.onnx", "m.opt.onnx"])
    rows = [line.split() for line in out.splitlines()]
    assert ["ops", "3", "1"] in rows
    assert ["Identity", "2", "0"] in rows
    assert ["input", "x", "float[N,3]"] in rows
    assert "\nverified in " in out
    assert "no difference, on" in out


def test_a_check_that_was_skipped_is_never_called_a_pass(mo_command):
    assert mo_command("--no_verify m.onnx").out.endswith("not verified: --no_verify was given\n")


def test_silence_and_log_levels(mo_command):
    assert mo_command("m.onnx --silent") == (0, "", "")
    assert "verifying" in mo_command("m.onnx --log_level info").err
    assert "verifying" in mo_command("m.onnx --progress").err


def test_warnings_are_shown_unless_the_log_level_hides_them(mo_command):
    Path("w.py").write_text(
        "import mo\n@mo.graph_transform()\ndef w(graph, context):\n    context.warn('odd\\x1b[2J')\n"
    )
    assert "warning: odd\\x1b[2J\n" in mo_command("m.onnx --no_verify --extensions w.py").err
    assert not mo_command("m.onnx --no_verify --extensions w.py --log_level ERROR").err


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "no model was given"),
        ("missing.onnx", 1, "cannot read 'missing.onnx'"),
        ("m.onnx --opset new", 2, "--opset new"),
        ("m.onnx --tolerance -1", 2, "not negative"),
        ("m.onnx --report r.txt", 2, ".html or .json"),
        ("m.onnx --explain layot", 2, "Did you mean 'layout'"),
        ("m.onnx --disable fold_constant", 2, "Did you mean 'fold_constants'"),
        ("m.onnx -o m.onnx", 2, "is the input"),
        ("m.onnx -o m.onnx/out.onnx", 1, "cannot write"),
        ("m.onnx --report m.onnx/r.json", 1, "cannot write"),
    ],
)
def test_a_failure_is_one_message_and_leaves_nothing(mo_command, line, status, message):
    ran = mo_command(line)
    assert (ran.status, ran.out, files()) == (status, "", ["m.onnx"])
    assert ran.err.startswith("error: ")
    assert message in ran.err


def test_the_input_is_refused_as_the_output_before_it_is_even_read(mo_command):
    Path("bad.onnx").write_text("not a model")
    assert "is the input" in mo_command("bad.onnx -o bad.onnx").err


@pytest.mark.parametrize(
    ("flags", "flag"),
    [
        ("-o m.onnx/out.onnx", "-o"),
        (f"-o {'n' * 300}.onnx", "-o"),
        ("--report m.onnx/r.json", "--report"),
        ("--compare m.onnx --report m.onnx/r.json", "--report"),
        ("-o m.engine --timing_cache m.onnx/cache", "--timing_cache"),
        ("-o m.onnx/out.onnx --dry_run --dump_after fold_constants", "-o"),
    ],
    ids=["output", "long name", "report", "comparison", "timing cache", "dump"],
)
def test_an_unwritable_file_is_refused_before_the_model_is_read(mo_command, flags, flag):
    Path("bad.onnx").write_text("not a model")
    status, _, err = mo_command(f"bad.onnx {flags}")
    assert (status, files()) == (1, ["bad.onnx", "m.onnx"])
    assert err.startswith("error: cannot write")
    assert f"another place with {flag}." in err


def test_a_wrong_result_is_exit_3_and_the_older_file_survives(mo_command):
    Path("wrong.py").write_text(WRONG)
    Path("m.opt.onnx").write_text("older")
    ran = mo_command("m.onnx --extensions wrong.py --report r.html")
    assert (ran.status, Path("m.opt.onnx").read_text(), files()) == (3, "older", ["m.onnx", "m.opt.onnx", "wrong.py"])
    assert "--disable swap avoids it" in ran.err


def test_an_unexpected_exception_is_short_unless_debugging(mo_command, monkeypatch):
    monkeypatch.setattr("mo.driver.compilation.compile_model", lambda *_: 1 / 0)
    status, _, err = mo_command("m.onnx")
    assert (status, err.splitlines()[0]) == (1, "internal error: ZeroDivisionError: division by zero")
    assert "Traceback" not in err
    assert "Traceback" in mo_command("m.onnx --log_level DEBUG").err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing(mo_command, monkeypatch, number):
    monkeypatch.setattr("mo.driver.stages.verify_result", lambda *_: signal.raise_signal(number))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert mo_command("m.onnx") == (128 + number, "", "interrupted\n")
    finally:
        signal.signal(signal.SIGINT, handler)
    assert files() == ["m.onnx"]


FORGED = "x\x1b[2J\r\u2028\nverified in 0.1 s"


def rename_input(name):
    model = onnx.load("m.onnx")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    onnx.save(model, "m.onnx")


@pytest.mark.parametrize(
    "flags",
    ["--no_verify", "--input_shape [2]", "--static_shape", "--static_shape --log_level DEBUG", "--extensions w.py"],
)
def test_a_name_starts_no_line_and_sends_no_command_to_the_terminal(mo_command, flags):
    rename_input(FORGED)
    Path("w.py").write_text(
        "import mo\n@mo.graph_transform()\ndef w(graph, context):\n    raise ValueError(graph.inputs[0].name)\n"
    )
    _, out, err = mo_command(f"m.onnx {flags}")
    assert "\\nverified in 0.1 s" in out + err
    assert all(line.isprintable() and not line.startswith("verified") for line in (out + err).split("\n"))


def fill_disk(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.parametrize(
    ("function", "blamed", "remedy"),
    [
        ("mo.driver.api.write_report", f"cannot write '{Path('logs/r.json')}'", "another place with --report."),
        ("mo.driver.stages.verify_result", "cannot verify the result", "TMPDIR"),
    ],
)
def test_a_full_disk_is_blamed_on_what_was_being_written(mo_command, monkeypatch, function, blamed, remedy):
    monkeypatch.setattr(function, fill_disk)
    status, _, err = mo_command("m.onnx --report logs/r.json")
    assert (status, files()) == (1, ["m.onnx"])
    assert err.startswith(f"error: {blamed}: ")
    assert remedy in err


@linux_only
@pytest.mark.parametrize(
    ("line", "remark"),
    [("m.onnx --no_verify", "  The result was written, and only the summary is lost.\n"), ("--help", "")],
)
def test_a_full_standard_output_is_called_that(mo_command, line, remark):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command_line(line), stdout=full, stderr=subprocess.PIPE, text=True, env=environment())
    error = f"error: cannot write to standard output: {os.strerror(errno.ENOSPC)}\n"
    assert (done.returncode, done.stderr, Path("m.opt.onnx").exists()) == (1, error + remark, bool(remark))


@linux_only
def test_a_reader_that_has_left_and_a_full_standard_error_stop_nothing(mo_command):
    reader, writer = os.pipe()
    os.close(reader)
    with Path("/dev/full").open("w") as full, os.fdopen(writer, "w") as pipe:
        done = subprocess.run(
            command_line("m.onnx --no_verify --progress"), stdout=pipe, stderr=full, env=environment()
        )
    assert (done.returncode, files()) == (0, ["m.onnx", "m.opt.onnx"])


def test_explanations(mo_command):
    out = mo_command("m.onnx --no_verify --silent --explain layout --explain remove_identity").out
    assert out.startswith("layout:\n  no Transpose is left\n")
    assert "remove_identity:" in out


def test_the_list_of_transforms_has_extensions_and_marks_what_is_off(mo_command):
    Path("wrong.py").write_text(WRONG)
    status, out, _ = mo_command("--list_transforms --extensions wrong.py --disable fold_constants")
    lines = {line.split()[0]: line for line in out.splitlines()}
    assert (status, len(lines)) == (0, len(out.splitlines()))
    assert list(lines).index("infer_shapes") < list(lines).index("swap") < list(lines).index("lower_to_opset")
    assert "(off)" in lines["fold_constants"]


def test_progress_on_a_terminal_is_one_line_that_is_wiped(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(terminal, "_PROGRESS_INTERVAL", 0.01)
    with terminal.showing_messages(Options()):
        logging.getLogger("mo").info("working")
        deadline = time.monotonic() + 10
        while "working" not in screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.01)
    assert "s] working" in screen.getvalue()
    assert "\n" not in screen.getvalue()
    assert screen.getvalue().endswith(" \r")


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--version"], {"onnx", "networkx"}),
        (["m.onnx", "--no_verify"], {"mo.back.tensorrt.target", "networkx", "onnxruntime", "tensorrt", "tensorrt_rtx"}),
    ],
)
def test_a_run_imports_only_what_it_needs(mo_command, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "mo", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "mo.cli.main" in imported
    assert not unwanted & imported
