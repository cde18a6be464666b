"""--tune: choose among the tunable transforms by timing the whole model with them and without.

`tuning` is the pass from start to end. `search` decides what to try, `variants` builds and times each try, and `cache`
keeps the decisions. The transforms are applied by the runner, as `mo.transform.sites` says.
"""

from __future__ import annotations

from mo.graph import Graph
from mo.transform import Context, graph_transform
from mo.transform.plan import TUNER


@graph_transform(name=TUNER)
def tune(graph: Graph, context: Context) -> None:
    """With --tune, time the tunable transforms that follow, and choose the sites at which each is applied."""
    if context.options.tune and not context.sites.is_decided:
        from mo.tune.tuning import choose_sites  # which a plain compile need not import

        choose_sites(context)
