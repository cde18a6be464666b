"""An entry with `op`: the match becomes one node, whose attributes are the entry's."""

from __future__ import annotations

import json
from typing import Any

from onnx import AttributeProto

from mo.errors import UsageError, did_you_mean
from mo.graph import Data, schemas
from mo.transform.builder import Builder
from mo.transform.config.entries import Entry
from mo.transform.config.subgraphs import MatchedSubgraph

_CUSTOM_DOMAIN = "custom"
_SCALARS: dict[int, type] = {AttributeProto.INT: int, AttributeProto.FLOAT: float, AttributeProto.STRING: str}
_LISTS: dict[int, type] = {AttributeProto.INTS: int, AttributeProto.FLOATS: float, AttributeProto.STRINGS: str}


def collapse(entry: Entry, subgraph: MatchedSubgraph, build: Builder) -> tuple[Data, ...]:
    op_type = _full_type(entry, build)
    attributes = {name: _attribute(name, value) for name, value in entry.attributes.items() if value is not None}
    if (schema := schemas.schema(op_type)) is not None:
        attributes = _checked_attributes(op_type, schema, attributes, subgraph)
    elif lost := [x for x in subgraph.incoming() if x not in subgraph.inputs and _is_more_than_a_parameter(x)]:
        listed = ", ".join(repr(data.name) for data in lost[:4])
        if len(lost) > 4:
            listed += ", ..."
        build.context.warn(
            f"{entry.label}: the match reads {listed}, and the {entry.op} node will not. "
            "List under 'inputs' all that it needs."
        )
    return build.op_with_outputs(op_type, len(subgraph.outputs), *subgraph.inputs, **attributes)


def _is_more_than_a_parameter(data: Data) -> bool:
    """Single numbers and lists of axes are part of what an op means. Weights are not."""
    return data.tensor is None or (data.tensor.size > 1 and data.tensor.dtype.name != "int64")


def _full_type(entry: Entry, build: Builder) -> str:
    domain, _, name = str(entry.op).rpartition("::")
    if not name or domain == schemas.INTERNAL or "::" in domain:
        raise UsageError(f"'{entry.op}' cannot name an op\n  Write Name, or your.domain::Name.")
    if domain not in ("", "ai.onnx"):
        return f"{domain}::{name}"
    if schemas.schema(name) is not None:
        return name
    defined = sorted(each for each in build.graph.model.definitions if each.endswith(f"::{name}"))
    if len(defined) > 1:
        raise UsageError(f"the op '{name}' could be {' or '.join(defined)}\n  Give its domain.")
    if not defined:
        build.context.warn(
            f"{entry.label}: neither ONNX nor an extension defines '{name}', so it becomes a custom node in the domain "
            f"'{_CUSTOM_DOMAIN}'. To choose the domain, write your.domain::{name}."
        )
    return defined[0] if defined else f"{_CUSTOM_DOMAIN}::{name}"


def _attribute(name: str, value: Any) -> Any:
    items = value if isinstance(value, list) else [value]
    are_numbers = all(isinstance(x, float) or (isinstance(x, int) and -(2**63) <= x < 2**63) for x in items)
    if not name or not (are_numbers or all(isinstance(x, str) for x in items)):
        raise UsageError(
            f"the attribute '{name}' cannot go on a node: {json.dumps(value):.60}\n"
            "  An attribute has a name, and is a number, true or false, a string, or a list of numbers or of strings."
        )
    return value


def _checked_attributes(
    op_type: str, schema: schemas.Schema, attributes: dict[str, Any], subgraph: MatchedSubgraph
) -> dict[str, Any]:
    """The attributes in the types that ONNX gives them, if the op can take them and the match's tensors."""
    native = schema.native
    counts = (len(subgraph.inputs), len(subgraph.outputs))
    if not (native.min_input <= counts[0] <= native.max_input and native.min_output <= counts[1] <= native.max_output):
        raise UsageError(
            f"{op_type} cannot have the match's {counts[0]} input(s) and {counts[1]} output(s)\n"
            "  Choose them with 'inputs' and 'outputs'."
        )
    for name in sorted(schema.required - attributes.keys()):
        raise UsageError(f"{op_type} needs the attribute '{name}'\n  Add it to 'custom_attributes'.")
    fitted = {}
    for name, value in attributes.items():
        if (kind := schema.attribute_types.get(name)) is None:
            raise UsageError(f"{op_type} has no attribute '{name}'.{did_you_mean(name, schema.attribute_types)}")
        items, wanted = (value, _LISTS.get(kind)) if isinstance(value, list) else ([value], _SCALARS.get(kind))
        if wanted is None or not all(isinstance(x, (int, float) if wanted is float else wanted) for x in items):
            kind_name = AttributeProto.AttributeType.Name(kind).lower()
            raise UsageError(f"the attribute '{name}' of {op_type} is of type {kind_name}, not {json.dumps(value):.60}")
        fitted[name] = list(map(wanted, items)) if isinstance(value, list) else wanted(value)
    return fitted
