"""The source's nodes as plain values, in an order that they can run in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import onnx
from onnx import AttributeProto

from mo.errors import broken


class SourceNode(NamedTuple):
    """Protobuf builds a new object on every read of a field, so each is read once."""

    name: str
    op_type: str
    domain: str
    input: list[str]
    output: list[str]
    attribute: list[AttributeProto]
    proto: onnx.NodeProto


def source_nodes(protos: Sequence[onnx.NodeProto]) -> list[SourceNode]:
    # Slicing a repeated field is several times faster than iterating over it.
    return [SourceNode(x.name, x.op_type, x.domain, x.input[:], x.output[:], x.attribute[:], x) for x in protos]


def in_dependency_order(protos: Sequence[onnx.NodeProto]) -> list[SourceNode]:
    nodes = source_nodes(protos)
    producer = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    edges = [(producer[x], index) for index, node in enumerate(nodes) for x in _names_read(node) if x in producer]
    if all(earlier < later for earlier, later in edges):
        return nodes
    import networkx as nx  # takes 0.1 s, which most compiles can do without

    order = nx.DiGraph(edges)
    order.add_nodes_from(range(len(nodes)))
    if not nx.is_directed_acyclic_graph(order):
        cycle = [nodes[index] for index, *_ in nx.find_cycle(order)]
        steps = [f"{node.op_type} '{node.name or node.output[0]}'" for node in [*cycle[:8], cycle[0]]]
        raise broken(f"the graph has a cycle: {' feeds '.join(steps)}")
    return [nodes[index] for index in nx.lexicographical_topological_sort(order)]


def _names_read(node: SourceNode) -> list[str]:
    names = node.input
    for attribute in node.attribute:
        if attribute.type == AttributeProto.GRAPH:
            body, nodes = attribute.g, source_nodes(attribute.g.node)
            local = {value.name for value in body.input} | {tensor.name for tensor in body.initializer}
            local.update(name for inner in nodes for name in inner.output)
            read = [name for inner in nodes for name in _names_read(inner)] + [end.name for end in body.output]
            names = names + [name for name in read if name not in local]
    return names
