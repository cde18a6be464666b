"""The layout pass: grow regions from the Transposes, find each one's minimum cut, and rebuild the chosen ops.

To "move" an op is to rebuild it for another order of axes. An `Order` is a permutation, as in a Transpose's `perm`.
"""

from __future__ import annotations

from mo.graph import Graph, Op
from mo.middle import folding, transposes
from mo.middle.layout.costs import best_moves
from mo.middle.layout.regions import LayoutRegion, RegionSearch
from mo.middle.layout.rewriting import apply_moves
from mo.transform import Context, graph_transform
from mo.transform.worklist import Worklist

_MAX_ROUNDS = 6
_MAX_ATTEMPTS = 3
_BETWEEN_ROUNDS = (transposes.merge_transposes, transposes.measure_before_transpose, folding.fold_constants)


@graph_transform()
def choose_layout(graph: Graph, context: Context) -> None:
    """Order the axes of every tensor so that Transposes move the fewest bytes."""
    search = RegionSearch(context.target)
    edited: list[Op] = []
    for _ in range(_MAX_ROUNDS):
        improved = [_improve(region, search, context) for region in search.regions(graph)]
        if not any(improved):
            break
        for op in graph.model.touched:
            for data in op.outputs:
                edited += [op, *data.users]
        Worklist(context, (), _BETWEEN_ROUNDS).run()
    # Only the rules of `_BETWEEN_ROUNDS` have seen these ops. Mark them for the full clean-up that follows this step.
    for op in edited:
        if op.is_alive:
            graph.model.touched.setdefault(op, False)


def _improve(region: LayoutRegion, search: RegionSearch, context: Context) -> bool:
    """Apply the region's best moves, if it has any. An op that cannot be rebuilt is pinned, and the cut is redone."""
    for _ in range(_MAX_ATTEMPTS):
        if not (moves := best_moves(region)):
            break
        refused, reordered = apply_moves(moves, region.views, context)
        if not refused:
            search.reordered |= reordered
            return True
        search.pinned.update(refused)
        for op in refused:
            del region.moves[op]
    return False
