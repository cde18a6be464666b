"""The definitions that ONNX gives some of its ops in terms of others."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

from mo.graph import Data, DType, Graph, Op, Port, Tensor, dtypes
from mo.graph.attributes import LITERAL_TYPES, plain_value
from mo.ops import onnx_inference
from mo.ops.history.lifting import lift
from mo.ops.history.node import DetachedOp
from mo.ops.inference import infer_with_bodies
from mo.ops.operands import Unknown, ints, require
from mo.transform import Builder

_LOOP_CONTROLS = (dtypes.INT64, dtypes.BOOL)


def expand_function(op: Op, build: Builder) -> list[Data | None] | None:
    if (found := _function(op)) is None:
        return None
    function, opset = found
    values: dict[str, Data | None] = {name: op.input(index) for index, name in enumerate(function.input)}
    _expand(function.node, values, op, opset, build)
    return [values.get(name) for name in function.output]


def _function(op: Op) -> tuple[onnx.FunctionProto, int] | None:
    """The body of the oldest opset, which needs the fewest new ops, and that opset."""
    if op.schema is None or op.domain or op.bodies:
        return None
    native: Any = op.schema.native
    if versions := native.function_opset_versions:
        content = native.get_function_with_opset_version(min(versions))
    elif versions := native.context_dependent_function_opset_versions:
        node = onnx_inference.node_proto(op, op.schema).SerializeToString()
        types = [onnx_inference.type_proto(x, {}).SerializeToString() if x.dtype else b"" for x in op.inputs]
        try:
            content = native.get_context_dependent_function_with_opset_version(min(versions), node, types)
        except (ValueError, RuntimeError, onnx.shape_inference.InferenceError):
            return None  # ONNX has no body for these types or attributes
    else:
        return None
    function = onnx.FunctionProto.FromString(content)
    opset = next((entry.version for entry in function.opset_import if not entry.domain), min(versions))
    return (function, opset) if function.node else None


def _expand(
    nodes: Iterable[onnx.NodeProto], values: dict[str, Data | None], op: Op, opset: int, build: Builder
) -> None:
    for proto in nodes:
        inputs = [values.get(name) for name in proto.input]
        if proto.op_type == "If" and inputs[0] and _is_known(inputs[0]):
            taken = "then_branch" if ints(inputs[0])[0] else "else_branch"
            branch = next(attribute.g for attribute in proto.attribute if attribute.name == taken)
            _expand(branch.node, values, op, opset, build)
            results = [values[end.name] for end in branch.output]
        elif proto.op_type == "Constant":
            ((name, value),) = _attributes(proto, op).items()
            results = [build.constant(value, LITERAL_TYPES.get(name.removesuffix("s")))]
        else:
            # A loop is no cure for an op that the target has, and would hide why it is refused.
            require(proto.op_type != "Loop" or not build.context.target.has(op.type))
            known = _LOOP_CONTROLS if proto.op_type == "Loop" else ()
            graphs = (x for x in proto.attribute if x.HasField("g"))
            bodies = {x.name: _body(x.g, known, dict(values), op, opset, build) for x in graphs}
            attributes = _attributes(proto, op) | bodies
            node = DetachedOp(proto.op_type, inputs, [Data(name, None) for name in proto.output], attributes)
            lift(node, opset)
            made = build.op_with_outputs(node.type, len(node.outputs), *node.inputs, **node.attrs)
            if bodies and made[0].producer:
                infer_with_bodies(made[0].producer)
            results = [_constant_if_known(data, build) for data in made]
        values.update((name, data) for name, data in zip(proto.output, results, strict=True) if name)


def _is_known(condition: Data) -> bool:
    try:
        return bool(ints(condition))
    except Unknown:
        return False


def _body(
    proto: onnx.GraphProto, scalars: Sequence[DType], values: dict[str, Data | None], op: Op, opset: int, build: Builder
) -> Graph:
    """`scalars` are the types of its first inputs. The others get theirs when its owner is inferred."""
    body = Graph(build.graph.model, build.graph)
    for given, scalar in itertools.zip_longest(proto.input, scalars):
        values[given.name] = body.add_input(Port(given.name, scalar, () if scalar else None))
    _expand(proto.node, values, op, opset, Builder(build.context, body, build.name, build.sources))
    for end in proto.output:
        result = values[end.name]
        assert result is not None
        body.add_output(result, Port(end.name))
    return body


def _attributes(proto: onnx.NodeProto, op: Op) -> dict[str, Any]:
    found = {}
    for attribute in proto.attribute:
        if attribute.ref_attr_name:
            value = op.get(attribute.ref_attr_name)
        elif attribute.type == AttributeProto.GRAPH:
            continue
        elif attribute.type == AttributeProto.TENSOR:
            value = Tensor.of(numpy_helper.to_array(attribute.t))
        else:
            value = plain_value(attribute)
        if value is not None and not isinstance(value, Graph):
            found[attribute.name] = value
    return found


def _constant_if_known(data: Data, build: Builder) -> Data:
    """Bodies compute their axes from ranks. As constants, these let inference go on."""
    known = data.symbolic
    if known is None or data.dtype is None or data.dtype.is_float or not all(isinstance(x, int) for x in known.flat):
        return data
    return build.constant(np.array(known, data.dtype.numpy))
