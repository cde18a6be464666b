"""The `mo` command's entry point, and how each way of failing ends."""

from __future__ import annotations

import gc
import os
import re
import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

from mo.cli.signals import Interrupted, end_soon_after_a_signal, unwinding_on_signals
from mo.cli.terminal import printable, write
from mo.errors import MORE_MEMORY, MoError


def run() -> NoReturn:
    """The command as a process of its own."""
    gc.set_threshold(5_000_000)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # NumPy's idle threads would spin on the runtime's cores
    end_soon_after_a_signal()
    sys.exit(main(owns_process=True))


def main(arguments: Sequence[str] | None = None, owns_process: bool = False) -> int:
    """Run the command, and return its exit status."""
    debugging = False
    try:
        with unwinding_on_signals(may_exit=owns_process):
            # The imports are slow. Here Ctrl-C during them is caught, and --help does not wait for the compiler's.
            from mo.cli.arguments import parse_arguments
            from mo.options import Options

            command, flags = parse_arguments(sys.argv[1:] if arguments is None else arguments)
            options = Options.parse(**flags)
            debugging = options.log_level in ("DEBUG", "NOTSET")
            if options.verifies and command.model is not None:
                from mo.measure.runtime.onnx_runtime import start_runtime

                start_runtime()
            from mo.cli.command import run_command

            if owns_process:
                gc.freeze()  # the modules so far, which no collection need look at, not even the one at exit
            if options.backend == "tensorrt":
                from mo.back.tensorrt.heap import keep_large_blocks_off_the_heap

                keep_large_blocks_off_the_heap()
            run_command(command, flags, options, owns_process)
    except KeyboardInterrupt as interruption:
        write("interrupted\n", sys.stderr)
        return interruption.exit_status if isinstance(interruption, Interrupted) else 128 + signal.SIGINT
    except Exception as error:
        if debugging:
            for paragraph in traceback.format_exception(error):
                write(_escaped(paragraph), sys.stderr)
        write(_escaped(_message(error)), sys.stderr)
        return error.exit_status if isinstance(error, MoError) else 1
    return 0


def _escaped(paragraph: str) -> str:
    """Keep a line break only before an indented line or a list item, so that a model's names cannot fake a message."""
    return "".join(f"{printable(line)}\n" for line in re.split(r"\n(?=  |- )", paragraph.strip("\n")))


def _message(error: Exception) -> str:
    if isinstance(error, MoError):
        return f"error: {error}"
    if isinstance(error, MemoryError):
        return f"error: there is not enough memory\n  {MORE_MEMORY}"
    first_line = str(error).strip().partition("\n")[0][:200]
    return (
        f"internal error: {type(error).__name__}: {first_line}\n  This is a fault in mo. --log_level DEBUG shows where."
    )
