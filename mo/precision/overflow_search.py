"""Finding what float16 cannot hold, by running the graph in float32 with a range probe on each tensor."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from typing import Any

import numpy as np

from mo.export.opset import OpsetCapabilities
from mo.graph import Data, Graph, Op, dtypes
from mo.measure.dataset import GeneratedDataset, Run
from mo.measure.graph_copy import GraphCopy
from mo.measure.instrumentation import Instrumentation
from mo.measure.instrumentation.probes import peak_key
from mo.measure.onnx_executables import GraphExecutable
from mo.ops.record import Trait, has_trait
from mo.precision.measuring import given_datasets, report_unmeasured
from mo.transform import Context

Peaks = dict[Data | Op, float]

log = logging.getLogger("mo")

_OVERFLOW_LIMIT = 65504 / 2  # half the largest float16, to leave headroom for larger inputs than those measured
_LARGEST_EXACT_INTEGER = 2048  # float16 holds every integer up to this


def overflowing_peaks(context: Context, ignored: Set[Data]) -> Peaks:
    """What is too large for float16, each with its greatest magnitude. An Attention op stands for its MatMuls.

    The `ignored` tensors get no range probe. It may raise CannotRun.
    """
    log.info("measuring what would overflow in fp16")
    graph = context.model.graph
    large = Peaks()
    with _probed_run(context, ignored) as (run, probed):
        for dataset in given_datasets(context) or [GeneratedDataset.for_compile(context)]:
            for sample, results in dataset.ordinary_runs(run):
                peaks = _measured_peaks(graph, probed, sample.feed, results)
                if max(peaks.values(), default=0) > _LARGEST_EXACT_INTEGER:
                    _propagate_peaks(graph, peaks)
                    for node, peak in peaks.items():
                        if peak > _LARGEST_EXACT_INTEGER:
                            large[node] = max(peak, large.get(node, 0))
    overflowing = {node: peak for node, peak in large.items() if peak > _OVERFLOW_LIMIT and node not in ignored}
    if overflowing:
        # What is computed from an overflowing tensor and is still large, such as scaled scores, keeps float32 too.
        for op in graph.walk():
            if any(data in overflowing for data in op.inputs):
                overflowing.update((data, large[data]) for data in op.outputs if data in large)
    return overflowing


def _measured_peaks(
    graph: Graph, probed: Mapping[str, Data | Op], feed: Mapping[str, Any], results: Mapping[str, Any]
) -> Peaks:
    """The largest finite magnitude of each probed tensor and of each float32 input, in one run."""
    peaks = Peaks()
    for name, node in probed.items():
        peak = results.get(peak_key(name))
        if peak is not None and math.isfinite(peak.item()):
            peaks[node] = max(peaks.get(node, 0), peak.item())
    for data in graph.inputs:
        if data.dtype is dtypes.FLOAT32 and data.container is None:
            values = np.abs(feed.get(data.name, 0))
            peaks[data] = float(np.max(values, initial=0, where=np.isfinite(values)))
    return peaks


def _propagate_peaks(graph: Graph, peaks: Peaks) -> None:
    """Give each tensor that has no peak that of its operands: it was only moved, or it holds a mask's infinities."""
    for op in graph.ops:
        body_results = [output.data for body in op.bodies for output in body.outputs]
        largest = max((peaks.get(data, 0) for data in (*op.inputs, *body_results)), default=0)
        for body in op.bodies:
            peaks.update((data, largest) for data in body.inputs if data.dtype is dtypes.FLOAT32)
            _propagate_peaks(body, peaks)
        if not has_trait(op, Trait.BOUNDED):
            peaks.update((data, largest) for data in op.outputs if data.dtype is dtypes.FLOAT32 and data not in peaks)


class _DecomposedAttention(OpsetCapabilities):
    """Has Attention decomposed, so that its scores can be probed."""

    def is_legal(self, op: Op) -> bool:
        return not _is_attention(op) and super().is_legal(op)


def _is_attention(op: Op) -> bool:
    return op.type.endswith("Attention")


@contextlib.contextmanager
def _probed_run(context: Context, ignored: Set[Data]) -> Iterator[tuple[Run, dict[str, Data | Op]]]:
    """A function that runs a probed copy of the graph, and by each probed name the original tensor or op."""
    executable, probed = _runnable_copy(context, ignored)
    instrumentation = Instrumentation(range_probes=tuple(probed))
    with contextlib.closing(executable):
        executable.load(instrumentation)
        if unrunnable := executable.foreign_ops.unrunnable:
            kinds = ", ".join(sorted(set(unrunnable.values())))
            report_unmeasured(context, f"could not look for overflow after {kinds}, which ONNX Runtime lacks")
        yield lambda feed: executable.trace(feed, instrumentation), probed


def _runnable_copy(context: Context, ignored: Set[Data]) -> tuple[GraphExecutable, dict[str, Data | Op]]:
    """Lower a copy to ONNX. Its tensors are traced back by their names and its ops by their sources, which last."""
    copy = GraphCopy(context)
    results: dict[str, Data] = {}
    attention: dict[str, Op] = {}
    for number, op in enumerate(context.model.graph.walk()):
        key = f"measured{number}"
        copy.twin(op).sources = (key,)
        if _is_attention(op):
            attention[key] = op
        for index, data in enumerate(op.outputs):
            if data.dtype is dtypes.FLOAT32 and data.container is None and data.user_count and data not in ignored:
                copy.twin(data).name = f"{key}:{index}"
                results[f"{key}:{index}"] = data
    executable = copy.executable(_DecomposedAttention)
    probed: dict[str, Data | Op] = {}
    for number, op in enumerate(copy.graph.walk()):
        if op.sources[0] in attention and op.type == "MatMul" and op.output.name not in results:
            op.output.name = f"within{number}"
            probed[op.output.name] = attention[op.sources[0]]
        if not has_trait(op, Trait.MOVES_DATA) or all(data.is_constant for data in op.inputs[:1]):
            probed.update((data.name, results[data.name]) for data in op.outputs if data.name in results)
    _keep_probed_names(copy.graph, probed.keys())
    return executable, probed


def _keep_probed_names(graph: Graph, probed: Set[str]) -> None:
    """The writer names a tensor after the first graph output that reads it, so that output takes the probed name."""
    for scope in graph.scopes():
        if scope.owner is not None and scope.owner.domain:
            continue
        first_outputs = {output.data: output for output in reversed(scope.outputs)}
        for data, output in first_outputs.items():
            if data.name in probed and data.graph is scope:
                output.name = data.name
                output.port = replace(output.port, name=data.name)
