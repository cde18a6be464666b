"""What meeting any obligation takes: the two models, the pieces around a node, and the judge."""

from __future__ import annotations

import functools
from collections.abc import Collection

from mo.graph import dtypes
from mo.measure.dataflow import Node
from mo.measure.inputs import SamplesOnDemand
from mo.measure.runtime import CannotRun, OutOfMemory
from mo.verify.config import VerifyConfig
from mo.verify.coverage.piece import Piece
from mo.verify.coverage.proto_index import READS_SHAPE, ProtoIndex
from mo.verify.evidence import Evidence
from mo.verify.judge import Judge
from mo.verify.model_pair import Scenario
from mo.verify.pairing import TensorPair


class Runner:
    def __init__(self, judge: Judge, evidence: Evidence, samples: SamplesOnDemand, config: VerifyConfig) -> None:
        self._judge = judge
        self.evidence, self.samples, self.config = evidence, samples, config
        self.comparator = judge.comparator
        self.models = models = evidence.models
        self.source = ProtoIndex(models.reference.model, models.pairing.source)
        self.result = ProtoIndex(models.result_model, models.pairing.result)
        self.shared = [
            pair for pair in models.pairing.pairs if not pair.may_be_transposed and pair not in judge.pieces.false_pairs
        ]

    @functools.cached_property
    def cuts(self) -> list[TensorPair]:
        """Where a piece may start from random values. Masks and positions are computed from the inputs instead."""
        sizes = self.samples.usual_sizes
        return [
            pair
            for pair in self.shared
            if pair.source in self.source.after_layers
            and self._has_one_type(pair)
            and pair.data.shape is not None
            and all(sizes.of(dim) is not None for dim in pair.data.shape)
        ]

    def _has_one_type(self, pair: TensorPair) -> bool:
        """Only the result's type is known, and under --compare the source may have another."""
        if not self.config.is_third_party or not self.comparator.coarsest.has_sixteen_bits:
            return pair.data.dtype is not None
        return pair.data.dtype is dtypes.FLOAT16 and not self.config.precision.has_sixteen_bits

    def is_kept(self, node: Node, model: ProtoIndex) -> bool:
        """Whether the other model has as many nodes of this one's type, attributes and constants."""
        other = self.result if model is self.source else self.source
        signature = model.signature(node)
        return other.count(node.type, signature) >= model.count(node.type, signature)

    def is_unchanged_after(self, node: Node) -> bool:
        """Whether both models have the same pieces from a node of the source to the first shared tensors after it."""
        return all(self.piece(end).is_the_same_in_both for end in self.ends_after(node, self.source))

    def piece(self, end: TensorPair, more_cuts: Collection[TensorPair] = ()) -> Piece:
        return Piece(self.models, self.source, self.result, end, [*self.cuts, *more_cuts])

    def ends_after(self, node: Node, model: ProtoIndex) -> list[TensorPair]:
        shared = self._shared_in_source if model is self.source else self._shared_in_result
        pending = list(model.in_main_graph(node).results)
        seen, ends = set(pending), []
        while pending:
            name = pending.pop()
            if name in shared:
                ends.append(shared[name])
                continue
            readers = (model.in_main_graph(x) for x in model.readers[name] if x.type not in READS_SHAPE)
            for result in (result for reader in readers for result in reader.results):
                if result not in seen:
                    seen.add(result)
                    pending.append(result)
        return ends

    @functools.cached_property
    def _shared_in_source(self) -> dict[str, TensorPair]:
        return {pair.source: pair for pair in (*self.shared, *self.models.outputs)}

    @functools.cached_property
    def _shared_in_result(self) -> dict[str, TensorPair]:
        return {pair.result: pair for pair in (*self.shared, *self.models.outputs)}

    def judge_whole(self, scenario: Scenario) -> bool:
        """False if the source refuses the scenario. It raises Fault if the models differ in it."""
        try:
            expected = self.models.run_source(scenario)
        except CannotRun as refusal:
            if isinstance(refusal, OutOfMemory):  # which does not show that the input is invalid
                self.evidence.unmet.append(f"the source could not be run on {scenario.label}: {refusal}")
            return False
        self.evidence.add(self._judge.judge(scenario, expected))
        return True


def label_of(node: Node) -> str:
    return f"{node.proto.op_type} '{node.proto.name or node.results[0]}'"
