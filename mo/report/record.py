"""The record of one compile. The closing summary, the JSON report and the page all show this."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from mo.back.target import target_of
from mo.export.protos import model_skeleton
from mo.measure.weightless import WeightlessProto
from mo.report.census import census_of_model, census_of_proto
from mo.report.costs import flops
from mo.report.detector import reading_of
from mo.report.latency import Benchmark, benchmark_record, tuning_record
from mo.transform import Context
from mo.transform.context import Junction
from mo.verify.outcome import Verification
from mo.version import __version__

FORMAT = 1  # grows when a key goes or changes its meaning


@dataclass
class CompileRecord:
    """One call of `convert_model` or `compare`, filled in as it goes."""

    source: Path | onnx.ModelProto
    context: Context
    verification: Verification
    output: Path | None
    seconds: float = 0  # to compile and write, without verifying
    read: dict[str, Any] | None = None  # the census of the source, where the context is not the source's
    written: dict[str, Any] | None = None
    source_flops: int | str | None = None
    hint: list[str] = dataclasses.field(default_factory=list)  # the lines on flags that would fuse more attention
    benchmark: Benchmark | None = None
    flags: str = ""  # those that shaped the result
    compared_with: str | None = None  # the second model of --compare

    def take_census(self, staged_file: Path) -> None:
        """It is alone in its folder, but for its companions."""
        self.written = _census_of_result(self.context, staged_file)


def record_of(run: CompileRecord) -> dict[str, Any]:
    """Only dicts, lists, strings, numbers and None."""
    context, verification = run.context, dataclasses.asdict(run.verification)
    benchmark = benchmark_record(run.benchmark)
    latency = benchmark["sizes"][0] if benchmark else {}
    return {
        "format": FORMAT,
        "mo": __version__,
        "flags": run.flags,
        "source": str(run.source) if isinstance(run.source, Path) else None,
        "output": run.output and str(run.output),
        "compared_with": run.compared_with,
        "backend": context.options.backend,
        "seconds": run.seconds,
        "before": (run.read or _census_of_source(run))
        | {"flops": run.source_flops, "latency_ms": latency.get("before_ms")},
        "after": (run.written or _census_of_result(context, None))
        | {"flops": flops(context.model.graph), "latency_ms": latency.get("after_ms")},
        "appended": list(map(_junction_record, context.interface.junctions)),
        "renamed": dict(context.interface.new_names),
        "transforms": [
            {"name": name, "summary": summary, "changes": tally.changes, "seconds": tally.seconds}
            for name, summary in context.summaries.items()
            if (tally := context.tallies.get(name))
        ],
        "explanations": {topic: list(lines) for topic, lines in context.explanations.items()},
        "warnings": list(context.warnings),
        "hint": list(run.hint),
        "engine": context.engine,
        "nms": reading_of(context.interface.heads),
        "quantization": _quantization_record(context) if context.options.quantize else None,
        "tuning": tuning_record(context),
        "benchmark": benchmark,
        "verification": {key: list(x) if isinstance(x, tuple) else x for key, x in verification.items()},
    }


def _quantization_record(context: Context) -> dict[str, Any] | None:
    from mo.quantize.result import QuantizationResult  # which a plain compile need not import
    from mo.report.quantization import quantization_record

    record = quantization_record(context.results.get(QuantizationResult))
    return record and record | {"outputs": _by_new_names(record["outputs"], context)}


def _junction_record(junction: Junction) -> dict[str, Any]:
    model = junction.appended.model
    return {"model": str(model) if isinstance(model, Path) else None, "connections": dict(junction.connections)}


def write_report(run: CompileRecord, path: Path) -> None:
    """`--report`: the record as JSON or as a page."""
    record = record_of(run)
    is_json = path.suffix.lower() == ".json"
    from mo.report.page import page  # which a compile with no report need not import

    text = f"{json.dumps(record, indent=1)}\n" if is_json else page(record, run.context.model.graph)
    path.write_text(text, encoding="utf-8", errors="backslashreplace")


def total_size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)


def _census_of_source(run: CompileRecord) -> dict[str, Any]:
    if run.context.source_census:
        return run.context.source_census | {"bytes": total_size(run.context.model.files) or None}
    if isinstance(run.source, onnx.ModelProto):
        return census_of_proto(run.source, None)
    return census_of_proto(WeightlessProto.of(run.source).proto, total_size(run.context.model.files))


def _census_of_result(context: Context, path: Path | None) -> dict[str, Any]:
    """For ONNX, the nodes as they are written, which at an older opset are not quite the IR's."""
    size = None if path is None else total_size(path.parent.iterdir())
    if not target_of(context).writes_onnx:
        census = census_of_model(context.model, size)
    elif path is None:
        census = census_of_proto(model_skeleton(context.model, context.options.opset)[0], size)
    else:
        return census_of_proto(WeightlessProto.of(path).proto, size)
    return census | {ports: _by_new_names(census[ports], context) for ports in ("inputs", "outputs")}


def _by_new_names(by_port: dict[str, Any], context: Context) -> dict[str, Any]:
    return {context.interface.new_names.get(name, name): value for name, value in by_port.items()}
