"""Finding the tensor, or the one use of it, that a name on the command line means."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from mo.errors import UsageError, did_you_mean, some_names
from mo.graph import Data, Op
from mo.graph.source_names import SourceNames


@dataclass(frozen=True)
class CutPoint:
    """A tensor, or with `reader` just one use of it."""

    data: Data
    reader: Op | None = None
    index: int = 0


def find_cut_point(names: SourceNames, name: str, flag: str, is_input: bool) -> CutPoint:
    """A tensor's name comes first. Else `node`, `node:1` for an output port, or `0:node` for an input port."""
    if name in names.tensors:
        return CutPoint(names.tensors[name])
    candidates = [(op, is_input, 0) for op in names.nodes.get(name, ())]
    node, _, port = name.rpartition(":")
    if port.isdecimal():
        candidates += [(op, False, int(port)) for op in names.nodes.get(node, ())]
    port, _, node = name.partition(":")
    if port.isdecimal():
        candidates += [(op, True, int(port)) for op in names.nodes.get(node, ())]
    found = list(dict.fromkeys(_port_of_node(*candidate, flag) for candidate in candidates))
    if not found:
        raise UsageError(f"{flag}: {_not_found_message(names, name, is_input)}")
    if len(found) > 1:
        choices = " or ".join(repr(point.data.name) for point in found[:4])
        raise UsageError(f"{flag}: '{name}' could mean the tensor {choices}\n  Give the tensor's name.")
    return found[0]


def _not_found_message(names: SourceNames, name: str, is_input: bool) -> str:
    if owner := names.enclosing_op(name):
        return f"'{name}' is inside a body of {owner}, and only the main graph can be cut"
    interface = [x.name for x in names.graph.inputs] if is_input else [x.name for x in names.graph.outputs]
    ports = f" Its {'inputs' if is_input else 'outputs'} are {some_names(interface)}."
    hint = suggestion(name, {**names.tensors, **names.nodes}, ports)
    return f"the model has no tensor or node '{name}'.{hint}"


def suggestion(name: str, known: Iterable[str], otherwise: str = "") -> str:
    return f'{did_you_mean(name, known) or otherwise}\n  --inspect --tensors "*" lists the tensors.'


def _port_of_node(op: Op, is_input: bool, index: int, flag: str) -> CutPoint:
    tensors = op.inputs if is_input else op.outputs
    side = "input" if is_input else "output"
    if index >= len(tensors) or not tensors[index]:
        present = ", ".join(str(at) for at, data in enumerate(tensors) if data) or "none"
        raise UsageError(f"{flag}: {op} has no {side} {index}; those that it has are: {present}")
    data = tensors[index]
    is_only_use = data.sole_user is op and op.inputs.count(data) == 1
    return CutPoint(data, op, index) if is_input and not is_only_use else CutPoint(data)
