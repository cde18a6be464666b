"""Making random ops give constants, so that two models can be compared."""

from __future__ import annotations

import zlib
from collections.abc import Collection

import onnx
from onnx import TensorProto
from onnx.helper import get_attribute_value, make_node

from mo.measure.weightless import WeightlessProto, is_standard, set_nodes
from mo.ops import families

MAY_BE_RANDOM = (*families.RANDOM, "Dropout")


def is_random(node: onnx.NodeProto) -> bool:
    is_training = node.op_type == "Dropout" and len(node.input) > 2 and bool(node.input[2])
    return is_standard(node) and (node.op_type in families.RANDOM or is_training)


def pin_random_ops(model: WeightlessProto, distinct_random_outputs: Collection[str]) -> None:
    """Each yields one number throughout. Seeds would not do, as the draws depend on layout and on earlier runs."""
    if model.op_types.isdisjoint(MAY_BE_RANDOM):
        return
    for scope in reversed(model.scopes()):
        if any(map(is_random, scope.node)):
            set_nodes(scope, [x for node in scope.node for x in _pinned(node, _draw(node, distinct_random_outputs))])


def _draw(node: onnx.NodeProto, distinct_random_outputs: Collection[str]) -> float:
    """The constant between 0 and 1 that a node draws. If distinct ones are wrongly merged, the outputs change."""
    is_distinct = node.output and node.output[0] in distinct_random_outputs
    return 0.2 + 0.6 * zlib.crc32(node.output[0].encode()) / 2**32 if is_distinct else 0.4


def _pinned(node: onnx.NodeProto, draw: float) -> list[onnx.NodeProto]:
    """The nodes that take its place."""
    if not is_random(node):
        return [node]
    attributes = {x.name: get_attribute_value(x) for x in node.attribute if not x.ref_attr_name}
    result, inner = node.output[0], f"{node.output[0]}/pinned"
    if node.op_type == "Dropout":
        x, ratio, is_training = node.input
        return [  # it negates where it would drop
            make_node("Dropout", [x], [inner, *node.output[1:]]),
            make_node("Cast", [ratio or is_training], [f"{inner}/any"], to=TensorProto.BOOL),
            make_node("And", [f"{inner}/any", is_training], [f"{inner}/drops"]),
            make_node("Neg", [x], [f"{inner}/dropped"]),
            make_node("Where", [f"{inner}/drops", f"{inner}/dropped", inner], [result]),
        ]
    if node.op_type == "Multinomial":
        return [
            make_node("ArgMax", node.input, [inner], axis=1),
            make_node("Concat", [inner] * attributes.get("sample_size", 1), [f"{inner}/all"], axis=1),
            make_node("Cast", [f"{inner}/all"], [result], to=attributes.get("dtype", TensorProto.INT32)),
        ]
    if node.op_type == "Bernoulli":
        nodes = [
            make_node("RandomUniformLike", node.input, [inner], low=draw, high=draw),
            make_node("Less", [inner, node.input[0]], [f"{inner}/hit"]),
        ]
        if "dtype" in attributes:
            return [*nodes, make_node("Cast", [f"{inner}/hit"], [result], to=attributes["dtype"])]
        return [*nodes, make_node("CastLike", [f"{inner}/hit", node.input[0]], [result])]
    if node.op_type.startswith("RandomNormal"):
        value = attributes.get("mean", 0.0) + (draw + 0.5) * attributes.get("scale", 1.0)
    else:
        value = attributes.get("low", 0.0) * (1 - draw) + attributes.get("high", 1.0) * draw
    # Always the uniform op, since a normal one with a scale of 0 aborts the process.
    pinned = make_node(node.op_type.replace("Normal", "Uniform"), node.input, node.output, low=value, high=value)
    pinned.attribute.extend(x for x in node.attribute if x.name in ("shape", "dtype"))
    return [pinned]
