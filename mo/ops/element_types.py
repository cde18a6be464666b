"""The element types of an op's results."""

from __future__ import annotations

import functools
from collections.abc import Callable

from mo.graph import DType, Op, dtypes
from mo.graph.schemas import INTERNAL, Schema
from mo.ops.table import OpTable

dtype_of: OpTable[Callable[[Op], DType | list[DType | None] | None]] = OpTable("dtype")
"""Needed only where the op's schema leaves the type open."""


def types_of(op: Op) -> list[DType | None]:
    if rule := dtype_of.find(op):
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


@dtype_of("Cast")
def _cast(op: Op) -> DType:
    return dtypes.from_code(op["to"])


@dtype_of("ConstantOfShape")
def _constant_of_shape(op: Op) -> DType:
    return op["value"].dtype if "value" in op.attrs else dtypes.FLOAT32


@dtype_of("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike", "Bernoulli", "EyeLike")
def _chosen_or_inherited(op: Op) -> DType | None:
    return dtypes.from_code(op["dtype"]) if op.get("dtype") else op.inputs[0].dtype


@dtype_of("QuantizeLinear")
def _quantize(op: Op) -> DType | None:
    if zero_point := op.input(2):
        return zero_point.dtype
    return dtypes.from_code(op["output_dtype"]) if op["output_dtype"] else dtypes.UINT8


@dtype_of("DequantizeLinear")
def _dequantize(op: Op) -> DType | None:
    return dtypes.from_code(op["output_dtype"]) if op["output_dtype"] else op.inputs[1].dtype


@dtype_of("LayerNormalization")
def _layer_normalization(op: Op) -> list[DType | None]:
    statistics = dtypes.from_code(op["stash_type"])
    return [op.inputs[0].dtype, statistics, statistics]


@dtype_of("If", "Loop", "Scan")
def _from_bodies(op: Op) -> list[DType | None]:
    results = zip(*(body.outputs[op.type == "Loop" :] for body in op.bodies), strict=False)
    return [next(filter(None, (end.data.dtype or end.port.dtype for end in ends)), None) for ends in results]
