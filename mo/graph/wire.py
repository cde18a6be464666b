"""The little of protobuf's wire format that it takes to put a tensor's bytes in a message without loading them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx

GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_NODE = onnx.GraphProto.NODE_FIELD_NUMBER


def field_header(number: int, length: int) -> bytes:
    """What comes before the `length` bytes of a nested message or a byte string."""
    return _varint(number << 3 | 2) + _varint(length)


def write_in_pieces(model: onnx.ModelProto, path: Path) -> None:
    """Serializing it whole would take twice its size in memory. A reader merges the graphs that the pieces hold."""
    graph = onnx.GraphProto(**_other_fields(model.graph, (_NODE, INITIALIZER)))
    with path.open("wb") as file:
        file.write(onnx.ModelProto(graph=graph, **_other_fields(model, (GRAPH,))).SerializeToString())
        for number, messages in ((_NODE, model.graph.node), (INITIALIZER, model.graph.initializer)):
            for message in messages:
                content = message.SerializeToString()
                header = field_header(number, len(content))
                file.writelines([field_header(GRAPH, len(header) + len(content)), header, content])


def _other_fields(message: onnx.ModelProto | onnx.GraphProto, numbers: tuple[int, ...]) -> dict[str, Any]:
    """Without a doc string or the like that is not UTF-8, which protobuf gives as bytes and will not take back."""
    fields = message.ListFields()
    return {
        field.name: value for field, value in fields if field.number not in numbers and not isinstance(value, bytes)
    }


def _varint(value: int) -> bytes:
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
