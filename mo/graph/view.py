"""A scope as a networkx graph. It stores nothing: every question goes to the nodes' own slots."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn, TypeAlias

import networkx as nx

from mo.graph.graph import Graph
from mo.graph.nodes import Data, Op

Node: TypeAlias = Op | Data


def view_of(scope: Graph) -> nx.DiGraph[Node]:
    """Made as networkx makes its own views: a frozen DiGraph whose three dicts are swapped for other mappings."""

    def successors(node: Node) -> dict[Node, _Attributes]:
        return dict.fromkeys(node.outputs if isinstance(node, Op) else scope.readers(node), _NO_ATTRIBUTES)

    view: Any = nx.freeze(nx.DiGraph())
    view._node = _ByNode(scope, _attributes)
    view._succ = view._adj = _ByNode(scope, successors)
    view._pred = _ByNode(scope, lambda node: dict.fromkeys(_predecessors(scope, node), _NO_ATTRIBUTES))
    view.__networkx_cache__ = None  # networkx does not hear of edits, so what it cached would go stale
    return view


def _attributes(node: Node) -> _Attributes:
    return _Attributes(type=node.type) if isinstance(node, Op) else _NO_ATTRIBUTES


def _predecessors(scope: Graph, node: Node) -> tuple[Node, ...]:
    if isinstance(node, Op):
        return node.reads
    return (node.producer,) if node.producer and node.graph is scope else ()


class _Attributes(dict[str, str]):
    """They are made anew for each question, so a write would be lost. A copy is a plain dict."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise nx.NetworkXError("graph.networkx is read-only: set attributes on its copy()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (self.copy(),)


_NO_ATTRIBUTES = _Attributes()


class _ByNode(Mapping[Node, Any]):
    """From each node of a scope to what `lookup` says of it."""

    def __init__(self, scope: Graph, lookup: Callable[[Node], Any]) -> None:
        self._scope, self._lookup = scope, lookup
        self._counted = (-1, 0)  # at which edit, and how many: most searches begin by asking for the length

    def __getitem__(self, node: Node) -> Any:
        if node not in self:
            raise KeyError(node)
        return self._lookup(node)

    def __contains__(self, node: object) -> bool:
        scope = self._scope
        if isinstance(node, Op):
            return node.graph is scope and node.is_alive
        if not isinstance(node, Data):
            return False
        if node.graph is not scope:
            return any(scope.readers(node))
        op = node.producer
        return op.is_alive and node in op.outputs if op else node in scope.inputs

    def __iter__(self) -> Iterator[Node]:
        return iter(self._scope.nodes())

    def __len__(self) -> int:
        if self._counted[0] != self._scope.model.edits:
            self._counted = self._scope.model.edits, len(self._scope.nodes())
        return self._counted[1]
