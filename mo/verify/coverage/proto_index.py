"""What one model's tensors depend on, its constants, and signatures by which equal nodes of two models are told."""

from __future__ import annotations

import enum
import functools
import math
import zlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import onnx

from mo.graph.nesting import all_graphs, bodies
from mo.graph.tensor import Array
from mo.measure.dataflow import Dataflow, Node
from mo.measure.weightless import WeightlessProto
from mo.ops.record import Trait, types_with

READS_SHAPE = types_with(Trait.READS_SHAPE)
SAME_ELEMENTS = {*types_with(Trait.RESHAPE), "Identity", "Cast"}  # the first operand's, in their order
_SIZED_BY_VALUES = types_with(Trait.SIZED_BY_VALUES)
_LAYERS = types_with(Trait.WEIGHTED)
_KEEP_SHAPE = {"Identity", "Cast", "DequantizeLinear", "Mul", "Div", "Sin", "Cos"}
_SMALL = 16  # elements in a constant that is a setting
_BLOCK_BYTES = 1 << 20


class Depends(enum.IntEnum):
    """What the values of a tensor follow from. A node's results get the highest of its operands."""

    ON_NOTHING = 0
    ON_SIZES = 1  # as a length does, or the positions in a sequence
    ON_VALUES = 2


class ProtoIndex:
    """It covers the bodies too. `flow` has the main graph alone."""

    def __init__(self, model: WeightlessProto, flow: Dataflow) -> None:
        self.model, self.flow = model, flow
        self.nodes: list[Node] = []  # in topological order, the nodes of a body before their owner
        self.owner: dict[str, Node] = {}  # for a tensor in a body, the node of the main graph that holds it
        self.after_layers: set[str] = set()
        self.sized_by_values: set[str] = set()
        graph = model.proto.graph
        self._add_nodes(flow.nodes, None)
        scopes = list(all_graphs(graph)) if self.owner else [graph]
        self.initializers = {tensor.name: tensor for scope in scopes for tensor in scope.initializer}
        self.inputs = {info.name: info for info in graph.input if info.name not in self.initializers}
        self.producer = {name: node for node in self.nodes for name in node.results}
        self.position = {name: at for at, node in enumerate(flow.nodes) for name in node.results}
        self.readers: defaultdict[str, list[Node]] = defaultdict(list)
        self.depends = defaultdict(lambda: Depends.ON_VALUES, dict.fromkeys(self.initializers, Depends.ON_NOTHING))
        self._digests: dict[str, Hashable] = {}
        self._signatures: dict[str, Counter[Hashable]] = {}
        self._classify()

    def _add_nodes(self, nodes: Iterable[Node], owner: Node | None) -> None:
        for node in nodes:
            if node.type in ("If", "Loop", "Scan"):
                for body in bodies(node.proto):
                    self._add_nodes(Dataflow(body).nodes, owner or node)
            self.nodes.append(node)
            if owner is not None:
                self.owner.update(dict.fromkeys(node.results, owner))

    def _classify(self) -> None:
        counted: set[str] = set()  # positions that were counted along a mask, and so grow with the length too
        for node in self.nodes:
            for name in node.reads:
                self.readers[name].append(node)
            depends = max((self.depends[name] for name in node.reads), default=Depends.ON_NOTHING)
            if node.type in _SIZED_BY_VALUES or not self.sized_by_values.isdisjoint(node.reads):
                self.sized_by_values.update(node.results)
            elif node.type in READS_SHAPE:
                depends = min(depends, Depends.ON_SIZES)
            if depends is Depends.ON_VALUES:
                if node.type in _LAYERS or not self.after_layers.isdisjoint(node.reads):
                    self.after_layers.update(node.results)
                elif node.type == "CumSum" or (_keeps_counts(node) and not counted.isdisjoint(node.reads)):
                    counted.update(node.results)
                    depends = Depends.ON_SIZES
            self.depends.update(dict.fromkeys(node.results, depends))

    def is_constant(self, name: str) -> bool:
        return bool(name) and self.depends[name] is Depends.ON_NOTHING

    def in_main_graph(self, node: Node) -> Node:
        return self.owner.get(node.results[0], node)

    def shape_of_constant(self, name: str) -> tuple[int, ...] | None:
        tensor = self._stored(name, _KEEP_SHAPE)
        return None if tensor is None else tuple(tensor.dims)

    def setting(self, name: str) -> list[Any]:
        """The elements of a small constant. For any other tensor, none."""
        array = self.small_constant(name, _SMALL, SAME_ELEMENTS)
        return [] if array is None else list(array.ravel().tolist())

    def small_constant(self, name: str, most_elements: int, through: Iterable[str] = ("Identity",)) -> Array | None:
        tensor = self._stored(name, through)
        if tensor is None or math.prod(tensor.dims) > most_elements or tensor.data_location == tensor.EXTERNAL:
            return None
        return onnx.numpy_helper.to_array(tensor)

    def _stored(self, name: str, through: Iterable[str]) -> onnx.TensorProto | None:
        """The stored tensor that a constant is made from, by ops of these types."""
        if not self.is_constant(name):
            return None
        while (node := self.producer.get(name)) and node.type in through:
            name = node.reads[0]
        if node is None:
            return self.initializers.get(name)
        if node.type != "Constant":
            return None
        value = onnx.helper.get_attribute_value(node.proto.attribute[0])
        if isinstance(value, onnx.SparseTensorProto):
            return None
        if isinstance(value, onnx.TensorProto):
            return value
        return onnx.numpy_helper.from_array(_as_array(value))

    def signature(self, node: Node, with_weights: bool = True) -> Hashable:
        """Equal for two nodes of one type, attributes and constant operands, whatever their names."""
        attributes = tuple(sorted((x.name, self._attribute_digest(x)) for x in _explicit_attributes(node.proto)))
        if node.type in _LAYERS and not with_weights:
            return node.type, attributes
        constants = tuple((at, self.digest(name)) for at, name in enumerate(node.proto.input) if self.is_constant(name))
        return node.type, attributes, constants

    def count(self, op_type: str, signature: Hashable) -> int:
        """How many nodes have this signature."""
        if op_type not in self._signatures:
            self._signatures[op_type] = Counter(self.signature(node) for node in self.nodes if node.type == op_type)
        return self._signatures[op_type][signature]

    def digest(self, constant: str) -> Hashable:
        if constant not in self._digests:
            tensor = self._stored(constant, ["Identity"])
            if setting := self.setting(constant):
                self._digests[constant] = repr(setting)
            elif tensor is not None:
                self._digests[constant] = self._tensor_digest(tensor)
            else:
                node = self.producer[constant]
                self._digests[constant] = hash((self.signature(node), node.results.index(constant)))
        return self._digests[constant]

    def _attribute_digest(self, attribute: onnx.AttributeProto) -> Hashable:
        if attribute.HasField("t"):
            return self._tensor_digest(attribute.t)
        return attribute.SerializeToString()

    def _tensor_digest(self, tensor: onnx.TensorProto) -> Hashable:
        if tensor.data_location != tensor.EXTERNAL:
            array = onnx.numpy_helper.to_array(tensor)
            content = repr(array.tolist()).encode() if array.dtype.kind == "O" else array.tobytes()
            return tensor.data_type, tuple(tensor.dims), zlib.crc32(content)
        assert self.model.weights_folder is not None
        place = {entry.key: entry.value for entry in tensor.external_data}
        checksum, length = 0, int(place["length"])
        with (self.model.weights_folder / place["location"]).open("rb") as file:
            file.seek(int(place["offset"]))
            for start in range(0, length, _BLOCK_BYTES):
                checksum = zlib.crc32(file.read(min(_BLOCK_BYTES, length - start)), checksum)
        return tensor.data_type, tuple(tensor.dims), checksum


def attributes_of(node: Node) -> dict[str, Any]:
    return {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.proto.attribute}


def operand(node: Node, index: int) -> str:
    """Its name, which is empty if it is left out."""
    return node.proto.input[index] if index < len(node.proto.input) else ""


def _keeps_counts(node: Node) -> bool:
    return node.type in SAME_ELEMENTS or node.type in ("Add", "Sub", "Mul", "Where", "Slice")


def _as_array(value: Any) -> Array:
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind == "S" else array


def _explicit_attributes(node: onnx.NodeProto) -> list[onnx.AttributeProto]:
    """Those that differ from their defaults, which a writer may or may not spell out."""
    defaults = _defaults(node.op_type, node.domain)
    return [
        x for x in node.attribute if x.name not in defaults or onnx.helper.get_attribute_value(x) != defaults[x.name]
    ]


@functools.cache
def _defaults(op_type: str, domain: str) -> dict[str, Any]:
    if not onnx.defs.has(op_type, domain):
        return {}
    attributes = onnx.defs.get_schema(op_type, domain=domain).attributes
    return {
        name: onnx.helper.get_attribute_value(x.default_value) for name, x in attributes.items() if x.default_value.type
    }
