"""The parent's side of `worker`. Each process keeps one such child, and starts another when that one dies."""

from __future__ import annotations

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mo.measure.runtime.bounds import Bounds, ChildDied, Lifeline, Watch
from mo.measure.runtime.messages import receive, send, widen

# With glibc's defaults, each run gives its tensors' memory back to the system, and the next faults it in again.
_MALLOC_SETTINGS = {
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "MALLOC_TOP_PAD_": str(16 << 20),  # the heap grows in steps that huge pages can fill
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",  # transparent huge pages, which take far fewer faults
}


class Child:
    def __init__(self) -> None:
        self.loaded: dict[int, Path | None] = {}  # the models that it holds, by key, with the folder of their files
        self.unloaded: list[int] = []  # those that it is to drop at the next call
        self._lifeline = Lifeline()
        # It must find what this process found, although the current folder, which is "", may have changed since.
        paths = (Path(entry or Path(__file__).parents[3]).absolute() for entry in sys.path)
        settings = {"PYTHONPATH": os.pathsep.join(map(str, paths)), "PYTHONSAFEPATH": "1", "OPENBLAS_NUM_THREADS": "1"}
        try:
            self._process: Any = subprocess.Popen(
                [sys.executable, "-m", "mo.measure.runtime.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=[self._lifeline.child_end] if os.name == "posix" else [],
                cwd=os.sep,
                env=_MALLOC_SETTINGS | os.environ | settings,
            )
        except OSError:
            self._lifeline.close()
            raise
        self._lifeline.tie(self._process.pid)
        widen(self._process.stdin)
        widen(self._process.stdout)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, action: str, arguments: tuple[Any, ...], bounds: Bounds) -> tuple[Any, str | None]:
        """The result, or the text of the error."""
        process, unloaded = self._process, [self.unloaded.pop() for _ in range(len(self.unloaded))]
        for key in unloaded:
            self.loaded.pop(key, None)
        try:
            with Watch(process.pid, process.kill, bounds) as watch:
                send((unloaded, action, arguments), process.stdin)
                return receive(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)  # one that is ending by itself has a status to give
            status = self.kill()
            raise ChildDied(watch.ending(status), watch.lacked_memory(status)) from None
        except BaseException:  # such as Ctrl-C, which leaves a message half sent or unanswered
            self.kill()
            raise

    def kill(self) -> int:
        self._process.kill()
        return self._process.wait()

    def close(self) -> None:
        """Drop this process's ends of the pipes, with nothing flushed into them."""
        self._process.poll()  # in a fork, this is how Popen learns that the child is not its own
        self._process.stdin.raw.close()
        self._process.stdout.raw.close()
        self._lifeline.close()


class _Current:
    child: Child | None = None
    lock = threading.RLock()


@contextlib.contextmanager
def the_child() -> Iterator[Child]:
    """A living child, for this thread alone. OSError if none can be started."""
    with _Current.lock:
        if _Current.child is None or not _Current.child.is_alive:
            _forget()
            _Current.child = Child()
        yield _Current.child


def unload(key: int) -> None:
    """It takes no lock, since the garbage collector calls it. The model goes at the next call."""
    if child := _Current.child:
        child.unloaded.append(key)


def free_unloaded() -> None:
    with _Current.lock, contextlib.suppress(ChildDied):
        if (child := _Current.child) and child.is_alive and not child.loaded.keys().isdisjoint(child.unloaded):
            child.call("nothing", (), Bounds(60))


def release_files(folder: Path) -> None:
    """Have the child drop every model whose files are in `folder`, even one that something still refers to.

    ONNX Runtime maps weights, and Windows neither deletes nor moves a file that is mapped.
    """
    with _Current.lock:
        if child := _Current.child:
            folder = folder.resolve()
            keys = [key for key, place in child.loaded.items() if place and place.is_relative_to(folder)]
            if keys:
                child.unloaded.extend(keys)
                free_unloaded()


def _forget() -> None:
    child, _Current.child = _Current.child, None
    if child is not None:
        child.close()


def _after_fork() -> None:
    _Current.lock = threading.RLock()
    _forget()


@atexit.register
def _stop() -> None:
    if child := _Current.child:
        child.kill()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
