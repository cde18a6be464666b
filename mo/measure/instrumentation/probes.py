"""Numbers that say which bodies ran and how large tensors grew, passed out of any depth of bodies."""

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
    key: str  # of the gauge that is 1 if it ran
    label: str
    owner: str  # the first result of the node that it belongs to
    branches: tuple[tuple[str, bool], ...]  # the conditions of Ifs that lead into it
    is_in_source: bool = False


def peak_key(tensor: str) -> str:
    return f"the peak of '{tensor}'"


def _ran_key(node: onnx.NodeProto, attribute: str) -> str:
    return f"whether the {attribute} for '{next(filter(None, node.output), '')}' ran"


def _gauged_bodies(node: onnx.NodeProto) -> list[onnx.AttributeProto]:
    """The oldest Scan is left out: its states have a batch axis."""
    is_old = node.op_type == "Scan" and any(
        len(x.g.input) != len(node.input) for x in node.attribute if x.HasField("g")
    )
    is_known = is_standard(node) and node.op_type in ("If", "Loop", "Scan") and any(node.output) and not is_old
    return [attribute for attribute in node.attribute if attribute.HasField("g")] if is_known else []


def bodies_of(graph: onnx.GraphProto, branches: tuple[tuple[str, bool], ...] = ()) -> Iterator[Body]:
    for node in graph.node:
        for attribute in _gauged_bodies(node):
            owner = next(filter(None, node.output))
            path = (*branches, (node.input[0], attribute.name == "then_branch")) if node.op_type == "If" else branches
            label = f"the {attribute.name.replace('_', ' ')} of {node.op_type} '{node.name or owner}'"
            yield Body(_ran_key(node, attribute.name), label, owner, path)
            yield from bodies_of(attribute.g, path)


def add_gauges(
    scope: onnx.GraphProto, range_probes: Container[str], coverage_probes: bool, depth: int = 0
) -> dict[str, list[str]]:
    """Return the new float vectors of this scope, each with the keys of its elements.

    Their names hold the depth, since a body may use a name that its owner gives later.
    """
    if not range_probes and not coverage_probes:
        return {}
    gauges, nodes = {}, []
    for node in scope.node:
        results = [name for name in node.output if name]
        inner = [
            (x.g, _ran_key(node, x.name), add_gauges(x.g, range_probes, coverage_probes, depth + 1))
            for x in _gauged_bodies(node)
        ]
        if inner:
            keys = [[ran, *itertools.chain(*found.values())] for _, ran, found in inner]
            gauges[name := f"{results[0]}/gauges{depth}"] = list(itertools.chain(*keys))
            for at, (body, _, found) in enumerate(inner):
                # The gauges of the other branch are zeros, and a 1 says that this body ran.
                before, after = sum(map(len, keys[:at])), sum(map(len, keys[at + 1 :]))
                _join(body, f"{name}/{at}", [0] * before + [1], list(found), after)
            nodes += _pass_out(node, [body for body, _, _ in inner], name, len(gauges[name]))
        nodes.append(node)
        for name in filter(range_probes.__contains__, results):
            gauges[f"{name}/peak{depth}"] = [peak_key(name)]
            nodes += _peak(name, f"{name}/peak{depth}")
    if gauges:
        set_nodes(scope, nodes)
    return gauges


def _peak(tensor: str, name: str) -> list[onnx.NodeProto]:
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


def _join(body: onnx.GraphProto, name: str, head: list[int], vectors: list[str], zeros: int) -> None:
    body.node.append(constant_node(f"{name}/head", np.array(head, np.float32)))
    body.node.append(constant_node(f"{name}/tail", np.zeros(zeros, np.float32)))
    body.node.append(make_node("Concat", [f"{name}/head", *vectors, f"{name}/tail"], [name], axis=0))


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
    (body,), controls = inner, 2 * (node.op_type == "Loop")
    node.input.extend([""] * (controls - len(node.input)))
    node.input.insert(controls, f"{name}/start")
    node.output.insert(0, name)
    body.input.insert(controls, vector(f"{name}/before"))
    body.node.append(make_node("Max", [f"{name}/before", f"{name}/0"], [f"{name}/after"]))
    body.output.insert(controls // 2, vector(f"{name}/after"))
    return [constant_node(f"{name}/start", np.zeros(count, np.float32))]
