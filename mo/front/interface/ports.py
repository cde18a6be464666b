"""Editing what the main graph declares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import onnx

from mo.graph import Data, Dim, Graph, Port, Shape, dims
from mo.graph.facts import Facts
from mo.ops.inference import infer_graph
from mo.options.shapes import Size


def declared(data: Data) -> Shape:
    return (data.port and data.port.shape) or ()


def dim_for(size: Size, name: str) -> Dim:
    return size if isinstance(size, int) else dims.symbol(name, size.low, size.high)


def permuted(port: Port, order: Sequence[int]) -> Port:
    proto = _copy(port.proto)
    if port.proto and proto and len(declared := proto.type.tensor_type.shape.dim) == len(order):
        del declared[:]
        declared.extend(port.proto.type.tensor_type.shape.dim[axis] for axis in order)
    return replace(port, shape=port.shape and tuple(port.shape[axis] for axis in order), proto=proto)


def forget_output_sizes(graph: Graph, names_too: bool = False) -> None:
    """Clear the outputs' declared sizes, which held for the old input shapes. The writer fills in the inferred ones."""
    for output in graph.outputs:
        if (proto := _copy(output.port.proto)) is not None:
            for declared in proto.type.tensor_type.shape.dim:
                if names_too or declared.HasField("dim_value"):
                    declared.ClearField("value")
            output.port = replace(output.port, proto=proto)


def infer_without_facts(graph: Graph) -> None:
    """Infer again without the facts that trial shapes gave, since the front phase may yet change the graph."""
    graph.model.facts = Facts()
    infer_graph(graph)


def _copy(proto: onnx.ValueInfoProto | None) -> onnx.ValueInfoProto | None:
    return None if proto is None else onnx.ValueInfoProto.FromString(proto.SerializeToString())
