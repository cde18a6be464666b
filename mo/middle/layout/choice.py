"""The step that chooses layouts: grow regions from the Transposes, cut each at the least cost, and move its ops."""

from __future__ import annotations

from mo.graph import Graph, Op
from mo.middle import folding, transposes
from mo.middle.layout.costs import best_moves
from mo.middle.layout.moving import apply_moves
from mo.middle.layout.regions import Region, Search
from mo.transform import Context, graph_transform
from mo.transform.worklist import Worklist

_MOST_ROUNDS = 6
_MOST_ATTEMPTS = 3
_BETWEEN_ROUNDS = (transposes.merge_transposes, transposes.measure_before_transpose, folding.fold_constants)


@graph_transform()
def choose_layout(graph: Graph, context: Context) -> None:
    """Order the axes of every tensor so that Transposes move the fewest bytes."""
    search = Search(context.target)
    edited: list[Op] = []
    for _ in range(_MOST_ROUNDS):
        improved = [_improve(region, search, context) for region in search.regions(graph)]
        if not any(improved):
            break
        edited += [each for op in graph.model.touched for data in op.outputs for each in (op, *data.users)]
        Worklist(context, (), _BETWEEN_ROUNDS).run()
    # Only a few rules have seen these since, and the others clean up after this step.
    for op in edited:
        if op.is_alive:
            graph.model.touched.setdefault(op, False)


def _improve(region: Region, search: Search, context: Context) -> bool:
    for _ in range(_MOST_ATTEMPTS):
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
