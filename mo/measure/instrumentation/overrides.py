"""Giving the readers of a tensor other values than the model computes."""

from __future__ import annotations

from collections.abc import Mapping, Set

import numpy as np
import onnx
from onnx.helper import make_node, make_tensor_value_info

from mo.graph.nesting import all_graphs, bodies
from mo.measure.weightless import constant_node, is_standard, set_nodes


def given_name(tensor: str) -> str:
    """The input that stands for a tensor where the model is cut."""
    return f"{tensor}/given"


def cut_at(graph: onnx.GraphProto, types: Mapping[str, int]) -> None:
    """Each tensor is still computed, and can be compared."""
    graph.input.extend(make_tensor_value_info(given_name(name), code, None) for name, code in types.items())
    _redirect(graph, types.keys())


def _redirect(graph: onnx.GraphProto, names: Set[str]) -> None:
    for node in graph.node if names else ():
        if not names.isdisjoint(operands := node.input[:]):
            node.input[:] = [given_name(name) if name in names else name for name in operands]
        for body in bodies(node):
            own = {x.name for x in body.input} | {x.name for x in body.initializer}
            own |= {x for each in body.node for x in each.output}
            _redirect(body, names - own)


def force_branches(graph: onnx.GraphProto, conditions: Mapping[str, bool]) -> None:
    for scope in reversed(list(all_graphs(graph))) if conditions else ():
        nodes = []
        for node in scope.node:
            if node.op_type == "If" and is_standard(node) and node.input[0] in conditions:
                forced = f"{next(filter(None, node.output))}/condition"
                nodes.append(constant_node(forced, np.array(conditions[node.input[0]])))
                node.input[0] = forced
            nodes.append(node)
        set_nodes(scope, nodes)


def isolate_operands(graph: onnx.GraphProto, names: Mapping[tuple[str, int], str]) -> None:
    """Give operands tensors of their own, so that they can be cut alone. A node goes by its first result."""
    nodes = []
    for node in graph.node if names else ():
        first = next(filter(None, node.output), "")
        for at, operand in enumerate(node.input):
            if (name := names.get((first, at))) is not None:
                nodes.append(make_node("Identity", [operand], [name]))
                node.input[at] = name
        nodes.append(node)
    if nodes:
        set_nodes(graph, nodes)
