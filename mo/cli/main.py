"""The `mo` command's entry point, and how each way of failing ends."""

from __future__ import annotations

import contextlib
import gc
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from typing import NoReturn

from mo.cli.terminal import printable
from mo.errors import MoError


class _Terminated(KeyboardInterrupt):
    """Being killed unwinds as Ctrl-C does, which removes the half-written files."""


def run() -> NoReturn:
    """The command as a process of its own, which need not tidy up the memory that it is about to give back."""
    gc.set_threshold(5_000_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    debugging = False
    try:
        # The imports are slow. Here Ctrl-C during them is caught, and --help does not wait for the compiler's.
        from mo.cli.arguments import parse_arguments
        from mo.options import Options

        command, flags = parse_arguments(sys.argv[1:] if arguments is None else arguments)
        options = Options.parse(**flags)
        debugging = options.log_level in ("DEBUG", "NOTSET")
        if options.verifies and command.model is not None:
            from mo.run.onnx_runtime import start_runtime

            start_runtime()
        from mo.cli.command import run_command

        if options.backend == "tensorrt":
            from mo.back.tensorrt.heap import keep_large_blocks_off_the_heap

            keep_large_blocks_off_the_heap()
        with _unwinding_on_termination():
            run_command(command, flags, options)
    except KeyboardInterrupt as interruption:
        print("interrupted", file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(interruption, _Terminated) else signal.SIGINT)
    except Exception as error:
        if debugging:
            traceback.print_exc()
        print(printable(_message(error)), file=sys.stderr)
        return error.exit_status if isinstance(error, MoError) else 1
    return 0


def _message(error: Exception) -> str:
    if isinstance(error, MoError):
        return f"error: {error}"
    if isinstance(error, MemoryError):
        return "error: there is not enough memory"
    first_line = str(error).strip().partition("\n")[0][:200]
    return (
        f"internal error: {type(error).__name__}: {first_line}\n  This is a fault in mo. --log_level DEBUG shows where."
    )


@contextlib.contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    def terminate(*_: object) -> NoReturn:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
