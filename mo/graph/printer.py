"""A readable listing of a graph, which is what `print(graph)` shows."""

from __future__ import annotations

from collections.abc import Iterator

from mo.graph import dims
from mo.graph.graph import Graph
from mo.graph.nodes import Data


def listing(graph: Graph, title: str, labels: dict[Data, str]) -> Iterator[str]:
    def use(data: Data) -> str:
        return "_" if not data else str(data.tensor) if data.tensor is not None else labels.get(data, f"%{data.name}")

    def define(data: Data) -> str:
        labels[data] = f"%{len(labels)}" if data.producer else f"%{data.name}"
        value = "" if data.symbolic is None else f" = {dims.show(data.symbolic.flat)}"
        return f"{labels[data]}: {data.dtype or '?'}{dims.show(data.shape)}{value}"

    yield f"{title}({', '.join(map(define, graph.inputs))}):"
    for op in graph.ops:
        settings = [f"{name}={value!r}" for name, value in op.attrs.items() if not isinstance(value, Graph)]
        call = f"{op.type}({', '.join([*map(use, op.inputs), *settings])})"
        yield f"  {', '.join(map(define, op.outputs))} <- {call}  # {op.name}"
        for name, body in op.attrs.items():
            if isinstance(body, Graph):
                yield from (f"    {line}" for line in listing(body, name, labels))
    yield f"  return {', '.join(f'{output.name}={use(output.data)}' for output in graph.outputs)}"
