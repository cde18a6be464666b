"""ONNX's definitions of its ops, in the form that the compiler asks about them."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import onnx
from onnx import defs

from mo.graph.attributes import plain_value

NEWEST_OPSET = defs.onnx_opset_version()
INTERNAL = "mo"  # the domain of ops that exist only between reading and writing


class Schema(NamedTuple):
    native: defs.OpSchema
    since: int
    attribute_types: dict[str, int]
    defaults: dict[str, Any]
    required: frozenset[str]
    inputs: tuple[str, ...]  # each input's type variable, or its one type
    outputs: tuple[str, ...]
    allowed: dict[str, frozenset[str]]  # the types that each variable admits, such as "tensor(float)"
    min_inputs: int
    max_inputs: int

    def input_variable(self, index: int) -> str:
        return self.inputs[min(index, len(self.inputs) - 1)]

    def output_variable(self, index: int) -> str:
        return self.outputs[min(index, len(self.outputs) - 1)]


@functools.cache
def schema(op_type: str, opset: int = NEWEST_OPSET, domain: str = "") -> Schema | None:
    """The definition in force at `opset`, or None if the op does not exist there."""
    try:
        native = defs.get_schema(op_type, opset, domain)
    except defs.SchemaError:
        return None
    attributes = native.attributes
    return Schema(
        native=native,
        since=native.since_version,
        attribute_types={name: int(attribute.type) for name, attribute in attributes.items()},  # type: ignore[call-overload]
        defaults={
            name: plain_value(attribute.default_value)
            for name, attribute in attributes.items()
            if attribute.default_value.type != onnx.AttributeProto.UNDEFINED
        },
        required=frozenset(name for name, attribute in attributes.items() if attribute.required),
        inputs=tuple(formal.type_str for formal in native.inputs),
        outputs=tuple(formal.type_str for formal in native.outputs),
        allowed={formal.type_str: frozenset(formal.types) for formal in (*native.inputs, *native.outputs)},
        min_inputs=native.min_input,
        max_inputs=native.max_input,
    )


def exists(op_type: str, opset: int) -> bool:
    """Whether a valid model at `opset` may hold this op."""
    found = schema(op_type, opset)
    return found is not None and not found.native.deprecated
