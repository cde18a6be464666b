"""Running the source and the result side by side: whole, or cut at tensors that they share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from mo.graph import Graph, dtypes
from mo.graph.tensor import Array
from mo.measure.dataflow import input_dependent_control_flow
from mo.measure.executable import Executable
from mo.measure.instrumentation import Instrumentation
from mo.measure.instrumentation.overrides import override_input_name
from mo.measure.instrumentation.perturbation import perturbed
from mo.measure.instrumentation.probes import Body, bodies_of, peak_key
from mo.measure.instrumentation.random_ops import MAY_BE_RANDOM, is_random
from mo.measure.onnx_executables import OnnxExecutable, ProtoExecutable
from mo.measure.runtime import CannotRun, Values
from mo.measure.sample import Sample
from mo.measure.weightless import WeightlessProto
from mo.verify.config import VerifyConfig
from mo.verify.pairing import Pairing, PairRole, TensorPair
from mo.verify.reference import Reference
from mo.verify.stand_ins import StandIns
from mo.verify.tolerances import BF16, FP16, FP32, coarsest_in

_LARGEST_FP16 = 65504
_SMALLEST_SUBNORMALS = {FP16.perturbation: 2.0**-24, BF16.perturbation: 2.0**-133}
_16_BIT_FLOATS = (dtypes.FLOAT16, dtypes.BFLOAT16)


class Override(NamedTuple):
    """The values that the readers of a tensor get in place of the computed ones, in each model's layout and type."""

    source: Array
    result: Array


@dataclass(frozen=True, eq=False)
class Scenario:
    """One run of both models: a sample, and what is forced or overridden within them."""

    sample: Sample
    forced_conditions: tuple[tuple[str, bool], ...] = ()
    overrides: Mapping[TensorPair, Override] = field(default_factory=dict)  # the models are cut at these
    has_random_layer_outputs: bool = False  # the overrides are random, and not what the sample brought
    remark: str = ""  # for the label
    is_costly: bool = False  # a long input on which a piece differed, so less time goes into finding excuses
    is_deployed: bool = False  # the models are loaded with the runtime's optimizer on
    other_outputs: tuple[Values, ...] = ()  # the source's on earlier samples, which show how much the outputs vary

    @property
    def label(self) -> str:
        return self.sample.label + self.remark

    @property
    def is_extreme(self) -> bool:
        """Whether the source may overflow or be ill-conditioned in it. Where it does, nothing is compared."""
        return self.sample.is_extreme or self.has_random_layer_outputs or bool(self.forced_conditions)


class ResultCannotRun(CannotRun):
    """It is the result, and not the source, that cannot be run."""


class ModelPair:
    """The source and one form of the result, with what they have in common."""

    def __init__(self, source: Path, config: VerifyConfig, result: Executable, avoids_int8_saturation: bool) -> None:
        """A `result` that is no ONNX, such as an engine, is run as it is and shows only its outputs."""
        self.graph = config.model.graph  # the result's IR
        self._retyped_ports = config.retyped_ports
        self.reference = Reference(source, config)
        source_model = self.reference.model
        is_onnx = isinstance(result, OnnxExecutable)
        result_model = result.model.copy() if isinstance(result, OnnxExecutable) else WeightlessProto(onnx.ModelProto())
        result_model.inline_functions_with_bodies()
        self.result_model = result_model
        editable = ProtoExecutable(result_model, config.model.definitions)
        self._result = editable if is_onnx else result
        self.can_cut = is_onnx and not self.reference.splits_batch

        # The outputs of the nodes that nothing can run, each with the op type at fault.
        unrunnable_in_source = self.reference.foreign_ops.unrunnable
        self.unrunnable_in_result = editable.foreign_ops.unrunnable
        self.unrunnable = unrunnable_in_source | self.unrunnable_in_result

        self.pairing = Pairing(source_model, result_model, self.graph, self.unrunnable, config.paired_names)
        self.checkpoints = [pair for pair in self.pairing.pairs if pair.is_checkpoint]
        self.outputs = [
            TensorPair(f"output '{end.name}'", end.name, end.name, end.data, PairRole.OUTPUT, is_checkpoint=True)
            for end in self.graph.outputs
            if end.name not in config.interface.new_outputs
        ]
        # The bodies that must be seen to run.
        self.bodies = [*bodies_of(result_model.proto.graph), *_input_dependent_bodies(source_model, self.graph)]
        self.shared_conditions = _shared_conditions(source_model, result_model)
        self.has_16_bit_floats = _has_16_bit_floats(self.graph)
        self.source_precision = coarsest_in(source_model) if self.has_16_bit_floats else FP32
        self.shared_random_outputs = _in_both_equally_often(
            _random_outputs(source_model), _random_outputs(result_model)
        )
        self._common_instrumentation = Instrumentation(
            distinct_random_outputs=self.shared_random_outputs,
            avoids_int8_saturation=avoids_int8_saturation,
        )
        self._rng = np.random.default_rng(0)
        self._stand_ins = StandIns(self.pairing, source_model, self.graph, unrunnable_in_source)
        if self.can_cut:
            self._stand_ins.add(self.unrunnable_in_result)

    def run_source(
        self,
        scenario: Scenario,
        pairs: Iterable[TensorPair] = (),
        perturbation: float = 0,
        rounds_float16: bool = False,
        in_float64: bool = False,
        scale_perturbation: float = 0,
        range_probes: tuple[str, ...] = (),
    ) -> Values:
        """Return the outputs, the checkpoints and `pairs` under the source's names, and the probes.

        Between its float16 ops the source keeps float32, which is the better reference, unless `rounds_float16`.
        """
        rounds = rounds_float16 or self.source_precision.perturbation >= BF16.perturbation  # bfloat16 runs no other way
        debug_outputs = [pair.source for pair in self._inner_pairs(scenario, pairs)] + self._stand_ins.from_source
        has_bodies = any(body.is_in_source for body in self.bodies)

        def run(stand_ins: Mapping[str, Array]) -> Values:
            overrides = {pair.source: override.source for pair, override in scenario.overrides.items()}
            if perturbation:
                for pair in filter(_is_narrowed_after_cut, scenario.overrides):
                    overrides[pair.source] = perturbed(overrides[pair.source], perturbation, self._rng)
            overrides.update(stand_ins)
            instrumentation = self._instrumentation(scenario, debug_outputs, overrides)
            instrumentation = replace(
                instrumentation,
                perturbation=perturbation,
                smallest_subnormal=_SMALLEST_SUBNORMALS.get(perturbation, 0) if scenario.is_extreme else 0,
                scale_perturbation=scale_perturbation,
                in_float64=in_float64,
                range_probes=range_probes,
                coverage_probes=has_bodies,
                rounds_to_16_bits=rounds,
            )
            return self.reference.trace(scenario.sample.feed | _as_inputs(overrides), instrumentation)

        return self._stand_ins.run_source(run, scenario.sample.feed)

    def run_result(self, scenario: Scenario, expected: Values, pairs: Iterable[TensorPair] = ()) -> Values:
        """The same under the result's names. Stand-ins are taken from `expected`, the source's run."""
        debug_outputs = [pair.result for pair in self._inner_pairs(scenario, pairs)]
        overrides = {pair.result: override.result for pair, override in scenario.overrides.items()}
        overrides |= self._stand_ins.for_result(scenario.sample.feed, expected)
        instrumentation = self._instrumentation(scenario, debug_outputs, overrides)
        instrumentation = replace(
            instrumentation, coverage_probes=bool(self.bodies), rounds_to_16_bits=self.has_16_bit_floats
        )
        feed = dict(scenario.sample.feed)
        for name in feed.keys() & self._retyped_ports.keys():  # feed only what the source's type can hold
            feed[name] = feed[name].astype(self._retyped_ports[name].numpy).astype(feed[name].dtype)
        try:
            return self._result.trace(feed | _as_inputs(overrides), instrumentation)
        except CannotRun as refusal:
            raise ResultCannotRun(f"on {scenario.label}: {refusal}", refusal.unsupported) from refusal

    def exceeds_fp16(self, scenario: Scenario) -> bool:
        """Whether the source has a value that is too large for float16, in a tensor that the result holds in it."""
        halves = tuple(data.name for op in self.graph.walk() for data in op.outputs if data.dtype is dtypes.FLOAT16)
        if not halves:
            return False
        try:
            found = self.run_source(scenario, range_probes=halves)
        except CannotRun:
            return False
        return any(_LARGEST_FP16 < np.max(found.get(peak_key(name), 0)) < np.inf for name in halves)

    def close(self) -> None:
        self.reference.close()
        self._result.close()

    def _inner_pairs(self, scenario: Scenario, pairs: Iterable[TensorPair]) -> list[TensorPair]:
        return [pair for pair in (*self.checkpoints, *scenario.overrides, *pairs) if pair.role is not PairRole.OUTPUT]

    def _instrumentation(
        self, scenario: Scenario, debug_outputs: Iterable[str], overrides: Mapping[str, Array]
    ) -> Instrumentation:
        """Its fields are sorted, so that the same request finds the same loaded session."""
        types = {name: dtypes.from_numpy(array.dtype).code for name, array in overrides.items()}
        return replace(
            self._common_instrumentation,
            debug_outputs=tuple(sorted(set(debug_outputs))),
            overrides=tuple(sorted(types.items())),
            forced_conditions=scenario.forced_conditions,
        )


def _as_inputs(overrides: Mapping[str, Array]) -> Values:
    return {override_input_name(name): array for name, array in overrides.items()}


def _is_narrowed_after_cut(pair: TensorPair) -> bool:
    """Whether the result casts the tensor from float32 to 16 bits, so that its readers round what they are given."""
    casts = (op for op in pair.data.users if op.type == "Cast")
    return pair.data.dtype is dtypes.FLOAT32 and any(op.output.dtype in _16_BIT_FLOATS for op in casts)


def _has_16_bit_floats(graph: Graph) -> bool:
    tensors = [*graph.inputs, *(data for op in graph.walk() for data in op.outputs)]
    return any(data.dtype in _16_BIT_FLOATS for data in tensors)


def _input_dependent_bodies(source: WeightlessProto, result: Graph) -> list[Body]:
    """The source's bodies that some input values would lead into. The result may have dropped one by mistake."""
    bodies = list(bodies_of(source.proto.graph))
    if not bodies:
        return []
    owners = input_dependent_control_flow(source.proto.graph, (data.name for data in result.inputs))
    return [body._replace(is_in_source=True) for body in bodies if body.owner in owners]


def _shared_conditions(source: WeightlessProto, result: WeightlessProto) -> frozenset[str]:
    """The conditions of Ifs that may be forced. One that the result computes otherwise must go both ways by itself."""
    shared = _in_both_equally_often(_conditions(source), _conditions(result))
    if not shared:
        return shared
    computed_otherwise = _producer_types(source).items() ^ _producer_types(result).items()
    return shared - {name for name, _ in computed_otherwise}


def _conditions(model: WeightlessProto) -> Counter[str]:
    if "If" not in model.op_types:
        return Counter()
    return Counter(name for node in model.nodes() if node.op_type == "If" for name in node.input[:1])


def _random_outputs(model: WeightlessProto) -> Counter[str]:
    if model.op_types.isdisjoint(MAY_BE_RANDOM):
        return Counter()
    return Counter(name for node in model.nodes() if is_random(node) for name in node.output[:1])


def _in_both_equally_often(first: Counter[str], second: Counter[str]) -> frozenset[str]:
    return frozenset(name for name in first if first[name] == second[name])


def _producer_types(model: WeightlessProto) -> dict[str, str]:
    """For each tensor, the type of the op that computes it, looking through Identity."""
    types: dict[str, str] = {}
    for node in model.nodes():
        op_type = types.get(node.input[0], "") if node.op_type == "Identity" else node.op_type
        types.update(dict.fromkeys(node.output[:], op_type))
    return types
