"""Call a function in a fork of this process, so that native code in it cannot crash or hang this one."""

from __future__ import annotations

import logging
import logging.handlers
import multiprocessing
import pickle
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar

from mo.measure.runtime.bounds import Bounds, ChildDied, Lifeline, Watch, become_expendable

Value = TypeVar("Value")
_Outcome: TypeAlias = tuple[Any, Exception | None]


def call_in_fork(function: Callable[[], Value], bounds: Bounds) -> Value:
    """What it returns, raises and logs comes back. The bound on time starts anew with each line that it logs.

    It is for a process that is mo's own: a fork gets none of the threads, and no working CUDA, that a caller started.
    """
    context, lifeline = multiprocessing.get_context("fork"), Lifeline()
    reader, writer = context.Pipe(duplex=False)

    def work() -> None:
        lifeline.let_go()
        reader.close()
        become_expendable()
        log = logging.getLogger("mo")
        log.handlers, log.propagate = [logging.handlers.QueueHandler(SimpleNamespace(put_nowait=writer.send))], False
        writer.send(_outcome(function))

    process = context.Process(target=work, daemon=True)
    process.start()
    assert process.pid is not None
    try:
        lifeline.tie(process.pid)
        writer.close()
        with Watch(process.pid, process.kill, bounds) as watch:
            outcome, stage = _relay_log(reader, watch)
        process.join(1)  # it has yet to flush what it printed
    finally:
        process.kill()
        process.join()
        reader.close()
        lifeline.close()
    if outcome is None:
        raise ChildDied(f"{watch.ending(process.exitcode)} while {stage}", watch.lacked_memory(process.exitcode))
    value, error = outcome
    if error is not None:
        raise error
    return value


def _relay_log(reader: Connection, watch: Watch) -> tuple[_Outcome | None, str]:
    """The outcome, unless the child dies first, and the last stage that it logged."""
    stage = "starting"
    try:
        while isinstance(message := reader.recv(), logging.LogRecord):
            watch.restart_clock()
            logging.getLogger(message.name).handle(message)
            if message.levelno == logging.INFO or hasattr(message, "is_stage"):
                stage = message.getMessage()
    except (EOFError, OSError):
        return None, stage
    return message, stage


def _outcome(function: Callable[[], Any]) -> _Outcome:
    try:
        return function(), None
    except Exception as error:
        try:
            copy = pickle.loads(pickle.dumps(error))
        except Exception:
            copy = RuntimeError(f"{type(error).__name__}: {error}")
        vars(copy).setdefault("__notes__", []).append("".join(traceback.format_tb(error.__traceback__)).rstrip())
        return None, copy
