"""A piece is the part of both models between tensors that they share. It can be run without the rest."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np
import onnx

from mo.graph.nesting import bodies
from mo.measure.dataflow import Node
from mo.measure.inputs import Sizes
from mo.measure.inputs.cost_estimator import work_of_ops
from mo.measure.instrumentation import Instrumentation
from mo.measure.onnx_executables import ProtoExecutable
from mo.measure.runtime import CannotRun, Values
from mo.measure.weightless import WeightlessProto
from mo.verify.comparator import Comparator
from mo.verify.coverage.proto_index import ProtoIndex
from mo.verify.model_pair import ModelPair
from mo.verify.pairing import PairRole, TensorPair

_MAX_ROUNDS = 24


class Subgraph:
    """What one model needs to compute `ends` from its inputs and the tensors in `cuts`."""

    def __init__(self, model: ProtoIndex, ends: Sequence[str], cuts: Mapping[str, TensorPair]) -> None:
        self.model, self.ends = model, ends
        self.cuts: dict[str, TensorPair] = {}  # those that it reads
        self.inputs: list[str] = []
        self._tensors = set(ends)
        pending = list(ends)
        while pending:
            name = pending.pop()
            if name in cuts:
                self.cuts[name] = cuts[name]
            elif name in model.inputs:
                self.inputs.append(name)
            elif node := model.flow.producer.get(name):
                pending += [read for read in dict.fromkeys(node.reads) if read not in self._tensors]
                self._tensors.update(node.reads)
        positions = {model.position[name] for name in self._tensors - self.cuts.keys() if name in model.position}
        self.nodes = [model.flow.nodes[position] for position in sorted(positions)]

    @property
    def variable_nodes(self) -> list[Node]:
        return [x for x in self.nodes if x.type != "Identity" and not self.model.is_constant(x.results[0])]

    def signature(self, with_weights: bool) -> Hashable:
        """By value numbering. Without weights, cuts are anonymous too, so all layers of a model have one signature."""
        numbers: dict[str, Hashable] = {name: pair if with_weights else "cut" for name, pair in self.cuts.items()}
        numbers.update({name: name for name in self.inputs if with_weights})
        for node in self.nodes:
            if node.type == "Identity":
                numbers.setdefault(node.results[0], numbers.get(node.reads[0]))
            elif not self.model.is_constant(node.results[0]):
                operands = tuple(numbers.get(name) for name in node.reads)
                signature = self.model.signature(node, with_weights)
                for index, name in enumerate(node.results):
                    numbers.setdefault(name, hash((signature, operands, index)))
        return tuple(numbers.get(name) for name in self.ends)

    def executable(self, models: ModelPair) -> ProtoExecutable:
        """Its inputs declare no shapes, so it takes any that its ops do."""
        whole = self.model.model
        proto = onnx.ModelProto(
            ir_version=max(whole.proto.ir_version, 4),  # from which on a weight need not be an input too
            opset_import=whole.proto.opset_import,
            functions=whole.proto.functions,
        )
        graph = proto.graph
        graph.name = "piece"
        for node in self.nodes:
            graph.node.append(node.proto)
            graph.node[-1].output[:] = [f"{name}/unused" if name in self.cuts else name for name in node.proto.output]
        graph.initializer.extend(x for x in whole.proto.graph.initializer if x.name in self._tensors)
        graph.sparse_initializer.extend(
            x for x in whole.proto.graph.sparse_initializer if x.values.name in self._tensors
        )
        graph.input.extend(self.model.inputs[name] for name in self.inputs)
        for info in graph.input:
            if info.type.HasField("tensor_type"):
                info.type.tensor_type.ClearField("shape")
        for name, pair in self.cuts.items():
            assert pair.data.dtype is not None
            graph.input.append(onnx.helper.make_tensor_value_info(name, pair.data.dtype.code, None))
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in self.ends)
        return ProtoExecutable(WeightlessProto(proto, None, whole.weights_folder), models.graph.model.definitions)


class Piece:
    """The subgraphs of both models that compute one shared tensor. Close it after running it."""

    def __init__(
        self, models: ModelPair, source: ProtoIndex, result: ProtoIndex, end: TensorPair, cuts: Collection[TensorPair]
    ) -> None:
        self._models, self.end = models, end
        cuts = [cut for cut in cuts if cut.source != end.source and cut.result != end.result]
        # Random values at a cut that only one model reads would make them differ, so the piece grows past it.
        for round_number in itertools.count():
            self.source = Subgraph(source, [end.source], {cut.source: cut for cut in cuts})
            self.result = Subgraph(result, [end.result], {cut.result: cut for cut in cuts})
            read_by_one = set(self.source.cuts.values()) ^ set(self.result.cuts.values())
            last = next((cut for cut in reversed(cuts) if cut in read_by_one and self._values_are_read(cut)), None)
            if last is None:
                break
            cuts.remove(last)
            if round_number == _MAX_ROUNDS:
                cuts = []
        self.cuts = list(dict.fromkeys([*self.source.cuts.values(), *self.result.cuts.values()]))
        self._executables: list[ProtoExecutable] = []

    def _values_are_read(self, cut: TensorPair) -> bool:
        """And not just its shape, which either model may well take from another tensor."""
        sides = ((self.source, cut.source), (self.result, cut.result))
        return any(name in node.reads and node.type != "Shape" for side, name in sides for node in side.nodes)

    @property
    def has_bodies(self) -> bool:
        return any(bodies(node.proto) for node in self.source.nodes)

    @property
    def is_the_same_in_both(self) -> bool:
        if len(self.source.variable_nodes) != len(self.result.variable_nodes):
            return False
        return self.source.signature(with_weights=True) == self.result.signature(with_weights=True)

    @functools.cached_property
    def kind(self) -> Hashable:
        """Equal for pieces that differ in their weights alone."""
        return self.source.signature(with_weights=False), self.result.signature(with_weights=False)

    def work(self, sizes: Sizes) -> float:
        nodes = self.result.nodes
        tensors = (self._models.pairing.data.get(name) for node in nodes for name in node.results)
        owners = dict.fromkeys(data.producer for data in tensors if data is not None and data.producer is not None)
        ops = [op for owner in owners for op in (owner, *(inner for body in owner.bodies for inner in body.walk()))]
        return work_of_ops(ops, sizes)

    def agrees(self, feed: Values, at_cuts: Mapping[TensorPair, np.ndarray], comparator: Comparator) -> bool:
        """CannotRun if the source's piece refuses these values. If the result's does, they do not agree."""
        models, end = self._models, self.end
        if not self._executables:
            self._executables = [self.source.executable(models), self.result.executable(models)]
        source, result = self._executables
        adapter = models.reference.adapter
        source_feed = adapter.source_inputs(feed) | {cut.source: values for cut, values in at_cuts.items()}
        computed = source.trace(source_feed, Instrumentation())
        expected = adapter.result_outputs(computed) if end.role is PairRole.OUTPUT else computed
        if end.source not in expected:
            raise CannotRun("it depends on an op that nothing can run", unsupported=True)
        with contextlib.suppress(CannotRun):
            result_feed = feed | {cut.result: values for cut, values in at_cuts.items()}
            actual = result.trace(result_feed, Instrumentation()).get(end.result)
            if isinstance(actual, np.ndarray) and np.array_equal(actual, expected[end.source]):
                return True
            diff = comparator.diff(end, expected[end.source], actual, only_finite=True)
            return diff is not None and not diff.wrong
        return False

    def close(self) -> None:
        for executable in self._executables:
            executable.close()
        self._executables = []


def random_values(cuts: Collection[TensorPair], sizes: Sizes) -> dict[TensorPair, np.ndarray]:
    """From -1 to 1, in the shapes that the compiler claims for these sizes."""
    rng = np.random.default_rng(0)
    values = {}
    for cut in cuts:
        assert cut.data.shape is not None and cut.data.dtype is not None
        shape = [max(sizes.of(dim) or 0, 0) for dim in cut.data.shape]
        values[cut] = np.asarray(rng.random(shape, np.float32) * 2 - 1, cut.data.dtype.numpy)
    return values
