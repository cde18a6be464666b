"""The main graph by the names that the source gave it."""

from __future__ import annotations

import functools
import re
from collections import defaultdict

from mo.errors import UsageError, did_you_mean
from mo.graph import Data, Graph, Op


class SourceNames:
    def __init__(self, graph: Graph, absence: str) -> None:
        """`absence` is a hint on what may have removed a node."""
        self.graph, self.ops, self._absence = graph, graph.ops, absence
        self.constants = graph.model.named_constants  # by the names of initializers, Constant nodes and their results
        self._ports = {end.name: end.data for end in graph.outputs} | {data.name: data for data in graph.inputs}

    @functools.cached_property
    def _nodes(self) -> dict[str, list[Op]]:
        nodes: dict[str, list[Op]] = defaultdict(list)
        for op in self.ops:
            nodes[op.name].append(op)
        return nodes

    @functools.cached_property
    def _tensors(self) -> dict[str, Data]:
        return self.constants | {data.name: data for op in self.ops for data in op.outputs if data.name} | self._ports

    def point(self, name: str) -> Op | Data:
        """A node comes before a tensor of the same name."""
        if found := self._nodes.get(name):
            if len(found) > 1:
                results = " or ".join(repr(op.output.name) for op in found[:4])
                raise UsageError(f"{len(found)} nodes are named '{name}'\n  Give a tensor's name, such as {results}.")
            return found[0]
        if name not in self._tensors:
            raise UsageError(self._why_not(name))
        return self._tensors[name]

    def tensor(self, name: str) -> Data:
        found = self._tensors.get(name) or self.point(name)
        return found if isinstance(found, Data) else found.output

    def in_scope(self, scope: str) -> list[Op]:
        pattern = re.compile(scope)
        if found := [op for op in self.ops if pattern.match(op.name)]:
            return found
        for op in self.graph.walk():
            if op.graph.owner and pattern.match(op.name):
                raise UsageError(_in_body(scope, op.graph.owner))
        prefixes = {name[: slash.end()]: None for name in self._nodes for slash in re.finditer("/|$", name)}
        inside = next((name for name in self._nodes if pattern.search(name)), None)
        hint = f" It is not at the start of '{inside}'." if inside else did_you_mean(scope, prefixes) or self._sample()
        raise UsageError(f"no node's name starts with the scope '{scope}'.{hint}{self._absence}")

    def _sample(self) -> str:
        """For when no name is near."""
        some = list(self._nodes)[:: len(self._nodes) // 3 + 1]
        return f" Its nodes have names such as {', '.join(map(repr, some))}." if some else ""

    def _why_not(self, name: str) -> str:
        for op in self.graph.walk():
            if op.graph.owner and name in (op.name, *(data.name for data in op.outputs)):
                return _in_body(name, op.graph.owner)
            if name in op.sources[1:] and op.name.startswith(f"{name}/"):
                return (
                    f"'{name}' calls a local function, and those are inlined\n"
                    f"  Name a tensor, or a node inside such as '{op.name}', or match the scope '{name}/'."
                )
        hint = did_you_mean(name, self._nodes) or did_you_mean(name, self._tensors) or self._sample()
        return f"the model has no node or tensor '{name}'.{hint}{self._absence}"


def _in_body(name: str, owner: Op) -> str:
    return f"'{name}' is inside a body of {owner}, and a config matches only in the main graph\n  Use a pattern there."
