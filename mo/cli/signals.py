"""Ctrl-C, SIGTERM and SIGHUP unwind the command, which removes its half-written files and ends its children."""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import NoReturn

from mo.cli.terminal import write

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
_GRACE_PERIOD = 1.4  # seconds


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.exit_status = 128 + number


@contextlib.contextmanager
def unwinding_on_signals(may_exit: bool) -> Iterator[None]:
    """A signal that is being ignored, as under nohup, stays so."""

    def interrupt(number: int, frame: FrameType | None) -> NoReturn:
        for each in previous:  # a second Ctrl-C must not cut the tidying short
            signal.signal(each, lambda *_: None)
        if may_exit and _is_importing(frame):  # a native module, such as onnx's, aborts on an exception while it loads
            _clean_up_and_exit(number)
        raise Interrupted(number)

    handled = [each for each in _SIGNALS if signal.getsignal(each) not in (signal.SIG_IGN, None)]
    is_main = threading.current_thread() is threading.main_thread()
    previous = {each: signal.getsignal(each) for each in handled if is_main}
    try:
        for each in previous:
            signal.signal(each, interrupt)
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


def end_soon_after_a_signal() -> None:
    """Python raises nothing until a native call returns. If that takes long, tidy up from another thread, and exit."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach(), warn_on_full_buffer=False)

    def wait() -> None:
        while (number := reader.recv(1)[0]) not in _SIGNALS:
            pass
        time.sleep(_GRACE_PERIOD)
        _clean_up_and_exit(number)

    threading.Thread(target=wait, daemon=True).start()


def _is_importing(frame: FrameType | None) -> bool:
    return any(each.f_code.co_filename.startswith("<frozen importlib") for each, _ in traceback.walk_stack(frame))


def _clean_up_and_exit(number: int) -> NoReturn:
    """For a signal that cannot unwind the command: remove its files and children, and end the process."""
    try:
        atexit._run_exitfuncs()  # every temporary folder and child has one
        write("interrupted\n", sys.stderr)
    finally:
        os._exit(128 + number)
