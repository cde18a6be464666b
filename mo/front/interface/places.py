"""Finding the place in the graph that a name on the command line means."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from mo.errors import UsageError, did_you_mean
from mo.graph import Data, Graph, Op


@dataclass(frozen=True)
class Place:
    """A tensor, or with `reader` just one use of it."""

    data: Data
    reader: Op | None = None
    index: int = 0


class Places:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.tensors = dict(graph.model.named_constants)
        self.nodes: dict[str, list[Op]] = defaultdict(list)
        for op in graph.ops:
            self.nodes[op.name].append(op)
            self.tensors.update((data.name, data) for data in op.outputs if data.name)
        self.tensors.update((output.name, output.data) for output in graph.outputs)
        self.tensors.update((data.name, data) for data in graph.inputs)

    def __contains__(self, name: str) -> bool:
        return name in self.tensors or name in self.nodes

    def find(self, name: str, flag: str, is_input: bool) -> Place:
        """A tensor's name comes first. Else `node`, `node:1` for an output port, or `0:node` for an input port."""
        if name in self.tensors:
            return Place(self.tensors[name])
        readings = [(op, is_input, 0) for op in self.nodes.get(name, ())]
        node, _, port = name.rpartition(":")
        if port.isdecimal():
            readings += [(op, False, int(port)) for op in self.nodes.get(node, ())]
        port, _, node = name.partition(":")
        if port.isdecimal():
            readings += [(op, True, int(port)) for op in self.nodes.get(node, ())]
        found = list(dict.fromkeys(_port(*reading, flag) for reading in readings))
        if not found:
            raise UsageError(f"{flag}: {self._why_not(name, is_input)}")
        if len(found) > 1:
            choices = " or ".join(repr(place.data.name) for place in found[:4])
            raise UsageError(f"{flag}: '{name}' could mean the tensor {choices}\n  Give the tensor's name.")
        return found[0]

    def _why_not(self, name: str, is_input: bool) -> str:
        for op in self.graph.walk():
            if op.graph.owner and name in (op.name, *(data.name for data in op.outputs)):
                return f"'{name}' is inside a body of {op.graph.owner}, and only the main graph can be cut"
        interface = [x.name for x in self.graph.inputs] if is_input else [x.name for x in self.graph.outputs]
        hint = did_you_mean(name, {**self.tensors, **self.nodes}) or did_you_mean(name, interface)
        return f"the model has no tensor or node '{name}'.{hint}"


def _port(op: Op, is_input: bool, index: int, flag: str) -> Place:
    ends, side = (op.inputs, "input") if is_input else (op.outputs, "output")
    if index >= len(ends) or not ends[index]:
        present = ", ".join(str(at) for at, data in enumerate(ends) if data) or "none"
        raise UsageError(f"{flag}: {op} has no {side} {index}; those that it has are: {present}")
    data = ends[index]
    is_only_use = data.sole_user is op and op.inputs.count(data) == 1
    return Place(data, op, index) if is_input and not is_only_use else Place(data)
