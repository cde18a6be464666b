"""What ONNX Runtime makes of a quantized result: which kernels run its layers, and how long it takes."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from mo.back.target import target_of
from mo.driver.benchmark import time_against_source
from mo.measure.executable import Executable
from mo.measure.runtime import CannotRun, Values
from mo.measure.sample import cast_to_inputs, describe
from mo.quantize.result import LayerResult, QuantizationResult, ResultLatency, first_held_out
from mo.report.record import CompileRecord

_MOST_WEIGHTS_TO_TIME = 1 << 27  # timing holds the source and the result in memory together


def inspect_quantized_result(record: CompileRecord, written: Path | None) -> None:
    """Correct and complete the `QuantizationResult`. The file stays as it is."""
    context = record.context
    result = context.results.get(QuantizationResult)
    if result is None or not (result.changes_outputs and result.dataset.held_out):
        return
    executable = target_of(context).forms_to_verify(context, written)[0].executable
    with contextlib.suppress(CannotRun):  # verification has said so
        feed = cast_to_inputs(first_held_out(result.dataset).feed, context.model.graph)
        layers = _as_they_run(result.layers, executable, feed)
        context.results.put(result := replace(result, layers=layers))
        if count := sum(layer.is_unpacked_on_each_run for layer in layers):
            context.warn(
                f"this ONNX Runtime unpacks the weights of {count} layer(s) on every run, which is slow\n"
                "  A later release may have a kernel for them. To leave them in float, name them in --keep_precision."
            )
        if result.weight_count <= _MOST_WEIGHTS_TO_TIME and not context.options.benchmark:
            comparison = time_against_source(record, executable, feed)
            context.results.put(replace(result, latency=ResultLatency(comparison, describe(feed))))


def _as_they_run(layers: list[LayerResult], executable: Executable, feed: Values) -> list[LayerResult]:
    """Where a layer has its kernel, the runtime has fused or folded the op that unpacks its weights."""
    if not any(layer.unpacking_node for layer in layers):
        return layers
    with executable.as_deployed() as deployed:
        executed = {name.removesuffix("/duplicated") for name in deployed.executed_nodes(feed)}
    return [layer.unpacked_on_each_run() if layer.unpacking_node in executed else layer for layer in layers]
