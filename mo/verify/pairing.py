"""The inner tensors that the source and the result seem to share. Names only suggest a pair: the numbers decide."""

from __future__ import annotations

import dataclasses
import enum
import functools
import math
from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mo.graph import Data, Graph, Shape, dims, dtypes
from mo.graph.dims import Symbol
from mo.graph.names import TRANSPOSED
from mo.measure.dataflow import Dataflow, Node
from mo.measure.instrumentation.overrides import isolate_operands
from mo.measure.weightless import WeightlessProto
from mo.ops.record import BUILT_IN, OpRecord, Trait, types_with

_FLOATS = (dtypes.FLOAT16, dtypes.FLOAT32, dtypes.FLOAT64)
_LAYERS = types_with(Trait.WEIGHTED)
_DISCONTINUOUS = types_with(Trait.STEPS | Trait.COMPARISON)
_FLATTENING = {*types_with(Trait.BOUNDED), *_DISCONTINUOUS, "Clip", "Softsign", "If"}
_FLATTENING -= {*types_with(Trait.NORMALIZATION | Trait.QUANTIZATION), "Attention", "Sin", "Cos", "Log"}
_MOST_DECISIVE = 16
_MOST_PAIRS, _MOST_ELEMENTS = 400, 1 << 23  # in one share
_UNKNOWN_SIZE = 1024  # what a size that follows from values counts as


class Role(enum.IntEnum):
    """Why a pair is of interest, the most pressing first."""

    OUTPUT = enum.auto()
    FOREIGN = enum.auto()  # it goes into an op that nothing can run
    STEP = enum.auto()  # it goes into an op that is not continuous
    LAYER = enum.auto()  # it comes out of a layer with weights, so it could hold any numbers
    OTHER = enum.auto()


@dataclass(frozen=True, eq=False)
class Pair:
    label: str
    source: str
    result: str
    data: Data  # what the compiler claims of the result's tensor
    role: Role
    is_decisive: bool = False  # the outputs would hide a difference here, so it is judged as they are
    may_be_transposed: bool = False
    is_namesake: bool = True  # if not, it only has the same place among an op's operands, which may have been swapped


class Pairing:
    """Making one edits both outlines, so that each operand that is paired is a tensor of its own."""

    def __init__(
        self, source: WeightlessProto, result: WeightlessProto, graph: Graph, unrunnable: Container[str]
    ) -> None:
        """`graph` is the result's IR, and `unrunnable` has the results of the nodes that nothing can run."""
        self.source, self.result = Dataflow(source.proto.graph), Dataflow(result.proto.graph)
        self.data, self._unrunnable = _by_name(graph), unrunnable
        self._places: tuple[dict[tuple[str, int], str], ...] = ({}, {})
        self._tail = self.result.behind(self.result.outputs, stops_at=self._is_layer)
        self._isolated: set[tuple[str, str]] = set()
        operands = [pair for node in reversed(self.result.nodes) for pair in self._operands(node)]
        decisive = [pair for pair in operands if pair.is_decisive and pair.role is not Role.FOREIGN]
        surplus = set(decisive[_MOST_DECISIVE:])
        pairs = [
            *self._results(),
            *(dataclasses.replace(x, is_decisive=False) if x in surplus else x for x in operands),
        ]
        if operands:
            for outline, places in zip((source, result), self._places, strict=True):
                isolate_operands(outline.proto.graph, places)
            self.source, self.result = Dataflow(source.proto.graph), Dataflow(result.proto.graph)
        place = {name: at for at, name in enumerate(self.result.producer)}
        self.pairs = sorted(pairs, key=lambda pair: place[pair.result])

    def _counterpart(self, name: str) -> str | None:
        """The source's name for a tensor that the result computes."""
        return next((x for x in (name, name.removesuffix(TRANSPOSED)) if x in self.source.producer), None)

    def _is_layer(self, name: str) -> bool:
        """A bias that a layer has no operand for counts as part of it."""
        node = self.result.producer.get(name)
        if node is not None and node.type == "Add" and any(x not in self.result.producer for x in node.reads):
            return any(x in self.result.producer and self.result.producer[x].type == "MatMul" for x in node.reads)
        return node is not None and node.type in _LAYERS

    def _results(self) -> Iterator[Pair]:
        taken = set(self.result.outputs)
        nodes = (*self.source.nodes, *self.result.nodes)
        dead_ends = {name for node in nodes if node.results[0] in self._unrunnable for name in node.reads}
        for name, node in self.result.producer.items():
            own, data = self._counterpart(name), self.data.get(name)
            if own is None or own in taken or data is None or data.dtype not in _FLOATS or node.type == "Constant":
                continue
            taken.add(own)
            role = Role.LAYER if self._is_layer(name) else Role.OTHER
            if role is Role.LAYER or (own, name) not in self._isolated:
                yield Pair(f"the tensor '{own}'", own, name, data, role, own == name in dead_ends, own != name)

    def _operands(self, node: Node) -> Iterator[Pair]:
        """Those of a node that the source has too, if a difference in them would be hidden or blown up."""
        is_foreign = node.results[0] in self._unrunnable
        is_step = node.type in _DISCONTINUOUS or self._makes_integers(node)
        is_last = node.type == "If" or (node.type in _FLATTENING and not self._tail.isdisjoint(node.results))
        if not (is_foreign or is_step or is_last) or (own := self._counterpart(node.results[0])) is None:
            return
        twin = self.source.producer[own]
        if twin.type != node.type or twin.results[0] != own:
            return
        made = self.data.get(node.results[0])
        op = made.made_by(node.type) if made else None
        for at, (theirs, ours) in enumerate(zip(twin.proto.input, node.proto.input, strict=False)):
            data = self.data.get(ours) or (op and op.input(at)) or None  # the writer may have renamed it
            if not theirs or data is None or data.dtype is None or (data.is_constant and not is_foreign):
                continue
            is_plain = data.dtype in _FLOATS or (data.dtype.kind in ("int", "uint", "bool") and data.dtype.bits >= 8)
            if not (is_plain if is_foreign or node.type == "If" else data.dtype in _FLOATS):
                continue
            name = self._places[0][own, at] = self._places[1][node.results[0], at] = f"{own}/operand{at}"
            self._isolated.add((theirs, ours))
            role = Role.FOREIGN if is_foreign else Role.STEP if is_step else Role.OTHER
            is_same = ours.removesuffix(TRANSPOSED) == theirs or data.dtype is dtypes.FLOAT16
            label = f"the input '{theirs}' of {node.type.rpartition('::')[2]} '{twin.proto.name or own}'"
            yield Pair(
                label, name, name, data, role, is_foreign or (is_last and is_same), own != node.results[0], is_same
            )

    def _makes_integers(self, node: Node) -> bool:
        types = (dtypes.from_code(x.i) for x in node.proto.attribute if node.type == "Cast" and x.name == "to" and x.i)
        return any(not dtype.is_float for dtype in types)

    def affordable(self, pairs: Iterable[Pair], sizes: Mapping[Symbol, int], shares: int = 1) -> list[Pair]:
        """As many as so many shares of a run's room hold at these sizes, by role, and else spread evenly."""
        by_role: dict[Role, list[tuple[Pair, int]]] = {role: [] for role in Role}
        count_of = functools.cache(lambda shape: _element_count(shape, sizes))
        for pair in pairs:
            by_role[pair.role].append((pair, count_of(pair.data.shape)))
        chosen, count, room = set[Pair](), shares * _MOST_PAIRS, shares * _MOST_ELEMENTS
        for found in by_role.values():
            fitting = [(pair, size) for pair, size in found if size <= room] if count > 0 else []
            stride = max(len(fitting) / max(count, 1), sum(size for _, size in fitting) / max(room, 1), 1)
            for pair, size in fitting[:: math.ceil(stride)]:
                if size <= room:
                    chosen.add(pair)
                    count, room = count - 1, room - size
        return [pair for pair in self.pairs if pair in chosen]

    def pieces(
        self, cuts: Sequence[Pair], ends: Collection[Pair]
    ) -> tuple[dict[Pair, set[Pair]], dict[Pair, set[Pair]]]:
        """For each end, the cuts that its piece reads: in the source, and in the result."""
        found = []
        for flow, side in ((self.source, "source"), (self.result, "result")):
            arrived = flow.arriving({getattr(pair, side): 1 << at for at, pair in enumerate(cuts)}, stops=True)
            found.append({end: _members(arrived.get(getattr(end, side), 0), cuts) for end in ends})
        return found[0], found[1]

    def behind_sizes(self, cuts: Collection[Pair]) -> set[Pair]:
        """The cuts from whose values, within one piece, a size or an index may follow."""
        starts = set()
        for node in self.result.nodes:
            record = BUILT_IN.get(node.type) or OpRecord(node.type)
            if record.traits & Trait.SIZED_BY_VALUES or node.type in ("If", "Loop") or self._makes_integers(node):
                starts.update(node.reads)
            starts.update(node.proto.input[at] for at in record.size_operands if at < len(node.proto.input))
        names = {pair.result for pair in cuts}
        reached = self.result.behind(starts, stops_at=names.__contains__)
        return {pair for pair in cuts if pair.result in reached}


def _members(bits: int, cuts: Sequence[Pair]) -> set[Pair]:
    found = set()
    while bits:
        found.add(cuts[at := bits.bit_length() - 1])
        bits ^= 1 << at
    return found


def _by_name(graph: Graph) -> dict[str, Data]:
    """The writer renames all but one of the tensors that wish for one name, so those are left out."""
    tensors = dict.fromkeys([*graph.inputs, *(data for op in graph.ops for data in (*op.inputs, *op.outputs) if data)])
    counts = Counter(data.name for data in tensors)
    return {data.name: data for data in tensors if counts[data.name] == 1} | {x.name: x.data for x in graph.outputs}


def sizes_in(feed: Mapping[str, Any], graph: Graph) -> dict[Symbol, int]:
    """What the symbols of the inputs stand for in a feed."""
    found = {}
    for data in graph.inputs:
        for dim, size in zip(data.shape or (), getattr(feed.get(data.name), "shape", ()), strict=False):
            found.update({symbol: size for symbol in dims.symbols(dim) if dims.from_atom(symbol) == dim})
    return found


def shape_at(shape: Shape | None, sizes: Mapping[Symbol, int], unknown: int) -> tuple[int, ...]:
    """Each symbol that is not among `sizes` counts as `unknown`."""
    found = []
    for dim in (unknown, unknown) if shape is None else shape:
        try:
            size = dims.substitute(dim, {symbol: sizes.get(symbol, unknown) for symbol in dims.symbols(dim)})
        except ZeroDivisionError:
            size = 0
        found.append(max(size, 0) if isinstance(size, int) else unknown)
    return tuple(found)


def _element_count(shape: Shape | None, sizes: Mapping[Symbol, int]) -> int:
    return math.prod(shape_at(shape, sizes, _UNKNOWN_SIZE if len(shape or ()) < 4 else 32))
