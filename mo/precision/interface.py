"""`--narrow_io`: give float32 inputs and outputs a 16-bit type.

This runs late in the pipeline, since a Cast on a KV cache would keep it from being fused into its Attention.
"""

from __future__ import annotations

from mo.errors import UsageError, did_you_mean
from mo.graph import Graph, dtypes
from mo.options.inputs import matching
from mo.transform import Context
from mo.transform.interface import fed_inputs, port_name, retype_ports


def narrow_interface(graph: Graph, context: Context) -> None:
    """An input or output whose type --input or --output gives keeps that type."""
    if context.options.narrow_type is None:
        return
    interface = context.interface
    dtype = dtypes.from_numpy(context.options.narrow_type)
    chosen = _chosen_ports(graph, context)
    typed = {name for name, spec in interface.listed_inputs.items() if spec.dtype} | interface.output_types.keys()
    inputs = {data.name: dtype for data in graph.inputs if data.name in chosen - typed}
    outputs = {output.name: dtype for output in graph.outputs if output.name in chosen - typed}
    interface.output_types |= outputs
    retype_ports(context, inputs, outputs)


def _chosen_ports(graph: Graph, context: Context) -> set[str]:
    """The names of the float32 inputs and outputs that --narrow_io matches."""
    types = {data.name: data.dtype for data in fed_inputs(graph)}
    unfed = {data.name for data in graph.inputs} - types.keys()
    for output in graph.outputs:
        if output.name not in unfed and output.data.container is None:
            types[output.name] = output.data.dtype or output.port.dtype
    floats = [name for name, dtype in types.items() if dtype is dtypes.FLOAT32]
    chosen: set[str] = set()
    for entry in context.options.narrow_io:
        names = matching(port_name(entry, context), floats)
        if not names and entry != "*":
            raise UsageError(f"--narrow_io: no float32 input or output fits '{entry}'.{did_you_mean(entry, floats)}")
        chosen.update(names)
    if not chosen:
        context.warn("--narrow_io does nothing here: no input or output is float32")
    return chosen
