"""`--keep_precision`: the ops that the user wants left as they are."""

from __future__ import annotations

from mo.graph import Graph, Op
from mo.options.inputs import matching
from mo.transform import Context


def kept_by_request(graph: Graph, context: Context) -> set[Op]:
    """An op goes by its type, and by the name of any source node that it stands for."""
    kept: set[Op] = set()
    for entry in context.options.keep_precision:
        kept.update(op for op in graph.walk() if matching(entry, [op.type, op.name, *op.sources]))
    return kept
