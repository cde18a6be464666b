"""Finding what float16 cannot hold, by running the graph in float32 with the verifier's inputs and gauges."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import replace

import numpy as np

from mo.errors import MORE_MEMORY, MoError, UsageError
from mo.export.opset import OpsetCapabilities
from mo.graph import Data, Graph, Op, dtypes
from mo.graph.copying import copied
from mo.measure.foreign_ops import ForeignOps
from mo.measure.instrumentation import Instrumentation
from mo.measure.instrumentation.gauges import peak_key
from mo.measure.lowering import made_up_runs, runnable
from mo.measure.runtime import CannotRun, OutOfMemory, Values
from mo.measure.runtime.onnx_runtime import require_runtime
from mo.measure.samples.calibration_data import calibration_samples
from mo.measure.samples.reading import Sample, read_samples
from mo.measure.session import Session
from mo.measure.weightless import WeightlessProto
from mo.ops.record import Trait, has_trait
from mo.transform import Context
from mo.transform.context import Overflows
from mo.verify.result_form import written

Peaks = dict[Data | Op, float]
Run = Callable[[Values], Values]

log = logging.getLogger("mo")

_LIMIT = 65504 / 2  # the largest float16, with room for inputs that are louder than those measured
_COARSE = 2048  # from here on, float16 does not hold every whole number


def find_overflows(context: Context, ignored: Set[Data]) -> Overflows:
    try:
        return Overflows(_too_large(context, ignored))
    except OutOfMemory as refusal:
        raise MoError(f"cannot measure what overflows in fp16: {refusal}\n  {MORE_MEMORY}") from refusal
    except CannotRun as refusal:
        return Overflows(obstacle=str(refusal))


def _too_large(context: Context, ignored: Set[Data]) -> Peaks:
    log.info("measuring what would overflow in fp16")
    graph, large = context.model.graph, Peaks()
    with _gauged(context, ignored) as (run, gauged):
        for feed, results in _runs(context, run):
            peaks = Peaks()
            for name, node in gauged.items():
                if (peak := results.get(peak_key(name))) is not None and math.isfinite(peak.item()):
                    peaks[node] = max(peaks.get(node, 0), peak.item())
            for data in (data for data in graph.inputs if data.dtype is dtypes.FLOAT32 and data.container is None):
                values = np.abs(feed.get(data.name, 0))
                peaks[data] = float(np.max(values, initial=0, where=np.isfinite(values)))
            if max(peaks.values(), default=0) > _COARSE:
                _pass_on(graph, peaks)
                large.update((node, max(peak, large.get(node, 0))) for node, peak in peaks.items() if peak > _COARSE)
    found = {node: peak for node, peak in large.items() if peak > _LIMIT and node not in ignored}
    for op in graph.walk() if found else ():  # scores that were only just scaled into range are no safer
        if any(data in found for data in op.inputs):
            found.update((data, large[data]) for data in op.outputs if data in large)
    return found


def _pass_on(graph: Graph, peaks: Peaks) -> None:
    """A value with no peak of its own was only moved, or holds a mask's infinities. It is as large as its operands."""
    for op in graph.ops:
        ends = [end.data for body in op.bodies for end in body.outputs]
        largest = max((peaks.get(data, 0) for data in (*op.inputs, *ends)), default=0)
        for body in op.bodies:
            peaks.update((data, largest) for data in body.inputs if data.dtype is dtypes.FLOAT32)
            _pass_on(body, peaks)
        if not has_trait(op, Trait.BOUNDED):
            peaks.update((data, largest) for data in op.outputs if data.dtype is dtypes.FLOAT32 and data not in peaks)


class _OpenAttention(OpsetCapabilities):
    """Attention is written out, so that its scores can be seen."""

    def is_legal(self, op: Op) -> bool:
        return not _is_attention(op) and super().is_legal(op)


def _is_attention(op: Op) -> bool:
    return op.type.endswith("Attention")


@contextlib.contextmanager
def _gauged(context: Context, ignored: Set[Data]) -> Iterator[tuple[Run, dict[str, Data | Op]]]:
    """How to run a copy of the graph, and what each of its gauged tensors stands for."""
    with contextlib.ExitStack() as files:
        try:
            require_runtime("measuring")
            copy, gauged = _runnable_copy(context, ignored)
            outline = WeightlessProto.of(files.enter_context(written(copy)))
        except MoError as error:
            if isinstance(error.__cause__, OSError):  # the disk is full
                raise
            raise CannotRun(str(error).partition("\n")[0]) from error
        outline.point_at_weights()
        foreign = ForeignOps(outline, context.model.definitions)
        session = Session(outline, Instrumentation(watched=tuple(gauged)), foreign)
        if foreign.unrunnable:
            kinds = ", ".join(sorted(set(foreign.unrunnable.values())))
            context.warn(f"--precision fp16 could not look for overflow after {kinds}, which ONNX Runtime lacks")
        yield lambda feed: session.run(feed, frozenset()), gauged


def _runnable_copy(context: Context, ignored: Set[Data]) -> tuple[Context, dict[str, Data | Op]]:
    """Lowering keeps the names of results and the sources of ops, which is how both are found again."""
    model, twins = copied(context.model)
    results, attention = dict[str, Data](), dict[str, Op]()
    for number, op in enumerate(context.model.graph.walk()):
        twins[op].sources = (key := f"measured{number}",)
        if _is_attention(op):
            attention[key] = op
        for at, data in enumerate(op.outputs):
            if data.dtype is dtypes.FLOAT32 and data.container is None and data.user_count and data not in ignored:
                twins[data].name = f"{key}:{at}"
                results[f"{key}:{at}"] = data
    copy, gauged = runnable(model, _OpenAttention), dict[str, Data | Op]()
    for number, op in enumerate(model.graph.walk()):
        if op.sources[0] in attention and op.type == "MatMul" and op.output.name not in results:
            op.output.name = f"within{number}"
            gauged[op.output.name] = attention[op.sources[0]]
        if not has_trait(op, Trait.MOVES_DATA) or all(data.is_constant for data in op.inputs[:1]):
            gauged.update((data.name, results[data.name]) for data in op.outputs if data.name in results)
    for scope in (scope for scope in model.graph.scopes() if scope.owner is None or not scope.owner.domain):
        # The writer names a result after the first output that reads it.
        for data, end in {end.data: end for end in reversed(scope.outputs)}.items():
            if data.name in gauged and data.graph is scope:
                end.name, end.port = data.name, replace(end.port, name=data.name)
    return copy, gauged


def _runs(context: Context, run: Run) -> Iterator[tuple[Values, Values]]:
    """Each feed, with what it gave."""
    options, graph = context.options, context.model.graph
    if options.calibration_data is not None:
        yield from _on_samples(calibration_samples(options.calibration_data, graph), run, "--calibration_data")
    if options.verify_inputs is not None:
        yield from _on_samples(read_samples(options.verify_inputs, graph), run, "--verify_inputs")
    if options.calibration_data is None and options.verify_inputs is None:
        yield from made_up_runs(context, run)


def _on_samples(samples: Iterable[Sample], run: Run, flag: str) -> Iterator[tuple[Values, Values]]:
    for sample in samples:
        try:
            yield sample.feed, run(sample.feed)
        except CannotRun as refusal:
            if refusal.unsupported:
                raise
            raise UsageError(f"{flag}: the model does not accept the arrays in '{sample.label}': {refusal}") from None
