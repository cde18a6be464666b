"""Where to cut a model so that TensorRT can take it, as flags to type."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator

from mo.graph import Data, Graph, Op
from mo.graph.names import TRANSPOSED
from mo.options.command_line import flag_words
from mo.options.detection import Suppression

_MOST_OUTPUTS = 12


def advised_cuts(graph: Graph, blocked: list[Op]) -> Iterator[str]:
    """`blocked` are the ops that it cannot take, in any scope."""
    after = _downstream(graph, set(map(_outermost, blocked)))
    # Past the choice of a class, the other scores are gone, and boxes may be shifted to keep the classes apart.
    choices = {op for op in graph.ops if op.type == "ArgMax"}
    choices |= {user for op in choices for user in op.inputs[0].users if user.type == "ReduceMax"}
    chosen = _downstream(graph, choices)

    def can_cut(data: Data) -> bool:
        return data not in after and data.container is None and _name(data) in graph.model.source_tensors

    def is_head(data: Data) -> bool:
        return can_cut(data) and data.rank == 3 and _is_float(data) and data not in chosen

    for op in (op for op in blocked if op.type == "NonMaxSuppression" and op.graph is graph):
        if flags := _nms_flags(op, is_head):
            yield (
                "mo's own suppression builds on every edition; it gives each box its best class, and works class by "
                f"class\n  In place of the model's, give {flags}"
            )
            return
    kept = [end.name for end in graph.outputs if end.data not in after]
    ends = _frontier((end.data for end in graph.outputs if end.data in after), can_cut)[0]
    names = list(dict.fromkeys([*kept, *map(_name, ends)]))
    if blocked and 0 < len(names) <= _MOST_OUTPUTS:
        yield f"This cut leaves out all of these nodes:\n  {' '.join(flag_words({'output': ','.join(names)}))}"


def _downstream(graph: Graph, starts: set[Op]) -> set[Data]:
    """The tensors that depend on any of these ops."""
    import networkx as nx  # takes 0.1 s, which most compiles can do without

    reached = itertools.chain.from_iterable(nx.bfs_layers(graph.networkx, [op for op in starts if op.graph is graph]))
    return {node for node in reached if isinstance(node, Data)}


def _outermost(op: Op) -> Op:
    return op if op.graph.owner is None else _outermost(op.graph.owner)


def _name(data: Data) -> str:
    return data.name.removesuffix(TRANSPOSED)


def _is_float(data: Data) -> bool:
    return data.dtype is not None and data.dtype.is_float


def _frontier(starts: Iterable[Data], can_cut: Callable[[Data], bool]) -> tuple[list[Data], list[Op]]:
    """The nearest tensors before `starts` that can be cut at, without sizes and inputs, and the ops on the way."""
    pending = list(starts)
    ends: dict[Data, None] = {}
    ops: dict[Op, None] = {}
    for data in pending:
        if data.producer is None or data.symbolic is not None:
            continue
        if can_cut(data):
            ends[data] = None
        elif data.producer not in ops:
            ops[data.producer] = None
            pending += data.producer.reads
    return list(ends), list(ops)


def _nms_flags(nms: Op, can_cut: Callable[[Data], bool]) -> str | None:
    """The --output and --nms flags that replace a NonMaxSuppression, if its boxes and scores can be found."""
    heads, ops = _frontier(nms.inputs[:2], can_cut)
    heads.sort(key=lambda data: 4 not in (data.shape or ())[1:])
    if len(heads) not in (1, 2) or (len(heads) == 2 and 4 not in (heads[0].shape or ())[1:]):
        return None
    defaults = Suppression()
    top, iou, score = (data.uniform_value if data else None for data in (nms.input(2), nms.input(3), nms.input(4)))
    # Exports often filter by score first, in which case the threshold is that of their Greater.
    thresholds = [score, *(op.inputs[1].uniform_value for op in ops if op.type in ("Greater", "GreaterOrEqual"))]
    score = next((each for each in thresholds if each is not None), defaults.score)
    top = int(top) if top and top <= defaults.candidates else defaults.top
    settings = f"top={top},score={score:.6g},iou={iou or 0:.6g}"
    if len(heads) == 2 and nms["center_point_box"]:
        settings += ",boxes=centers"
    return " ".join(flag_words({"output": ",".join(map(_name, heads)), "nms": settings}))
