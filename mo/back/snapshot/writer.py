"""Write a model as a snapshot. This reads the model and changes nothing in it."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from onnx import AttributeProto

from mo.back.snapshot.elements import add, add_message, put
from mo.back.snapshot.symbols import SymbolWriter
from mo.back.snapshot.tensors import TensorWriter
from mo.graph import ABSENT, Data, Graph, Model, Op, Port, Tensor, schemas
from mo.graph.attributes import kind_of
from mo.graph.names import UniqueNames
from mo.graph.snapshot_format import ROOT, VERSION, weights_path


def write_snapshot(model: Model, path: Path) -> None:
    root = put(Element(ROOT), version=VERSION, opset=schemas.NEWEST_OPSET)
    weights = add(root, "weights")
    with weights_path(path).open("wb") as file:
        tensors = TensorWriter(file)
        _SnapshotWriter(model, tensors).write(root)
    put(weights, size=tensors.size, sha256=tensors.digest.hexdigest())
    ElementTree.indent(root, " ")
    with path.open("w", encoding="utf-8", newline="\n") as text:
        text.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        ElementTree.ElementTree(root).write(text, encoding="unicode")
        text.write("\n")


class _SnapshotWriter:
    def __init__(self, model: Model, tensors: TensorWriter) -> None:
        self.model, self.tensors, self.symbols = model, tensors, SymbolWriter(model)
        graph = model.graph
        self.unique = UniqueNames(x.name for ends in (graph.inputs, graph.outputs) for x in ends)
        self.names = {ABSENT: ""} | {data: data.name for data in graph.inputs}
        taken = set(self.names.values())
        for output in graph.outputs:
            if output.name not in taken and output.data.name == output.name:
                self.names.setdefault(output.data, output.name)
                taken.add(output.name)

    def write(self, root: Element) -> None:
        model = self.model
        add_message(root, "header", model.header)
        for domain, version in model.opsets.items():
            add(root, "import", domain=domain, version=version)
        ops = list(model.graph.walk())
        for op_type in sorted({op.type for op in ops if not op.domain} | model.read_at.keys()):
            schema = schemas.schema(op_type)
            add(root, "op_type", name=op_type, since=schema and schema.since, read_at=model.read_at.get(op_type))
        self.symbols.declare(root)
        readers = [*ops, *(output for scope in model.graph.scopes() for output in scope.outputs)]
        for data in dict.fromkeys(data for op in readers for data in op.inputs):
            if data.tensor is not None:
                self.tensors.fill(add(root, "constant", name=self._name(data)), data.tensor)
        self._add_graph(root, model.graph)

    def _name(self, data: Data) -> str:
        if data not in self.names:
            is_left_out = data.producer is not None and not data.name and not data.user_count
            self.names[data] = "" if is_left_out else self.unique.claim(data.name)
        return self.names[data]

    def _add_graph(self, parent: Element, graph: Graph) -> None:
        element = add(parent, "graph")
        add_message(element, "header", graph.header)
        for data in graph.inputs:
            self._add_data(element, "input", data)
        for op in graph.ops:
            self._add_op(element, op)
        for output in graph.outputs:
            self._add_port(add(element, "output", name=output.name, data=self._name(output.data)), output.port)

    def _add_data(self, parent: Element, tag: str, data: Data) -> None:
        dtype = data.dtype and data.dtype.name
        element = add(parent, tag, name=self._name(data), dtype=dtype, shape=self.symbols.shape(data.shape))
        add_message(element, "container", data.container)
        if data.port is not None:
            self._add_port(element, data.port)

    def _add_port(self, parent: Element, port: Port) -> None:
        element = add(parent, "declared", dtype=port.dtype and port.dtype.name, shape=self.symbols.shape(port.shape))
        if port.default is not None:
            self.tensors.fill(add(element, "default"), port.default)
        add_message(element, "value_info", port.proto)

    def _add_op(self, parent: Element, op: Op) -> None:
        element = add(parent, "op", type=op.type, name=op.name)
        if op.sources != (op.name,):
            for source in op.sources:
                add(element, "source", name=source)
        for data in op.inputs:
            add(element, "in", name=self._name(data))
        for name, value in op.attrs.items():
            expected = op.schema.attribute_types.get(name) if op.schema else None
            self._fill_attribute(add(element, "attribute", name=name), value, expected)
        for data in op.outputs:
            self._add_data(element, "out", data)
        add_message(element, "notes", op.extras)

    def _fill_attribute(self, element: Element, value: Any, expected: int | None) -> None:
        if isinstance(value, Graph):
            self._add_graph(element, value)
        elif isinstance(value, Tensor):
            self.tensors.fill(add(element, "tensor"), value)
        elif isinstance(value, AttributeProto):
            add_message(element, "onnx", value)
        elif (kind := AttributeProto.AttributeType.Name(expected or kind_of(value))) in ("INT", "INTS", "STRING"):
            put(element, **{kind.lower(): value})
        elif kind in ("FLOAT", "FLOATS"):
            put(element, **{kind.lower(): float(value) if kind == "FLOAT" else list(map(float, value))})
        else:
            strings = add(element, "strings")
            for text in value:
                add(strings, "item", value=text)
