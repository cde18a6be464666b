"""Where a compile writes. What is sure to be refused is refused before the long work."""

from __future__ import annotations

from pathlib import Path

import onnx

from mo.back.companions import refuse_foreign_companion
from mo.back.staging import refuse_overwriting, refuse_unwritable
from mo.graph.snapshot_format import is_snapshot
from mo.options import Options


def default_output(source: Path | onnx.ModelProto, options: Options) -> Path:
    """The result's path by the flags, whether or not it is to be written."""
    return options.output_path(source.stem if isinstance(source, Path) else "model")


def checked_output(source: Path | onnx.ModelProto, options: Options) -> Path | None:
    """The file to write, or None if none is wanted. MoError if it, or any other file that a flag names, cannot be."""
    output = None
    if (options.output_dir or options.model_name) and not options.dry_run:
        output = default_output(source, options)
    for flag, path in (("-o", output), ("--report", options.report)):
        if path is not None:
            refuse_overwriting(path, _input_files(source, options))
            refuse_unwritable(path, flag)
    if output is not None and is_snapshot(output):  # whether ONNX needs a companion shows only once it is written
        refuse_foreign_companion(output)
    if options.timing_cache is not None and "timing_cache" not in options.ignored:
        refuse_unwritable(options.timing_cache, "--timing_cache")
    return output


def _input_files(source: Path | onnx.ModelProto, options: Options) -> list[Path]:
    flag_values = [value for name, value in vars(options).items() if name not in ("output_dir", "report")]
    return [
        each
        for each in (source, *options.appended_paths, *options.sample_paths, *flag_values)
        if isinstance(each, Path)
    ]
