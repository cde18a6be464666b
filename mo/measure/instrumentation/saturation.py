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


def saturating_nodes(model: WeightlessProto) -> list[onnx.NodeProto]:
    """The integer MatMuls and Convs whose weights are int8."""
    graphs = [scope for scope in model.scopes() if isinstance(scope, onnx.GraphProto)]
    signed = {x.name for graph in graphs for x in graph.initializer if x.data_type == TensorProto.INT8}
    signed |= {x.output[0] for x in model.nodes() if any(y.t.data_type == TensorProto.INT8 for y in x.attribute)}
    nodes = []
    for node in model.nodes():
        if full_type(node) in _WEIGHTS_AND_ZERO_POINT:
            weights, _ = _WEIGHTS_AND_ZERO_POINT[full_type(node)]
            if weights < len(node.input) and node.input[weights] in signed:
                nodes.append(node)
    return nodes


def avoid_int8_saturation(model: WeightlessProto) -> None:
    """Make such weights uint8 by adding 128 to them and to their zero points, which changes no exact result."""
    saturating = {node.output[0] for node in saturating_nodes(model)}
    for scope in reversed(model.scopes()):
        nodes = []
        for node in scope.node:
            if node.output and node.output[0] in saturating:
                for index in _WEIGHTS_AND_ZERO_POINT[full_type(node)]:
                    node.input.extend([""] * (index + 1 - len(node.input)))
                    name = f"{node.output[0]}/unsigned{index}"
                    nodes += _unsigned(node.input[index], name)
                    node.input[index] = name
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
