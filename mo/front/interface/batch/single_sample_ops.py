"""Ops that run with any batch size but are right for one sample only: a random op, or a Scatter with fixed indices."""

from __future__ import annotations

from collections.abc import Callable

from mo.front.interface.batch.tracking import CannotRebatch
from mo.graph import Data, Expr, Graph, Op, dims
from mo.ops.families.generators import is_random
from mo.ops.record import Trait, has_trait

_SHARED = "would draw once for all the samples, where each had its own draw"


def has_random_or_scatter(graph: Graph) -> bool:
    return any(_is_or_contains_random(op) or _is_scatter(op) for op in graph.ops)


def find_shared_random_op(
    graph: Graph, grows: Callable[[Data], bool], stays: Callable[[Data], bool]
) -> CannotRebatch | None:
    """A random op whose result has no batch axis, and is later broadcast over the samples.

    `grows` tells whether a tensor is known to get larger with the batch, and `stays` whether it is known not to.
    """
    random_origin: dict[Data, Op] = {}
    for op in graph.ops:
        origin = next((random_origin[data] for data in op.reads if data in random_origin), None)
        if _is_or_contains_random(op) and all(map(stays, op.outputs)):
            origin = op
        if origin is not None and not has_trait(op, Trait.READS_SHAPE):
            if any(map(grows, op.outputs)):
                return CannotRebatch(origin, _SHARED)
            random_origin |= dict.fromkeys(op.outputs, origin)
    return None


def find_single_sample_op(graph: Graph, batch: Expr) -> CannotRebatch | None:
    """The error for the first op that is right for one sample only. The graph must be inferred for symbolic `batch`."""
    other_symbols = {x for data in graph.inputs for size in data.shape or () for x in dims.symbols(size)} - {batch.atom}

    def grows(data: Data) -> bool:
        return any(batch.atom in dims.symbols(size) for size in data.shape or ())

    def stays(data: Data) -> bool:
        return data.shape is not None and all(other_symbols.issuperset(dims.symbols(size)) for size in data.shape)

    from_inputs = set(graph.inputs)  # indices that the caller gives can name any sample
    for op in graph.ops:
        has_fixed_indices = _is_scatter(op) and op.inputs[1] not in from_inputs and stays(op.inputs[1])
        if has_fixed_indices and _indexes_batch_axis(op, batch):
            return CannotRebatch(op, "has fixed indices, and would update only the first sample")
        if not from_inputs.isdisjoint(op.reads) and not has_trait(op, Trait.READS_SHAPE):
            from_inputs.update(op.outputs)
    return find_shared_random_op(graph, grows, stays)


def _is_or_contains_random(op: Op) -> bool:
    return is_random(op) or any(is_random(inner) for body in op.bodies for inner in body.walk())


def _is_scatter(op: Op) -> bool:
    return op.type in ("ScatterND", "ScatterElements")


def _indexes_batch_axis(scatter: Op, batch: Expr) -> bool:
    """Whether the batch is on an axis along which the indices pick."""
    sizes = scatter.inputs[0].shape or ()
    indices_shape = scatter.inputs[1].shape
    if scatter.type == "ScatterND" and indices_shape and isinstance(indices_shape[-1], int):
        sizes = sizes[: indices_shape[-1]]
    return any(batch.atom in dims.symbols(size) for size in sizes)
