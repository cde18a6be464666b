"""From the IR to a ModelProto that lacks only its large weights."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

import onnx

from mo.errors import MoError
from mo.export.declarations import clear_misinferred_dims, contradicts_onnx, declare_input, declare_output, describe
from mo.export.inner_shapes import add_value_info
from mo.export.input_ranges import record_ranges
from mo.graph import Data, Graph, Model, Op, Output, Tensor, dtypes, schemas
from mo.graph.attributes import fill_proto
from mo.graph.names import UniqueNames
from mo.graph.tensor import LARGE
from mo.ops.history.node import DetachedOp
from mo.ops.history.spelling import Inexpressible, lowest_opset_to_copy, spell

Weights: TypeAlias = list[tuple[str, Tensor]]

_FIRST_TYPES = {
    9: dtypes.FLOAT8E4M3FN,
    10: dtypes.UINT4,
    11: dtypes.FLOAT4E2M1,
    12: dtypes.FLOAT8E8M0,
    13: dtypes.UINT2,
    14: dtypes.FLOAT6E2M3,
}
"""The first element type that each IR version added."""


def model_skeleton(
    model: Model, opset: int | None, for_viewing: bool = False, for_optimizer: bool = True
) -> tuple[onnx.ModelProto, Weights]:
    """The weights are to become initializers of the main graph. `opset` None keeps the source's.

    Without `for_optimizer`, even those that ONNX Runtime's optimizer needs inside a body are left out of the proto.
    """
    proto = onnx.ModelProto()
    proto.CopyFrom(model.header)
    writer = _Writer(model, opset or model.opsets.get("", 13), for_viewing, for_optimizer)
    writer.write_graph(model.graph, proto.graph)
    opsets = dict.fromkeys(writer.domains, 1) | model.opsets
    if "" in opsets or opset:
        opsets[""] = writer.opset
    proto.opset_import.extend(onnx.helper.make_opsetid(domain, version) for domain, version in opsets.items())
    proto.ir_version = _ir_version(proto, model, opset)
    record_ranges(proto, model.graph)
    if model.declares_inner_shapes and not for_viewing:
        declared_count = len(proto.graph.value_info)
        add_value_info(proto.graph, model.graph, writer.names)
        if contradicts_onnx(proto, model, writer.weights, writer.names):
            del proto.graph.value_info[declared_count:]
    clear_misinferred_dims(proto, model, writer.weights)
    return proto, writer.weights


def _ir_version(proto: onnx.ModelProto, model: Model, opset: int | None) -> int:
    """The source's, or for a chosen opset the lowest that will do: a runtime that needs the one needs the other too."""
    types = {node.dtype for scope in model.graph.scopes() for node in scope.nodes() if isinstance(node, Data)}
    newest_type = max((dtype.code for dtype in types if dtype), default=0)
    needed = [4]  # from version 4 on, an initializer need not be an input
    needed += [version for version, first in _FIRST_TYPES.items() if newest_type >= first.code]
    if opset is not None:
        needed.append(onnx.helper.find_min_ir_version_for(proto.opset_import, ignore_unknown=True))
    if opset is None or proto.configuration or proto.functions:
        needed.append(proto.ir_version)
    return max(needed)


def _has_fixed_names(scope: Graph) -> bool:
    """ONNX's own ops find a body's inputs and outputs by position, but others, such as BeamSearch, may go by name."""
    return scope.owner is None or bool(scope.owner.domain) or scope.owner.schema is None


def _port_names(scope: Graph) -> list[str]:
    return [x.name for x in scope.inputs] + [x.name for x in scope.outputs]


def _is_as_declared(tensor: Tensor, output: Output) -> bool:
    """A sparse constant needs an Identity to make it dense, unless the output is sparse too."""
    return tensor.sparse is None or (
        output.port.proto is not None and output.port.proto.type.HasField("sparse_tensor_type")
    )


def _needs_local_constants(op: Op) -> bool:
    """Whether it dequantizes the weights of a float MatMul in a body.

    ONNX Runtime fuses the two into a MatMulNBits, and fails to load the model if the weights are in an outer scope.
    """
    if op.type != "DequantizeLinear" or op.graph.owner is None or not op.inputs[0].is_constant:
        return False
    layers = (user for user in op.output.users if user.type in ("MatMul", "Gemm") and user.inputs[1] is op.output)
    return any(not layer.inputs[0].made_by("DequantizeLinear") for layer in layers)


class _Writer:
    """Fills a GraphProto from a graph.

    With `for_viewing`, every inferred shape is written, and an op that the opset lacks goes into mo's own domain.
    """

    def __init__(self, model: Model, opset: int, for_viewing: bool, for_optimizer: bool) -> None:
        self.opset = opset
        self.for_viewing = for_viewing
        self.for_optimizer = for_optimizer
        self.weights: Weights = []
        self.domains: dict[str, None] = {}
        self.names: dict[Data, str] = {}
        self.protos: dict[Graph, onnx.GraphProto] = {}
        self.root = model.graph
        fixed = filter(_has_fixed_names, self.root.scopes())
        self.tensor_names = UniqueNames(name for scope in fixed for name in _port_names(scope))
        self.node_names = UniqueNames()

    def write_graph(self, graph: Graph, proto: onnx.GraphProto) -> None:
        proto.CopyFrom(graph.header)
        proto.name = proto.name or "graph"
        self.protos[graph] = proto
        for data in graph.inputs:
            name = self.names[data] = data.name if _has_fixed_names(graph) else self.tensor_names.claim(data.name)
            declare_input(proto.input.add(), name, data)
            if data.port and data.port.default:
                self._write_tensor(name, data.port.default, graph, is_default=True)
        copies = self._name_outputs(graph, proto)
        for op in graph.ops:
            self._write_op(op, proto)
        for name, data in copies.items():
            self._write_copy(data, name, graph)
        if self.for_viewing:
            self._describe_results(graph, proto)

    def _describe_results(self, graph: Graph, proto: onnx.GraphProto) -> None:
        outputs = {info.name for info in proto.output}
        for data in (data for op in graph.ops for data in op.outputs):
            if (name := self.names.get(data)) and name not in outputs and (data.dtype or data.container):
                describe(proto.value_info.add(name=name), data)

    def _write_copy(self, data: Data, name: str, graph: Graph) -> None:
        tensor = data.tensor
        is_small = tensor is not None and tensor.nbytes <= LARGE and tensor.sparse is None
        lowest = lowest_opset_to_copy(data)
        if tensor and is_small and graph is not self.root and self.opset >= max(lowest, 9):
            self.domains[""] = None
            self.protos[graph].node.append(onnx.helper.make_node("Constant", [], [name], value=tensor.to_proto("")))
            return
        if lowest > self.opset and not self.for_viewing:
            raise MoError(
                f"output '{name}' cannot be written at opset {self.opset}, because Identity does not take its type\n"
                f"  The lowest opset that would do is {lowest}."
            )
        domain = schemas.INTERNAL if lowest > self.opset else ""
        self.domains[domain] = None
        copy = self.protos[graph].node.add(op_type="Identity", input=[self._name(data, graph)], output=[name])
        if self.for_viewing:
            copy.domain = domain

    def _name_outputs(self, graph: Graph, proto: onnx.GraphProto) -> dict[str, Data]:
        """Give each result its output's name. Return the outputs whose value already has another."""
        copies = {}
        for output in graph.outputs:
            data = output.data
            name = output.name if _has_fixed_names(graph) else self.tensor_names.claim(output.name)
            declare_output(proto.output.add(), name, output)
            if data not in self.names and data.graph is graph:
                self.names[data] = name
            elif data not in self.names and data.tensor and graph is self.root and _is_as_declared(data.tensor, output):
                self.names[data] = name
                self._write_tensor(name, data.tensor, graph)
            elif self.names.get(data) != name:
                copies[name] = data
        return copies

    def _write_op(self, op: Op, graph_proto: onnx.GraphProto) -> None:
        node = self._spelled(op)
        domain, _, op_type = node.type.rpartition("::")
        self.domains[domain] = None
        name_of = self._local_name if self.for_optimizer and _needs_local_constants(op) else self._name
        inputs = ["" if data is None else name_of(data, op.graph) for data in node.inputs]
        outputs = [self._name(data, op.graph) if data.name or data.user_count else "" for data in node.outputs]
        proto = onnx.NodeProto(op_type=op_type, input=inputs, output=outputs, name=self.node_names.claim(op.name))
        if domain:
            proto.domain = domain
        if op.extras is not None:
            proto.MergeFrom(op.extras)
        schema = schemas.schema(op_type, op.graph.model.opsets.get(domain, 1) if domain else self.opset, domain)
        for name, value in node.attrs.items():
            if isinstance(value, Graph):
                self._write_body(value, op.graph, proto.attribute.add(name=name, type=onnx.AttributeProto.GRAPH).g)
            else:
                fill_proto(proto.attribute.add(), name, value, schema.attribute_types.get(name) if schema else None)
        graph_proto.node.append(proto)
        if schema is None and not self.for_viewing:
            self._declare_results(node.outputs, graph_proto)

    def _write_body(self, body: Graph, outer: Graph, proto: onnx.GraphProto) -> None:
        """A name that the body must keep may hide an outer value, which it then reads from a copy."""
        hidden = {}
        if _has_fixed_names(body) and (own := _port_names(body)):
            hidden = {data: self.names[data] for data in body.captures() if self.names[data] in own}
        for data, name in hidden.items():
            copy = self.tensor_names.claim(name)
            self._write_copy(data, copy, outer)
            self.names[data] = copy
        self.write_graph(body, proto)
        self.names |= hidden

    def _spelled(self, op: Op) -> DetachedOp:
        try:
            return spell(op, self.opset)
        except Inexpressible as reason:
            if not self.for_viewing:
                raise MoError(f"{op} cannot be written at opset {self.opset}, because {reason}") from None
        node = DetachedOp.of(op)
        node.type = f"{schemas.INTERNAL}::{op.type.rpartition('::')[2]}"
        return node

    def _declare_results(self, results: Iterable[Data], proto: onnx.GraphProto) -> None:
        """No reader can infer what an unknown op yields."""
        for data in results:
            if data.port and data in self.names and not any(user.type == "mo::Output" for user in data.users):
                info = proto.value_info.add()
                declare_input(info, self.names[data], data)
                if data.dtype and data.container is None:  # --precision may have changed it
                    info.type.tensor_type.elem_type = data.dtype.code
                if data.port.proto and not self._has_source_inputs() and info.type.HasField("tensor_type"):
                    info.type.tensor_type.ClearField("shape")

    def _has_source_inputs(self) -> bool:
        """If not, the shapes that the source declared may no longer hold."""
        pairs = zip(self.root.inputs, self.protos[self.root].input, strict=True)
        return all(data.port and data.port.proto and data.port.proto.type == info.type for data, info in pairs)

    def _name(self, data: Data, reader: Graph) -> str:
        if data not in self.names:
            name = self.names[data] = self.tensor_names.claim(data.name)
            if data.tensor is not None:
                is_private = all(user.graph is reader for user in data.users)
                self._write_tensor(name, data.tensor, reader if is_private else self.root)
        return self.names[data]

    def _local_name(self, data: Data, body: Graph) -> str:
        """A constant becomes an initializer of the body itself, however large it is and whoever else reads it."""
        if data.tensor is None:
            return self._name(data, body)
        name = self.tensor_names.claim(data.name)
        self.protos[body].initializer.append(data.tensor.to_proto(name))
        return name

    def _write_tensor(self, name: str, tensor: Tensor, scope: Graph, is_default: bool = False) -> None:
        can_move = scope is self.root or not is_default
        if tensor.sparse is not None and self.opset >= 11 and not is_default:
            self.domains[""] = None
            self.protos[scope].node.append(onnx.helper.make_node("Constant", [], [name], sparse_value=tensor.sparse))
        elif tensor.nbytes > LARGE and tensor.dtype is not dtypes.STRING and tensor.sparse is None and can_move:
            self.weights.append((name, tensor))
        else:
            self.protos[scope].initializer.append(tensor.to_proto(name))
