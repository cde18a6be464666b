"""Cut a long graph into sections that each fit on a screen or two."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from mo.graph import Data, Graph, Op

_MIN_OPS = 12  # in a section
_MAX_OPS = 40


def operands(op: Op) -> list[Data]:
    """What the op or its bodies read, constants aside."""
    return list(dict.fromkeys(data for data in op.reads if not data.is_constant))


def sections(graph: Graph) -> Iterator[list[Op]]:
    """Each cut goes where the fewest tensors cross it, which tends to be between a model's blocks."""
    ops = _depth_first_order(graph)
    position = {op: index for index, op in enumerate(ops)}
    last_read = {data: index for index, op in enumerate(ops) for data in operands(op) if data.producer in position}
    change = [0] * (len(ops) + 1)
    for data, index in last_read.items():
        assert data.producer is not None
        change[position[data.producer] + 1] += 1
        change[index + 1] -= 1
    crossing = list(itertools.accumulate(change))  # how many tensors are live before each op
    start = 0
    while len(ops) - start > _MAX_OPS:
        places = range(start + _MIN_OPS, min(start + _MAX_OPS, len(ops) - _MIN_OPS) + 1)
        end = min(reversed(places), key=crossing.__getitem__)
        yield ops[start:end]
        start = end
    yield ops[start:]


def _depth_first_order(graph: Graph) -> list[Op]:
    """An order in which a side branch comes right before the op that needs it, and so lands in the same section."""
    depth: dict[Op, int] = {}
    needs: dict[Op, list[Op]] = {}
    for op in (*graph.ops, *graph.outputs):
        earlier = (data.producer for data in operands(op) if data.producer is not None and data.graph is graph)
        needs[op] = sorted(earlier, key=depth.__getitem__)
        depth[op] = 1 + (depth[needs[op][-1]] if needs[op] else 0)
    done: dict[Op, None] = {}
    path: list[Op] = list(reversed(graph.outputs))
    while path:
        if not needs[path[-1]]:
            done[path.pop()] = None
        elif (following := needs[path[-1]].pop()) not in done:
            path.append(following)
    return list(done)
