"""The types and shapes that a written graph declares for its inputs and outputs."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping, Sequence

import onnx

from mo.graph import Data, Dim, Graph, Model, Op, Output, Tensor, dims
from mo.ops.record import Trait, has_trait

Dimension = onnx.TensorShapeProto.Dimension

_GENERATED_NAME = re.compile(r"unk__\d+|.*_dim_\d+|.*DynamicDimension\.\d+")  # by onnx, PyTorch and Paddle


def declare_input(info: onnx.ValueInfoProto, name: str, data: Data) -> None:
    port = data.port
    assert port is not None
    if port.proto is not None:
        info.CopyFrom(port.proto)
    info.name = name
    if dtype := port.dtype or (data.dtype if data.container is None else None):
        info.type.tensor_type.elem_type = dtype.code
    if port.shape is not None:
        for declared, size in zip(_with_rank(info, len(port.shape)), port.shape, strict=True):
            if isinstance(size, int):
                declared.dim_value = size
            elif label := dims.symbol_name(size):
                declared.dim_param = label
            elif declared.HasField("dim_value") and declared.dim_value >= 0:  # some exporters write -1, which stays
                declared.ClearField("value")
    elif data.producer is None and data.shape is not None and info.type.tensor_type.HasField("shape"):
        # A body's input. Left stale, it would contradict the results, whose declarations are corrected.
        for declared, size in zip(_with_rank(info, len(data.shape)), data.shape, strict=True):
            if declared.HasField("dim_value") and isinstance(size, int):
                declared.dim_value = size


def declare_output(info: onnx.ValueInfoProto, name: str, output: Output) -> None:
    """The source's declaration, corrected where inference shows it stale, and completed where it has no number."""
    data = output.data
    if output.port.proto is not None:
        info.CopyFrom(output.port.proto)
    info.name = name
    if info.type.WhichOneof("value") not in (None, "tensor_type"):
        return
    if data.container is not None:
        info.type.CopyFrom(data.container)
        return
    if dtype := data.dtype or output.port.dtype:
        info.type.tensor_type.elem_type = dtype.code
    if data.shape is None or not dtype:
        return
    is_body = output.graph.parent is not None
    if is_body and not info.type.tensor_type.HasField("shape"):
        return
    for axis, (declared, size) in enumerate(zip(_with_rank(info, len(data.shape)), data.shape, strict=True)):
        if isinstance(size, int):
            if not is_body or declared.HasField("dim_value"):
                declared.dim_value = size
        elif not is_body and (label := _name_from_input(declared, size, axis, output.graph)):
            declared.dim_param = label
        elif not declared.dim_param and (declared.dim_value >= 0 or dims.symbol_name(size)):
            declared.ClearField("value")
            if not is_body and (label := dims.symbol_name(size)):
                declared.dim_param = label


def _name_from_input(declared: Dimension, size: Dim, axis: int, graph: Graph) -> str | None:
    """The inputs' name for the dim, if its own is missing, an exporter's counter, or another name for the batch."""
    own, name = declared.dim_param, dims.symbol_name(dims.merged_by_name(size))
    if not isinstance(own, str) or name in ("", "?"):
        return None
    if own and axis and not _GENERATED_NAME.fullmatch(own):
        return None
    input_names = {dims.symbol_name(each) for x in graph.inputs if x.port for each in x.port.shape or ()}
    return None if own and own in input_names else name


def describe(info: onnx.ValueInfoProto, data: Data) -> None:
    """What inference found, for people to read: a size that is an expression has that as its name."""
    if data.container is not None:
        info.type.CopyFrom(data.container)
    elif data.dtype is not None:
        sizes = [_shown_dim(size) for size in data.shape or ()]
        info.type.CopyFrom(onnx.helper.make_tensor_type_proto(data.dtype.code, None if data.shape is None else sizes))


def _shown_dim(size: Dim) -> int | str | None:
    if isinstance(size, int):
        return size
    return None if "?" in str(size) else str(size)


def _with_rank(info: onnx.ValueInfoProto, rank: int) -> Sequence[Dimension]:
    shape = info.type.tensor_type.shape
    shape.SetInParent()
    if len(shape.dim) != rank:
        del shape.dim[:]
        shape.dim.extend(Dimension() for _ in range(rank))
    return shape.dim


def _may_be_misinferred(op: Op) -> bool:
    if op.type != "ConvTranspose" and not has_trait(op, Trait.POOL):
        return False
    return bool(op.get("ceil_mode") or op["auto_pad"].startswith("SAME") or op.get("output_shape"))


def clear_misinferred_dims(proto: onnx.ModelProto, model: Model, weights: Sequence[tuple[str, Tensor]]) -> None:
    """Leave an output's dim open where onnx infers another size than runtimes compute, as its checker would object."""
    if not any(map(_may_be_misinferred, model.graph.walk())):
        return
    inferred = _inferred_by_onnx(proto, weights, {info.name for info in proto.graph.output})
    for info in proto.graph.output:
        for dim in _differing_dims(info, inferred):
            dim.ClearField("value")


def contradicts_onnx(
    proto: onnx.ModelProto, model: Model, weights: Sequence[tuple[str, Tensor]], names: Mapping[Data, str]
) -> bool:
    """Whether onnx infers another size for an inner tensor than the one that is declared, and that runtimes compute."""
    doubtful: set[str] = set()
    for op in model.graph.ops:
        if _may_be_misinferred(op) or any(_may_be_misinferred(inner) for body in op.bodies for inner in body.walk()):
            doubtful.update(names[data] for data in op.outputs if data in names)
    if not doubtful:
        return False
    inferred = _inferred_by_onnx(proto, weights, doubtful)
    return any(_differing_dims(info, inferred) for info in proto.graph.value_info if info.name in doubtful)


def _inferred_by_onnx(
    proto: onnx.ModelProto, weights: Sequence[tuple[str, Tensor]], names: Container[str]
) -> dict[str, onnx.ValueInfoProto]:
    """What onnx finds for these tensors, when their own declared shapes are taken away."""
    probe = onnx.ModelProto()
    probe.CopyFrom(proto)
    known = {info.name for info in probe.graph.input}
    declared = [onnx.helper.make_tensor_value_info(n, t.dtype.code, t.shape) for n, t in weights if n not in known]
    probe.graph.input.extend(declared)
    for info in (*probe.graph.value_info, *probe.graph.output):
        if info.name in names and info.type.HasField("tensor_type"):
            info.type.tensor_type.ClearField("shape")
    graph = onnx.shape_inference.infer_shapes(probe).graph
    return {info.name: info for info in (*graph.value_info, *graph.output) if info.name in names}


def _differing_dims(info: onnx.ValueInfoProto, inferred: Mapping[str, onnx.ValueInfoProto]) -> list[Dimension]:
    pairs = zip(info.type.tensor_type.shape.dim, inferred[info.name].type.tensor_type.shape.dim, strict=False)
    return [a for a, b in pairs if a.HasField("dim_value") and b.HasField("dim_value") and a.dim_value != b.dim_value]
