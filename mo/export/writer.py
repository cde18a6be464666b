"""Write a model as ONNX, streaming its weights."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import onnx

from mo.export.protos import Weights, model_skeleton
from mo.graph import Model, Tensor
from mo.graph.nesting import all_graphs
from mo.graph.tensor import LARGE
from mo.graph.wire import GRAPH, INITIALIZER, field_header

PROTOBUF_LIMIT = 2**31 - 2**20
_ALIGNMENT = 4096  # lets a runtime map the data file
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER


def data_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def write_onnx(
    model: Model, opset: int | None, path: Path, size_limit: int = PROTOBUF_LIMIT, for_viewing: bool = False
) -> None:
    """Weights go to `data_path(path)` if the file would otherwise pass `size_limit`."""
    skeleton, weights = model_skeleton(model, opset, for_viewing)
    weight_bytes = sum(tensor.nbytes + len(name) + 128 for name, tensor in weights)
    in_bodies = _large_initializers_of_bodies(skeleton)
    body_bytes = sum(len(proto.raw_data) for proto in in_bodies)
    # Protobuf cannot even tell the size of a message that is too large, so the bodies' share is tested first.
    if weight_bytes + body_bytes > size_limit or weight_bytes + skeleton.ByteSize() > size_limit:
        location = data_path(path).name
        with data_path(path).open("wb") as file:
            for name, tensor in weights:
                skeleton.graph.initializer.append(_bare(name, tensor))
                _write_external(skeleton.graph.initializer[-1], tensor.chunks(), file, location)
            for proto in in_bodies:
                _write_external(proto, [proto.raw_data], file, location)
        weights = []
    with path.open("wb") as file:
        _write_inline(skeleton, weights, file)


def to_model_proto(model: Model, opset: int | None) -> onnx.ModelProto:
    skeleton, weights = model_skeleton(model, opset)
    for name, tensor in weights:
        skeleton.graph.initializer.add().CopyFrom(tensor.to_proto(name))
    return skeleton


def _bare(name: str, tensor: Tensor) -> onnx.TensorProto:
    return onnx.TensorProto(name=name, data_type=tensor.dtype.code, dims=tensor.shape)


def _write_inline(skeleton: onnx.ModelProto, weights: Weights, file: IO[bytes]) -> None:
    graph = skeleton.graph.SerializeToString()
    skeleton.ClearField("graph")
    heads = []
    for name, tensor in weights:
        head = _bare(name, tensor).SerializeToString() + field_header(_RAW_DATA, tensor.nbytes)
        heads.append(field_header(INITIALIZER, len(head) + tensor.nbytes) + head)
    length = len(graph) + sum(map(len, heads)) + sum(tensor.nbytes for _, tensor in weights)
    file.writelines([skeleton.SerializeToString(), field_header(GRAPH, length), graph])
    for head, (_, tensor) in zip(heads, weights, strict=True):
        file.write(head)
        file.writelines(tensor.chunks())


def _large_initializers_of_bodies(skeleton: onnx.ModelProto) -> list[onnx.TensorProto]:
    _, *bodies = all_graphs(skeleton.graph)
    return [proto for body in bodies for proto in body.initializer if len(proto.raw_data) > LARGE]


def _write_external(proto: onnx.TensorProto, chunks: Iterable[Any], file: IO[bytes], location: str) -> None:
    """Append a tensor's bytes to the data file, and have `proto` point at them."""
    file.write(bytes(-file.tell() % _ALIGNMENT))
    offset = file.tell()
    file.writelines(chunks)
    proto.ClearField("raw_data")
    proto.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", file.tell() - offset)):
        proto.external_data.add(key=key, value=str(value))
