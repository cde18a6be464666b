"""ONNX Runtime on the CPU, with its own optimizer off, so that what runs is what was written."""

from __future__ import annotations

import functools
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeAlias

from mo.errors import MoError, missing_extra

Values: TypeAlias = dict[str, Any]
"""By name: an array, a list for a sequence, a dict for a map, or None for an empty optional."""

_LACKS = re.compile(
    r"NOT_IMPLEMENTED|Kernel not found|not a registered function/op|Unsupported model IR|only \*guarantees\* support"
)
_CLUTTER = re.compile(r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from \S+ failed:|\S+\.(cc|h):\d+ [^(]*\([^)]*\)")


class CannotRun(Exception):
    """A runtime refused a model or a set of inputs."""

    def __init__(self, reason: str, unsupported: bool = False) -> None:
        super().__init__(reason)
        self.unsupported = unsupported  # the runtime lacks something, so the model itself may be sound


def require_runtime(purpose: str = "running a model") -> None:
    """MoError, which says what to install, if there is none."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime  # noqa: F401
    except ImportError:
        raise MoError(missing_extra(purpose, "onnxruntime", "verify")) from None


@functools.cache
def runtime_op_types() -> frozenset[str]:
    """Those that have a kernel."""
    require_runtime()
    from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

    return frozenset(f"{x.domain}::{x.op_name}" if x.domain else x.op_name for x in get_all_opkernel_def())


class Runtime:
    """One loaded model. Whatever goes wrong is CannotRun."""

    def __init__(self, model: Path | bytes, time_limit: float | None = None, threads: int = 0) -> None:
        """`time_limit` is in seconds, for each run. With 0 `threads`, there is one for each core."""
        require_runtime()
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level, options.intra_op_num_threads = 4, threads
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=0)
        except Exception as error:  # its errors share no base class
            raise _refusal(error) from None
        self._time_limit = time_limit
        self.outputs: list[str] = [info.name for info in self._session.get_outputs()]

    def run(self, feed: Values) -> Values:
        import onnxruntime as ort

        options = ort.RunOptions()
        options.log_severity_level = 4
        # Another thread does the work, so that this one can hear Ctrl-C, and can stop a loop that never ends.
        with ThreadPoolExecutor(1) as worker:
            try:
                results = worker.submit(self._session.run, self.outputs, feed, options).result(self._time_limit)
            except TimeoutError:
                raise CannotRun(f"it did not finish in {self._time_limit} s") from None
            except Exception as error:
                raise _refusal(error) from None
            finally:
                options.terminate = True
        return dict(zip(self.outputs, results, strict=True))


def _refusal(error: Exception) -> CannotRun:
    reason = " ".join(_CLUTTER.sub("", str(error)).split())
    return CannotRun(
        reason if len(reason) < 400 else f"{reason[:200]} ... {reason[-160:]}", bool(_LACKS.search(str(error)))
    )
