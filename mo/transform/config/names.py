"""Looking up the names and scopes that a config gives, and saying why one is not there."""

from __future__ import annotations

import re

from mo.errors import UsageError, did_you_mean
from mo.graph import Data, Graph, Op
from mo.graph.source_names import SourceNames


class ConfigNames(SourceNames):
    def __init__(self, graph: Graph, missing_hint: str) -> None:
        """`missing_hint` is a hint on what may have removed a node."""
        super().__init__(graph)
        self._missing_hint = missing_hint

    def point(self, name: str) -> Op | Data:
        """A node comes before a tensor of the same name."""
        if found := self.nodes.get(name):
            if len(found) > 1:
                results = " or ".join(repr(op.output.name) for op in found[:4])
                raise UsageError(f"{len(found)} nodes are named '{name}'\n  Give a tensor's name, such as {results}.")
            return found[0]
        if name not in self.tensors:
            raise UsageError(self._why_not(name))
        return self.tensors[name]

    def tensor(self, name: str) -> Data:
        found = self.tensors.get(name) or self.point(name)
        return found if isinstance(found, Data) else found.output

    def in_scope(self, scope: str) -> list[Op]:
        pattern = re.compile(scope)
        if found := [op for op in self.ops if pattern.match(op.name)]:
            return found
        for op in self.graph.walk():
            if op.graph.owner and pattern.match(op.name):
                raise UsageError(_in_body(scope, op.graph.owner))
        prefixes = {name[: slash.end()]: None for name in self.nodes for slash in re.finditer("/|$", name)}
        inside = next((name for name in self.nodes if pattern.search(name)), None)
        hint = f" It is not at the start of '{inside}'." if inside else did_you_mean(scope, prefixes) or self._sample()
        raise UsageError(f"no node's name starts with the scope '{scope}'.{hint}{self._missing_hint}")

    def _sample(self) -> str:
        """For when no name is near."""
        some = list(self.nodes)[:: len(self.nodes) // 3 + 1]
        return f" Its nodes have names such as {', '.join(map(repr, some))}." if some else ""

    def _why_not(self, name: str) -> str:
        if owner := self.enclosing_op(name):
            return _in_body(name, owner)
        for op in self.graph.walk():
            if name in op.sources[1:] and op.name.startswith(f"{name}/"):
                return (
                    f"'{name}' calls a local function, and those are inlined\n"
                    f"  Name a tensor, or a node inside such as '{op.name}', or match the scope '{name}/'."
                )
        hint = did_you_mean(name, self.nodes) or did_you_mean(name, self.tensors) or self._sample()
        return f"the model has no node or tensor '{name}'.{hint}{self._missing_hint}"


def _in_body(name: str, owner: Op) -> str:
    return f"'{name}' is inside a body of {owner}, and a config matches only in the main graph\n  Use a pattern there."
