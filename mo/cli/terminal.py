"""Messages and progress, which go to standard error."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, TextIO

from mo.errors import MoError

if TYPE_CHECKING:
    from mo.options import Options

_PROGRESS_INTERVAL = 0.5  # seconds; a compile that is quicker shows no progress at all


def printable(text: str) -> str:
    """Escape line breaks and control characters, so that a name from a model cannot send commands to the terminal."""
    return "".join(x if x.isprintable() else x.encode("unicode_escape").decode() for x in text)


def write(text: str, stream: TextIO | None) -> OSError | None:
    """Return the error, if any. The stream then goes to the null device, or Python's flush at exit would fail too."""
    if stream is None:  # it was closed before mo started
        return None
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return error
    return None


def print_lines(lines: Iterable[str], remark: str = "") -> None:
    """To standard output. `remark` is for the error if that fails."""
    error = write("".join(f"{printable(line)}\n" for line in lines), sys.stdout)
    if error is not None and not isinstance(error, BrokenPipeError):  # as after `| head`
        raise MoError(f"cannot write to standard output: {error.strerror or error}{remark}")


class _MessageHandler(logging.Handler):
    """Prints log records. Those at INFO name the stages, and the latest one is the line of progress."""

    def __init__(self, min_level: int) -> None:
        super().__init__()
        self.min_level = min_level
        self.stage = ""
        self.progress_width = 0  # of the line on the screen, which the next must erase
        self.writing = threading.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.INFO or hasattr(record, "is_stage"):
            self.stage = printable(record.getMessage())
        if record.levelno >= self.min_level:
            prefix = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
            self.show("", then=f"{prefix}{printable(record.getMessage())}\n")

    def show(self, line: str, then: str = "") -> None:
        with self.writing:
            erase = f"\r{' ' * self.progress_width}\r" if self.progress_width else ""
            self.progress_width = len(line)
            write(erase + line + then, sys.stderr)

    def tick(self, done: threading.Event) -> None:
        start = time.monotonic()
        while not done.wait(_PROGRESS_INTERVAL):
            self.show(f"[{time.monotonic() - start:.0f} s] {self.stage}"[: shutil.get_terminal_size().columns - 1])


@contextlib.contextmanager
def showing_messages(options: Options) -> Iterator[None]:
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    progress = options.progress
    if progress is None:
        progress = on_terminal and not options.silent
    min_level = getattr(logging, options.log_level)
    if progress and not on_terminal:  # a line cannot be rewritten there, so each stage gets its own
        min_level = min(min_level, logging.INFO)
    messages = _MessageHandler(min_level)
    done = threading.Event()
    ticker = threading.Thread(target=messages.tick, args=(done,), daemon=True)
    log = logging.getLogger("mo")
    level, propagate = log.level, log.propagate
    log.addHandler(messages)
    log.setLevel(logging.DEBUG)
    log.propagate = False
    if progress and on_terminal:
        ticker.start()
    try:
        yield
    finally:
        done.set()
        if ticker.is_alive():
            ticker.join()
        messages.show("")
        log.removeHandler(messages)
        log.setLevel(level)
        log.propagate = propagate
