"""An engine's inputs have no default values."""

from __future__ import annotations

from mo.graph import Graph
from mo.graph.graph import constant
from mo.transform import Context, graph_transform


@graph_transform(backend="tensorrt")
def freeze_defaults(graph: Graph, context: Context) -> None:
    """Make constants of the inputs that have default values, with a warning."""
    frozen = [(data, data.port.default) for data in graph.inputs if data.port and data.port.default]
    for data, default in frozen:
        graph.replace_uses(data, constant(default, data.name))
        graph.remove_input(data)
    if frozen:
        others = f" and {len(frozen) - 1} more are" if frozen[1:] else " is"
        context.warn(f"an engine's inputs have no defaults, so '{frozen[0][0].name}'{others} fixed at the model's")
