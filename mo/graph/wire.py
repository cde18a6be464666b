"""The little of protobuf's wire format that it takes to put a tensor's bytes in a message without loading them."""

from __future__ import annotations


def field_header(number: int, length: int) -> bytes:
    """What comes before the `length` bytes of a nested message or a byte string."""
    return _varint(number << 3 | 2) + _varint(length)


def _varint(value: int) -> bytes:
    groups = [value >> shift & 0x7F for shift in range(0, max(value.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
