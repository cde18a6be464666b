"""Which tensors of a model's main graph are computed from which."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import onnx

from mo.graph.nesting import bodies
from mo.measure.weightless import full_type, names_read
from mo.ops.record import Trait, types_with

_READ_SHAPES = types_with(Trait.READS_SHAPE)
_SIZED_BY_VALUES = types_with(Trait.SIZED_BY_VALUES)


class Node(NamedTuple):
    type: str
    reads: list[str]  # its inputs, and what its bodies capture
    results: list[str]
    proto: onnx.NodeProto


class Dataflow:
    """It is a snapshot: later edits of the graph do not show."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        nodes = [
            Node(
                full_type(x),
                names_read(x) if x.op_type != "Constant" and bodies(x) else list(filter(None, x.input[:])),
                list(filter(None, x.output[:])),
                x,
            )
            for x in graph.node
        ]
        self.nodes = _sorted([node for node in nodes if node.results])
        self.producer = {name: node for node in self.nodes for name in node.results}
        self.outputs = [info.name for info in graph.output]
        self._sized_by_values: set[str] = set()
        for node in self.nodes:
            if node.type in _SIZED_BY_VALUES or not self._sized_by_values.isdisjoint(node.reads):
                self._sized_by_values.update(node.results)

    def _values_read(self, node: Node) -> list[str]:
        """A shape tells nothing of values, unless it follows from them, as a number of detections does."""
        return [] if node.type in _READ_SHAPES and self._sized_by_values.isdisjoint(node.reads) else node.reads

    def arriving(self, marks: Mapping[str, int], stops: bool = False) -> dict[str, int]:
        """For each result, the union of the marks of the tensors whose values it is computed from.

        With `stops`, a marked tensor hides those before it, as it does where the model is cut.
        """
        arrived, passed = {}, dict(marks)
        for node in self.nodes:
            found = 0
            for name in self._values_read(node):
                found |= passed.get(name, 0)
            for name in node.results:
                arrived[name] = found
                passed[name] = marks[name] | (0 if stops else found) if name in marks else found
        return arrived

    def behind(self, names: Iterable[str], stops_at: Callable[[str], bool]) -> set[str]:
        """`names` and the tensors whose values they are computed from, back to and including those to stop at."""
        found = set(names)
        for node in reversed(self.nodes):
            if any(name in found and not stops_at(name) for name in node.results):
                found.update(self._values_read(node))
        return found


def steered_by(graph: onnx.GraphProto, inputs: Iterable[str]) -> set[str]:
    """The first results of the Ifs and Loops, at any depth, whose course the values of `inputs` may decide."""
    reached, found = set(inputs), set()

    def follow(scope: onnx.GraphProto) -> None:
        for node in Dataflow(scope).nodes:
            if node.type in _READ_SHAPES or reached.isdisjoint(node.reads):
                continue
            if not reached.isdisjoint(node.proto.input[: {"If": 1, "Loop": None}.get(node.type, 0)]):
                found.add(node.results[0])
            reached.update(node.results)
            for body in bodies(node.proto):
                reached.update(info.name for info in body.input)
                follow(body)

    follow(graph)
    return found


def _sorted(nodes: list[Node]) -> list[Node]:
    """Runtimes take nodes in any order, so some files have them in any."""
    place = {name: at for at, node in enumerate(nodes) for name in node.results}
    needs = {at: [place[name] for name in node.reads if place.get(name, at) != at] for at, node in enumerate(nodes)}
    if all(earlier < at for at in needs for earlier in needs[at]):
        return nodes
    try:
        return [nodes[at] for at in graphlib.TopologicalSorter(needs).static_order()]
    except graphlib.CycleError:  # a body that reuses an outer name only seems to read it
        return nodes
