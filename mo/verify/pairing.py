"""The inner tensors that the source and the result seem to share. Names only suggest a pair: the numbers decide."""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from mo.graph import Data, Graph, dtypes
from mo.graph.dims import Symbol
from mo.graph.names import TRANSPOSED
from mo.measure.dataflow import Dataflow, Node
from mo.measure.instrumentation.overrides import isolate_operands
from mo.measure.weightless import WeightlessProto
from mo.ops.record import BUILT_IN, OpRecord, Trait, types_with
from mo.verify.tensor_sizes import estimated_elements

_FLOATS = (dtypes.FLOAT16, dtypes.FLOAT32, dtypes.FLOAT64)
_LAYERS = types_with(Trait.WEIGHTED)
_DISCONTINUOUS = types_with(Trait.STEPS | Trait.COMPARISON)
# Ops that map very different inputs to the same output, and so may hide a fault before them.
_HIDING = {*types_with(Trait.BOUNDED), *_DISCONTINUOUS, "Clip", "Softsign", "If"}
_HIDING -= {*types_with(Trait.NORMALIZATION | Trait.QUANTIZATION), "Attention", "Sin", "Cos", "Log"}
_MAX_CHECKPOINTS = 16
# The memory budget for the inner tensors of one run.
_BUDGET_PAIRS = 400
_BUDGET_ELEMENTS = 1 << 23


class PairRole(enum.IntEnum):
    """Why a pair is of interest, in order of priority."""

    OUTPUT = enum.auto()
    BEFORE_UNRUNNABLE = enum.auto()  # it goes into an op that nothing can run
    BEFORE_DISCONTINUITY = enum.auto()  # it goes into a discontinuous op, where it may hold a tie
    AFTER_LAYER = enum.auto()  # it comes out of an op with weights, so it could hold any numbers
    OTHER = enum.auto()


@dataclass(frozen=True, eq=False)
class TensorPair:
    """A tensor of the source, and the tensor of the result that should hold the same values."""

    label: str  # for messages
    source: str  # its name in the source
    result: str  # and in the result
    data: Data  # what the compiler claims of the result's tensor
    role: PairRole
    is_checkpoint: bool = False  # the outputs would hide a difference here, so it is judged as they are
    may_be_transposed: bool = False
    has_same_name: bool = True  # if not, it only has the same index among an op's operands, which may have been swapped


class Pairing:
    """Finds the pairs. Making one edits both models, so that each operand that is paired is a tensor of its own."""

    def __init__(
        self,
        source: WeightlessProto,
        result: WeightlessProto,
        graph: Graph,
        unrunnable: Container[str],
        paired_names: Mapping[str, str],
    ) -> None:
        """`graph` is the result's IR, and `unrunnable` has the outputs of the nodes that nothing can run.

        `paired_names` gives the source's name for tensors of the result, and outranks a name that both have.
        """
        self._paired_names = paired_names
        self._taken_names = set(paired_names.values())
        self.source = Dataflow(source.proto.graph)
        self.result = Dataflow(result.proto.graph)
        self.data = _tensors_by_name(graph)
        self._unrunnable = unrunnable
        self._layer_outputs = {name for name in self.result.producer if self._is_layer_output(name)}
        self._after_last_layers = self.result.ancestors(self.result.outputs, stop_at=self._layer_outputs)
        # The name that each paired operand gets, by its node's first output and its index.
        self._source_operands: dict[tuple[str, int], str] = {}
        self._result_operands: dict[tuple[str, int], str] = {}
        self._paired_as_operands: set[tuple[str, str]] = set()

        operand_pairs = [pair for node in reversed(self.result.nodes) for pair in self._operand_pairs(node)]
        pairs = [*self._pairs_by_name(), *_with_limited_checkpoints(operand_pairs)]
        if operand_pairs:
            isolate_operands(source.proto.graph, self._source_operands)
            isolate_operands(result.proto.graph, self._result_operands)
            self.source = Dataflow(source.proto.graph)
            self.result = Dataflow(result.proto.graph)
        position = {name: index for index, name in enumerate(self.result.producer)}
        self.pairs = sorted(pairs, key=lambda pair: position[pair.result])  # in topological order

    def _name_in_source(self, name: str) -> str | None:
        """The source's name for a tensor that the result computes, perhaps in another layout."""
        if name in self._paired_names:
            candidates = [self._paired_names[name]]
        else:
            candidates = [x for x in (name, name.removesuffix(TRANSPOSED)) if x not in self._taken_names]
        return next((x for x in candidates if x in self.source.producer), None)

    def _is_layer_output(self, name: str) -> bool:
        """The Add of a bias after a MatMul counts as part of the layer."""
        producer = self.result.producer
        node = producer[name]
        if node.type == "Add" and any(operand not in producer for operand in node.reads):
            return any(operand in producer and producer[operand].type == "MatMul" for operand in node.reads)
        return node.type in _LAYERS

    def _pairs_by_name(self) -> Iterator[TensorPair]:
        """The float tensors that both models compute under one name."""
        paired = set(self.result.outputs)
        nodes = (*self.source.nodes, *self.result.nodes)
        before_unrunnable = {name for node in nodes if node.results[0] in self._unrunnable for name in node.reads}
        for name, node in self.result.producer.items():
            source_name, data = self._name_in_source(name), self.data.get(name)
            if source_name is None or source_name in paired:
                continue
            if data is None or data.dtype not in _FLOATS or node.type == "Constant":
                continue
            paired.add(source_name)
            is_layer_output = name in self._layer_outputs
            if is_layer_output or (source_name, name) not in self._paired_as_operands:
                yield TensorPair(
                    f"the tensor '{source_name}'",
                    source_name,
                    name,
                    data,
                    PairRole.AFTER_LAYER if is_layer_output else PairRole.OTHER,
                    is_checkpoint=source_name == name and name in before_unrunnable,
                    may_be_transposed=name == source_name + TRANSPOSED,
                )

    def _operand_pairs(self, node: Node) -> Iterator[TensorPair]:
        """The operands of a node that the source has too, if the node would hide or magnify a difference in them."""
        output = node.results[0]
        role = self._role_of_operands(node)
        is_unrunnable = role is PairRole.BEFORE_UNRUNNABLE
        is_near_outputs = not self._after_last_layers.isdisjoint(node.results)
        hides_faults = node.type == "If" or (node.type in _HIDING and is_near_outputs)
        if role is PairRole.OTHER and not hides_faults:
            return
        source_node = self._node_in_source(node)
        if source_node is None:
            return
        source_output = source_node.results[0]
        node_label = f"{node.type.rpartition('::')[2]} '{source_node.proto.name or source_output}'"
        for index, (in_source, in_result) in enumerate(zip(source_node.proto.input, node.proto.input, strict=False)):
            data = self._operand_data(node, index)
            if not in_source or data is None or not _is_worth_pairing(data, node, is_unrunnable):
                continue
            name = f"{source_output}/operand{index}"
            self._source_operands[source_output, index] = name
            self._result_operands[output, index] = name
            self._paired_as_operands.add((in_source, in_result))
            name_in_source = self._paired_names.get(in_result, in_result.removesuffix(TRANSPOSED))
            has_same_name = name_in_source == in_source or data.dtype is dtypes.FLOAT16
            yield TensorPair(
                f"the input '{in_source}' of {node_label}",
                name,
                name,
                data,
                role,
                is_checkpoint=is_unrunnable or (hides_faults and has_same_name),
                may_be_transposed=output == source_output + TRANSPOSED,
                has_same_name=has_same_name,
            )

    def _role_of_operands(self, node: Node) -> PairRole:
        if node.results[0] in self._unrunnable:
            return PairRole.BEFORE_UNRUNNABLE
        if is_discontinuous(node):
            return PairRole.BEFORE_DISCONTINUITY
        return PairRole.OTHER

    def _node_in_source(self, node: Node) -> Node | None:
        """The source's node of the same type and first output."""
        name = self._name_in_source(node.results[0])
        if name is None:
            return None
        source_node = self.source.producer[name]
        return source_node if source_node.type == node.type and source_node.results[0] == name else None

    def _operand_data(self, node: Node, index: int) -> Data | None:
        if data := self.data.get(node.proto.input[index]):
            return data
        # The writer may have renamed it.
        output = self.data.get(node.results[0])
        op = output.made_by(node.type) if output else None
        return (op and op.input(index)) or None

    def within_budget(
        self, pairs: Iterable[TensorPair], sizes: Mapping[Symbol, int], budget_factor: int = 1
    ) -> list[TensorPair]:
        """Choose the pairs to compare within the memory budget at these sizes: by priority, then evenly spaced."""
        by_role: dict[PairRole, list[tuple[TensorPair, int]]] = {role: [] for role in PairRole}
        elements_of = functools.cache(lambda shape: estimated_elements(shape, sizes))
        for pair in pairs:
            by_role[pair.role].append((pair, elements_of(pair.data.shape)))
        chosen = set()
        pairs_left = budget_factor * _BUDGET_PAIRS
        elements_left = budget_factor * _BUDGET_ELEMENTS
        for group in by_role.values():
            if pairs_left <= 0:
                break
            fitting = [(pair, size) for pair, size in group if size <= elements_left]
            stride = max(len(fitting) / pairs_left, sum(size for _, size in fitting) / max(elements_left, 1), 1)
            for pair, size in fitting[:: math.ceil(stride)]:
                if size <= elements_left:
                    chosen.add(pair)
                    pairs_left -= 1
                    elements_left -= size
        return [pair for pair in self.pairs if pair in chosen]

    def piece_inputs(
        self, cuts: Sequence[TensorPair], ends: Collection[TensorPair]
    ) -> tuple[dict[TensorPair, set[TensorPair]], dict[TensorPair, set[TensorPair]]]:
        """For each of `ends`, the cuts that the piece which computes it reads: in the source, and in the result."""
        in_source = self.source.propagate({cut.source: 1 << bit for bit, cut in enumerate(cuts)}, stop_at_marks=True)
        in_result = self.result.propagate({cut.result: 1 << bit for bit, cut in enumerate(cuts)}, stop_at_marks=True)
        return (
            {end: _cuts_in_mask(in_source.get(end.source, 0), cuts) for end in ends},
            {end: _cuts_in_mask(in_result.get(end.result, 0), cuts) for end in ends},
        )

    def cuts_that_decide_sizes(self, cuts: Collection[TensorPair]) -> set[TensorPair]:
        """The cuts from whose values, within one piece, a size or an index may follow."""
        size_operands = set()
        for node in self.result.nodes:
            record = BUILT_IN.get(node.type) or OpRecord(node.type)
            if record.traits & Trait.SIZED_BY_VALUES or node.type in ("If", "Loop") or _is_cast_to_integers(node):
                size_operands.update(node.reads)
            inputs = node.proto.input
            size_operands.update(inputs[index] for index in record.size_operands if index < len(inputs))
        reached = self.result.ancestors(size_operands, stop_at={cut.result for cut in cuts})
        return {cut for cut in cuts if cut.result in reached}


def is_discontinuous(node: Node) -> bool:
    return node.type in _DISCONTINUOUS or _is_cast_to_integers(node)


def _is_cast_to_integers(node: Node) -> bool:
    if node.type != "Cast":
        return False
    return any(x.name == "to" and x.i and not dtypes.from_code(x.i).is_float for x in node.proto.attribute)


def _is_worth_pairing(operand: Data, node: Node, is_unrunnable: bool) -> bool:
    """Computed floats are. So are an If's condition, and all that goes into an op that nothing can run."""
    dtype = operand.dtype
    if dtype is None or (operand.is_constant and not is_unrunnable):
        return False
    if dtype in _FLOATS:
        return True
    return (is_unrunnable or node.type == "If") and dtype.kind in ("int", "uint", "bool") and dtype.bits >= 8


def _with_limited_checkpoints(pairs: list[TensorPair]) -> list[TensorPair]:
    """Only the first few stay checkpoints, besides those before an op that nothing can run."""
    checkpoints = [pair for pair in pairs if pair.is_checkpoint and pair.role is not PairRole.BEFORE_UNRUNNABLE]
    surplus = set(checkpoints[_MAX_CHECKPOINTS:])
    return [dataclasses.replace(pair, is_checkpoint=False) if pair in surplus else pair for pair in pairs]


def _cuts_in_mask(mask: int, cuts: Sequence[TensorPair]) -> set[TensorPair]:
    members = set()
    while mask:
        highest_bit = mask.bit_length() - 1
        members.add(cuts[highest_bit])
        mask ^= 1 << highest_bit
    return members


def _tensors_by_name(graph: Graph) -> dict[str, Data]:
    """Where tensors share a name in the IR, the writer renames all but one of them, so they are left out."""
    tensors = dict.fromkeys([*graph.inputs, *(data for op in graph.ops for data in (*op.inputs, *op.outputs) if data)])
    counts = Counter(data.name for data in tensors)
    unique = {data.name: data for data in tensors if counts[data.name] == 1}
    return unique | {end.name: end.data for end in graph.outputs}
