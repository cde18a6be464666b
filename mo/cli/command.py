"""What the `mo` command does."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from mo.api import convert_model
from mo.cli.listing import listing
from mo.cli.new_extension import new_extension
from mo.cli.summary import explanations, summary
from mo.cli.terminal import printable, showing_messages
from mo.errors import UsageError
from mo.options import Options


def run_command(command: argparse.Namespace, flags: dict[str, Any], options: Options) -> None:
    if command.new_extension is not None:
        _print(new_extension(command.new_extension))
    elif command.list_transforms:
        _print(listing(options))
    else:
        _print(_compile(command.model, flags, options))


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


def _print(lines: Iterable[str]) -> None:
    text, encoding = printable("\n".join(lines)), sys.stdout.encoding or "utf-8"
    try:
        if text:
            print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # as after `| head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
