"""Giving the readers of a tensor other values than the model computes."""

from __future__ import annotations

from collections.abc import Mapping, Set

import numpy as np
import onnx
from onnx.helper import make_node, make_tensor_value_info

from mo.graph.nesting import all_graphs, bodies
from mo.measure.weightless import constant_node, is_standard, set_nodes


def override_input_name(tensor: str) -> str:
    """The new input that the readers of an overridden tensor read."""
    return f"{tensor}/override"


def add_overrides(graph: onnx.GraphProto, types: Mapping[str, int]) -> None:
    """Cut the graph at these tensors, given with their element types. Each is still computed, and can be compared."""
    graph.input.extend(make_tensor_value_info(override_input_name(name), code, None) for name, code in types.items())
    _redirect(graph, types.keys())


def _redirect(graph: onnx.GraphProto, names: Set[str]) -> None:
    if not names:
        return
    for node in graph.node:
        if not names.isdisjoint(operands := node.input[:]):
            node.input[:] = [override_input_name(name) if name in names else name for name in operands]
        for body in bodies(node):
            shadowed = {x.name for x in body.input} | {x.name for x in body.initializer}
            shadowed |= {x for each in body.node for x in each.output}
            _redirect(body, names - shadowed)


def force_branches(graph: onnx.GraphProto, conditions: Mapping[str, bool]) -> None:
    if not conditions:
        return
    for scope in reversed(list(all_graphs(graph))):
        nodes = []
        for node in scope.node:
            if node.op_type == "If" and is_standard(node) and node.input[0] in conditions:
                forced = f"{next(filter(None, node.output))}/condition"
                nodes.append(constant_node(forced, np.array(conditions[node.input[0]])))
                node.input[0] = forced
            nodes.append(node)
        set_nodes(scope, nodes)


def isolate_operands(graph: onnx.GraphProto, names: Mapping[tuple[str, int], str]) -> None:
    """Put an Identity before operands, so that they can be overridden for one reader alone.

    `names` has the name for each, by the first output of its node and its index.
    """
    nodes = []
    for node in graph.node:
        first = next(filter(None, node.output), "")
        for index, operand in enumerate(node.input):
            if (name := names.get((first, index))) is not None:
                nodes.append(make_node("Identity", [operand], [name]))
                node.input[index] = name
        nodes.append(node)
    set_nodes(graph, nodes)
