"""Running the source and the result side by side: whole, or cut at tensors that they share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import onnx

from mo.graph import dtypes
from mo.graph.tensor import Array
from mo.measure.dataflow import steered_by
from mo.measure.executable import Executable
from mo.measure.instrumentation import Instrumentation
from mo.measure.instrumentation.noise import MAY_BE_RANDOM, is_random
from mo.measure.instrumentation.overrides import given_name
from mo.measure.instrumentation.probes import Body, bodies_of
from mo.measure.onnx_executables import OnnxExecutable, ProtoExecutable
from mo.measure.runtime import CannotRun, Values
from mo.measure.sample import Sample
from mo.measure.weightless import WeightlessProto
from mo.ops.record import Trait, has_trait
from mo.verify.config import VerifyConfig
from mo.verify.pairing import Pair, Pairing, Role
from mo.verify.reference import Reference
from mo.verify.stand_ins import StandIns

_NEVER_LARGER = Trait.MOVES_DATA | Trait.SELECTS | Trait.BOUNDED


class Override(NamedTuple):
    """The values of a tensor where the models are cut, as each of them holds it."""

    source: Array
    result: Array


@dataclass(frozen=True, eq=False)
class Scenario:
    """A set of inputs, and what is done to both models besides."""

    trial: Sample
    branches: tuple[tuple[str, bool], ...] = ()  # conditions that are overruled
    given: Mapping[Pair, Override] = field(default_factory=dict)
    is_disturbed: bool = False  # the layers' results are made up
    remark: str = ""

    @property
    def label(self) -> str:
        return self.trial.label + self.remark

    @property
    def is_extreme(self) -> bool:
        """Whether the source may overflow or be ill-conditioned on it, and then owes nothing."""
        return self.trial.is_extreme or self.is_disturbed or bool(self.branches)


class ResultCannotRun(CannotRun):
    """It is the result, and not the source, that cannot be run."""


class ModelPair:
    def __init__(self, source: Path, candidate: VerifyConfig, result: Executable, avoids_int8_saturation: bool) -> None:
        """A `result` that is no ONNX is run as it is, and has no inner tensors to show."""
        self.graph, self._retyped = candidate.model.graph, candidate.retyped_ports
        self.reference, is_onnx = Reference(source, candidate), isinstance(result, OnnxExecutable)
        theirs = self.reference.outline
        ours = result.model.copy() if isinstance(result, OnnxExecutable) else WeightlessProto(onnx.ModelProto())
        ours.inline_control_flow()
        edited = ProtoExecutable(ours, candidate.model.definitions)
        self._result = edited if is_onnx else result
        foreign = [self.reference.foreign_ops, edited.foreign_ops]
        self.unrunnable = foreign[0].unrunnable | foreign[1].unrunnable
        self.unrun_in_result = foreign[1].unrunnable
        self.pairing = Pairing(theirs, ours, self.graph, self.unrunnable)
        self.can_cut = is_onnx and not self.reference.splits_batch
        self.outputs = [
            Pair(f"output '{x.name}'", x.name, x.name, x.data, Role.OUTPUT, is_decisive=True)
            for x in self.graph.outputs
            if x.name not in candidate.interface.new_outputs
        ]
        self.probes = [pair for pair in self.pairing.pairs if pair.is_decisive]
        self.bodies = [*bodies_of(ours.proto.graph), *self._steered_bodies(theirs)]
        # One that is computed otherwise must be seen to go both ways.
        self.shared_conditions = _equally_often(theirs, ours, ["If"], lambda node: node.input[:1])
        if self.shared_conditions:
            self.shared_conditions -= {name for name, _ in _makers(theirs) ^ _makers(ours)}
        self.range_probes = tuple(
            data.name
            for op in self.graph.walk()
            for data in op.outputs
            if data.dtype is dtypes.FLOAT16 and not op.bodies and not has_trait(op, _NEVER_LARGER)
        )
        draws = _equally_often(theirs, ours, MAY_BE_RANDOM, lambda node: node.output[:1] * is_random(node))
        self._common = Instrumentation(
            range_probes=self.range_probes, distinct_random_outputs=draws, avoids_int8_saturation=avoids_int8_saturation
        )
        self._counts_in_source = any(body.is_in_source for body in self.bodies)
        self._stand_ins = StandIns(self.pairing, theirs, self.graph, foreign, self.can_cut)

    def _steered_bodies(self, source: WeightlessProto) -> list[Body]:
        """Those of the source that some values would lead into. The result may lack one, or be unable to say."""
        if not (found := list(bodies_of(source.proto.graph))):
            return []
        steered = steered_by(source.proto.graph, (data.name for data in self.graph.inputs))
        return [body._replace(is_in_source=True) for body in found if body.owner in steered]

    def run_source(self, scenario: Scenario, pairs: Iterable[Pair] = (), jitter: float = 0) -> Values:
        """The outputs, probes and `pairs` by the source's names, and its gauges."""
        debug_outputs = [
            pair.source for pair in (*self.probes, *scenario.given, *pairs) if pair.role is not Role.OUTPUT
        ]

        def run(made_up: Mapping[str, Array]) -> Values:
            given = {**{pair.source: values.source for pair, values in scenario.given.items()}, **made_up}
            instruments = self._instruments(scenario, [*debug_outputs, *self._stand_ins.borrowed], given)
            instruments = replace(instruments, perturbation=jitter, coverage_probes=self._counts_in_source)
            return self.reference.trace(scenario.trial.feed | {given_name(x): given[x] for x in given}, instruments)

        return self._stand_ins.tried(run, scenario.trial.feed)

    def run_result(self, scenario: Scenario, from_source: Values, pairs: Iterable[Pair] = ()) -> Values:
        debug_outputs = [
            pair.result for pair in (*self.probes, *scenario.given, *pairs) if pair.role is not Role.OUTPUT
        ]
        given = {pair.result: values.result for pair, values in scenario.given.items()}
        given |= self._stand_ins.for_result(scenario.trial.feed, from_source)
        instruments = replace(self._instruments(scenario, debug_outputs, given), coverage_probes=bool(self.bodies))
        feed = dict(scenario.trial.feed)
        for name in feed.keys() & self._retyped.keys():  # only what the source's type can hold
            feed[name] = feed[name].astype(self._retyped[name].numpy).astype(feed[name].dtype)
        try:
            return self._result.trace(feed | {given_name(x): given[x] for x in given}, instruments)
        except CannotRun as refusal:
            raise ResultCannotRun(f"on {scenario.label}: {refusal}", refusal.unsupported) from refusal

    def _instruments(
        self, scenario: Scenario, debug_outputs: Iterable[str], given: Mapping[str, Array]
    ) -> Instrumentation:
        cuts = sorted((name, dtypes.from_numpy(array.dtype).code) for name, array in given.items())
        return replace(
            self._common,
            debug_outputs=tuple(sorted(set(debug_outputs))),
            overrides=tuple(cuts),
            forced_conditions=scenario.branches,
        )

    def close(self) -> None:
        self.reference.close()
        self._result.close()


def _equally_often(
    a: WeightlessProto, b: WeightlessProto, kinds: Collection[str], names_of: Callable[[onnx.NodeProto], Iterable[str]]
) -> frozenset[str]:
    """The names that the nodes of these kinds give as often in one as in the other."""
    if a.kinds.isdisjoint(kinds):
        return frozenset()
    first, second = (
        Counter(x for node in each.nodes() if node.op_type in kinds for x in names_of(node)) for each in (a, b)
    )
    return frozenset(name for name in first if first[name] == second[name])


def _makers(model: WeightlessProto) -> set[tuple[str, str]]:
    """Each result, with the type of the op that computes it."""
    found: dict[str, str] = {}
    for node in model.nodes():
        kind = found.get(node.input[0], "") if node.op_type == "Identity" else node.op_type
        found.update(dict.fromkeys(node.output[:], kind))
    return set(found.items())
