"""An ONNX model without its weights, to read and to edit before it is run."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner

from mo.export.protos import model_skeleton
from mo.front.onnx.scanner import SPAN_KEY, scan
from mo.front.onnx.tensors import TensorReader
from mo.graph import Model, Tensor, dtypes
from mo.graph.names import UniqueNames
from mo.graph.nesting import all_graphs, all_nodes, bodies
from mo.graph.storage import SourceFile

_ALIGNMENT = 64  # a cache line
_MOST_SIZE_BYTES = 1 << 20  # a smaller int64 tensor may hold sizes, which the runtime cannot infer from external data


class _Place(NamedTuple):
    """Where a tensor's bytes lie."""

    proto: onnx.TensorProto
    path: Path
    offset: int
    length: int


@dataclass
class WeightlessProto:
    proto: onnx.ModelProto  # a copy, whose large tensors still lie in their files
    path: Path | None = None
    weights_folder: Path | None = None

    @staticmethod
    def of(model: Path | onnx.ModelProto) -> WeightlessProto:
        if isinstance(model, Path):
            with model.open("rb") as file:
                return WeightlessProto(scan(file), model)
        proto = onnx.ModelProto()
        proto.CopyFrom(model)
        return WeightlessProto(proto)

    @staticmethod
    def of_graph(model: Model, opset: int | None, data_file: Path, for_optimizer: bool) -> WeightlessProto:
        """Weights that are still in their source files stay there, and the rest go to `data_file`."""
        skeleton, weights = model_skeleton(model, opset, for_optimizer=for_optimizer)
        drive = data_file.resolve().drive
        places = []
        with data_file.open("wb") as file:
            for name, tensor in weights:
                proto = skeleton.graph.initializer.add(name=name, data_type=tensor.dtype.code, dims=tensor.shape)
                if tensor.dtype is dtypes.INT64 and tensor.nbytes < _MOST_SIZE_BYTES:
                    proto.raw_data = b"".join(tensor.chunks())
                elif tensor.span and (path := _source_path(tensor, drive)):
                    places.append(_Place(proto, path, tensor.span.offset, tensor.nbytes))
                else:
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    places.append(_Place(proto, data_file, file.tell(), tensor.nbytes))
                    file.writelines(tensor.chunks())
        weightless = WeightlessProto(skeleton)
        weightless._point_at(places)
        return weightless

    def copy(self) -> WeightlessProto:
        copy = WeightlessProto(WeightlessProto.of(self.proto).proto, self.path, self.weights_folder)
        if "op_types" in vars(self):
            copy.op_types = self.op_types
        return copy

    @functools.cached_property
    def op_types(self) -> frozenset[str]:
        """The types of its ops before any instrumentation. Testing these first saves most walks over the nodes."""
        return frozenset(map(full_type, self.nodes()))

    @functools.cached_property
    def weights_size(self) -> int:
        """The bytes of the tensors that lie in files."""
        entries = (entry for tensor in self.proto.graph.initializer for entry in tensor.external_data)
        return sum(int(entry.value) for entry in entries if entry.key == "length")

    @property
    def opset(self) -> int:
        return max((x.version for x in self.proto.opset_import if x.domain in ("", "ai.onnx")), default=0)

    def inferred_types(self) -> dict[str, onnx.TypeProto.Tensor]:
        """The element type and shape of the tensors of every graph, as far as ONNX's own inference knows them."""
        try:
            typed = WeightlessProto(onnx.shape_inference.infer_shapes(self.proto))
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            typed = self
        graphs = [scope for scope in typed.scopes() if isinstance(scope, onnx.GraphProto)]
        infos = [onnx.helper.make_tensor_value_info(x.name, x.data_type, x.dims) for g in graphs for x in g.initializer]
        infos += [info for graph in graphs for info in (*graph.input, *graph.value_info, *graph.output)]
        return {info.name: info.type.tensor_type for info in infos}

    def nodes(self) -> Iterator[onnx.NodeProto]:
        """Those of bodies and of local functions too."""
        return (node for scope in self.scopes() for node in scope.node)

    def scopes(self) -> list[onnx.GraphProto | onnx.FunctionProto]:
        found: list[onnx.GraphProto | onnx.FunctionProto] = [self.proto.graph, *self.proto.functions]
        for scope in found:
            found += [body for node in scope.node for body in bodies(node)]
        return found

    def tensors(self) -> list[onnx.TensorProto]:
        """The initializers and tensor attributes of every scope."""
        scopes = self.scopes()
        initializers = [x for scope in scopes if isinstance(scope, onnx.GraphProto) for x in scope.initializer]
        attributes = [x.t for scope in scopes for node in scope.node for x in node.attribute[:] if x.HasField("t")]
        return initializers + attributes

    def inline_functions_with_bodies(self) -> None:
        """Inline the local functions if any has a body, since only then can that be probed and forced."""
        if any(bodies(node) for function in self.proto.functions for node in function.node):
            # It fails where a function has another opset than the model.
            with contextlib.suppress(RuntimeError, onnx.checker.ValidationError):
                self.proto.CopyFrom(onnx.inliner.inline_local_functions(self.proto))

    def point_at_weights(self) -> None:
        """Make external data of the tensors that are on disk, where they lie, so that a runtime can load the proto."""
        reader = TensorReader(self.path)
        places = []
        for proto in self.tensors():
            if proto.data_location == proto.EXTERNAL or any(x.key == SPAN_KEY for x in proto.external_data):
                tensor = reader.read(proto)
                del proto.external_data[:]
                if tensor.span is not None and isinstance(file := tensor.span.file, SourceFile):
                    places.append(_Place(proto, file.path, tensor.span.offset, tensor.span.length))
                else:  # the runtime's shape inference cannot read external tensors
                    proto.CopyFrom(tensor.to_proto(proto.name))
        self._point_at(places)

    def _point_at(self, places: list[_Place]) -> None:
        if not places:
            return
        real_paths = {path: path.resolve() for path in {place.path for place in places}}
        self.weights_folder = Path(os.path.commonpath([path.parent for path in real_paths.values()]))
        locations = {path: os.path.relpath(real, self.weights_folder) for path, real in real_paths.items()}
        for proto, path, offset, length in places:
            proto.data_location = proto.EXTERNAL
            for key, value in (("location", locations[path]), ("offset", offset), ("length", length)):
                proto.external_data.add(key=key, value=str(value))


def _source_path(tensor: Tensor, drive: str) -> Path | None:
    """The file that the tensor was read from, if ONNX can name it by a path from a folder on `drive`."""
    file = tensor.span.file if tensor.span else None
    if not isinstance(file, SourceFile):
        return None
    file.require_unchanged()
    path = file.path.resolve()
    return path if path.drive == drive and str(path).isprintable() else None


def constant_node(name: str, value: Any) -> onnx.NodeProto:
    return onnx.helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(np.asarray(value)))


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
    """The nodes that it takes to compute `names` from the tensors in `given`, in the graph's order."""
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


def tensor_names(graph: onnx.GraphProto) -> set[str]:
    """Those that it and its bodies define."""
    names: set[str] = set()
    for scope in all_graphs(graph):
        names.update(name for node in scope.node for name in node.output)
        names.update(info.name for info in scope.input)
        names.update(tensor.name for tensor in scope.initializer)
        names.update(each.values.name for each in scope.sparse_initializer)
    return names - {""}


def rename_tensors(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    """In its bodies too. Any other tensor that has one of the new names gives it up."""
    present = tensor_names(graph)
    unique = UniqueNames([*present, *names.values()])
    names = {name: unique.claim(f"{name}/displaced") for name in names.values() if name in present} | dict(names)
    for scope in all_graphs(graph):
        for node in scope.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
        for info in (*scope.input, *scope.output, *scope.value_info):
            info.name = names.get(info.name, info.name)
        for tensor in (*scope.initializer, *(each.values for each in scope.sparse_initializer)):
            tensor.name = names.get(tensor.name, tensor.name)
