"""The ops that keep float32 because a run showed that float16 cannot hold what they read or make."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from mo.errors import UsageError, some_of
from mo.graph import Data, Graph, Op, Output, dtypes
from mo.precision.measuring import flags_with_samples, measured_on
from mo.precision.overflow_search import overflowing_peaks
from mo.transform import Context

_FLOAT16_MAX = 65504


def overflowing_ops(graph: Graph, context: Context, wide_range: Iterable[Data]) -> dict[Op, float]:
    """The ops that overflow, in the graph's order, each with the largest magnitude that it reads or makes.

    `wide_range` tensors keep float32 anyway, so they are measured only where a Cast or a subgraph reads them.
    """
    ignored = {data for data in wide_range if not any(map(_ends_range_analysis, data.users))}
    peaks = overflowing_peaks(context, ignored)
    if not peaks:
        return {}
    _check_float16_outputs(graph, peaks, context)
    overflowing = {}
    for op in graph.walk():
        nodes: list[Data | Op] = [op, *op.inputs, *op.outputs]
        if peak := max(peaks.get(node, 0) for node in nodes):
            overflowing[op] = peak
    return overflowing


def _ends_range_analysis(op: Op) -> bool:
    """Whether `find_float32_ops` loses track of a tensor here: at a Cast, or on the way into or out of a subgraph."""
    return op.type == "Cast" or bool(op.bodies) or (isinstance(op, Output) and op.graph.owner is not None)


def report_overflow(kept: Mapping[Op, float], context: Context) -> None:
    if not kept:
        return
    count = "1 op keeps" if len(kept) == 1 else f"{len(kept)} ops keep"
    message = (
        f"fp16 is too narrow for values of up to {max(kept.values()):.3g} on {measured_on(context.options)}, "
        f"so {count} fp32: {some_of([str(op) for op in kept])}"
    )
    if not flags_with_samples(context.options):
        message += "; --calibration_data measures on real ones"
    context.warn(message)


def _check_float16_outputs(graph: Graph, peaks: Mapping[Data | Op, float], context: Context) -> None:
    """Refuse an output that a flag made float16 and that overflows: keeping ops in float32 cannot help it."""
    float16_outputs = {name for name, dtype in context.interface.output_types.items() if dtype is dtypes.FLOAT16}
    for op in graph.ops:
        if op.type != "Cast" or op.output.dtype is not dtypes.FLOAT16:
            continue
        names = float16_outputs.intersection(op.sources)
        peak = peaks.get(op.inputs[0], 0)
        if names and peak > _FLOAT16_MAX:
            message = (
                f"output '{min(names)}' reaches {peak:.3g} on {measured_on(context.options)}, which fp16 cannot hold\n"
                "  Leave its type as it is in --narrow_io and --output, or use bf16."
            )
            if not flags_with_samples(context.options):
                message += " --calibration_data measures on real inputs."
            raise UsageError(message)
