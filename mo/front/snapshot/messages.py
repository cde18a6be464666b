"""ONNX's messages, from elements that name their fields as onnx.proto does."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

from mo.front.snapshot.elements import Element, integer
from mo.graph.snapshot_format import BadValue, float_from, unescaped
from mo.graph.wire import field_header

Proto = TypeVar("Proto", bound=Message)


def message(kind: type[Proto]) -> Callable[[Element], Proto]:
    def read(element: Element) -> Proto:
        proto = kind()
        _fill(proto, element)
        try:
            return kind.FromString(proto.SerializeToString())
        except DecodeError:
            raise element.fault("is nested more deeply than ONNX allows") from None

    return read


def _fill(proto: Any, element: Element) -> None:
    proto.SetInParent()
    for field in proto.DESCRIPTOR.fields:
        value = getattr(proto, field.name)
        if field.message_type is None and not hasattr(value, "append"):
            element.get(field.name, functools.partial(_merge, proto, field))
        elif isinstance(value, Message):
            element.optional(field.name, functools.partial(_fill, value))
        else:
            element.each(field.name, functools.partial(_append, proto, field))
    element.get("other_fields", functools.partial(_merge_unknown, proto))


def _append(proto: Any, field: FieldDescriptor, element: Element) -> None:
    if field.message_type is not None:
        _fill(getattr(proto, field.name).add(), element)
    else:
        element.take("value", functools.partial(_merge, proto, field))


def _merge(proto: Any, field: FieldDescriptor, text: str) -> None:
    if field.cpp_type == field.CPPTYPE_STRING:  # by way of the wire, since text that is not UTF-8 cannot be assigned
        raw = unescaped(text)
        proto.MergeFromString(field_header(field.number, len(raw)) + raw)
        return
    is_float = field.cpp_type in (field.CPPTYPE_FLOAT, field.CPPTYPE_DOUBLE)
    number = float_from(text) if is_float else integer(text, high=2**64 - 1)
    try:
        if hasattr(values := getattr(proto, field.name), "append"):
            values.append(number)
        else:
            setattr(proto, field.name, number)
    except ValueError as error:  # out of the field's range, or not among its enum's values
        raise BadValue(error) from None


def _merge_unknown(proto: Message, text: str) -> None:
    try:
        proto.MergeFromString(unescaped(text))
    except DecodeError:
        raise BadValue("expected protobuf's wire format") from None
