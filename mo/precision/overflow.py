"""The ops that keep float32 because a run showed that float16 cannot hold what they read or make."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from mo.errors import UsageError, some_of
from mo.graph import Data, Graph, Op, Output, dtypes
from mo.options import Options
from mo.precision.overflow_search import find_overflows
from mo.transform import Context

_LARGEST = 65504


def overflowing_ops(graph: Graph, context: Context, wide: Iterable[Data]) -> dict[Op, float]:
    """In the graph's order, each with the greatest magnitude that it meets. `wide` values keep float32 anyway."""
    found = find_overflows(context, {data for data in wide if not any(map(_narrows_or_carries, data.users))})
    if found.obstacle is not None:
        context.warn(f"--precision fp16 went by the graph's structure alone, and may overflow: {found.obstacle}")
    _check_outputs(graph, found.peaks, context)
    ops = graph.walk() if found.peaks else ()
    peaks = {op: max(found.peaks.get(op, 0), *(found.peaks.get(x, 0) for x in op.inputs + op.outputs)) for op in ops}
    return {op: peak for op, peak in peaks.items() if peak}


def _narrows_or_carries(op: Op) -> bool:
    """Whether a value goes on from here to where the graph's structure says nothing of it."""
    return op.type == "Cast" or bool(op.bodies) or (isinstance(op, Output) and op.graph.owner is not None)


def report_overflow(kept: Mapping[Op, float], context: Context) -> None:
    if ops := [str(op) for op in kept]:
        context.warn(
            f"fp16 is too narrow for values of up to {max(kept.values()):.3g} on {_data(context.options)}, "
            f"so {'1 op keeps' if len(ops) == 1 else f'{len(ops)} ops keep'} fp32: {some_of(ops)}"
            + "; --calibration_data measures on real ones"
            * (not _flags_with_data(context.options))
        )


def _check_outputs(graph: Graph, peaks: Mapping[Data | Op, float], context: Context) -> None:
    """No choice of precision can save an output that a flag made too narrow."""
    narrow = {name for name, dtype in context.interface.output_types.items() if dtype is dtypes.FLOAT16}
    for op in (op for op in graph.ops if op.type == "Cast" and op.output.dtype is dtypes.FLOAT16):
        if (names := sorted(narrow.intersection(op.sources))) and (peak := peaks.get(op.inputs[0], 0)) > _LARGEST:
            raise UsageError(
                f"output '{names[0]}' reaches {peak:.3g} on {_data(context.options)}, which fp16 cannot hold\n"
                "  Leave its type as it is in --narrow_io and --output, or use bf16."
                + " --calibration_data measures on real inputs."
                * (not _flags_with_data(context.options))
            )


def _flags_with_data(options: Options) -> Sequence[str]:
    return [f"--{name}" for name in ("calibration_data", "verify_inputs") if getattr(options, name) is not None]


def _data(options: Options) -> str:
    return " and ".join(_flags_with_data(options)) or "made-up inputs"
