"""`--transformations_config`: replacements that a JSON file locates by the names of the source's nodes."""

from __future__ import annotations

from mo.graph import Graph
from mo.transform.context import Context
from mo.transform.transforms import graph_transform


@graph_transform()
def remove_dead_nodes(graph: Graph, context: Context) -> None:
    """Remove the nodes that no output needs, which were kept in case --transformations_config named them."""
    if context.options.transformations_config:
        graph.model.named_constants.clear()
        graph.model.remove_dead_ops()
