"""Inference as steps of the pipeline."""

from __future__ import annotations

from mo.graph import Graph
from mo.ops.inference import infer_graph
from mo.transform import Context, graph_transform


@graph_transform()
def infer_shapes(graph: Graph, context: Context) -> None:
    """Infer every shape, learning which dims the graph forces to be equal."""
    infer_graph(graph, learn=True)


@graph_transform()
def canonicalize(graph: Graph, context: Context) -> None:
    """Infer again with the constants that folding found. From here on, the graph is in its canonical form."""
    infer_graph(graph, learn=True)
