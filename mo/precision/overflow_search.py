"""Finding what float16 cannot hold, by running the graph in float32 with a range probe on each tensor."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field, replace

import numpy as np

from mo.errors import MORE_MEMORY, MoError
from mo.export.opset import OpsetCapabilities
from mo.graph import Data, Graph, Op, dtypes
from mo.measure.dataset import Dataset, FixedDataset, GeneratedDataset, Run
from mo.measure.graph_copy import GraphCopy
from mo.measure.instrumentation import Instrumentation
from mo.measure.instrumentation.probes import peak_key
from mo.measure.onnx_executables import GraphExecutable
from mo.measure.runtime import CannotRun, OutOfMemory
from mo.measure.runtime.onnx_runtime import require_runtime
from mo.measure.samples.calibration_data import calibration_samples
from mo.measure.samples.reading import read_samples
from mo.ops.record import Trait, has_trait
from mo.transform import Context

Peaks = dict[Data | Op, float]

log = logging.getLogger("mo")

_LIMIT = 65504 / 2  # the largest float16, with room for inputs that are louder than those measured
_COARSE = 2048  # from here on, float16 does not hold every whole number


@dataclass(frozen=True)
class Overflows:
    """What a run of the graph showed to be too large for float16, each with its greatest magnitude."""

    peaks: Mapping[Data | Op, float] = field(default_factory=dict)  # an op stands for the products within it
    obstacle: str | None = None  # why the graph could not be run


def find_overflows(context: Context, ignored: Set[Data]) -> Overflows:
    """The `ignored` tensors get no range probe."""
    if not context.may_overflow:
        return Overflows()
    try:
        found = Overflows(_too_large(context, ignored))
    except OutOfMemory as refusal:
        raise MoError(f"cannot measure what overflows in fp16: {refusal}\n  {MORE_MEMORY}") from refusal
    except CannotRun as refusal:
        found = Overflows(obstacle=str(refusal))
    context.may_overflow = bool(found.peaks)
    return found


def _too_large(context: Context, ignored: Set[Data]) -> Peaks:
    log.info("measuring what would overflow in fp16")
    graph, large = context.model.graph, Peaks()
    with _gauged(context, ignored) as (run, gauged):
        for sample, results in (each for dataset in _datasets(context) for each in dataset.ordinary_runs(run)):
            peaks = Peaks()
            for name, node in gauged.items():
                if (peak := results.get(peak_key(name))) is not None and math.isfinite(peak.item()):
                    peaks[node] = max(peaks.get(node, 0), peak.item())
            for data in (data for data in graph.inputs if data.dtype is dtypes.FLOAT32 and data.container is None):
                values = np.abs(sample.feed.get(data.name, 0))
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
    try:
        require_runtime("measuring")
    except MoError as error:
        raise CannotRun.because_of(error) from error
    executable, gauged = _runnable_copy(context, ignored)
    instrumentation = Instrumentation(range_probes=tuple(gauged))
    with contextlib.closing(executable):
        executable.load(instrumentation)
        if unrunnable := executable.foreign_ops.unrunnable:
            kinds = ", ".join(sorted(set(unrunnable.values())))
            context.warn(f"--precision fp16 could not look for overflow after {kinds}, which ONNX Runtime lacks")
        yield lambda feed: executable.trace(feed, instrumentation), gauged


def _runnable_copy(context: Context, ignored: Set[Data]) -> tuple[GraphExecutable, dict[str, Data | Op]]:
    """Lowering keeps the names of results and the sources of ops, which is how both are found again."""
    copy = GraphCopy(context)
    results, attention = dict[str, Data](), dict[str, Op]()
    for number, op in enumerate(context.model.graph.walk()):
        copy.twin(op).sources = (key := f"measured{number}",)
        if _is_attention(op):
            attention[key] = op
        for at, data in enumerate(op.outputs):
            if data.dtype is dtypes.FLOAT32 and data.container is None and data.user_count and data not in ignored:
                copy.twin(data).name = f"{key}:{at}"
                results[f"{key}:{at}"] = data
    executable, gauged = copy.executable(_OpenAttention), dict[str, Data | Op]()
    for number, op in enumerate(copy.graph.walk()):
        if op.sources[0] in attention and op.type == "MatMul" and op.output.name not in results:
            op.output.name = f"within{number}"
            gauged[op.output.name] = attention[op.sources[0]]
        if not has_trait(op, Trait.MOVES_DATA) or all(data.is_constant for data in op.inputs[:1]):
            gauged.update((data.name, results[data.name]) for data in op.outputs if data.name in results)
    for scope in (scope for scope in copy.graph.scopes() if scope.owner is None or not scope.owner.domain):
        # The writer names a result after the first output that reads it.
        for data, end in {end.data: end for end in reversed(scope.outputs)}.items():
            if data.name in gauged and data.graph is scope:
                end.name, end.port = data.name, replace(end.port, name=data.name)
    return executable, gauged


def _datasets(context: Context) -> list[Dataset]:
    """All of the user's samples, or else generated ones."""
    options, graph = context.options, context.model.graph
    found: list[Dataset] = []
    if options.calibration_data is not None:
        found.append(FixedDataset(calibration_samples(options.calibration_data, graph), "--calibration_data"))
    if options.verify_inputs is not None:
        found.append(FixedDataset(read_samples(options.verify_inputs, graph), "--verify_inputs"))
    return found or [GeneratedDataset.for_compile(context)]
