"""Types that TensorRT does not compute in. Each has a legal type: one that it does compute in, which holds the values.

An op in such a type becomes: Cast to the legal type, the op, Cast back. Casts that meet then cancel, and those at the
network's inputs and outputs remain. A Cast to an integer type wraps around in ONNX and not in TensorRT, so each one is
first made *exact*, with the wrapping spelled out before it.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from mo.back.tensorrt.capabilities import caveats_of
from mo.export.lowering.pieces import cast, dtype, extremes
from mo.graph import Data, DType, Graph, Op, Port, Tensor, dtypes
from mo.ops.inference import infer_op
from mo.ops.record import Trait, has_trait
from mo.transform import Builder, Context

LEGAL_TYPES: dict[DType | None, DType] = {
    dtypes.UINT8: dtypes.INT32,
    dtypes.INT8: dtypes.INT32,
    dtypes.UINT16: dtypes.INT32,
    dtypes.INT16: dtypes.INT32,
    dtypes.UINT32: dtypes.INT64,
    dtypes.FLOAT64: dtypes.FLOAT32,
}
_AT_THE_INTERFACE = (dtypes.UINT8, dtypes.INT8)  # an engine can take and give these

_TYPE_ATTRIBUTES = ("dtype", "output_datatype", "stash_type", "softmax_precision")


def exact_cast(build: Builder, data: Data, to: DType) -> Data:
    """A Cast of values that are known to lie in the range of `to`."""
    if to not in LEGAL_TYPES:
        return cast(build, data, to)
    result = build.Cast(cast(build, data, LEGAL_TYPES[to]), to=to.code)
    build.context.exact_casts.add(result.producer)
    return result


def to_legal_type(build: Builder, data: Data) -> Data:
    """`data` in its legal type, if it is not in one."""
    if (legal := LEGAL_TYPES.get(data.dtype)) is None:
        return data
    if data.dtype is dtypes.FLOAT64:
        build.context.warn("TensorRT has no float64: what the model computes in float64 is narrowed to float32")
    if data.tensor is not None:
        return build.constant(_converted(data.tensor, legal))
    if (maker := data.made_by("Cast")) and _is_exact(maker, build.context):
        return cast(build, to_legal_type(build, maker.inputs[0]), legal)
    return build.Cast(data, to=legal.code)


def _converted(tensor: Tensor, to: DType) -> Tensor:
    with np.errstate(over="ignore"):
        return Tensor.of(tensor.array.astype(to.numpy))


def _is_exact(op: Op, context: Context) -> bool:
    (low, high), (lowest, highest) = extremes(dtype(op.inputs[0])), extremes(dtype(op.output))
    return op in context.exact_casts or bool(lowest <= low and high <= highest)


def legalize_cast(op: Op, build: Builder) -> Data | None:
    x, to = op.inputs[0], dtype(op.output)
    if x.dtype is dtypes.FLOAT64 and not to.is_float:
        _note_narrowing(op, build.context)
    is_exact = to not in LEGAL_TYPES or _is_exact(op, build.context)
    maker = x.made_by("Cast")
    if x.dtype in LEGAL_TYPES and (x.is_constant or (maker and _is_exact(maker, build.context))):
        x = to_legal_type(build, x)
    elif is_exact:
        return None
    if not is_exact:
        lowest, highest = extremes(to)
        x = x if x.dtype is dtypes.INT64 else cast(build, x, LEGAL_TYPES[to])
        x = build.Mod(build.Sub(x, lowest) if lowest else x, highest - lowest + 1)
        x = build.Add(x, lowest) if lowest else x
    return exact_cast(build, x, to)


def can_be_retyped(op: Op) -> bool:
    """Whether the op has a type that is not legal, and means the same in the legal one."""
    if has_trait(op, Trait.TYPE_BOUND) or not any(data.dtype in LEGAL_TYPES for data in (*op.inputs, *op.outputs)):
        return False
    return op.domain == "mo" or admits(op, LEGAL_TYPES)


def admits(op: Op, substitutes: dict[DType | None, DType]) -> bool:
    """Whether ONNX defines the op with these types in the place of those that it has."""
    if (schema := op.schema) is None:
        return False
    formal = [(schema.input_variable(at), x) for at, x in enumerate(op.inputs)]
    formal += [(schema.output_variable(at), y) for at, y in enumerate(op.outputs)]
    return all(
        f"tensor({substitutes[data.dtype]})" in schema.allowed[variable] and data.container is None
        for variable, data in formal
        if data.dtype in substitutes
    )


def in_legal_types(op: Op, build: Builder) -> list[Data] | None:
    if op.bodies:
        _retype_bodies(op, build)
        return None
    changes: dict[str, Any] = {
        name: LEGAL_TYPES[named].code
        for name in _TYPE_ATTRIBUTES
        if op.attrs.get(name) and (named := dtypes.from_code(op[name])) in LEGAL_TYPES
    }
    if op.type == "ConstantOfShape":
        changes["value"] = _converted(op["value"], LEGAL_TYPES[op["value"].dtype])
    results = build.copy(op, [to_legal_type(build, x) for x in op.inputs], **changes)
    if any(new.dtype in LEGAL_TYPES for new in results):  # an attribute decides the type
        return None
    computes = not has_trait(op, Trait.MOVES_DATA | Trait.READS_SHAPE) and op.type != "ConstantOfShape"
    if computes and any(data.dtype is dtypes.FLOAT64 for data in (*op.inputs, *op.outputs)):
        _note_narrowing(op, build.context)
    never_overflows = has_trait(op, Trait.MOVES_DATA | Trait.SELECTS) or op.type in ("ConstantOfShape", "Mod")
    back = exact_cast if never_overflows else cast
    return [back(build, new, dtype(old)) for old, new in zip(op.outputs, results, strict=True)]


def _note_narrowing(op: Op, context: Context) -> None:
    caveats_of(context).narrowed_nodes.append(op.sources[0] if op.sources else op.name)


def _retype_bodies(op: Op, build: Builder) -> None:
    before = [y.dtype for y in op.outputs]
    for body in op.bodies:
        _retype_ports(body, build.context, ())
    op.graph.set_inputs(op, [to_legal_type(build, x) for x in op.inputs])
    for y in op.outputs:
        y.dtype = LEGAL_TYPES.get(y.dtype, y.dtype)
    infer_op(op)
    for y, old in zip(op.outputs, before, strict=True):
        if old is not None and old in LEGAL_TYPES:
            _restore_type(build, y, old)
    build.edited_in_place = True


def _restore_type(build: Builder, data: Data, old: DType) -> None:
    """`data` has just taken its legal type. Its readers go on seeing the type that they were inferred with."""
    restored = exact_cast(build, data, old)
    restored.name = f"{data.name}/{old}"
    build.graph.replace_uses(data, restored, sparing=build.made)
    build.graph.remove_unused([restored.producer])


def retype_interface(graph: Graph, context: Context) -> None:
    for kind, port in _retype_ports(graph, context, _AT_THE_INTERFACE):
        new = LEGAL_TYPES[port.dtype].numpy
        assert port.dtype is not None
        context.interface.retyped_ports[port.name] = port.dtype
        change = "narrowed" if port.dtype is dtypes.FLOAT64 else "widened"
        context.warn(f"TensorRT has no {port.dtype.numpy}: the engine's {kind} '{port.name}' is {change} to {new}")


def _retype_ports(graph: Graph, context: Context, kept: tuple[DType, ...]) -> list[tuple[str, Port]]:
    """Return the ports that changed, as they were."""
    changed: list[tuple[str, Port]] = []
    for x in graph.inputs:
        if x.port and (old := x.dtype) and old in LEGAL_TYPES and old not in kept and x.container is None:
            changed.append(("input", x.port))
            sizes = x.shape
            graph.declare_input(x, _legal_port(x.port, old))
            x.shape = sizes
            _restore_type(Builder(context, graph, x.name, (x.name,)), x, old)
    for output in graph.outputs:
        if (old := output.data.dtype) and old in LEGAL_TYPES and old not in kept and output.data.container is None:
            changed.append(("output", dataclasses.replace(output.port, dtype=old)))
            output.port = _legal_port(output.port, old)
            before = output.data.producer
            graph.set_inputs(output, [to_legal_type(context.builder(output), output.data)])
            graph.remove_unused([before])
    return changed


def _legal_port(port: Port, old: DType) -> Port:
    default = port.default and _converted(port.default, LEGAL_TYPES[old])
    return dataclasses.replace(port, dtype=LEGAL_TYPES[old], default=default)
