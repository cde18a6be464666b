"""ONNX Runtime on the CPU. It runs in a child process, so that no model can crash or hang this one."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import itertools
import math
import re
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from mo.errors import MoError, missing_extra
from mo.measure.runtime.bounds import Bounds, ChildDied
from mo.measure.runtime.child import Child, the_child, unload
from mo.measure.runtime.profile import executed_nodes, seconds_by_kernel

Values: TypeAlias = dict[str, Any]
"""By name: an array, a list for a sequence, a dict for a map, or None for an empty optional."""

# The bounds for a small model. Each _DOUBLING bytes of weights and inputs add as much again.
_SECONDS = 300
_LOOP_MEMORY = 1 << 30
_DOUBLING = 16 << 20

_PROFILED_RUNS = 7

_OLDEST_RELEASE = (1, 21)  # before it, a model in bytes does not find its external weights

_NO_MEMORY = re.compile(r"Failed to allocate memory|bad_alloc|bad allocation|Cannot allocate memory")
_LACKS = re.compile(
    r"NOT_IMPLEMENTED|Kernel not found|not a registered function/op|Unsupported model IR|only \*guarantees\* support"
    r"|installed, but does not load"
)
_CLUTTER = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |^NOT_IMPLEMENTED: |Load model from \S+ failed:|\S+\.(cc|h):\d+ [^(]*\([^)]*\)"
)
_EXTERNAL_LENGTH = re.compile(rb"\x0a\x06length\x12.(\d{1,15})", re.DOTALL)  # that entry of a tensor, as serialized
_keys = itertools.count()


class CannotRun(Exception):
    """A runtime refused a model or a set of inputs, or died of them."""

    def __init__(self, reason: str, unsupported: bool = False, is_crash: bool = False) -> None:
        super().__init__(reason)
        self.unsupported = unsupported  # the runtime lacks something, so the model itself may be sound
        self.is_crash = is_crash  # it died, or was stopped at a bound

    @staticmethod
    def because_of(error: MoError) -> CannotRun:
        """For a model that cannot be lowered or written for the runtime. The error's remedy does not apply."""
        return CannotRun(str(error).partition("\n")[0], unsupported=True)


class OutOfMemory(CannotRun):
    """The machine's memory ran out, for which neither the model nor its inputs are to be blamed."""

    def __init__(self, reason: str, is_crash: bool = False) -> None:
        super().__init__(reason, unsupported=True, is_crash=is_crash)


def require_runtime(purpose: str = "running a model") -> None:
    """MoError, which says what to install, if there is none or it is too old."""
    if (spec := importlib.util.find_spec("onnxruntime")) is None:
        raise MoError(missing_extra(purpose, "onnxruntime", "verify"))
    release = _release_in(spec.origin) if spec.origin else None
    if release is not None and release < _OLDEST_RELEASE:
        needed, found = (f"{major}.{minor}" for major, minor in (_OLDEST_RELEASE, release))
        raise MoError(
            f"{purpose} needs onnxruntime {needed} or later, and {found} is installed: "
            "pip install --upgrade onnxruntime (or the build that you use, such as onnxruntime-gpu)"
        )


@functools.cache
def _release_in(init_file: str) -> tuple[int, int] | None:
    """Read from the package's source, since importing it is slow and its distribution has many names."""
    try:
        found = re.search(rb'^__version__ = "(\d+)\.(\d+)', Path(init_file).read_bytes(), re.MULTILINE)
    except OSError:
        return None
    return (int(found[1]), int(found[2])) if found else None


def start_runtime() -> None:
    """Have it start up while this process does something else. What prevents that is reported when it is needed."""
    with contextlib.suppress(MoError, OSError):
        require_runtime()
        with the_child():
            pass


@functools.cache
def runtime_op_types() -> frozenset[str]:
    """Those that have a kernel."""
    require_runtime()
    with _child() as child:
        return frozenset(_call(child, "starting", Bounds(_SECONDS), "op_types"))


@functools.cache
def runtime_version() -> str:
    require_runtime()
    with _child() as child:
        return _call(child, "starting", Bounds(_SECONDS), "version")


def optimized_by_runtime(model: bytes) -> bytes:
    """A small model as the runtime's own optimizer leaves it for this CPU."""
    require_runtime()
    with _child() as child:
        return _call(child, "optimizing a model", Bounds(_SECONDS), "optimize", model)


class Runtime:
    """One loaded model. Whatever goes wrong is CannotRun, and after a crash the model is loaded again.

    Its memory is freed at the next call after this object has gone.
    """

    def __init__(
        self,
        model: Path | bytes,
        time_limit: float | None = None,
        threads: int = 0,
        weights_folder: Path | None = None,
        optimized: bool = False,
        is_timed: bool = False,
    ) -> None:
        """Give `time_limit` for a model that may never end: the seconds that a run may take if the model is small.

        Its memory is then held to its size too. Other models get ample time, and the memory that is free.
        With 0 `threads`, there is one for each core. `weights_folder` has the external data of a model in bytes.
        With `optimized` it runs as it would for a user, in fused kernels, and not op by op as it was written.
        With `is_timed` it also keeps its memory from run to run, as it does for a user.
        """
        require_runtime()
        source = model if isinstance(model, bytes) else str(model.absolute())
        self._key, self._size, self._time_limit = next(_keys), _size_of(model), time_limit
        self._loading = source, threads, weights_folder and str(weights_folder.absolute()), optimized, is_timed
        folder = model.parent if isinstance(model, Path) else weights_folder
        self._folder = folder and folder.resolve()
        weakref.finalize(self, unload, self._key)
        with _child() as child:
            self.outputs: list[str] = self._load(child)

    def run(self, feed: Values, outputs: Sequence[str] | None = None) -> Values:
        """All outputs, or those named."""
        names = self.outputs if outputs is None else list(dict.fromkeys(outputs))
        results = self._call_with(feed, 1, "run", names) if names else []
        return dict(zip(names, results, strict=True))

    def time(self, feed: Values, runs: int) -> list[float]:
        """The seconds that each run takes in the child. If it has one thread, that is CPU time."""
        return self._call_with(feed, runs, "time", runs)

    def kernel_times(self, feed: Values) -> dict[str, float]:
        """The seconds of one run by the kind of kernel, from the runtime's profiler."""
        return seconds_by_kernel(self._trace(feed, _PROFILED_RUNS), _PROFILED_RUNS)

    def executed_nodes(self, feed: Values) -> set[str]:
        """The names of the nodes that are left after the runtime's optimizer, as far as this run reaches them."""
        return executed_nodes(self._trace(feed, 1))

    def _trace(self, feed: Values, runs: int) -> str:
        return self._call_with(feed, runs, "profile", (runs, self._loading))

    def _call_with(self, feed: Values, runs: int, action: str, argument: Any) -> Any:
        scale = 1 + (self._size + _bytes_in(list(feed.values()))) / _DOUBLING
        memory = math.inf if self._time_limit is None else _LOOP_MEMORY * scale
        bounds = Bounds((self._time_limit or _SECONDS) * scale * runs, memory)
        with _child() as child:
            if self._key not in child.loaded:
                self._load(child)
            return _call(child, "running the model", bounds, action, self._key, argument, feed)

    def _load(self, child: Child) -> list[str]:
        bounds = Bounds(_SECONDS * (1 + self._size / _DOUBLING))
        outputs = _call(child, "loading the model", bounds, "load", self._key, *self._loading)
        child.loaded[self._key] = self._folder
        return outputs


@contextlib.contextmanager
def _child() -> Iterator[Child]:
    try:
        with the_child() as child:
            yield child
    except OSError as error:
        raise CannotRun(f"no process can be started for ONNX Runtime: {error}", unsupported=True) from error


def _call(child: Child, doing: str, bounds: Bounds, action: str, *arguments: Any) -> Any:
    try:
        result, error = child.call(action, arguments, bounds)
    except ChildDied as death:
        kind = OutOfMemory if death.lacks_memory else CannotRun
        raise kind(f"ONNX Runtime {death} while {doing}", is_crash=True) from None
    if error is None:
        return result
    if _NO_MEMORY.search(error):
        raise OutOfMemory(f"ONNX Runtime ran out of memory while {doing}")
    reason = " ".join(_CLUTTER.sub("", error).split())
    raise CannotRun(reason if len(reason) < 400 else f"{reason[:200]} ... {reason[-160:]}", bool(_LACKS.search(error)))


def _size_of(model: Path | bytes) -> int:
    """Roughly, with its external weights."""
    try:
        size = len(model) if isinstance(model, bytes) else model.stat().st_size
        if size > 4 * _DOUBLING:  # its weights are inside
            return size
        content = model if isinstance(model, bytes) else model.read_bytes()
    except OSError:  # loading will say so
        return 0
    return size + sum(map(int, _EXTERNAL_LENGTH.findall(content)))


def _bytes_in(value: Any) -> int:
    return sum(map(_bytes_in, value)) if isinstance(value, list) else getattr(value, "nbytes", 0)
