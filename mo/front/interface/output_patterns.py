"""`*` in `--output`: the tensors that a pattern stands for."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from mo.errors import UsageError
from mo.front.interface.cut_points import suggestion
from mo.graph import Data, Graph
from mo.graph.source_names import SourceNames
from mo.options.inputs import matching
from mo.options.outputs import output_spec


def expanded_outputs(entries: Sequence[str], known: SourceNames, cuts: Collection[Data]) -> tuple[str, ...]:
    """Replace each pattern by an entry for each tensor that it matches, in the order that they are computed.

    An entry with the tensor's own name wins, and otherwise the first pattern that matches.
    """
    names = [output_spec(entry, known).name for entry in entries]
    patterns = {name for name in names if "*" in name and name not in known}
    if not patterns:
        return tuple(entries)
    tensors = computed_tensors(known.graph, cuts)
    taken = {*names, *(op.output.name for name in names if name not in tensors for op in known.nodes.get(name, ()))}
    found = []
    for entry, name in zip(entries, names, strict=True):
        if name not in patterns:
            found.append(entry)
            continue
        if not (fitting := tensors_matching(name, tensors)):
            raise UsageError(f"--output: no tensor fits '{name}'.{suggestion(name.strip('*'), tensors)}")
        found += [entry.replace(name, each, 1) for each in fitting if each not in taken]
        taken.update(fitting)
    return tuple(found)


def tensors_matching(pattern: str, tensors: dict[str, Data]) -> list[str]:
    """Those whose names match. If there are none, the first results of the nodes whose names do."""
    if found := matching(pattern, list(tensors)):
        return found
    makers = {name: op.name for name, data in tensors.items() if (op := data.producer) and op.output is data}
    nodes = set(matching(pattern, list(makers.values())))
    return [name for name, node in makers.items() if node in nodes]


def computed_tensors(graph: Graph, cuts: Collection[Data] = ()) -> dict[str, Data]:
    """By the source's names, what the main graph computes on its way from the `cuts` to its outputs, and those."""
    ends = [end.data for end in graph.outputs] or [op.output for op in graph.ops]
    needed = set(ends).difference(cuts)
    for op in reversed(graph.ops):
        if not needed.isdisjoint(op.outputs):
            needed.update(data for data in op.reads if data not in cuts)
    renamed = {end.data for end in graph.outputs if end.data.name != end.name}  # as in a snapshot
    results = [data for op in graph.ops for data in op.outputs if data in needed and data not in renamed]
    if in_source := graph.model.source_tensors:  # which lacks those inside functions
        results = [data for data in results if data.name in in_source]
    return {data.name: data for data in results} | {end.name: end.data for end in graph.outputs if end.data in needed}
