"""Common subexpression elimination (CSE), and deduplication of constants."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable, MutableMapping
from typing import Any

import onnx

from mo.graph import Data, Graph, Op, Tensor
from mo.graph.nodes import merged_sources
from mo.graph.tensor import LARGE
from mo.ops.families.generators import is_repeatable
from mo.ops.record import Trait, has_trait
from mo.transform import Context, graph_transform


@graph_transform()
def merge_duplicates(graph: Graph, context: Context) -> None:
    """Merge equal constants, ops that repeat an earlier one, and shape arithmetic that yields the same dims."""
    _merge_constants(graph)
    _merge_ops(graph, ChainMap())


def _merge_constants(graph: Graph) -> None:
    """Hash only the constants that a cheap key cannot tell apart, so that most weights are never read."""
    constants = {data: data.tensor for op in graph.walk() for data in op.inputs if data.tensor is not None}
    candidates: dict[Hashable, dict[Data, Tensor]] = {}
    for data, tensor in constants.items():
        candidates.setdefault(tensor.likeness(), {})[data] = tensor
    for group in candidates.values():
        if len(group) == 1:
            continue
        first: dict[bytes, Data] = {}
        for data, tensor in group.items():
            earlier = first.setdefault(tensor.digest(), data)
            if earlier is not data:
                graph.replace_uses(data, earlier)


def _merge_ops(graph: Graph, seen: ChainMap[Hashable, Any]) -> None:
    """`seen` holds the ops and shape values of this graph and of those that enclose it."""
    table = seen if graph.parent else seen.maps[0]  # a plain dict is faster
    for op in graph.ops:
        if not op.is_alive:
            continue
        for body in op.bodies:
            _merge_ops(body, seen.new_child())
        if op.bodies or not is_repeatable(op):
            continue
        key = _op_key(op)
        earlier = table.get(key)
        if earlier is not None and earlier.is_alive:
            for old, new in zip(op.outputs, earlier.outputs, strict=True):
                graph.replace_uses(old, new)
            earlier.sources = merged_sources(earlier.sources + op.sources)
        else:
            table[key] = op
            _merge_shape_values(op, table)
        if not op.output.user_count:
            graph.remove_unused([op])


def _merge_shape_values(op: Op, table: MutableMapping[Hashable, Any]) -> None:
    """Replace each output whose symbolic value an earlier tensor has, however that was computed."""
    for data in op.outputs:
        if data.symbolic is None or None in (items := tuple(data.symbolic.flat)):
            continue
        key = (data.dtype, data.shape, items)
        earlier = table.get(key)
        if earlier is not None and earlier.producer.is_alive:
            op.graph.replace_uses(data, earlier)
        else:
            table[key] = data


def _op_key(op: Op) -> Hashable:
    inputs = frozenset(op.inputs) if has_trait(op, Trait.COMMUTATIVE) else op.inputs
    if not op.attrs:
        return op.type, inputs, len(op.outputs)
    defaults = op.schema.defaults if op.schema else {}
    attributes = frozenset((name, _value_key(x)) for name, x in op.attrs.items() if x != defaults.get(name))
    return (op.type, inputs, len(op.outputs), attributes) if attributes else (op.type, inputs, len(op.outputs))


def _value_key(value: Any) -> Hashable:
    if isinstance(value, Tensor):
        return value.digest() if value.nbytes <= LARGE else value
    return value.SerializeToString() if isinstance(value, onnx.AttributeProto) else value
