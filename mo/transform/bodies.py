"""Inlining a subgraph into the graph around it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mo.graph import Data, Graph
from mo.graph.copying import copy_body
from mo.transform.builder import Builder


def applied(build: Builder, body: Graph, operands: Sequence[Data], label: str) -> list[Data]:
    """Inline a copy of the body, with `operands` as its inputs, and return its outputs. `label` ends the new names."""
    name = build.name
    sources = build.sources
    copies: dict[Any, Any] = {data: data for data in body.captures()}
    copies.update(zip(body.inputs, operands, strict=True))
    for inner in body.ops:
        inputs = [copies.get(data, data) or None for data in inner.inputs]
        bodies = {k: copy_body(x, copies) for k, x in inner.attrs.items() if isinstance(x, Graph)}
        build.name = f"{inner.name}/{label}"
        build.sources = (*inner.sources[:1], *sources)
        made = build.op_with_outputs(inner.type, len(inner.outputs), *inputs, **inner.attrs | bodies)
        copies.update(zip(inner.outputs, made, strict=True))
    build.name = name
    build.sources = sources
    return [copies.get(output.data, output.data) for output in body.outputs]
