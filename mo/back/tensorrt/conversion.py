"""Run the converters over a scope's ops."""

from __future__ import annotations

import functools

from mo.back.tensorrt.layers import Layers
from mo.back.tensorrt.log import raising_logged_errors
from mo.back.tensorrt.support import converter_for
from mo.graph import Graph, Op

_MAX_DEFERRED = 24  # the longest chain of deferred ops, which bounds the recursion that converts them
_MOST_SOURCES = 4  # in a layer's name


def convert_scope(graph: Graph, net: Layers) -> None:
    """Shape arithmetic is converted only when a layer reads it: most readers need only the inferred dims."""
    deferred: dict[Op | None, int] = {}
    for op in graph.ops:
        depth = 1 + max((deferred.get(data.producer, 0) for data in op.inputs), default=0)
        if depth <= _MAX_DEFERRED and all(data.symbolic is not None for data in op.outputs):
            deferred[op] = depth
            for data in op.outputs:
                net.define(data, functools.partial(_convert, op, net))
        else:
            _convert(op, net)


def describe(op: Op) -> str:
    """An op in terms of the source model."""
    if not op.sources or op.sources == (op.name,):
        return str(op)
    return f"{op.type} (from {', '.join(map(repr, op.sources[:_MOST_SOURCES]))})"


def _convert(op: Op, net: Layers) -> None:
    converter = converter_for(op)
    assert converter is not None, "preflight lets no such op through"
    label = " + ".join(op.sources[:_MOST_SOURCES]) or op.name or op.type
    with net.naming(label, describe(op)), raising_logged_errors(net.trt, functools.partial(_refusal, op)):
        results = converter(op, net)
        for data, result in zip(op.outputs, results if isinstance(results, list) else [results], strict=False):
            if result is not None:
                net.define(data, result)


def _refusal(op: Op, logged: str) -> str:
    return f"TensorRT refuses {describe(op)} of {', '.join(repr(data) for data in op.inputs if data)}:\n  {logged}"
