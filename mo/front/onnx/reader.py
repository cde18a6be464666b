"""From ModelProto to the IR. Local functions are inlined, Constant nodes become constants, and ops are lifted."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx
from onnx import AttributeProto

from mo.errors import MoError, broken, did_you_mean
from mo.front.onnx import validation
from mo.front.onnx.nodes import SourceNode, in_dependency_order
from mo.front.onnx.tensors import TensorReader
from mo.graph import ABSENT, Data, Dim, Graph, Model, Op, Port, Tensor, dims, dtypes, limits
from mo.graph.attributes import LITERAL_TYPES, plain_value
from mo.graph.graph import constant
from mo.graph.wire import field_header
from mo.ops.history.lifting import lift_graph

_Attributes = list[tuple[str, AttributeProto]]

_NOT_HEADER = ("graph", "functions", "opset_import", "training_info")
_NOTES = ("doc_string", "metadata_props")
_COUNT_THEIR_OUTPUTS = ("If", "Loop", "Scan", "SequenceMap", "Split")
_RUNTIME_DOMAINS = {
    "com.microsoft": 1,
    "com.microsoft.nchwc": 1,
    "ai.onnx.ml": onnx.defs.onnx_ml_opset_version(),
}
"""Those that ONNX Runtime finds without an import, each with the version that it then takes."""


def read_model(
    proto: onnx.ModelProto, tensors: TensorReader, trust_dim_names: bool = False, for_cutting: bool = False
) -> Model:
    """`for_cutting` keeps what no output needs, since a cut may name it."""
    model = Model()
    model.opsets = _opsets(
        [*(entry for function in proto.functions for entry in function.opset_import), *proto.opset_import]
    )
    validation.check_opsets(model.opsets)
    validation.check_size(proto)
    _copy_fields(proto, model.header, lambda name: name not in _NOT_HEADER)
    reader = _Reader(proto, model, tensors, trust_dim_names)
    reader.read_graph(proto.graph, model.graph, _Context(model.graph, ChainMap(), model.opsets))
    limits.check_loop_depth(model.graph)
    model.files = tensors.files
    for domain in {domain for domain, _, _ in reader.functions} - reader.domains - {""}:
        model.opsets.pop(domain, None)  # it held only functions, which are now inlined
    if not for_cutting:
        if not proto.graph.output:
            raise MoError("the model declares no outputs, so nothing in it is needed\n  Name some with --output.")
        model.named_constants.clear()
        model.remove_dead_ops()
    lift_graph(model.graph, reader.opset_of)
    return model


def _opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in imports}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _copy_fields(source: Any, target: Any, is_kept: Callable[[str], bool]) -> None:
    for descriptor, value in source.ListFields():
        if not is_kept(descriptor.name):
            continue
        if isinstance(value, bytes):  # text that is not UTF-8, such as a Latin-1 doc string, cannot be assigned
            target.MergeFromString(field_header(descriptor.number, len(value)) + value)
        else:
            target.MergeFrom(type(target)(**{descriptor.name: value}))


@dataclass(frozen=True)
class _Context:
    """What names mean in one graph or one call of a function."""

    graph: Graph
    names: ChainMap[str, Data]
    opsets: dict[str, int]
    prefix: str = ""
    arguments: dict[str, AttributeProto] = field(default_factory=dict)
    calls: tuple[str, ...] = ()  # the names of the nodes whose functions are being inlined


class _Reader:
    def __init__(self, proto: onnx.ModelProto, model: Model, tensors: TensorReader, trust_dim_names: bool) -> None:
        self.model, self.tensors = model, tensors
        self.functions = {(_domain(f.domain), f.name, f.overload): f for f in proto.functions}
        self.opset_of: dict[Op, int] = {}
        self.named_dims: dict[str, Dim] | None = {} if trust_dim_names else None
        self.node_count = 0
        self.domains: set[str] = set()

    def read_graph(self, proto: onnx.GraphProto, graph: Graph, outer: _Context) -> None:
        context = replace(outer, graph=graph, names=outer.names.new_child())
        _copy_fields(proto, graph.header, lambda name: name in ("name", *_NOTES))
        values = {tensor.name: self.tensors.read(tensor) for tensor in proto.initializer}
        values |= {sparse.values.name: self.tensors.read_sparse(sparse) for sparse in proto.sparse_initializer}
        validation.check_names(values)
        for info in proto.input:
            # Until IR version 4 every initializer had to be listed as an input, so being one meant nothing.
            if info.name not in values or self.model.header.ir_version >= 4:
                port = replace(self._port(info, is_input=graph.parent is None), default=values.pop(info.name, None))
                self._define(context, info.name, graph.add_input(port))
        for name, tensor in values.items():
            self._define(context, name, constant(tensor, context.prefix + name))
        self._read_nodes(proto.node, context, {info.name: info for info in (*proto.value_info, *proto.output)})
        if graph.parent is None:
            self.model.named_constants |= {name: x for name, x in context.names.maps[0].items() if x.is_constant}
        for info in proto.output:
            graph.add_output(self._find(context, info.name, f"output '{info.name}'"), self._port(info, is_input=False))

    def _port(self, info: onnx.ValueInfoProto, is_input: bool) -> Port:
        """Only the main graph's inputs have shapes to rely on. Other declarations are often stale."""
        validation.check_declaration(info)
        tensor, shape = info.type.tensor_type, None
        if is_input and tensor.HasField("shape"):
            shape = tuple(map(self._dim, tensor.shape.dim))
        dtype = dtypes.from_code(tensor.elem_type) if tensor.elem_type else None
        return Port(info.name, dtype, shape, proto=onnx.ValueInfoProto.FromString(info.SerializeToString()))

    def _dim(self, dim: onnx.TensorShapeProto.Dimension) -> Dim:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        if self.named_dims is None or dim.dim_param in ("", "?"):
            return dims.symbol(dim.dim_param)
        return self.named_dims.setdefault(dim.dim_param, dims.symbol(dim.dim_param))

    def _define(self, context: _Context, name: str, data: Data) -> None:
        if name in context.names.maps[0]:
            raise broken(f"tensor '{name}' is defined twice: each name needs exactly one producer")
        context.names[name] = data

    def _find(self, context: _Context, name: str, reader: str) -> Data:
        for names in context.names.maps:
            if name in names:
                return names[name]
        validation.check_names([name])
        raise broken(f"{reader} reads '{name}', which nothing produces.{did_you_mean(name, context.names)}")

    def _read_nodes(
        self, nodes: Sequence[onnx.NodeProto], context: _Context, hints: dict[str, onnx.ValueInfoProto]
    ) -> None:
        for node in in_dependency_order(nodes):
            self.node_count += 1
            limits.check_node_count(self.node_count)
            validation.check_names((node.name, node.op_type, node.domain, *node.output))
            name = context.prefix + (node.name or f"{node.op_type}_{self.node_count}")
            reader = f"{node.op_type} '{name}'"
            inputs = [self._find(context, each, reader) if each else ABSENT for each in node.input]
            domain, attributes = _domain(node.domain), _bound_attributes(node, context)
            self.model.source_nodes.append((name, f"{domain}::{node.op_type}" if domain else node.op_type))
            if function := self.functions.get((domain, node.op_type, node.proto.overload)):
                results = self._inline(function, name, inputs, attributes, context)
            elif node.op_type == "Constant" and not domain and node.output:
                results = [constant(self._literal(reader, attributes), context.prefix + node.output[0])]
                if context.graph.parent is None:
                    self.model.named_constants[name] = results[0]
            else:
                results = list(self._add_op(node, name, inputs, attributes, context).outputs)
            for output, data in zip(node.output, results, strict=False):
                if output:
                    self._define(context, output, data)
                    if context.graph.parent is None and not context.prefix:
                        self.model.source_tensors.add(output)
                    if function and data not in inputs:
                        data.name = context.prefix + output
                    if data.producer and not data.producer.schema and output in hints:
                        data.port = self._port(hints[output], is_input=False)

    def _add_op(
        self, node: SourceNode, name: str, inputs: list[Data], attributes: _Attributes, context: _Context
    ) -> Op:
        domain = _domain(node.domain)
        validation.check_names([key for key, _ in attributes])
        if domain in _RUNTIME_DOMAINS and domain not in context.opsets:
            context.opsets[domain] = self.model.opsets.setdefault(domain, _RUNTIME_DOMAINS[domain])
        validation.check_node(node, name, domain, inputs, attributes, context.opsets)
        if domain:
            validation.check_same_definition(node, name, context.opsets[domain], self.model.opsets[domain])
            self.domains.add(domain)
        outputs = [output and context.prefix + output for output in node.output]
        if node.op_type in _COUNT_THEIR_OUTPUTS and not domain:
            outputs = [output or f"{name}:unused" for output in outputs]
        while len(outputs) > 1 and not outputs[-1] and not domain:
            outputs.pop()
        values = {key: self._attribute(attribute, context) for key, attribute in attributes}
        op_type = f"{domain}::{node.op_type}" if domain else node.op_type
        op = context.graph.add_op(op_type, inputs, values, name=name, sources=(name, *context.calls), outputs=outputs)
        validation.check_choices(op)
        if node.proto.doc_string or node.proto.metadata_props:
            op.extras = onnx.NodeProto()
            _copy_fields(node.proto, op.extras, lambda name: name in _NOTES)
        if not domain:
            self.opset_of[op] = context.opsets[""]
        return op

    def _attribute(self, proto: AttributeProto, context: _Context) -> Any:
        match proto.type:
            case AttributeProto.TENSOR:
                return self.tensors.read(proto.t)
            case AttributeProto.GRAPH:
                limits.check_body_depth(context.graph)
                body = Graph(self.model, context.graph)
                self.read_graph(proto.g, body, context)
                return body
            case AttributeProto.GRAPHS:
                raise MoError(f"attribute '{proto.name}' holds a list of graphs, which mo cannot follow")
        return plain_value(proto)

    def _literal(self, reader: str, attributes: _Attributes) -> Tensor:
        for key, proto in attributes:
            if proto.type == AttributeProto.TENSOR:
                return self.tensors.read(proto.t)
            if proto.type == AttributeProto.SPARSE_TENSOR:
                return self.tensors.read_sparse(proto.sparse_tensor)
            if dtype := LITERAL_TYPES.get(key.removesuffix("s")):
                value = plain_value(proto)
                return Tensor.of(() if isinstance(value, AttributeProto) else value, dtype)
        raise broken(f"{reader} has no value")

    def _inline(
        self, function: onnx.FunctionProto, name: str, inputs: list[Data], attributes: _Attributes, caller: _Context
    ) -> list[Data]:
        if len(caller.calls) >= limits.DEEPEST_CALLS:
            raise MoError(
                f"function '{function.name}' calls itself, or calls are nested over {limits.DEEPEST_CALLS} deep, "
                "which is mo's limit\n  Export the model without local functions."
            )
        validation.check_names(function.input)
        bound = dict.fromkeys(function.input, ABSENT) | dict(zip(function.input, inputs, strict=False))
        arguments = {default.name: default for default in function.attribute_proto} | dict(attributes)
        opsets = caller.opsets | _opsets(function.opset_import)
        validation.check_opsets(opsets)
        context = _Context(caller.graph, ChainMap(bound), opsets, f"{name}/", arguments, (name, *caller.calls))
        self._read_nodes(function.node, context, {info.name: info for info in function.value_info})
        return [self._find(context, output, f"function '{function.name}'") for output in function.output]


def _bound_attributes(node: SourceNode, context: _Context) -> _Attributes:
    """In a function, an attribute may refer to an argument, and is left out if that was not given."""
    return [
        (attribute.name, context.arguments[reference] if reference else attribute)
        for attribute in node.attribute
        if not (reference := attribute.ref_attr_name) or reference in context.arguments
    ]
