"""Run one op that an extension defines, by its `evaluate` or else its `decompose`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from mo.export.opset import OpsetCapabilities
from mo.export.writer import to_model_proto
from mo.graph import Data, Model, Op, Port, Tensor
from mo.graph.attributes import plain_value
from mo.graph.graph import constant
from mo.graph.tensor import Array
from mo.measure.runtime import CannotRun, OutOfMemory, Runtime
from mo.measure.weightless import full_type
from mo.ops.inference import infer_op
from mo.ops.operands import Unknown
from mo.ops.record import OpRecord
from mo.options import Options
from mo.transform import Context

_OPSET = 21  # recent, yet within what the oldest supported ONNX Runtime loads


def run_defined_op(
    node: onnx.NodeProto, operands: Sequence[Array | None], definitions: Mapping[str, OpRecord]
) -> list[Array]:
    definition = definitions[full_type(node)]
    try:
        op = _as_single_op_model(node, operands, definitions)
        results = _evaluated(op, operands, definition) if definition.evaluate else _decomposed(op, definition)
        types = [data.dtype.numpy if data.dtype else None for data in op.outputs]
        return [np.asarray(x, dtype) for x, dtype in zip(results, types, strict=True)]
    except Unknown:
        raise CannotRun(f"the definition of {definition.type} does not cover '{node.name}'", unsupported=True) from None
    except MemoryError:
        raise OutOfMemory(f"{definition.type} '{node.name}' ran out of memory") from None
    except Exception as error:  # an extension's own code
        raise CannotRun(f"{definition.type} '{node.name}' raised {type(error).__name__}: {error}") from error


def _as_single_op_model(
    node: onnx.NodeProto, operands: Sequence[Array | None], definitions: Mapping[str, OpRecord]
) -> Op:
    """The op in a model of its own, with constant inputs, which is how folding would offer it."""
    model = Model()
    model.opsets, model.definitions = {"": _OPSET}, dict(definitions)
    model.header.ir_version = 10
    inputs = [None if array is None else constant(Tensor.of(array)) for array in operands]
    attributes = {
        x.name: Tensor.of(onnx.numpy_helper.to_array(x.t)) if x.HasField("t") else plain_value(x)
        for x in node.attribute
    }
    op = model.graph.add_op(
        full_type(node), inputs, attributes, name=node.name, sources=(node.name,), outputs=len(node.output)
    )
    infer_op(op)
    return op


def _evaluated(op: Op, operands: Sequence[Array | None], definition: OpRecord) -> list[Array]:
    assert definition.evaluate is not None
    widened = [x.astype(np.float32) if x is not None and x.dtype == np.float16 else x for x in operands]
    with np.errstate(all="ignore"):
        results = definition.evaluate(op, *widened)
    return results if isinstance(results, list) else [results]


def _decomposed(op: Op, definition: OpRecord) -> list[Array]:
    assert definition.decompose is not None
    graph = op.graph
    context = Context(graph.model, Options(), OpsetCapabilities(_OPSET))
    replacement = definition.decompose(op, context.builder(op))
    if replacement is None:
        raise Unknown
    for index, data in enumerate([replacement] if isinstance(replacement, Data) else replacement):
        if data is None:
            raise Unknown
        graph.add_output(data, Port(f"result{index}"))
    graph.remove_unused(graph.ops)
    return list(Runtime(to_model_proto(graph.model, None).SerializeToString()).run({}).values())
