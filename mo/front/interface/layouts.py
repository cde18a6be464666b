"""`--layout`: explicit Transposes at the interface, which the layout pass then works into the graph."""

from __future__ import annotations

from mo.front.interface import ports
from mo.graph import Data, Graph, Output
from mo.ops.inference import infer_graph
from mo.ops.orders import inverse, is_identity
from mo.options.layouts import LayoutSpec
from mo.transform import Context, graph_transform
from mo.transform.interface import adapt_input, known_rank, named_layouts


@graph_transform()
def set_layouts(graph: Graph, context: Context) -> None:
    """Give inputs and outputs the layouts that --layout asks for."""
    layouts = named_layouts(graph, context)
    inputs = {data.name: data for data in graph.inputs}
    for output in graph.outputs:
        if output.name in layouts and output.name not in inputs:
            _set_output_layout(output, layouts[output.name], context)
    for name, data in inputs.items():
        if name in layouts:
            _set_input_layout(data, layouts[name], context)
    if layouts:
        infer_graph(graph)


def _set_input_layout(data: Data, layout: LayoutSpec, context: Context) -> None:
    assert data.port is not None
    order = layout.permutation(known_rank(data, data.name, "--layout"))
    if not is_identity(order):
        port = ports.permuted(data.port, order)
        adapt_input(context, data, port, lambda build, x: build.Transpose(x, perm=inverse(order)), keeps_values=True)


def _set_output_layout(output: Output, layout: LayoutSpec, context: Context) -> None:
    rank = output.data.rank
    if rank is None:  # inference has not got that far, so go by the declaration, or else by the layout
        declared = output.port.proto.type.tensor_type.shape.dim if output.port.proto else ()
        spelled_out = layout.source if layout.source and "..." not in layout.source else ()
        rank = len(declared or spelled_out) or known_rank(output.data, output.name, "--layout")
    order = layout.permutation(rank)
    if not is_identity(order):
        output.port = ports.permuted(output.port, order)
        output.graph.set_inputs(output, [context.builder(output).Transpose(output.data, perm=order)])
