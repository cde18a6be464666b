"""Probes: a range probe gives the largest magnitude in a tensor, and a coverage probe whether a body ran.

A tensor in a body cannot be an output of the model. So each body joins its probes in one float vector, which its If,
Loop or Scan passes out as one more output.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import make_node, make_tensor_value_info

from mo.measure.weightless import constant_node, is_standard, set_nodes


class Body(NamedTuple):
    """A branch of an If, or the body of a Loop or a Scan."""

    key: str  # of the probe that is 1 if it ran
    label: str
    owner: str  # the first result of the node that it belongs to
    conditions: tuple[tuple[str, bool], ...]  # the conditions of Ifs that lead into it
    is_in_source: bool = False


def peak_key(tensor: str) -> str:
    return f"the peak of '{tensor}'"


def _ran_key(node: onnx.NodeProto, attribute: str) -> str:
    return f"whether the {attribute} for '{next(filter(None, node.output), '')}' ran"


def _probed_bodies(node: onnx.NodeProto) -> list[onnx.AttributeProto]:
    """The oldest Scan is left out: its states have a batch axis."""
    is_old = node.op_type == "Scan" and any(
        len(x.g.input) != len(node.input) for x in node.attribute if x.HasField("g")
    )
    is_known = is_standard(node) and node.op_type in ("If", "Loop", "Scan") and any(node.output) and not is_old
    return [attribute for attribute in node.attribute if attribute.HasField("g")] if is_known else []


def bodies_of(graph: onnx.GraphProto, conditions: tuple[tuple[str, bool], ...] = ()) -> Iterator[Body]:
    for node in graph.node:
        for attribute in _probed_bodies(node):
            owner = next(filter(None, node.output))
            path = (
                (*conditions, (node.input[0], attribute.name == "then_branch")) if node.op_type == "If" else conditions
            )
            label = f"the {attribute.name.replace('_', ' ')} of {node.op_type} '{node.name or owner}'"
            yield Body(_ran_key(node, attribute.name), label, owner, path)
            yield from bodies_of(attribute.g, path)


def add_probes(
    scope: onnx.GraphProto, range_probes: Container[str], coverage_probes: bool, depth: int = 0
) -> dict[str, list[str]]:
    """Return the new float vectors of this scope, each with the keys of its elements.

    Their names hold the depth, since a body may use a name that its owner gives later.
    """
    if not range_probes and not coverage_probes:
        return {}
    probes = {}
    nodes = []
    for node in scope.node:
        outputs = [name for name in node.output if name]
        if attributes := _probed_bodies(node):
            vector = f"{outputs[0]}/probes{depth}"
            inner = [add_probes(attribute.g, range_probes, coverage_probes, depth + 1) for attribute in attributes]
            probes[vector] = _join_in_bodies(node, attributes, inner, vector)
            nodes += _pass_out(node, [attribute.g for attribute in attributes], vector, len(probes[vector]))
        nodes.append(node)
        for name in outputs:
            if name in range_probes:
                probes[f"{name}/peak{depth}"] = [peak_key(name)]
                nodes += _peak(name, f"{name}/peak{depth}")
    if probes:
        set_nodes(scope, nodes)
    return probes


def _peak(tensor: str, name: str) -> list[onnx.NodeProto]:
    """The nodes that compute max(abs(tensor)) as a vector of one element."""
    wide, size, any_length, flat, zero, filled = (f"{name}/{step}" for step in range(6))
    return [
        make_node("Cast", [tensor], [wide], to=TensorProto.FLOAT),
        make_node("Abs", [wide], [size]),
        constant_node(any_length, np.array([-1], np.int64)),
        make_node("Reshape", [size, any_length], [flat]),
        constant_node(zero, np.zeros(1, np.float32)),  # for an empty tensor
        make_node("Concat", [flat, zero], [filled], axis=0),
        make_node("ReduceMax", [filled], [name]),
    ]


def _join_in_bodies(
    node: onnx.NodeProto, attributes: list[onnx.AttributeProto], probes: list[dict[str, list[str]]], name: str
) -> list[str]:
    """Make each body compute the node's whole vector, as `NAME/INDEX`. Return the keys of its elements.

    A body gives a 1 to say that it ran, then its own probes. It gives zeros for those of the other branch.
    """
    keys = [
        [_ran_key(node, attribute.name), *itertools.chain(*vectors.values())]
        for attribute, vectors in zip(attributes, probes, strict=True)
    ]
    for index, attribute in enumerate(attributes):
        zeros_before = sum(map(len, keys[:index]))
        zeros_after = sum(map(len, keys[index + 1 :]))
        head, tail = f"{name}/{index}/head", f"{name}/{index}/tail"
        attribute.g.node.append(constant_node(head, np.array([0] * zeros_before + [1], np.float32)))
        attribute.g.node.append(constant_node(tail, np.zeros(zeros_after, np.float32)))
        attribute.g.node.append(make_node("Concat", [head, *probes[index], tail], [f"{name}/{index}"], axis=0))
    return list(itertools.chain(*keys))


def _pass_out(node: onnx.NodeProto, inner: list[onnx.GraphProto], name: str, count: int) -> list[onnx.NodeProto]:
    """Make the bodies' vectors one more result of the node. Return what must come before it."""

    def vector(tensor: str) -> onnx.ValueInfoProto:
        return make_tensor_value_info(tensor, TensorProto.FLOAT, [count])

    if node.op_type == "If":
        node.output.append(name)
        for at, body in enumerate(inner):
            body.output.append(vector(f"{name}/{at}"))
        return []
    # A loop carries the largest so far as its first state.
    (body,) = inner
    control_inputs = 2 if node.op_type == "Loop" else 0  # the trip count and the condition
    control_outputs = 1 if node.op_type == "Loop" else 0  # the condition
    node.input.extend([""] * (control_inputs - len(node.input)))
    node.input.insert(control_inputs, f"{name}/start")
    node.output.insert(0, name)
    body.input.insert(control_inputs, vector(f"{name}/before"))
    body.node.append(make_node("Max", [f"{name}/before", f"{name}/0"], [f"{name}/after"]))
    body.output.insert(control_outputs, vector(f"{name}/after"))
    return [constant_node(f"{name}/start", np.zeros(count, np.float32))]
