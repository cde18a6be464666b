"""--tune: choose among the tunable transforms by timing the whole model with them and without."""

from __future__ import annotations

from mo.graph import Graph
from mo.transform import Context, graph_transform
from mo.transform.plan import TUNER


@graph_transform(name=TUNER)
def tune(graph: Graph, context: Context) -> None:
    """With --tune, time the tunable transforms that follow, and choose the sites at which each is applied."""
    if context.options.tune and not context.sites.is_decided:
        context.warn("--tune chose no rewrite")
