"""The outputs of the source that cannot vary with the values of its inputs."""

from __future__ import annotations

from collections.abc import Mapping

import onnx

from mo.measure.dataflow import Node
from mo.verify.model_pair import ModelPair

# Along an axis of one element, these give a constant. Each has the index of that output, and its default axis.
_CHOOSING = {
    "ArgMax": (0, 0),
    "ArgMin": (0, 0),
    "TopK": (1, -1),
    "Softmax": (0, -1),
    "LogSoftmax": (0, -1),
    "Hardmax": (0, -1),
}
_OPSET_WITH_SOFTMAX_ON_ONE_AXIS = 13  # before it, Softmax and its kin take all the axes from `axis` on, by default 1


def cannot_vary(output: str, models: ModelPair) -> bool:
    """It is decided from the source alone, since a faulty result may well be constant."""
    flow, model = models.pairing.source, models.reference.model
    varying = {*(data.name for data in models.graph.inputs), *models.unrunnable}
    upstream = flow.ancestors([output], stop_at=())
    if upstream.isdisjoint(varying):
        return True
    choosing = [node for node in flow.nodes if node.type in _CHOOSING and not upstream.isdisjoint(node.results)]
    if not choosing:
        return False
    types = model.inferred_types()
    constants = {
        node.proto.output[_CHOOSING[node.type][0]] for node in choosing if _has_one_choice(node, types, model.opset)
    }
    return flow.ancestors([output], stop_at=constants).isdisjoint(varying)


def _has_one_choice(node: Node, types: Mapping[str, onnx.TypeProto.Tensor], opset: int) -> bool:
    if node.reads[0] not in types:
        return False
    sizes = [dim.dim_value for dim in types[node.reads[0]].shape.dim]
    is_flattened = node.type in ("Softmax", "LogSoftmax", "Hardmax") and opset < _OPSET_WITH_SOFTMAX_ON_ONE_AXIS
    default_axis = 1 if is_flattened else _CHOOSING[node.type][1]
    axis = next((attribute.i for attribute in node.proto.attribute if attribute.name == "axis"), default_axis)
    return set(sizes[axis:] if is_flattened else sizes[axis:][:1]) == {1}
