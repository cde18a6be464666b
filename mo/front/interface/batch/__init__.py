"""`--batch`. A model that was exported for one sample is followed op by op, and mended to take several.

This module holds only the step, so that a compile without the flag loads none of the rest.
"""

from __future__ import annotations

from mo.graph import Graph
from mo.transform import Context, graph_transform


@graph_transform()
def set_batch(graph: Graph, context: Context) -> None:
    """Give inputs the batch of --batch, mending the ops in which the exporter hard-coded one."""
    if context.options.batch is not None:
        from mo.front.interface.batch.setting import give_batch

        give_batch(graph, context, context.options.batch)
