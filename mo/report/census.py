"""Count what a model holds: its ops by kind, its inputs and outputs, and its bytes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import onnx

from mo.graph import Data, Model, dims, dtypes
from mo.graph.nesting import all_nodes
from mo.measure.weightless import full_type


def census_of_proto(proto: onnx.ModelProto, size: int | None) -> dict[str, Any]:
    """Constant nodes are weights in all but name, and are not counted."""
    nodes = all_nodes([*proto.graph.node, *(node for function in proto.functions for node in function.node)])
    weights = {tensor.name for tensor in proto.graph.initializer}
    return {
        "ops": _tally(kind for kind in map(full_type, nodes) if kind != "Constant"),
        "bytes": size,
        "inputs": {info.name: _declared(info.type) for info in proto.graph.input if info.name not in weights},
        "outputs": {info.name: _declared(info.type) for info in proto.graph.output},
    }


def census_of_model(model: Model, size: int | None) -> dict[str, Any]:
    graph = model.graph
    return {
        "ops": _tally(op.type for op in graph.walk()),
        "bytes": size,
        "inputs": {data.name: type_and_shape(data) for data in graph.inputs if not (data.port and data.port.default)},
        "outputs": {output.name: type_and_shape(output.data) for output in graph.outputs},
    }


def type_and_shape(data: Data) -> str:
    if data.container:
        return _declared(data.container)
    shape = None if data.shape is None else map(dims.merged_by_name, data.shape)
    return f"{data.dtype or '?'}{dims.show(shape)}"


def _tally(kinds: Iterable[str]) -> dict[str, int]:
    return dict(sorted(Counter(kinds).items(), key=lambda item: (-item[1], item[0])))


def _declared(proto: onnx.TypeProto) -> str:
    if not proto.tensor_type.elem_type:
        return (proto.WhichOneof("value") or "?").removesuffix("_type")
    tensor = proto.tensor_type
    sizes = [d.dim_value if d.HasField("dim_value") else d.dim_param or "?" for d in tensor.shape.dim]
    shape = ",".join(map(str, sizes)) if tensor.HasField("shape") else "..."
    return f"{dtypes.from_code(tensor.elem_type)}[{shape}]"


def changed_kinds(before: Mapping[str, int], after: Mapping[str, int]) -> list[tuple[str, int, int]]:
    """Each kind of op whose count changed, with both counts, the greatest change first."""
    rows = [(kind, before.get(kind, 0), after.get(kind, 0)) for kind in {*before, *after}]
    return sorted((row for row in rows if row[1] != row[2]), key=lambda row: (-abs(row[1] - row[2]), row[0]))


def readable_size(count: int | None) -> str:
    if count is None:
        return "-"
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= factor:
            return f"{count / factor:.1f} {unit}"
    return f"{count} B"
