"""Read an ONNX file without its weights.

Protobuf's own parser would copy every tensor into memory. This walks the wire format just far enough to find the large
ones, and hands protobuf the rest, with a note in each such tensor of where its bytes lie in the file.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import IO

import onnx
from google.protobuf.message import DecodeError

from mo.graph.tensor import LARGE
from mo.graph.wire import field_header

SPAN_KEY = "mo.span"  # the note: an external_data entry whose value is "field offset length"
RAW_DATA, FLOAT_DATA, DOUBLE_DATA = 9, 4, 10  # packed floats are byte for byte what raw_data would hold

_DEEPEST = 100  # protobuf's own limit
_LEADS_TO_TENSORS = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph"},
    "tensor": {},
}


def scan(file: IO[bytes]) -> onnx.ModelProto:
    """Raises DecodeError if the file is not a whole protobuf message."""
    size = file.seek(0, io.SEEK_END)
    return onnx.ModelProto.FromString(_without_weights(file, 0, size, "model", 0))


def _without_weights(file: IO[bytes], start: int, end: int, kind: str, depth: int) -> bytes:
    if depth > _DEEPEST:
        raise DecodeError("messages are nested past the greatest depth")
    pieces, copied = [], start
    for number, field_start, body, field_end in _large_fields(file, start, end):
        if kind == "tensor" and number in (RAW_DATA, FLOAT_DATA, DOUBLE_DATA):
            note = onnx.StringStringEntryProto(key=SPAN_KEY, value=f"{number} {body} {field_end - body}")
            replacement = onnx.TensorProto(external_data=[note]).SerializeToString()
        elif inner := _LEADS_TO_TENSORS[kind].get(number):
            content = _without_weights(file, body, field_end, inner, depth + 1)
            replacement = field_header(number, len(content)) + content
        else:
            continue
        file.seek(copied)
        pieces += [file.read(field_start - copied), replacement]
        copied = field_end
    file.seek(copied)
    return b"".join([*pieces, file.read(end - copied)])


def _large_fields(file: IO[bytes], position: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each large length-delimited field: its number, and where it, its content and the next field start."""
    block, block_start = b"", position
    while position < end:
        at = position - block_start
        if at + 20 > len(block):
            file.seek(position)
            block, block_start, at = file.read(LARGE), position, 0
        head = block[at : at + 20]
        # Most fields are short nodes, whose tag and length take a byte each.
        if len(head) > 1 and head[0] & 0x87 == 2 and head[0] >= 8 and head[1] < min(0x80, end - position - 1):
            position += 2 + head[1]
            continue
        tag, used = _varint(head, 0)
        length = 0
        match tag & 7:
            case 0:
                _, used = _varint(head, used)
            case 1 | 5:
                used += 8 if tag & 7 == 1 else 4
            case 2:
                length, used = _varint(head, used)
            case _:
                raise DecodeError("unknown wire type")
        following = position + used + length
        if following > end or tag < 8:
            raise DecodeError("a field runs past the end")
        if length > LARGE:
            yield tag >> 3, position, position + used, following
        position = following


def _varint(buffer: bytes, start: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(buffer[start : start + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, start + index + 1
    raise DecodeError("a number runs past the end")
