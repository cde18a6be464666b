"""TensorRT reports most faults only to its logger, and carries on. Here they become exceptions."""

from __future__ import annotations

import functools
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from mo.errors import MoError

_log = logging.getLogger("mo.tensorrt")
_PREAMBLE = re.compile(r"^.*?Error Code \d+: [\w ]+? \((.*)\)\s*$", re.DOTALL)
_LOCATION = re.compile(r"\s+In \S+ at \S+:\d+")


@functools.cache
def logger(trt: ModuleType) -> Any:
    """One for the process, since TensorRT keeps the first that it is given and ignores the others."""

    class Logger(trt.ILogger):  # type: ignore[name-defined, misc]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.errors: list[str] = []
            self.captured: list[str] | None = None

        def log(self, severity: Any, message: str) -> None:
            # After a fault TensorRT asks the driver for more, and with no GPU that fails too.
            is_aftermath = self.errors and "catchCudaError" in message
            if int(severity) <= int(trt.ILogger.Severity.ERROR) and not is_aftermath:
                self.errors.append(_LOCATION.sub("", _PREAMBLE.sub(r"\1", message)).strip())
            if self.captured is not None:
                self.captured.append(message)
            _log.debug("%s", message)

    return Logger()


@contextmanager
def raising_logged_errors(trt: ModuleType, explain: Callable[[str], str]) -> Iterator[None]:
    """`explain` makes the error's message from what was logged."""
    errors = logger(trt).errors
    start = len(errors)
    try:
        yield
    except Exception:
        # A call that TensorRT refuses returns None, and what Python then raises is only a symptom.
        if len(errors) == start:
            raise
    if logged := errors[start:]:
        del errors[start:]
        raise MoError(explain("\n  ".join(list(dict.fromkeys(logged))[:3])))


@contextmanager
def capturing_messages(trt: ModuleType) -> Iterator[list[str]]:
    """Yield a list that collects every message."""
    messages: list[str] = []
    logger(trt).captured = messages
    try:
        yield messages
    finally:
        logger(trt).captured = None


def discard_logged_errors(trt: ModuleType) -> None:
    """For errors that turned out not to be a failure."""
    logger(trt).errors.clear()
