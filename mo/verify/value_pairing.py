"""Which inner tensors of two models correspond, where they do not share names, as under --compare.

Tensors that hold the same values on one sample are paired. That cannot find the ones that a fault has changed, so the
last tensors of both models, back to their last layers, are also paired by their place in the graph. Like a shared name,
each pair is only a suggestion, which the check then tests.
"""

from __future__ import annotations

import bisect
import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mo.graph.tensor import Array
from mo.measure.dataflow import Dataflow
from mo.measure.dataset import GeneratedDataset
from mo.measure.executable import Executable
from mo.measure.instrumentation import Instrumentation
from mo.measure.onnx_executables import OnnxExecutable
from mo.measure.runtime import CannotRun, Values
from mo.ops.record import Trait, types_with
from mo.verify.config import VerifyConfig
from mo.verify.reference import Reference
from mo.verify.samples import with_user_samples
from mo.verify.tensor_sizes import estimated_elements, symbol_sizes

_LAYERS = types_with(Trait.WEIGHTED)
_ELEMENTS_PER_RUN = 1 << 26  # of inner tensors, for the memory's sake
_MAX_RUNS = 8  # of each model; tensors beyond them stay unpaired
_SAMPLED_ELEMENTS = 256


class _Fingerprint(NamedTuple):
    shape: tuple[int, ...]
    values: Array | None  # some elements, the least and the greatest; None unless the tensor holds floats


class _Candidate(NamedTuple):
    """A tensor of the source."""

    mean: float  # of its fingerprint
    place: int  # in topological order
    name: str


@dataclass
class _Side:
    """One of the two models."""

    flow: Dataflow
    computed: list[str]  # the tensors that depend on the values of the inputs, in topological order
    fingerprints: dict[str, _Fingerprint] = field(default_factory=dict)

    @staticmethod
    def of(flow: Dataflow, inputs: list[str]) -> _Side:
        return _Side(flow, [name for name, mark in flow.propagate(dict.fromkeys(inputs, 1)).items() if mark])

    def take_fingerprints(self, model: Executable, feed: Values, runs: int) -> None:
        for start in range(min(runs, _MAX_RUNS)):
            values = model.trace(feed, Instrumentation(debug_outputs=tuple(self.computed[start::runs])))
            for name, value in values.items():
                if isinstance(value, np.ndarray):
                    self.fingerprints[name] = _fingerprint(value)
            model.close()

    def operands(self, name: str) -> list[str]:
        """The computed tensors that this one is made from."""
        return [operand for operand in self.flow.producer[name].reads if operand in self.fingerprints]

    def floats_before(self, name: str) -> list[str]:
        """The last float tensors on the way to this one, such as the scores behind a label."""
        floats = {each for each, fingerprint in self.fingerprints.items() if fingerprint.values is not None}
        return sorted(self.flow.ancestors([name], stop_at=floats) & floats)


def pair_by_value(source: Path, config: VerifyConfig, result: OnnxExecutable) -> dict[str, str]:
    """For tensors of the result, the name in the source. It is empty if the names say it all, or a model cannot run."""
    graph = config.model.graph
    inputs = [data.name for data in graph.inputs]
    with contextlib.suppress(CannotRun), contextlib.closing(Reference(source, config)) as reference:
        in_source = _Side.of(Dataflow(reference.model.proto.graph), inputs)
        in_result = _Side.of(Dataflow(result.model.proto.graph), inputs)
        if in_source.computed == in_result.computed:
            return {}
        generated = GeneratedDataset(config.model, reference.adapter)
        sample, _ = next(with_user_samples(generated, config).runs(reference.run))
        sizes = symbol_sizes(sample.feed, graph)
        elements = sum(estimated_elements(data.shape, sizes) for op in graph.ops for data in op.outputs)
        runs = max(math.ceil(elements / _ELEMENTS_PER_RUN), 1)
        in_source.take_fingerprints(reference, sample.feed, runs)
        in_result.take_fingerprints(result, sample.feed, runs)
        names = _with_equal_values(in_source, in_result, config.precision.tolerance)
        return names | _in_equal_places(in_source, in_result, names)
    return {}


def _fingerprint(value: Array) -> _Fingerprint:
    if value.dtype.kind != "f" or not value.size:
        return _Fingerprint(value.shape, None)
    sampled = value.ravel()[_sampled_indices(value.size)]
    values = np.append(sampled, [value.min(), value.max()]).astype(np.float64)
    return _Fingerprint(value.shape, np.nan_to_num(values, nan=0, posinf=0, neginf=0))


@functools.lru_cache
def _sampled_indices(size: int) -> Array:
    return np.random.default_rng(0).integers(size, size=_SAMPLED_ELEMENTS)


def _varying_floats(side: _Side) -> dict[str, Array]:
    """The fingerprints of its inner tensors. One that holds a single value throughout would match by chance."""
    found = {}
    for name in side.computed:
        values = side.fingerprints[name].values if name in side.fingerprints else None
        if values is not None and np.ptp(values) > 0 and name not in side.flow.outputs:
            found[name] = values
    return found


def _with_equal_values(source: _Side, result: _Side, tolerance: float) -> dict[str, str]:
    """Of several equal tensors, as around an Identity, the first with the same name or op is taken, or the first."""
    unpaired = _varying_floats(source)
    by_mean: defaultdict[tuple[int, ...], list[_Candidate]] = defaultdict(list)
    for candidate in sorted(_Candidate(x.mean(), place, name) for place, (name, x) in enumerate(unpaired.items())):
        by_mean[source.fingerprints[candidate.name].shape].append(candidate)
    names = {}
    for name, values in _varying_floats(result).items():
        allowed = tolerance * (np.abs(values) + np.abs(values).mean())
        near = _with_mean_near(by_mean[result.fingerprints[name].shape], values.mean(), allowed.mean())
        equal = [each for each in near if each in unpaired and (np.abs(unpaired[each] - values) <= allowed).all()]
        if equal:
            op_type = result.flow.producer[name].type
            of_same_op = [each for each in equal if source.flow.producer[each].type == op_type]
            names[name] = name if name in equal else (of_same_op or equal)[0]
            del unpaired[names[name]]
    return names


def _with_mean_near(by_mean: list[_Candidate], mean: float, distance: float) -> list[str]:
    """In topological order. Only these can be equal, so a deep model's tensors are not compared each with each."""
    start = bisect.bisect_left(by_mean, mean - distance, key=attrgetter("mean"))
    end = bisect.bisect_right(by_mean, mean + distance, key=attrgetter("mean"))
    return [candidate.name for candidate in sorted(by_mean[start:end], key=attrgetter("place"))]


def _in_equal_places(source: _Side, result: _Side, paired: Mapping[str, str]) -> dict[str, str]:
    """Walk back from the outputs of both models, for as long as it is clear which tensor goes with which."""
    names: dict[str, str] = {}
    taken_in_result = {*paired, *result.flow.outputs}
    taken_in_source = {*paired.values(), *source.flow.outputs}
    pending = [(name, name) for name in result.flow.outputs]
    while pending:
        in_result, in_source = pending.pop()
        if in_result not in result.flow.producer or in_source not in source.flow.producer:
            continue
        op_type = result.flow.producer[in_result].type
        if op_type in _LAYERS:
            continue
        if op_type == source.flow.producer[in_source].type:
            ours, theirs = result.operands(in_result), source.operands(in_source)
        else:
            ours, theirs = result.floats_before(in_result), source.floats_before(in_source)
        ours = [name for name in ours if name not in taken_in_result]
        theirs = [name for name in theirs if name not in taken_in_source]
        if len(ours) == len(theirs) == 1 and result.fingerprints[ours[0]].shape == source.fingerprints[theirs[0]].shape:
            names[ours[0]] = theirs[0]
            taken_in_result.add(ours[0])
            taken_in_source.add(theirs[0])
            pending.append((ours[0], theirs[0]))
    return names
