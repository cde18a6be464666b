"""ONNX Runtime on the CPU, with its own optimizer off, so that what runs is what was written."""

from __future__ import annotations

import functools
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from mo.errors import missing_extra
from mo.verify.outcome import CannotRun

Values: TypeAlias = dict[str, Any]
"""By name: an array, a list for a sequence, a dict for a map, or None for an empty optional."""

_LACKS = re.compile(
    r"NOT_IMPLEMENTED|Kernel not found|not a registered function/op|Unsupported model IR|only \*guarantees\* support"
)
_CLUTTER = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S+ failed:|\S+\.(cc|h):\d+ [^(]*\([^)]*\)")


@functools.cache
def onnxruntime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime as module
    except ImportError:
        raise CannotRun(missing_extra("verifying", "onnxruntime", "verify"), unsupported=True) from None
    return module


@functools.cache
def runtime_op_types() -> frozenset[str]:
    kernels = onnxruntime().capi._pybind_state.get_all_opkernel_def()
    return frozenset(f"{x.domain}::{x.op_name}" if x.domain else x.op_name for x in kernels)


class Runtime:
    """One loaded model. Whatever goes wrong is CannotRun."""

    def __init__(self, model: Path | bytes, time_limit: float | None = None) -> None:
        self._ort, self._time_limit = onnxruntime(), time_limit
        options = self._ort.SessionOptions()
        options.graph_optimization_level = self._ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = self._ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=0)
        except Exception as error:  # its errors share no base class
            raise _refusal(error) from None

    def run(self, feed: Values) -> Values:
        options = self._ort.RunOptions()
        options.log_severity_level = 4
        names = [info.name for info in self._session.get_outputs()]
        # Another thread does the work, so that this one can hear Ctrl-C, and can stop a loop that never ends.
        with ThreadPoolExecutor(1) as worker:
            try:
                results = worker.submit(self._session.run, names, feed, options).result(self._time_limit)
            except TimeoutError:
                raise CannotRun(f"it did not finish in {self._time_limit} s") from None
            except Exception as error:
                raise _refusal(error) from None
            finally:
                options.terminate = True
        return dict(zip(names, results, strict=True))


def _refusal(error: Exception) -> CannotRun:
    reason = " ".join(_CLUTTER.sub("", str(error)).split())
    return CannotRun(
        reason if len(reason) < 400 else f"{reason[:200]} ... {reason[-160:]}", bool(_LACKS.search(str(error)))
    )
