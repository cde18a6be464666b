"""Shape and type inference as steps of the pipeline."""

from __future__ import annotations

from mo.graph import Graph, Op
from mo.ops.inference import infer_graph
from mo.transform import Context, graph_transform
from mo.transform.restrictions import greatest_rank


@graph_transform()
def infer_shapes(graph: Graph, context: Context) -> None:
    """Infer every shape, learning which dims the graph forces to be equal."""
    infer_graph(graph, learn=True)
    context.source_rank = greatest_rank(graph.walk())


@graph_transform()
def canonicalize(graph: Graph, context: Context) -> None:
    """Infer again with the constants that folding found. From here on, the graph is in its canonical form."""
    before = {op: _inferred_facts(op) for op in graph.walk()}
    infer_graph(graph, learn=True)
    # Only ops whose facts changed need the clean-up again.
    graph.model.touched = {op: False for op, known in before.items() if _inferred_facts(op) != known}


def _inferred_facts(op: Op) -> list[object]:
    return [(x.dtype, x.shape, x.symbolic is None) for x in op.inputs + op.outputs]
