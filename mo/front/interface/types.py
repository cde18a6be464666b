"""`{type}` in `--input` and `--output`, and `--narrow_io`: Casts at the interface."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from mo.errors import UsageError, did_you_mean
from mo.graph import Data, DType, Graph, Output, dtypes
from mo.options.inputs import matching
from mo.transform import Builder, Context, graph_transform
from mo.transform.interface import adapt_input, fed_inputs, infer_leniently, port_name


@graph_transform()
def set_input_types(graph: Graph, context: Context) -> None:
    """Give inputs and outputs the types of --input, --output and --narrow_io, with Casts to the model's own."""
    interface, narrowed = context.interface, _narrowed(graph, context)
    listed = {name: dtypes.from_numpy(spec.dtype) for name, spec in interface.listed_inputs.items() if spec.dtype}
    outputs = {end.name for end in graph.outputs}
    interface.output_types = {name: x for name, x in (narrowed | interface.output_types).items() if name in outputs}
    for data in graph.inputs:
        dtype = listed.get(data.name) or narrowed.get(data.name)
        if dtype and data.port and data.dtype is not dtype:
            keeps_values = interface.output_types.get(data.name) is dtype  # of an output that is this very input
            adapt_input(context, data, replace(data.port, dtype=dtype), partial(_cast, data.dtype), keeps_values)
    for end in graph.outputs:
        if (dtype := interface.output_types.get(end.name)) and end.data.dtype is not dtype:
            _cast_output(end, dtype, context)


def _narrowed(graph: Graph, context: Context) -> dict[str, DType]:
    if context.options.narrow_type is None:
        return {}
    if any(end.data.dtype is None for end in graph.outputs):
        infer_leniently(graph)
    types = {data.name: data.dtype for data in fed_inputs(graph)}
    fixed = {data.name for data in graph.inputs} - types.keys()
    types |= {end.name: _type_of(end) for end in graph.outputs if end.name not in fixed}
    floats, chosen = [name for name, dtype in types.items() if dtype is dtypes.FLOAT32], []
    for entry in context.options.narrow_io:
        if not (names := matching(port_name(entry, context), floats)) and entry != "*":
            raise UsageError(f"--narrow_io: no float32 input or output fits '{entry}'.{did_you_mean(entry, floats)}")
        chosen += names
    if not chosen:
        context.warn("--narrow_io does nothing here: no input or output is float32")
    return dict.fromkeys(chosen, dtypes.from_numpy(context.options.narrow_type))


def _type_of(end: Output) -> DType | None:
    return (end.data.dtype or end.port.dtype) if end.data.container is None else None


def _cast_output(end: Output, dtype: DType, context: Context) -> None:
    data = end.data
    if data.container is not None or _type_of(end) is dtypes.STRING:
        raise UsageError(f"--output: '{end.name}' is no tensor of numbers, so it must keep its type")
    if any(each.name == end.name for each in end.graph.inputs):
        raise UsageError(
            f"--output: '{end.name}' is also an input, so both must have one type\n  Give it the same in --input."
        )
    if data.name == end.name:  # which now belongs to the Cast's result
        data.name = f"{end.name}/uncast"
    end.port = replace(end.port, dtype=dtype)
    end.graph.set_inputs(end, [cast := _cast(dtype, context.builder(end), data)])
    cast.name = end.name


def _cast(dtype: DType | None, build: Builder, data: Data) -> Data:
    return data if dtype is None else build.Cast(data, to=dtype.code)
