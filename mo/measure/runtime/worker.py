"""The program of the child that holds ONNX Runtime. It answers requests until its input ends.

The runtime's own optimizer is off unless it is asked for, so that what runs is what was written.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import platform
import sys
import tempfile
import time
import timeit
from pathlib import Path
from typing import Any

from mo.measure.runtime.bounds import OUT_OF_MEMORY, become_expendable
from mo.measure.runtime.messages import receive, send

_sessions: dict[int, Any] = {}


def _onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def new_session(
    model: str | bytes,
    threads: int,
    weights_folder: str | None = None,
    optimized: bool = False,
    is_timed: bool = False,
    profile_prefix: Path | None = None,
) -> Any:
    ort = _onnxruntime()
    options = ort.SessionOptions()
    if not optimized:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
        # Run the nodes in the file's order. The default order may dequantize all weights before the first layer runs.
        options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.log_severity_level, options.intra_op_num_threads = 4, threads
    if is_timed:
        # Its threads spin within a run, as they do by default, but not while another session has its turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
    else:
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if profile_prefix is not None:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile_prefix)
    if weights_folder is not None:
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", weights_folder)
    return ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=0)


def _load(key: int, model: str | bytes, *settings: Any) -> list[str]:
    _sessions[key] = new_session(model, *settings)
    return [info.name for info in _sessions[key].get_outputs()]


def _run(key: int, outputs: list[str], feed: dict[str, Any]) -> list[Any]:
    results = _sessions[key].run(outputs, feed)
    if any(type(value).__name__ == "SparseTensor" for value in results):
        raise TypeError("NOT_IMPLEMENTED: it gives an output as a sparse tensor")
    return results


def _time(key: int, runs: int, feed: dict[str, Any]) -> list[float]:
    session = _sessions[key]
    # One thread does all its work on the caller's. Windows counts a thread's time in ticks of 16 ms, which is no use.
    counts_cpu_time = session.get_session_options().intra_op_num_threads == 1 and os.name != "nt"
    clock = time.thread_time if counts_cpu_time else time.perf_counter
    return timeit.repeat(lambda: session.run(None, feed), timer=clock, repeat=runs, number=1)


def _profile(_: int, request: tuple[int, tuple[Any, ...]], feed: dict[str, Any]) -> str:
    """Its trace. The profiler has to be on from the start, so the model is loaded once more."""
    runs, loading = request
    with tempfile.TemporaryDirectory(prefix="mo-") as folder:
        session = new_session(*loading, profile_prefix=Path(folder, "profile"))  # type: ignore[misc]
        for _ in range(runs):
            session.run(None, feed)
        return Path(session.end_profiling()).read_text(errors="replace")


def _optimize(model: bytes) -> bytes:
    ort = _onnxruntime()
    with tempfile.TemporaryDirectory(prefix="mo-") as folder:
        path = Path(folder, "optimized.onnx")
        options = ort.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        options.optimized_model_filepath = str(path)
        ort.InferenceSession(model, options, ["CPUExecutionProvider"])
        return path.read_bytes()


def _op_types() -> set[str]:
    kernels = _onnxruntime().capi.onnxruntime_pybind11_state.get_all_opkernel_def()
    return {f"{x.domain}::{x.op_name}" if x.domain else x.op_name for x in kernels}


def _unload(keys: list[int]) -> None:
    for key in keys:
        _sessions.pop(key, None)
    if keys and platform.libc_ver()[0] == "glibc":  # it would keep hundreds of megabytes of a large model
        ctypes.CDLL(None).malloc_trim(0)


def _answer(unloaded: list[int], action: str, arguments: tuple[Any, ...]) -> tuple[Any, str | None]:
    """The result, or the text of the error."""
    _unload(unloaded)
    actions: dict[str, Any] = {
        "load": _load,
        "run": _run,
        "time": _time,
        "profile": _profile,
        "optimize": _optimize,
        "version": lambda: _onnxruntime().__version__,
        "op_types": _op_types,
        "nothing": lambda: None,
    }
    try:
        return actions[action](*arguments), None
    except ImportError as error:
        return None, f"onnxruntime is installed, but does not load: {error}"
    except MemoryError:
        return None, "Failed to allocate memory"
    except Exception as error:  # its errors share no base class
        return None, str(error) or type(error).__name__


def _serve() -> None:
    become_expendable()
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing a library prints is taken for an answer
    _answer([], "op_types", ())  # the slow imports, while the parent is still compiling
    with contextlib.suppress(EOFError):
        while True:
            request = receive(sys.stdin.buffer)  # held, as older runtimes give an input back without copying it
            send(_answer(*request), answers)
            del request


if __name__ == "__main__":
    try:
        _serve()
    except MemoryError:
        sys.exit(OUT_OF_MEMORY)
