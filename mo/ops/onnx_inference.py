"""The onnx package's own inference, for the ops that have no shape rule here."""

from __future__ import annotations

from collections.abc import Sequence

import onnx
from onnx import shape_inference

from mo.graph import Data, Dim, Graph, Op, dtypes, schemas
from mo.graph.attributes import fill_proto
from mo.graph.tensor import LARGE

SYMPTOMS = (IndexError, KeyError, ValueError, ZeroDivisionError)
"""What a malformed op may cause in a rule that takes it to be valid. The fault is mo's unless onnx `refuses` the op."""


def infer(op: Op) -> Sequence[Sequence[Dim | None] | None]:
    """Return the results' shapes. Their element and container types are set on the way."""
    if op.schema is None:
        return [data.port.shape if data.port else None for data in op.outputs]
    return _attempt(op) or []  # ONNX Runtime runs some nodes that onnx refuses


def refuses(op: Op) -> bool:
    """Whether onnx finds that the op cannot take its inputs."""
    return _attempt(op) is None


def _attempt(op: Op) -> Sequence[Sequence[Dim | None] | None] | None:
    if op.schema is None or any(isinstance(value, Graph) for value in op.attrs.values()):
        return []
    if any(data and data.dtype is None and data.container is None for data in op.inputs):
        return []
    labels: dict[Dim, str] = {}
    inputs = {f"in{index}": data for index, data in enumerate(op.inputs) if data}
    types = {name: type_proto(data, labels) for name, data in inputs.items()}
    small = {name: x.tensor.to_proto(name) for name, x in inputs.items() if x.tensor and x.tensor.nbytes <= LARGE}
    opsets = {**op.graph.model.opsets, "": schemas.NEWEST_OPSET}
    imports = [onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    node = node_proto(op, op.schema)
    try:
        found = shape_inference.infer_node_outputs(op.schema.native, node, types, small, opset_imports=imports)
    except (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError):
        return None
    by_label = {label: dim for dim, label in labels.items()}
    return [_read_type(data, found.get(name), by_label) for name, data in zip(node.output, op.outputs, strict=True)]


def node_proto(op: Op, schema: schemas.Schema) -> onnx.NodeProto:
    node = onnx.NodeProto(op_type=schema.native.name, domain=schema.native.domain)
    node.input.extend(f"in{index}" if data else "" for index, data in enumerate(op.inputs))
    node.output.extend(f"out{index}" for index in range(len(op.outputs)))
    for name, value in op.attrs.items():
        fill_proto(node.attribute.add(), name, value, schema.attribute_types.get(name))
    return node


def type_proto(data: Data, labels: dict[Dim, str]) -> onnx.TypeProto:
    if data.container is not None:
        return _without_shapes(data.container)
    assert data.dtype is not None
    sizes = [d if isinstance(d, int) else labels.setdefault(d, f"d{len(labels)}") for d in data.shape or ()]
    return onnx.helper.make_tensor_type_proto(data.dtype.code, None if data.shape is None else sizes)


def _without_shapes(container: onnx.TypeProto) -> onnx.TypeProto:
    """The shapes inside a container type may be stale declarations, or hold another op's labels."""
    bare = inner = onnx.TypeProto.FromString(container.SerializeToString())
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type"):
        inner = getattr(inner, kind).elem_type
    if inner.HasField("tensor_type"):
        inner.tensor_type.ClearField("shape")
    return bare


def _read_type(data: Data, found: onnx.TypeProto | None, by_label: dict[str, Dim]) -> list[Dim | None] | None:
    if found is None or not found.WhichOneof("value"):
        return None
    if not found.HasField("tensor_type"):
        data.container, data.dtype = _without_shapes(found), None
        return None
    tensor = found.tensor_type
    if tensor.elem_type:
        data.dtype = dtypes.from_code(tensor.elem_type)
    if not tensor.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else by_label.get(dim.dim_param)
        for dim in tensor.shape.dim
    ]
