"""What the transforms that adapt a model's inputs and outputs share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from mo.errors import UsageError
from mo.graph import Data, DType, Graph, Op, Output, Port, dims, dtypes
from mo.ops.inference import forget, infer_op
from mo.options.layouts import LayoutSpec, layouts_by_name
from mo.transform.builder import Builder
from mo.transform.context import Context


def fed_inputs(graph: Graph) -> list[Data]:
    """The inputs that a flag means when it names none: tensors, and not those that have a default."""
    return [data for data in graph.inputs if data.container is None and not (data.port and data.port.default)]


def switch_of(op: Op) -> Data:
    """What an If's condition was before it was cast or reshaped."""
    data = op.inputs[0]
    while source := data.made_by("Identity", "Cast", "Squeeze", "Reshape"):
        data = source.inputs[0]
    return data


def unread_inputs(graph: Graph, untaken: Iterable[Graph] = ()) -> set[Data]:
    """The inputs that only dead branches read: the `untaken` ones, and those that a constant condition rules out."""
    dead = list(untaken)
    for op in graph.ops:
        if op.type != "If":
            continue
        switch = switch_of(op)
        if switch.dtype is dtypes.BOOL and switch.value is not None:
            dead.append(op["else_branch" if switch.value.all() else "then_branch"])
    ops = {op for body in dead for scope in body.scopes() for op in (*scope.ops, *scope.outputs)}
    return {data for data in graph.inputs if ops.issuperset(data.users)}


def dim_names(data: Data) -> list[str]:
    """What an input calls each of its axes, or "". A name outlasts the flag that fixed its size or made it a sum."""
    if data.port is None or data.port.shape is None:
        return []
    written = [dim.dim_param for dim in data.port.proto.type.tensor_type.shape.dim] if data.port.proto else []
    names = []
    for axis, size in enumerate(data.port.shape):
        atom = None if isinstance(size, int) else size.atom
        name = written[axis] if len(written) == len(data.port.shape) else ""
        if name in ("", "?") and isinstance(atom, dims.Symbol):
            name = atom.name
        names.append("" if name == "?" else name)
    return names


def port_name(typed: str, context: Context) -> str:
    """A node or a port that --input or --output named stands, in other flags too, for the tensor that it became."""
    return context.interface.port_names.get(typed, typed)


def named_layouts(graph: Graph, context: Context) -> dict[str, LayoutSpec]:
    flags = {
        flag: [
            replace(spec, name=spec.name and port_name(spec.name, context)) for spec in getattr(context.options, flag)
        ]
        for flag in ("layout", "source_layout", "target_layout")
    }
    return layouts_by_name(flags, [data.name for data in fed_inputs(graph)], [output.name for output in graph.outputs])


def known_rank(data: Data, name: str, flag: str) -> int:
    if data.rank is None:
        raise UsageError(f"{flag} needs the rank of '{name}', which the model does not give\n  Add --input_shape.")
    return data.rank


def infer_leniently(graph: Graph) -> None:
    forget(graph)
    for op in graph.walk():
        infer_op(op, lenient=True)


def adapt_input(
    context: Context, data: Data, port: Port, restore: Callable[[Builder, Data], Data], keeps_values: bool = False
) -> None:
    """Declare an input as `port`, and have its readers read what `restore` makes of it.

    An output of the same name can only be the input as it is fed, which will do if `restore` just moves elements.
    """
    graph = context.model.graph
    if data not in fed_inputs(graph):
        raise UsageError(f"input '{data.name}' has a default value or is no tensor, so it must stay as it is")
    build = Builder(context, graph, data.name, (data.name,))
    graph.declare_input(data, port)
    passed_through = [output for output in graph.outputs if output.name == data.name]
    restored = restore(build, data)
    if passed_through and restored is not data and not keeps_values:
        raise UsageError(
            f"'{data.name}' is both an input and an output, so it can be neither preprocessed nor given another type\n"
            "  List the other outputs in --output."
        )
    graph.replace_uses(data, restored, sparing={*build.made, *passed_through})
    graph.remove_unused(build.made)


def retype_ports(context: Context, inputs: Mapping[str, DType], outputs: Mapping[str, DType]) -> None:
    """Give the named inputs and outputs these types, with Casts to and from the model's own."""
    graph = context.model.graph
    for data in graph.inputs:
        if (dtype := inputs.get(data.name)) and data.port and data.dtype is not dtype:
            keeps_values = outputs.get(data.name) is dtype  # of an output that is this very input
            adapt_input(context, data, replace(data.port, dtype=dtype), partial(_cast, data.dtype), keeps_values)
    for output in graph.outputs:
        if (dtype := outputs.get(output.name)) and output.data.dtype is not dtype:
            _cast_output(output, dtype, context)


def _cast_output(output: Output, dtype: DType, context: Context) -> None:
    data = output.data
    if data.container is not None or (data.dtype or output.port.dtype) is dtypes.STRING:
        raise UsageError(f"--output: '{output.name}' is no tensor of numbers, so it must keep its type")
    if any(each.name == output.name for each in output.graph.inputs):
        raise UsageError(
            f"--output: '{output.name}' is also an input, so both must have one type\n  Give it the same in --input."
        )
    if data.name == output.name:  # which now belongs to the Cast's result
        data.name = f"{output.name}/uncast"
    build = context.builder(output)
    if dtype.is_integer:
        data = _saturated(build, data, data.dtype or output.port.dtype, dtype, f"{output.name}/saturated")
        if dtype.bits < 8 and data.dtype is not None and data.dtype.is_float:
            data = build.Cast(data, to=dtypes.INT32)  # this truncates, where ONNX Runtime's Cast to 4 bits rounds
    output.port = replace(output.port, dtype=dtype)
    cast = _cast(dtype, build, data)
    output.graph.set_inputs(output, [cast])
    cast.name = output.name


def _integer_range(dtype: DType) -> tuple[int, int]:
    return (0, 2**dtype.bits - 1) if dtype.kind == "uint" else (-(2 ** (dtype.bits - 1)), 2 ** (dtype.bits - 1) - 1)


def _saturated(build: Builder, data: Data, source_type: DType | None, target: DType, name: str) -> Data:
    """`data` clipped to what the integer type `target` holds. A bare Cast wraps around, or is undefined."""
    if source_type is dtypes.BOOL:
        return data
    low, high = _integer_range(target)
    if source_type is not None and source_type.is_integer:
        least, most = _integer_range(source_type)
        if low <= least and most <= high:
            return data
        low, high = max(low, least), min(high, most)
        working = source_type if source_type.bits >= 32 else dtypes.INT32
    else:
        working = dtypes.FLOAT64 if source_type in (None, dtypes.FLOAT64) else dtypes.FLOAT32
        spare_bits = max(high.bit_length() - np.finfo(working.numpy).nmant - 1, 0)
        high = high >> spare_bits << spare_bits  # as a float, it must not round up and out of range
    if working is not data.dtype:
        data = build.Cast(data, to=working.code)
    clipped = build.Clip(data, np.array(low, working.numpy), np.array(high, working.numpy))
    clipped.name = name
    return clipped


def _cast(dtype: DType | None, build: Builder, data: Data) -> Data:
    return data if dtype is None else build.Cast(data, to=dtype.code)


def batch_axis(data: Data, context: Context) -> int | None:
    layout = named_layouts(context.model.graph, context).get(data.name)
    rank = known_rank(data, data.name, "--batch")
    if layout and layout.source:
        return layout.axis("n", rank)
    return 0 if rank else None
