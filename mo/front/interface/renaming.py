"""`--rename`. The IR keeps the source's names, by which flags and the verifier go, and only what is written changes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from mo.graph import Graph
from mo.graph.names import UniqueNames
from mo.options.renames import new_names
from mo.transform import Context, graph_transform
from mo.transform.interface import port_name


@graph_transform()
def choose_port_names(graph: Graph, context: Context) -> None:
    """With --rename, choose the names under which the inputs and outputs will be written."""
    if context.options.rename:
        ports = port_names(graph)
        entries = [x if x.old in ports else replace(x, old=port_name(x.old, context)) for x in context.options.rename]
        context.interface.new_names = new_names(entries, ports)


def port_names(graph: Graph) -> list[str]:
    return list(dict.fromkeys([*(data.name for data in graph.inputs), *(end.name for end in graph.outputs)]))


def rename_ports(graph: Graph, names: Mapping[str, str]) -> None:
    """An inner tensor that has one of the new names gives it up."""
    wanted = set(names.values())
    tensors = dict.fromkeys(data for op in graph.walk() for data in (*op.inputs, *op.outputs) if data)
    unique = UniqueNames([*wanted, *port_names(graph), *(data.name for data in tensors)])
    own = {*graph.inputs, *(end.data for end in graph.outputs if end.data.name == end.name)}
    for data in tensors:
        if data.name in wanted and data not in own:
            data.name = unique.claim(data.name)
    for data in own:
        data.name = names.get(data.name, data.name)
        data.port = data.port and replace(data.port, name=data.name)
    for end in graph.outputs:
        end.name = names.get(end.name, end.name)
        end.port = replace(end.port, name=end.name)
