"""How the inputs and outputs of two models fit each other."""

from __future__ import annotations

from dataclasses import replace

from mo.driver import pipeline
from mo.errors import MismatchError, UsageError, some_names
from mo.front.interface.renaming import port_names, rename_ports
from mo.graph import Data, DType, Graph
from mo.options import Options
from mo.options.inputs import expanded
from mo.options.renames import new_names
from mo.report.census import type_and_shape
from mo.transform import Context, graph_transform
from mo.transform.plan import Plan


class Interfaces:
    """Holds the result's inputs and outputs against the source's."""

    def __init__(self, source: Graph, sides: str) -> None:
        self._source, self._sides = source, sides
        self.notes: list[str] = []
        self.doubts: list[str] = []  # what keeps the result from standing in for the source

    def plan(self) -> Plan:
        """It only finds shapes, so that the graph stays that of the file."""

        @graph_transform()
        def match_interfaces(graph: Graph, context: Context) -> None:
            self._take_source_names(graph, context)
            self._match(graph, context.options)

        return pipeline.shapes_only(match_interfaces)

    def _take_source_names(self, result: Graph, context: Context) -> None:
        names = context.interface.new_names = new_names(context.options.rename, port_names(self._source))
        ports = port_names(result)
        for old, new in names.items():
            if old in ports and old not in names.values():
                raise self._mismatch(f"it still has '{old}', which --rename calls '{new}'")
        rename_ports(result, {new: old for old, new in names.items()})

    def _match(self, result: Graph, options: Options) -> None:
        theirs, ours = ({data.name: data for data in graph.inputs} for graph in (self._source, result))
        for name in (x.name for x in expanded(options.input, ours, list(ours), "--input") if x.name not in ours):
            raise UsageError(f"with --compare, --input names inputs, and these are {some_names(ours)}, not '{name}'")
        for word, lacker, needed, given in (
            ("input", "it", _needed(self._source), ours),
            ("input", "the source", _needed(result), theirs),
            ("output", "it", [x.name for x in self._source.outputs], {x.name: x for x in result.outputs}),
        ):
            for name in (name for name in needed if name not in given):
                raise self._mismatch(f"{lacker} has no {word} '{name}', but only {some_names(given)}")
        for name in ours.keys() & theirs.keys():
            self._narrow(result, ours[name], theirs[name])
        sized = ours if options.input_shape and not options.input else {x.among(ours).name for x in options.input}
        if fixed := [
            name for name in ours if name in theirs and name not in sized and _fixes_a_size(ours[name], theirs[name])
        ]:
            remedy = "give those sizes with --input to compare only there"
            self.doubts.append(f"the result fixes sizes of {some_names(fixed)} that the source leaves open; {remedy}")

    def _narrow(self, result: Graph, ours: Data, theirs: Data) -> None:
        """Only sizes that both take can be compared."""
        pairs = list(zip(ours.shape or theirs.shape or (), theirs.shape or (), strict=False))
        is_clash = any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs)
        is_of_other_kind = ours.dtype and theirs.dtype and ours.dtype.is_float != theirs.dtype.is_float
        if is_clash or is_of_other_kind or (None not in (ours.rank, theirs.rank) and ours.rank != theirs.rank):
            raise self._mismatch(
                f"input '{ours.name}' is {type_and_shape(ours)}, but the source takes {type_and_shape(theirs)}"
            )
        if ours.port and theirs.shape is not None and (ours.shape is None or _fixes_a_size(theirs, ours)):
            result.declare_input(
                ours, replace(ours.port, shape=tuple(b if isinstance(b, int) else a for a, b in pairs))
            )

    def retyped_ports(self, result: Graph) -> dict[str, DType]:
        """The source's types, where the result has another of the same kind, as after a conversion to fp16."""
        theirs, ours = _types(self._source), _types(result)
        found = {
            name: old
            for name, new in ours.items()
            if (old := theirs.get(name)) and new and old is not new and old.kind == new.kind
        }
        if found:
            self.notes.append(f"{some_names(found)}: the result has another type, and values were cast to compare them")
        return found

    def _mismatch(self, text: str) -> MismatchError:
        return MismatchError(f"the result differs from the source: {text}\n  {self._sides}")


def _needed(graph: Graph) -> list[str]:
    """Tools drop the inputs that nothing reads, and make weights of those with defaults."""
    return [data.name for data in graph.inputs if data.user_count and not (data.port and data.port.default)]


def _fixes_a_size(one: Data, other: Data) -> bool:
    pairs = zip(one.shape or (), other.shape or (), strict=False)
    return any(isinstance(a, int) and not isinstance(b, int) for a, b in pairs)


def _types(graph: Graph) -> dict[str, DType | None]:
    return {x.name: x.dtype for x in graph.inputs} | {x.name: x.port.dtype or x.data.dtype for x in graph.outputs}
