"""The main graph by the names that the source gave it, which are how flags and configs point into it."""

from __future__ import annotations

import functools
from collections import defaultdict

from mo.graph.graph import Graph
from mo.graph.nodes import Data, Op


class SourceNames:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.ops = graph, graph.ops
        self.constants = graph.model.named_constants  # by the names of initializers, Constant nodes and their results
        self._ports = {end.name: end.data for end in graph.outputs} | {data.name: data for data in graph.inputs}

    @functools.cached_property
    def nodes(self) -> dict[str, list[Op]]:
        """ONNX lets nodes share a name."""
        nodes: dict[str, list[Op]] = defaultdict(list)
        for op in self.ops:
            nodes[op.name].append(op)
        return nodes

    @functools.cached_property
    def tensors(self) -> dict[str, Data]:
        return self.constants | {data.name: data for op in self.ops for data in op.outputs if data.name} | self._ports

    def __contains__(self, name: str) -> bool:
        return name in self.tensors or name in self.nodes

    def enclosing_op(self, name: str) -> Op | None:
        """The If, Loop or Scan in whose body a node or tensor has this name."""
        for op in self.graph.walk():
            if op.graph.owner and name in (op.name, *(data.name for data in op.outputs)):
                return op.graph.owner
        return None
