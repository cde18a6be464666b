"""What the `mo` command does."""

from __future__ import annotations

import argparse
import dataclasses
import gc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mo.cli.summary import explanations, summary, verification_lines
from mo.cli.terminal import print_lines, showing_messages
from mo.driver.api import Result, convert
from mo.errors import MoError, UsageError
from mo.options import Options
from mo.report.latency import benchmark_lines, benchmark_record
from mo.transform.extensions import are_only_bundled_installed


def run_command(command: argparse.Namespace, flags: dict[str, Any], options: Options, owns_process: bool) -> None:
    flags = {name: value for name, value in flags.items() if name != "log_level"}
    if command.new_extension is not None:
        from mo.cli.new_extension import new_extension

        print_lines(new_extension(command.new_extension))
    elif command.list_transforms:
        from mo.cli.listing import listing

        print_lines(listing(options))
    elif command.model is None:
        raise UsageError("no model was given\n  Try mo model.onnx, or see mo --help.")
    elif command.inspect or command.tensors is not None:
        from mo.driver.inspection import inspection

        print_lines(inspection(Path(command.model), flags, command.tensors))
    elif command.compare is not None:
        _compare(command.model, command.compare, flags, options)
    else:
        with showing_messages(options):
            result = convert(command.model, {"output_dir": "."} | flags, owns_process)
        remark = "" if options.dry_run else "\n  The result was written, and only the summary is lost."
        print_lines(_closing_lines(result, options), remark)
        # Collecting the graph at exit is up to a twentieth of a compile. But others' objects may have files to close.
        if owns_process and not options.extensions and are_only_bundled_installed():
            gc.freeze()


def _compare(source: str, result: str, flags: dict[str, Any], options: Options) -> None:
    from mo.driver.compare import compared

    with showing_messages(options):
        record = compared(source, result, flags)
    found = record.verification
    if found.status == "not verified":  # a script would take a status of 0 for agreement
        raise MoError("\n  ".join([str(found), *found.notes]))
    if not options.silent or found.status != "verified":
        print_lines(verification_lines(dataclasses.asdict(found)))
    if not options.silent:
        print_lines(benchmark_lines(benchmark_record(record.benchmark)))


def _closing_lines(result: Result, options: Options) -> Iterator[str]:
    if options.explain:
        yield from explanations(result.report, options.explain)
    if not options.silent:
        yield from summary(result.report)
    elif result.verification.status != "verified" and not options.no_verify:
        yield from (str(result.verification), *(f"  {note}" for note in result.verification.notes))
