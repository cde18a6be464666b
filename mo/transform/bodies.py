"""Writing out a body in the graph around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mo.graph import Data, Graph
from mo.graph.copying import copy_body
from mo.transform.builder import Builder


def applied(build: Builder, body: Graph, operands: Sequence[Data], label: str) -> list[Data]:
    """The results of a copy of the body's ops, on `operands`. `label` ends the names of the copies."""
    name, sources = build.name, build.sources
    twins: dict[Any, Any] = {data: data for data in body.captures()}
    twins.update(zip(body.inputs, operands, strict=True))
    for inner in body.ops:
        inputs = [twins.get(data, data) or None for data in inner.inputs]
        bodies = {k: copy_body(x, twins) for k, x in inner.attrs.items() if isinstance(x, Graph)}
        build.name, build.sources = f"{inner.name}/{label}", (*inner.sources[:1], *sources)
        made = build.op_with_outputs(inner.type, len(inner.outputs), *inputs, **inner.attrs | bodies)
        twins.update(zip(inner.outputs, made, strict=True))
    build.name, build.sources = name, sources
    return [twins.get(end.data, end.data) for end in body.outputs]
