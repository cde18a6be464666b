"""Which tensors of a model's main graph are computed from which."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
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
    """A snapshot of one scope, in topological order. Later edits of the graph do not show in it."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        nodes = map(_as_node, graph.node)
        self.nodes = _topologically_sorted([node for node in nodes if node.results])
        self.producer = {name: node for node in self.nodes for name in node.results}
        self.outputs = [info.name for info in graph.output]
        self._sized_by_values: set[str] = set()
        for node in self.nodes:
            if node.type in _SIZED_BY_VALUES or not self._sized_by_values.isdisjoint(node.reads):
                self._sized_by_values.update(node.results)

    def _values_read(self, node: Node) -> list[str]:
        """Shape and Size read no values, unless the shape follows from values, as a number of detections does."""
        if node.type in _READ_SHAPES and self._sized_by_values.isdisjoint(node.reads):
            return []
        return node.reads

    def propagate(self, marks: Mapping[str, int], stop_at_marks: bool = False) -> dict[str, int]:
        """For each computed tensor, the bitwise OR of the marks of the tensors that its values depend on.

        With `stop_at_marks`, a marked tensor hides those before it, as it does where the model is cut. One pass thus
        answers reachability from hundreds of tensors, where networkx would take a search for each.
        """
        received = {}
        passed_on = dict(marks)
        for node in self.nodes:
            mask = 0
            for name in self._values_read(node):
                mask |= passed_on.get(name, 0)
            for name in node.results:
                received[name] = mask
                if not (stop_at_marks and name in marks):
                    passed_on[name] = mask | marks.get(name, 0)
        return received

    def ancestors(self, names: Iterable[str], stop_at: Container[str]) -> set[str]:
        """`names` and the tensors that their values depend on, back to and including those in `stop_at`."""
        found = set(names)
        for node in reversed(self.nodes):
            if any(name in found and name not in stop_at for name in node.results):
                found.update(self._values_read(node))
        return found


def input_dependent_control_flow(graph: onnx.GraphProto, inputs: Iterable[str]) -> set[str]:
    """The Ifs and Loops, at any depth, whose branch or trip count may depend on the values of `inputs`.

    Each is named by its first output.
    """
    dependent = set(inputs)
    owners = set()

    def visit(scope: onnx.GraphProto) -> None:
        for node in Dataflow(scope).nodes:
            if node.type in _READ_SHAPES or dependent.isdisjoint(node.reads):
                continue
            if node.type in ("If", "Loop") and not dependent.isdisjoint(node.proto.input):
                owners.add(node.results[0])
            dependent.update(node.results)
            for body in bodies(node.proto):
                dependent.update(info.name for info in body.input)
                visit(body)

    visit(graph)
    return owners


def _as_node(proto: onnx.NodeProto) -> Node:
    has_bodies = proto.op_type != "Constant" and bodies(proto)
    reads = names_read(proto) if has_bodies else [name for name in proto.input[:] if name]
    return Node(full_type(proto), reads, [name for name in proto.output[:] if name], proto)


def _topologically_sorted(nodes: list[Node]) -> list[Node]:
    """Runtimes take nodes in any order, so some files are unsorted."""
    producer = {name: index for index, node in enumerate(nodes) for name in node.results}
    edges = [
        (producer[name], index)
        for index, node in enumerate(nodes)
        for name in node.reads
        if name in producer and producer[name] != index
    ]
    if all(start < end for start, end in edges):
        return nodes
    import networkx as nx  # takes 0.1 s, which most compiles can do without

    dependencies: nx.DiGraph[int] = nx.DiGraph()
    dependencies.add_nodes_from(range(len(nodes)))
    dependencies.add_edges_from(edges)
    try:
        return [nodes[index] for index in nx.lexicographical_topological_sort(dependencies)]
    except nx.NetworkXUnfeasible:  # a body that reuses an outer name only seems to read it
        return nodes
