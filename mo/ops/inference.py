"""Types, shapes and symbolic values. Inference fills in data nodes and never edits the graph."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mo.errors import MoError, ShapeError
from mo.graph import Data, Dim, Graph, Op, Shape, dims
from mo.graph.facts import Facts
from mo.ops import element_types, onnx_inference
from mo.ops.operands import Unknown
from mo.ops.shapes import control_flow, shape_of
from mo.ops.symbolic_values import symbolic_results

_LARGEST_DIM = 40  # in atoms; a longer expression becomes a symbol, so that depth costs no more than linear time
_MOST_PASSES = 3


def infer_graph(graph: Graph, learn: bool = False) -> None:
    """Infer everything afresh. With `learn`, also note what the graph forces of its dims, and use that."""
    facts = graph.model.facts
    forget(graph)
    facts.learning = learn
    try:
        for _ in range(_MOST_PASSES):
            known = facts.count
            for data in graph.inputs:
                declared = data.port.shape if data.port else None
                data.shape = declared and tuple(map(facts.resolve, declared))
            _infer_scope(graph)
            if facts.count == known:
                break
    finally:
        facts.learning = False


def forget(graph: Graph) -> None:
    for op in graph.walk():
        for data in op.outputs:
            data.dtype = data.shape = data.symbolic = None


def _infer_scope(graph: Graph) -> None:
    for op in graph.ops:
        if op.bodies:
            control_flow.infer_bodies(op, _infer_body)
        infer_op(op)


def _infer_body(body: Graph) -> None:
    forget(body)
    _infer_scope(body)


def infer_op(op: Op, lenient: bool = False) -> bool:
    """Refine what is known of the op's results, and say whether anything changed.

    Shapes that cannot work are an error, unless `lenient` or inside a body, which may never run.
    """
    model = op.graph.model
    model.touched[op] = False
    shapes: Sequence[Sequence[Dim | None] | None] = ()
    values: Sequence[np.ndarray | None] = ()
    changed = element_types.infer(op)
    try:
        shapes = _shapes(op)
        for data, found in zip(op.outputs, shapes, strict=False):
            changed |= _refine(data, found, model.facts)
        values = symbolic_results(op)
    except Unknown:
        pass
    except ShapeError:
        if op.graph.parent is None and not lenient:
            raise
    for data, value in zip(op.outputs, values, strict=False):
        if value is not None and (data.symbolic is None or data.symbolic.tolist() != value.tolist()):
            data.symbolic, changed = value, True
    return changed


def _shapes(op: Op) -> Sequence[Sequence[Dim | None] | None]:
    rule = shape_of.find(op)
    if rule is None or (op.inputs and op.inputs[0].container is not None and not op.bodies):
        return onnx_inference.infer(op)
    try:
        found = rule(op)
    except (IndexError, KeyError, ValueError, TypeError, ZeroDivisionError) as error:
        if op.type in op.graph.model.definitions:
            raise
        operands = ", ".join(dims.show(data.shape) for data in op.inputs if data)
        raise MoError(f"{op} is malformed: its attributes do not fit its inputs {operands} ({error})") from error
    return found if isinstance(found, list) else [found]


def _refine(data: Data, found: Sequence[Dim | None] | None, facts: Facts) -> bool:
    if found is None:
        return False
    old = data.shape if data.shape is not None and len(data.shape) == len(found) else (None,) * len(found)
    if found == old and facts.count == 0 and data.shape is not None:
        return False
    new: Shape = tuple(_better(dim, before, facts) for dim, before in zip(found, old, strict=True))
    changed, data.shape = new != data.shape, new
    return changed


def _better(new: Dim | None, old: Dim | None, facts: Facts) -> Dim:
    if isinstance(new, int):
        return new
    if isinstance(old, int):
        return old
    if new is not None and dims.size(new) <= _LARGEST_DIM:
        return facts.resolve(new)
    # Keeping the old symbol is what lets inference settle.
    return dims.symbol() if old is None else facts.resolve(old)
