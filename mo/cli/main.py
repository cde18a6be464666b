"""The `mo` command: what it does, and how each way of failing ends."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from mo.api import convert_model
from mo.cli.arguments import parse_arguments
from mo.cli.listing import listing
from mo.cli.new_extension import new_extension
from mo.cli.summary import explanations, summary
from mo.cli.terminal import printable, showing_messages
from mo.errors import MoError, UsageError
from mo.options import Options

_INTERRUPTED = 128 + signal.SIGINT


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    debugging = False
    try:
        command, flags = parse_arguments(sys.argv[1:] if arguments is None else arguments)
        options = Options.parse(**flags)
        debugging = options.log_level in ("DEBUG", "NOTSET")
        with _unwinding_on_termination():
            if command.new_extension is not None:
                _print(new_extension(command.new_extension))
            else:
                _print(listing(options) if command.list_transforms else _compile(command.model, flags, options))
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except Exception as error:
        if debugging:
            traceback.print_exc()
        print(printable(_message(error)), file=sys.stderr)
        return error.exit_status if isinstance(error, MoError) else 1
    return 0


def _compile(model: str | None, flags: dict[str, Any], options: Options) -> Iterator[str]:
    if model is None:
        raise UsageError("no model was given\n  Try mo model.onnx, or see mo --help.")
    flags = {"output_dir": "."} | {name: value for name, value in flags.items() if name != "log_level"}
    with showing_messages(options):
        result = convert_model(model, **flags)
    if options.explain:
        yield from explanations(result.report, options.explain)
    if not options.silent:
        yield from summary(result.report)
    elif result.verification.status != "verified" and not options.no_verify:
        yield from (str(result.verification), *(f"  {note}" for note in result.verification.notes))


def _message(error: Exception) -> str:
    if isinstance(error, MoError):
        return f"error: {error}"
    if isinstance(error, MemoryError):
        return "error: there is not enough memory"
    first_line = str(error).strip().partition("\n")[0][:200]
    return (
        f"internal error: {type(error).__name__}: {first_line}\n  This is a fault in mo. --log_level DEBUG shows where."
    )


def _print(lines: Iterable[str]) -> None:
    text, encoding = printable("\n".join(lines)), sys.stdout.encoding or "utf-8"
    try:
        if text:
            print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # as after `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """Being killed then removes the half-written files, as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
