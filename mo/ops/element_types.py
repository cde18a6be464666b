"""The element types of an op's results."""

from __future__ import annotations

import functools

from mo.graph import DType, Op, dtypes
from mo.graph.schemas import INTERNAL, Schema
from mo.ops.record import record_of


def types_of(op: Op) -> list[DType | None]:
    if rule := record_of(op).dtype:
        found = rule(op)
        return [None if x is None else dtypes.of(x) for x in (found if isinstance(found, list) else [found])]
    if op.schema is not None and op.schema.outputs:
        return [_by_schema(op, op.schema, index) for index in range(len(op.outputs))]
    if op.domain == INTERNAL or op.type in op.graph.model.definitions:
        return [op.inputs[0].dtype if op.inputs else None] * len(op.outputs)
    return [data.port.dtype if data.port else None for data in op.outputs]


def _by_schema(op: Op, schema: Schema, index: int) -> DType | None:
    variable = schema.output_variable(index)
    for position, data in enumerate(op.inputs):
        if data.dtype is not None and schema.input_variable(position) == variable:
            return data.dtype
    return _only_type(schema.allowed[variable])


@functools.cache
def _only_type(allowed: frozenset[str]) -> DType | None:
    return next((dtype for dtype in dtypes.ALL if allowed == {f"tensor({dtype})"}), None)
