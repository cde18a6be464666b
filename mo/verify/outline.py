"""An ONNX model without its weights, to read and to edit before it is run."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import onnx

from mo.front.onnx.scanner import SPAN_KEY, scan
from mo.front.onnx.tensors import TensorReader
from mo.graph.nesting import all_nodes, bodies

_ALIGNMENT = 4096  # lets the runtime map the file


@dataclass
class Outline:
    proto: onnx.ModelProto  # a copy, whose large tensors still lie in their files
    path: Path | None = None
    is_edited: bool = False  # until it is, the runtime is given the file itself

    @staticmethod
    def of(model: Path | onnx.ModelProto) -> Outline:
        if isinstance(model, Path):
            with model.open("rb") as file:
                return Outline(scan(file), model)
        proto = onnx.ModelProto()
        proto.CopyFrom(model)
        return Outline(proto)

    def nodes(self) -> Iterator[onnx.NodeProto]:
        """Those of bodies and of local functions too."""
        return (node for scope in self.scopes() for node in scope.node)

    def scopes(self) -> list[onnx.GraphProto | onnx.FunctionProto]:
        found: list[onnx.GraphProto | onnx.FunctionProto] = [self.proto.graph, *self.proto.functions]
        for scope in found:
            found += [body for node in scope.node for body in bodies(node)]
        return found

    def move_weights_to(self, file: Path) -> None:
        """Gather the weights that are on disk in one file, so that the proto can be saved beside it."""
        tensors = [x for scope in self.scopes() if isinstance(scope, onnx.GraphProto) for x in scope.initializer]
        tensors += [attribute.t for node in self.nodes() for attribute in node.attribute if attribute.HasField("t")]
        reader = TensorReader(self.path)
        with file.open("wb") as out:
            for proto in tensors:
                if proto.data_location == proto.EXTERNAL or any(x.key == SPAN_KEY for x in proto.external_data):
                    tensor = reader.read(proto)
                    del proto.external_data[:]
                    if tensor.span is None:  # the runtime's shape inference cannot read external tensors
                        proto.CopyFrom(tensor.to_proto(proto.name))
                        continue
                    out.write(bytes(-out.tell() % _ALIGNMENT))
                    proto.data_location = proto.EXTERNAL
                    for key, value in (("location", file.name), ("offset", out.tell()), ("length", tensor.nbytes)):
                        proto.external_data.add(key=key, value=str(value))
                    out.writelines(tensor.chunks())


def is_standard(node: onnx.NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def full_type(node: onnx.NodeProto) -> str:
    return node.op_type if is_standard(node) else f"{node.domain}::{node.op_type}"


def names_read(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and whatever its bodies read."""
    nodes = list(all_nodes([node]))
    results = [info.name for each in nodes for body in bodies(each) for info in body.output]
    return [name for each in nodes for name in each.input if name] + results


def upstream(
    graph: onnx.GraphProto,
    names: Iterable[str],
    given: Container[str] = (),
    follows: Callable[[onnx.NodeProto], Iterable[str]] = names_read,
) -> list[onnx.NodeProto]:
    """The nodes that it takes to compute `names` from those `given`, in the graph's order."""
    nodes = list(graph.node)
    producer = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needed: set[int] = set()
    pending = list(names)
    while pending:
        name = pending.pop()
        if name not in given and (index := producer.get(name)) is not None and index not in needed:
            needed.add(index)
            pending += follows(nodes[index])
    return [nodes[index] for index in sorted(needed)]


def set_nodes(scope: onnx.GraphProto | onnx.FunctionProto, nodes: Iterable[onnx.NodeProto]) -> None:
    copies = onnx.GraphProto(node=nodes)
    del scope.node[:]
    scope.node.extend(copies.node)
