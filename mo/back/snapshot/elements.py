"""XML elements for plain values and for ONNX's messages."""

from __future__ import annotations

from typing import Any
from xml.etree.ElementTree import Element, SubElement

from google.protobuf.message import Message

from mo.graph.snapshot_format import escaped, float_text


def text_of(value: Any) -> str:
    if isinstance(value, str | bytes):
        return escaped(value)
    if isinstance(value, tuple | list):
        return " ".join(map(text_of, value))
    return float_text(value) if isinstance(value, float) else str(int(value))


def add(parent: Element, tag: str, /, **values: Any) -> Element:
    """A value that is None is left out."""
    return put(SubElement(parent, tag), **values)


def put(element: Element, /, **values: Any) -> Element:
    element.attrib.update((name, text_of(value)) for name, value in values.items() if value is not None)
    return element


def add_message(parent: Element, tag: str, message: Message | None) -> None:
    """Fields go by their names in onnx.proto: a single value as an attribute, and all else as elements."""
    if message is None:
        return
    element = SubElement(parent, tag)
    for field, value in message.ListFields():
        if isinstance(value, str | bytes | int | float):
            element.set(field.name, text_of(value))
            continue
        for item in [value] if isinstance(value, Message) else value:
            if isinstance(item, Message):
                add_message(element, field.name, item)
            else:
                add(element, field.name, value=item)
    unknown = type(message).FromString(message.SerializeToString())
    for field, _ in message.ListFields():
        unknown.ClearField(field.name)
    if unknown.ByteSize():  # fields of a later ONNX than the one installed
        element.set("other_fields", escaped(unknown.SerializeToString()))
