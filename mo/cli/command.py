"""What the `mo` command does."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import Any

from mo.api import Result, convert
from mo.cli.listing import listing
from mo.cli.new_extension import new_extension
from mo.cli.summary import explanations, summary
from mo.cli.terminal import print_lines, showing_messages
from mo.errors import UsageError
from mo.options import Options


def run_command(command: argparse.Namespace, flags: dict[str, Any], options: Options, owns_process: bool) -> None:
    if command.new_extension is not None:
        print_lines(new_extension(command.new_extension))
    elif command.list_transforms:
        print_lines(listing(options))
    elif command.model is None:
        raise UsageError("no model was given\n  Try mo model.onnx, or see mo --help.")
    else:
        flags = {"output_dir": "."} | {name: value for name, value in flags.items() if name != "log_level"}
        with showing_messages(options):
            result = convert(command.model, flags, owns_process)
        remark = "" if options.dry_run else "\n  The result was written, and only the summary is lost."
        print_lines(_closing_lines(result, options), remark)


def _closing_lines(result: Result, options: Options) -> Iterator[str]:
    if options.explain:
        yield from explanations(result.report, options.explain)
    if not options.silent:
        yield from summary(result.report)
    elif result.verification.status != "verified" and not options.no_verify:
        yield from (str(result.verification), *(f"  {note}" for note in result.verification.notes))
