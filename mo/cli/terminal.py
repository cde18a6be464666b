"""Messages and progress, which go to standard error."""

from __future__ import annotations

import contextlib
import logging
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mo.options import Options

_PATIENCE = 0.5  # seconds between updates, so that a quick compile shows no progress at all


def printable(text: str) -> str:
    """A name in a model must not be able to send commands to the terminal."""
    return "".join(x if x.isprintable() or x == "\n" else x.encode("unicode_escape").decode() for x in text)


class _Messages(logging.Handler):
    """Prints log records. Those at INFO name the stages, and the latest one is the line of progress."""

    def __init__(self, least: int) -> None:
        super().__init__()
        self.least, self.stage, self.shown = least, "", 0
        self.writing = threading.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.INFO or hasattr(record, "is_stage"):
            self.stage = printable(record.getMessage())
        if record.levelno >= self.least:
            prefix = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
            self.show("", then=f"{prefix}{printable(record.getMessage())}\n")

    def show(self, line: str, then: str = "") -> None:
        with self.writing:
            erase = f"\r{' ' * self.shown}\r" if self.shown else ""
            self.shown = len(line)
            print(erase, line, then, sep="", end="", file=sys.stderr, flush=True)

    def tick(self, done: threading.Event) -> None:
        start = time.monotonic()
        while not done.wait(_PATIENCE):
            self.show(f"[{time.monotonic() - start:.0f} s] {self.stage}"[: shutil.get_terminal_size().columns - 1])


@contextlib.contextmanager
def showing_messages(options: Options) -> Iterator[None]:
    on_terminal = sys.stderr.isatty()
    progress = on_terminal and not options.silent if options.progress is None else options.progress
    least = logging.getLevelNamesMapping()[options.log_level]
    messages, done = _Messages(min(least, logging.INFO) if progress and not on_terminal else least), threading.Event()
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
