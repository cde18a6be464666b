"""`{type}` in `--input` and `--output`: Casts at the interface."""

from __future__ import annotations

from mo.graph import Graph, dtypes
from mo.transform import Context, graph_transform
from mo.transform.interface import retype_ports


@graph_transform()
def set_input_types(graph: Graph, context: Context) -> None:
    """Give inputs and outputs the types of --input and --output, with Casts to those that the model works in."""
    listed = context.interface.listed_inputs
    inputs = {name: dtypes.from_numpy(spec.dtype) for name, spec in listed.items() if spec.dtype}
    retype_ports(context, inputs, context.interface.output_types)
