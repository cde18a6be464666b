"""The step that chooses layouts."""

from __future__ import annotations

from mo.graph import Graph
from mo.middle.transposes import merge_transposes
from mo.transform import Context, graph_transform
from mo.transform.worklist import Worklist


@graph_transform()
def choose_layout(graph: Graph, context: Context) -> None:
    """Order the axes of every tensor so that Transposes move the fewest bytes."""
    Worklist(context, [merge_transposes], ()).run()
