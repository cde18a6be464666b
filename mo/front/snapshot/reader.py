"""From a snapshot to the IR."""

from __future__ import annotations

import re
from collections import ChainMap
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from onnx import AttributeProto

from mo.errors import MoError, did_you_mean
from mo.front.onnx.tensors import check_shape
from mo.front.onnx.validation import check_against_schema, check_choices, check_declaration, check_opsets
from mo.front.snapshot import elements
from mo.front.snapshot.elements import Element, Malformed, integer, listed, name, string, version
from mo.front.snapshot.messages import message
from mo.front.snapshot.symbols import Symbols
from mo.front.snapshot.tensors import Weights, dtype_named
from mo.graph import ABSENT, Data, Dim, Graph, Model, Op, Port, dims, limits, schemas
from mo.graph.attributes import plain_value
from mo.graph.graph import constant
from mo.graph.snapshot_format import VERSION, float_from, weights_path
from mo.ops.families.detection import SELECT_DETECTIONS
from mo.ops.history.changes import LEGACY
from mo.ops.history.lifting import lift_graph
from mo.ops.inference import forget
from mo.options import Options

_LEGACY_TYPE = re.compile(rf"{re.escape(LEGACY)}([0-9]{{1,4}})::(\w+)")
_IN_ATTRIBUTES: dict[str, Any] = {
    "int": integer,
    "ints": listed(integer),
    "float": float_from,
    "floats": listed(float_from),
    "string": string,
}
_TENSOR_HOLDERS = (AttributeProto.TENSOR, AttributeProto.GRAPH, AttributeProto.GRAPHS)


def load_snapshot(path: Path, options: Options) -> Model:
    """The model, ready to compile. Its stored shapes are for people: as with ONNX, all are inferred again."""
    model, opset = read_snapshot(path)
    if options.trust_dim_names:
        _merge_named_symbols(model.graph)
    has_shapes = options.input_shape or any(each.shape is not None for each in options.input)
    if has_shapes or options.batch or options.declared_dims:
        _forget_declared_results(model.graph)
    if not options.names_nodes:
        model.named_constants.clear()
        model.remove_dead_ops()
    for scope in model.graph.scopes():
        for data in scope.inputs:
            assert data.port is not None
            scope.declare_input(data, data.port)
    forget(model.graph)
    read_at = dict(model.read_at)
    lift_graph(model.graph, {op: opset for op in model.graph.walk() if not op.domain})
    model.read_at = read_at
    return model


def _forget_declared_results(graph: Graph) -> None:
    """The shape of a custom op's result was found for the inputs as they were, and cannot follow them."""
    for data in (data for op in graph.walk() for data in op.outputs):
        data.port = data.port and replace(data.port, shape=None)


def _merge_named_symbols(graph: Graph) -> None:
    first: dict[str, dims.Symbol] = {}

    def merged(size: Dim) -> Dim:
        own = None if isinstance(size, int) else size.atom
        if not isinstance(own, dims.Symbol) or own.name in ("", "?"):
            return size
        symbol = first.setdefault(own.name, own)
        symbol.low, symbol.high = max(symbol.low, own.low), min(symbol.high, own.high)
        return dims.from_atom(symbol)

    for data in graph.inputs:
        if data.port and data.port.shape:
            graph.declare_input(data, replace(data.port, shape=tuple(map(merged, data.port.shape))))
    dims.forget_bounds()


def read_snapshot(path: Path) -> tuple[Model, int]:
    """The model just as it was written, and the opset whose meaning its ops have."""
    try:
        return elements.parse(path).read(lambda root: _Reader(path, root).read(root))
    except Malformed as fault:
        raise MoError(
            f"the snapshot '{path}' is damaged: {fault}\n  Repair it, or write it again from its source model."
        ) from None


class _Reader:
    def __init__(self, path: Path, root: Element) -> None:
        if (found := root.take("version", lambda text: integer(text, 1))) > VERSION:
            raise MoError(
                f"'{path}' is a snapshot of version {found}, and this mo reads up to version {VERSION}\n"
                "  Upgrade mo, or write the snapshot again from its source model."
            )
        self.opset = min(root.take("opset", lambda text: integer(text, 21)), schemas.NEWEST_OPSET)
        self.weights = root.one("weights", partial(Weights, weights_path(path)))
        self.symbols = Symbols()
        self.model = Model()
        self.model.files = [path.absolute(), self.weights.file.path]
        self.since: dict[str, int] = {}

    def read(self, root: Element) -> tuple[Model, int]:
        model = self.model
        model.header = root.one("header", message(onnx.ModelProto))
        _forbid(root, model.header, "graph", "functions", "opset_import", "training_info")
        model.opsets = dict(root.each("import", lambda x: (x.take("domain", name), x.take("version", version))))
        check_opsets(model.opsets)
        root.each("op_type", self._read_op_type)
        root.each("symbol", self.symbols.declare)
        root.each("fact", partial(self.symbols.learn, model.facts))
        names = ChainMap(model.named_constants)
        root.each("constant", lambda x: _define(x, names, constant(self.weights.tensor(x), x.take("name", name))))
        root.one("graph", partial(self._read_graph, model.graph, names))
        if not model.graph.outputs:
            raise root.fault("has no <output> in its graph")
        limits.check_loop_depth(model.graph)
        return model, self.opset

    def _read_op_type(self, element: Element) -> None:
        op_type = element.take("name", name)
        self.since[op_type] = element.get("since", version) or 0
        if (read_at := element.get("read_at", version)) is not None:
            self.model.read_at[op_type] = read_at

    def _read_graph(self, graph: Graph, outer: ChainMap[str, Data], element: Element) -> Graph:
        names = outer.new_child()
        graph.header = element.one("header", message(onnx.GraphProto))
        _forbid(element, graph.header, "node", "initializer", "sparse_initializer", "input", "output", "value_info")
        element.each("input", partial(self._read_input, graph, names))
        element.each("op", partial(self._read_op, graph, names))
        element.each("output", partial(self._read_output, graph, names))
        return graph

    def _read_input(self, graph: Graph, names: ChainMap[str, Data], element: Element) -> None:
        port = element.one("declared", partial(self._port, element.take("name", name)))
        data = graph.add_input(port)
        self._describe(data, element)
        _define(element, names, data)

    def _read_output(self, graph: Graph, names: ChainMap[str, Data], element: Element) -> None:
        port = element.one("declared", partial(self._port, element.take("name", name)))
        if not (data := _find(names, "data", element)) or not port.name:
            raise element.fault("needs a name and data")
        if graph.parent is None and names.get(port.name, data) is not data and names[port.name] in graph.inputs:
            raise element.fault("has the name of an input, and other data")
        graph.add_output(data, port)

    def _port(self, port_name: str, element: Element) -> Port:
        dtype, shape = element.get("dtype", dtype_named), element.get("shape", self.symbols.shape)
        check_shape(f"'{port_name}'", [size for size in shape or () if isinstance(size, int)])
        if any(dims.bounds(size)[1] < 0 for size in shape or ()):
            raise element.fault("has a size that is always negative")
        proto = element.optional("value_info", message(onnx.ValueInfoProto))
        if proto is not None:
            check_declaration(proto)
        return Port(port_name, dtype, shape, element.optional("default", self.weights.tensor), proto)

    def _describe(self, data: Data, element: Element) -> None:
        data.dtype, data.shape = element.get("dtype", dtype_named), element.get("shape", self.symbols.shape)
        data.container = element.optional("container", message(onnx.TypeProto))

    def _read_op(self, graph: Graph, names: ChainMap[str, Data], element: Element) -> None:
        op_type, op_name = element.take("type", name), element.take("name", name)
        sources = tuple(element.each("source", lambda x: x.take("name", name))) or (op_name,)
        inputs = element.each("in", partial(_find, names, "name"))
        attributes = element.each("attribute", partial(self._attribute, graph, names))
        outputs = [out.take("name", name) for out in element.children.get("out", ())]
        if not outputs:
            raise element.fault("has no <out>")
        values = {key: value for key, _, value in attributes}
        op = graph.add_op(op_type, inputs, values, name=op_name, sources=sources, outputs=outputs)
        graph.model.source_nodes.append((op_name, op_type))
        self._check(op, {key: kind for key, kind, _ in attributes}, element)
        results = iter(op.outputs)
        element.each("out", lambda out: self._read_result(next(results), names, out))
        op.extras = element.optional("notes", message(onnx.NodeProto))
        if op.extras is not None:
            _forbid(element, op.extras, "input", "output", "op_type", "domain", "attribute")

    def _check(self, op: Op, kinds: dict[str, int], element: Element) -> None:
        schema = op.schema
        if legacy := _LEGACY_TYPE.fullmatch(op.type):
            schema = op.schema = schemas.schema(legacy[2], int(legacy[1]))
        elif not op.domain:
            schema = schemas.schema(op.type, self.opset)
        if (op.type.startswith(LEGACY) and schema is None) or op.type.startswith("::"):
            raise element.fault(f"is of the type '{op.type}', which no opset has")
        if op.domain == schemas.INTERNAL and not _is_internal_op(op, kinds):
            raise element.fault(f"is not a '{op.type}' as mo writes it")
        if (since := self.since.get(op.type, 0)) > schemas.NEWEST_OPSET:
            raise MoError(
                f"the snapshot has {op.type} as of opset {since}, and the newest that onnx {onnx.__version__} knows is "
                f"{schemas.NEWEST_OPSET}\n  Upgrade the onnx package."
            )
        if schema is not None:
            check_against_schema(str(op), schema, op.inputs, len(op.outputs), kinds.items())
            check_choices(op)

    def _read_result(self, data: Data, names: ChainMap[str, Data], element: Element) -> None:
        self._describe(data, element)
        data.port = element.optional("declared", partial(self._port, data.name))
        if data.name:
            _define(element, names, data)

    def _attribute(self, graph: Graph, names: ChainMap[str, Data], element: Element) -> tuple[str, int, Any]:
        """Its name, its type in ONNX, and its value."""
        key = element.take("name", name)
        for word, parse in _IN_ATTRIBUTES.items():
            if word in element.values:
                value = element.take(word, parse)
                break
        else:
            word = next(iter(element.children), "")
            if word == "graph":
                limits.check_body_depth(graph)
                value = element.one(word, partial(self._read_graph, Graph(self.model, graph), names))
            elif word == "tensor":
                value = element.one(word, self.weights.tensor)
            elif word == "strings":
                value = element.one(word, lambda x: tuple(x.each("item", lambda item: item.take("value", string))))
            elif word == "onnx" and (proto := element.one(word, message(AttributeProto))).type not in _TENSOR_HOLDERS:
                return key, proto.type, plain_value(proto)
            else:
                raise element.fault("has no value that it can have")
        return key, AttributeProto.AttributeType.Value(word.upper()), value


def _is_internal_op(op: Op, kinds: dict[str, int]) -> bool:
    if op.type == SELECT_DETECTIONS:
        wanted = dict.fromkeys(("top", "candidates", "centers"), AttributeProto.INT)
        is_whole = len(op.inputs) in (2, 4) and all(op.inputs) and len(op.outputs) == 4
        return is_whole and kinds == wanted | dict.fromkeys(("score", "iou"), AttributeProto.FLOAT) and op["top"] > 0
    if len(op.inputs) != 1 or not op.inputs[0] or len(op.outputs) != 1:
        return False
    if op.type == "mo::Standardize" and kinds == {"axes": AttributeProto.INTS, "epsilon": AttributeProto.FLOAT}:
        return bool(op["axes"]) and list(op["axes"]) == sorted({axis for axis in op["axes"] if axis >= 0})
    if op.type == "mo::FlattenedSoftmax" and kinds == {"axis": AttributeProto.INT, "function": AttributeProto.STRING}:
        return op["function"] in ("Softmax", "LogSoftmax", "Hardmax")
    return False


def _forbid(element: Element, proto: Any, *fields: str) -> None:
    for field, _ in proto.ListFields():
        if field.name in fields:
            raise element.fault(f"cannot have '{field.name}' among its notes")


def _define(element: Element, names: ChainMap[str, Data], data: Data) -> None:
    if not data.name or data.name in names:
        raise element.fault(f"needs a name of its own, not '{data.name}'")
    names[data.name] = data


def _find(names: ChainMap[str, Data], key: str, element: Element) -> Data:
    if (wanted := element.take(key, name)) and wanted not in names:
        raise element.fault(f"reads '{wanted}', which nothing before it produces.{did_you_mean(wanted, names)}")
    return names[wanted] if wanted else ABSENT
