"""Computing each value once."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable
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
    alike: dict[Hashable, dict[Data, Tensor]] = {}
    for data, tensor in {x: x.tensor for op in graph.walk() for x in op.inputs if x.tensor is not None}.items():
        alike.setdefault(tensor.likeness(), {})[data] = tensor
    for group in alike.values():
        first: dict[bytes, Data] = {}
        for data, tensor in group.items() if len(group) > 1 else ():
            if (earlier := first.setdefault(tensor.digest(), data)) is not data:
                graph.replace_uses(data, earlier)


def _merge_ops(graph: Graph, seen: ChainMap[Hashable, Any]) -> None:
    table = seen if graph.parent else seen.maps[0]
    for op in graph.ops:
        if not op.is_alive:
            continue
        for body in op.bodies:
            _merge_ops(body, seen.new_child())
        if op.bodies or not is_repeatable(op):
            continue
        if (earlier := table.get(key := _op_key(op))) is not None and earlier.is_alive:
            for old, new in zip(op.outputs, earlier.outputs, strict=True):
                graph.replace_uses(old, new)
            earlier.sources = merged_sources(earlier.sources + op.sources)
        else:
            table[key] = op
            for data in op.outputs:
                if data.symbolic is not None and None not in (items := tuple(data.symbolic.flat)):
                    key = (data.dtype, data.shape, items)
                    if (twin := table.get(key)) is not None and twin.producer.is_alive:
                        graph.replace_uses(data, twin)
                    else:
                        table[key] = data
        if not op.output.user_count:
            graph.remove_unused([op])


def _op_key(op: Op) -> Hashable:
    inputs = frozenset(op.inputs) if has_trait(op, Trait.COMMUTATIVE) else op.inputs
    if not op.attrs:
        return op.type, inputs, len(op.outputs)
    defaults = op.schema.defaults if op.schema else {}
    settings = frozenset((name, _value_key(x)) for name, x in op.attrs.items() if x != defaults.get(name))
    return (op.type, inputs, len(op.outputs), settings) if settings else (op.type, inputs, len(op.outputs))


def _value_key(value: Any) -> Hashable:
    if isinstance(value, Tensor):
        return value.digest() if value.nbytes <= LARGE else value
    return value.SerializeToString() if isinstance(value, onnx.AttributeProto) else value
