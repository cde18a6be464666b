"""Ops that run with any batch, but serve only one sample: a single random draw, or a Scatter at fixed places."""

from __future__ import annotations

from collections.abc import Callable

from mo.front.interface.batch.tracking import Refusal
from mo.graph import Data, Expr, Graph, Op, dims
from mo.ops.families.generators import is_random
from mo.ops.record import Trait, has_trait

_SHARED = "would draw once for all the samples, where each had its own draw"


def may_serve_one_sample(graph: Graph) -> bool:
    return any(_draws(op) or _scatters(op) for op in graph.ops)


def shared_draw(graph: Graph, grows: Callable[[Data], bool], stays: Callable[[Data], bool]) -> Refusal | None:
    """`grows` and `stays` tell whether a tensor is known to get larger with the batch, and known not to."""
    drawn: dict[Data, Op] = {}
    for op in graph.ops:
        source = next((drawn[data] for data in op.reads if data in drawn), None)
        if _draws(op) and all(map(stays, op.outputs)):
            source = op
        if source is not None and not has_trait(op, Trait.READS_SHAPE):
            if any(map(grows, op.outputs)):
                return Refusal(source, _SHARED)
            drawn |= dict.fromkeys(op.outputs, source)
    return None


def served_once(graph: Graph, batch: Expr) -> Refusal | None:
    """The first such op of a graph that is inferred for the symbol `batch`."""
    others = {x for data in graph.inputs for size in data.shape or () for x in dims.symbols(size)} - {batch.atom}

    def grows(data: Data) -> bool:
        return any(batch.atom in dims.symbols(size) for size in data.shape or ())

    def stays(data: Data) -> bool:
        return data.shape is not None and all(others.issuperset(dims.symbols(size)) for size in data.shape)

    fed = set(graph.inputs)  # indices that the caller gives can name any sample
    for op in graph.ops:
        if _scatters(op) and op.inputs[1] not in fed and stays(op.inputs[1]) and _indexes(op, batch):
            return Refusal(op, "has fixed indices, and would update only the first sample")
        if not fed.isdisjoint(op.reads) and not has_trait(op, Trait.READS_SHAPE):
            fed.update(op.outputs)
    return shared_draw(graph, grows, stays)


def _draws(op: Op) -> bool:
    return is_random(op) or any(is_random(inner) for body in op.bodies for inner in body.walk())


def _scatters(op: Op) -> bool:
    return op.type in ("ScatterND", "ScatterElements")


def _indexes(scatter: Op, batch: Expr) -> bool:
    """Whether the batch is on an axis along which the indices pick."""
    sizes, indices = (data.shape or () for data in scatter.inputs[:2])
    depth = indices[-1] if scatter.type == "ScatterND" and indices else None
    return any(batch.atom in dims.symbols(size) for size in sizes[: depth if isinstance(depth, int) else None])
