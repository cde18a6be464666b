"""`--narrow_io`. Its Casts come as late as they can, since a cache that is cast is not fused into its Attention."""

from __future__ import annotations

from mo.errors import UsageError, did_you_mean
from mo.graph import Graph, dtypes
from mo.options.inputs import matching
from mo.transform import Context
from mo.transform.interface import fed_inputs, port_name, retype_ports


def narrow_interface(graph: Graph, context: Context) -> None:
    """A type in --input or --output comes first."""
    if context.options.narrow_type is None:
        return
    interface, dtype = context.interface, dtypes.from_numpy(context.options.narrow_type)
    chosen = _chosen(graph, context)
    typed = {name for name, spec in interface.listed_inputs.items() if spec.dtype} | interface.output_types.keys()
    inputs = {data.name: dtype for data in graph.inputs if data.name in chosen - typed}
    outputs = {end.name: dtype for end in graph.outputs if end.name in chosen - typed}
    interface.output_types |= outputs
    retype_ports(context, inputs, outputs)


def _chosen(graph: Graph, context: Context) -> set[str]:
    ports = {data.name: data.dtype for data in fed_inputs(graph)}
    fixed = {data.name for data in graph.inputs} - ports.keys()
    tensors = (end for end in graph.outputs if end.name not in fixed and end.data.container is None)
    ports |= {end.name: end.data.dtype or end.port.dtype for end in tensors}
    floats, chosen = [name for name, dtype in ports.items() if dtype is dtypes.FLOAT32], set[str]()
    for entry in context.options.narrow_io:
        if not (names := matching(port_name(entry, context), floats)) and entry != "*":
            raise UsageError(f"--narrow_io: no float32 input or output fits '{entry}'.{did_you_mean(entry, floats)}")
        chosen.update(names)
    if not chosen:
        context.warn("--narrow_io does nothing here: no input or output is float32")
    return chosen
