"""On x86 without VNNI, ONNX Runtime sums products of uint8 by int8 in 16 bits, which saturate. Two uint8 do not."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import make_node

from mo.measure.weightless import WeightlessProto, constant_node, full_type, set_nodes

_WEIGHTS_AND_ZERO_POINT = {
    **dict.fromkeys(("MatMulInteger", "ConvInteger", "com.microsoft::DynamicQuantizeMatMul"), (1, 3)),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv", "com.microsoft::QGemm"), (3, 5)),
    "com.microsoft::MatMulIntegerToFloat": (1, 5),
}


def may_saturate(outline: WeightlessProto) -> list[onnx.NodeProto]:
    """The integer products whose weights are int8."""
    graphs = [scope for scope in outline.scopes() if isinstance(scope, onnx.GraphProto)]
    signed = {x.name for graph in graphs for x in graph.initializer if x.data_type == TensorProto.INT8}
    signed |= {x.output[0] for x in outline.nodes() if any(y.t.data_type == TensorProto.INT8 for y in x.attribute)}
    places = ((node, _WEIGHTS_AND_ZERO_POINT.get(full_type(node))) for node in outline.nodes())
    return [node for node, found in places if found and signed.intersection(node.input[found[0] : found[0] + 1])]


def make_products_exact(outline: WeightlessProto) -> None:
    """Add 128 to such weights and to their zero points, which changes no exact result."""
    chosen = {node.output[0] for node in may_saturate(outline)}
    for scope in reversed(outline.scopes()):
        nodes = []
        for node in scope.node:
            for at in _WEIGHTS_AND_ZERO_POINT[full_type(node)] if chosen.intersection(node.output[:1]) else ():
                node.input.extend([""] * (at + 1 - len(node.input)))
                nodes += _unsigned(node.input[at], name := f"{node.output[0]}/unsigned{at}")
                node.input[at] = name
            nodes.append(node)
        set_nodes(scope, nodes)


def _unsigned(tensor: str, name: str) -> list[onnx.NodeProto]:
    if not tensor:
        return [constant_node(name, np.array(128, np.uint8))]
    wide, shift, shifted = (f"{name}/{step}" for step in range(3))
    return [
        make_node("Cast", [tensor], [wide], to=TensorProto.INT32),
        constant_node(shift, np.array(128, np.int32)),
        make_node("Add", [wide, shift], [shifted]),
        make_node("Cast", [shifted], [name], to=TensorProto.UINT8),
    ]
