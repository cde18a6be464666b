"""Names that joined models both use. Those of tensors and of nodes count alike, since flags take either."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mo.graph import Data, Model, Op, Output
from mo.graph.names import UniqueNames
from mo.transform.context import Junction


class NameIndex:
    """What has each name in a model, so that a join need not walk the models before it."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._holders: dict[str, list[Data | Op]] = {name: [] for name, _ in model.source_nodes}
        self._holders |= {name: [] for name in model.named_constants}
        nodes = [node for scope in model.graph.scopes() for node in scope.nodes()]
        for node in dict.fromkeys([*nodes, *model.named_constants.values()]):
            for name in {node.name, *(node.sources if isinstance(node, Op) else ())}:
                self._holders.setdefault(name, []).append(node)
        self._unique = UniqueNames(self._holders)

    def take_in(self, head: Model, junction: Junction) -> None:
        """Rename what clashes, as the junction then records. The ports of the whole win, and then the earlier model."""
        graph, own = self._model.graph, NameIndex(head)
        kept = {end.name for end in graph.outputs}.difference(junction.connections.values())
        kept.update(data.name for data in graph.inputs)
        own_ports = {data.name for data in head.graph.inputs}.difference(junction.connections)
        own_ports.update(end.name for end in head.graph.outputs)
        path = junction.appended.model
        stem = path.stem if isinstance(path, Path) else "appended"
        for name in [name for name in own._holders if name not in self._holders]:
            self._unique.claim(name)
        for name in sorted(name for name in own._holders if name and name in self._holders):
            if name in own_ports and name not in kept:
                junction.earlier_names[name] = self._unique.claim(f"{name}/before_{stem}")
            else:
                junction.own_names[name] = self._unique.claim(f"{stem}/{name}")
        self._rename(junction.earlier_names)
        own._rename(junction.own_names)
        self._holders |= own._holders

    def _rename(self, names: Mapping[str, str]) -> None:
        model = self._model
        for old, new in names.items():
            self._holders[new] = self._holders.pop(old)
            for node in self._holders[new]:
                _rename_node(node, old, new)
            if old in model.named_constants:
                model.named_constants[new] = model.named_constants.pop(old)
            if old in model.source_tensors:
                model.source_tensors.remove(old)
                model.source_tensors.add(new)
        model.source_nodes = [(names.get(name, name), op_type) for name, op_type in model.source_nodes]


def _rename_node(node: Data | Op, old: str, new: str) -> None:
    if node.name == old:
        node.name = new
    if isinstance(node, Op):
        node.sources = tuple(new if name == old else name for name in node.sources)
    if isinstance(node, Data | Output) and node.port is not None:
        node.port = replace(node.port, name=node.name)
