"""Keep a child process within bounds of time and memory, and from outliving its parent.

Memory is bounded, and a child ended with a parent that is killed, only on Linux.
"""

from __future__ import annotations

import contextlib
import math
import os
import re
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_TICK = 0.05  # seconds between looks at the child
_SHARE = 0.9  # of the memory that is free
OUT_OF_MEMORY = 12  # the exit status of a child that cannot allocate a message


class Bounds(NamedTuple):
    seconds: float
    memory: float = math.inf  # the bytes by which the child may grow, if the machine has that many


class ChildDied(Exception):
    """Its text says how, as a sentence without its subject."""

    def __init__(self, ending: str, lacks_memory: bool = False) -> None:
        super().__init__(ending)
        self.lacks_memory = lacks_memory


class Watch:
    """While it is entered, it kills the child if that passes its bounds."""

    def __init__(self, pid: int, kill: Callable[[], None], bounds: Bounds) -> None:
        self._pid, self._kill, self._bounds = pid, kill, bounds
        self._done, self._thread = threading.Event(), threading.Thread(target=self._watch, daemon=True)
        self._ticks = 0  # and not the clock, which goes on while the job is suspended
        self._breach = ""
        self._filled_memory = False

    def __enter__(self) -> Watch:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()

    def restart_clock(self) -> None:
        self._ticks = 0

    def ending(self, status: int | None) -> str:
        """How a child with this exit status ended, as a sentence without its subject."""
        if status == OUT_OF_MEMORY:
            return "ran out of memory"
        if self._breach or status is None or status >= 0:
            return self._breach or f"ended with status {status}"
        name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
        return "was killed, perhaps for lack of memory," if name == "SIGKILL" else f"crashed with {name}"

    def lacked_memory(self, status: int | None) -> bool:
        """Whether the machine's memory ran out. A child that passed a bound of its own does not count."""
        if self._breach:
            return self._filled_memory
        return status == OUT_OF_MEMORY or (sys.platform != "win32" and status == -signal.SIGKILL)

    def _watch(self) -> None:
        if self._done.wait(_TICK):  # most calls are over before any of this is worth reading
            return
        start, room = _memory_of(self._pid), min(self._bounds.memory, _SHARE * _free_memory())
        while not self._breach and not self._done.wait(_TICK):
            self._ticks += 1
            if self._ticks * _TICK > self._bounds.seconds:
                self._breach = f"was stopped after {round(self._bounds.seconds, 1):g} s"
            elif _memory_of(self._pid) - start > room:
                self._breach = f"was stopped at {room / 1e9:.1f} GB of memory"
                self._filled_memory = room < self._bounds.memory
        if self._breach:
            self._kill()


class Lifeline:
    """A pipe whose closing makes the kernel kill the child, whatever that is doing and however the parent ended.

    PR_SET_PDEATHSIG would kill it as soon as the thread that started it ends.
    """

    def __init__(self) -> None:
        self.child_end, self._parent_end = os.pipe()

    def tie(self, pid: int) -> None:
        """Call it once the child has inherited `child_end`."""
        if pid <= 0:  # the kernel takes these for groups of processes
            raise ValueError(f"{pid} is not the id of one process")
        if sys.platform == "linux":
            import fcntl

            fcntl.fcntl(self.child_end, fcntl.F_SETOWN, pid)
            fcntl.fcntl(self.child_end, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(self.child_end, fcntl.F_SETFL, os.O_ASYNC)

    def let_go(self) -> None:
        """For a fork of the parent, whose copy of the parent's end would keep the child alive."""
        os.close(self._parent_end)

    def close(self) -> None:
        self.let_go()
        os.close(self.child_end)


def become_expendable() -> None:
    """For a child: it leaves Ctrl-C to its parent, is the first to go when memory runs out, and dumps no core."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        import resource

        signal.set_wakeup_fd(-1)
        for number in (signal.SIGTERM, signal.SIGHUP):
            if callable(signal.getsignal(number)):  # a fork has its parent's handlers
                signal.signal(number, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")


def _memory_of(pid: int) -> int:
    """Without the files that it maps, such as weights, which the system can drop."""
    if not (pages := _read(f"/proc/{pid}/statm").split()):
        return 0
    return (int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE")


def _free_memory() -> float:
    machine = [int(x) << 10 for x in re.findall(r"MemAvailable: *(\d+)", _read("/proc/meminfo"))]
    container = [int(x) for x in re.findall(r"\d+", _read("/sys/fs/cgroup/memory.max"))]
    return min([*machine, *container], default=math.inf)


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
