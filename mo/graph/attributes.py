"""Attribute values, between ONNX's form and Python's.

In the IR a value is an int, a float, a str, a tuple of one of those, a Tensor or a Graph. Any other kind stays the
AttributeProto that it came as.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import AttributeProto

from mo.graph import dtypes
from mo.graph.dtypes import DType
from mo.graph.tensor import Tensor

_PLAIN = frozenset([int, float, str])

LITERAL_TYPES = {"value_float": dtypes.FLOAT32, "value_int": dtypes.INT64, "value_string": dtypes.STRING}
"""The attributes of Constant that hold no tensor. Each also has a plural."""


def plain_value(proto: AttributeProto) -> Any:
    match proto.type:
        case AttributeProto.INT:
            return proto.i
        case AttributeProto.INTS:
            return tuple(proto.ints[:])
        case AttributeProto.FLOAT:
            return proto.f
        case AttributeProto.FLOATS if proto.floats:
            return tuple(proto.floats)
        case AttributeProto.STRING:
            return proto.s.decode(errors="surrogateescape")
        case AttributeProto.STRINGS if proto.strings:
            return tuple(text.decode(errors="surrogateescape") for text in proto.strings)
    # A copy, so that the model's whole proto is not kept alive.
    return AttributeProto.FromString(proto.SerializeToString())


def normalized(value: Any) -> Any:
    """The IR's form of a value as a rule would write it: a list, a NumPy value, a bool or an element type."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, list | tuple | range):
        return tuple(value if _PLAIN.issuperset(map(type, value)) else map(normalized, value))
    if isinstance(value, np.ndarray):
        return Tensor.of(value)
    if isinstance(value, DType | np.dtype | type):
        return dtypes.of(value).code
    if isinstance(value, np.generic):
        value = value.item()
    return int(value) if isinstance(value, bool) else value


def fill_proto(proto: AttributeProto, name: str, value: Any, kind: int | None = None) -> None:
    """Write any value but a Graph. `kind` is the type that the op's schema gives the attribute, if it has one."""
    if isinstance(value, AttributeProto):
        proto.CopyFrom(value)
        proto.name = name
        return
    proto.name = name
    proto.type = kind or kind_of(value)  # type: ignore[assignment]
    match proto.type:
        case AttributeProto.INT:
            proto.i = value
        case AttributeProto.INTS:
            proto.ints.extend(value)
        case AttributeProto.FLOAT:
            proto.f = value
        case AttributeProto.FLOATS:
            proto.floats.extend(value)
        case AttributeProto.STRING:
            proto.s = value.encode(errors="surrogateescape")
        case AttributeProto.STRINGS:
            proto.strings.extend(text.encode(errors="surrogateescape") for text in value)
        case _:
            proto.t.CopyFrom(value.to_proto())


def kind_of(value: Any) -> int:
    if isinstance(value, Tensor):
        return AttributeProto.TENSOR
    if isinstance(value, tuple):
        if any(isinstance(item, str) for item in value):
            return AttributeProto.STRINGS
        return AttributeProto.FLOATS if any(isinstance(item, float) for item in value) else AttributeProto.INTS
    if isinstance(value, str):
        return AttributeProto.STRING
    return AttributeProto.FLOAT if isinstance(value, float) else AttributeProto.INT
