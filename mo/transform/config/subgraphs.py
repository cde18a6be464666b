"""The ops that an entry matches, and the tensors that enter and leave them."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass

from mo.errors import UsageError, did_you_mean
from mo.graph import Data, Op
from mo.transform.config.entries import Entry, NodePort, Points
from mo.transform.config.names import ConfigNames


@dataclass
class MatchedSubgraph:
    ops: list[Op]
    inputs: list[Data]
    outputs: list[Data]

    def incoming(self) -> list[Data]:
        """All that it reads from outside, constants too, in the order of first use."""
        inside = set(self.ops)
        return list(dict.fromkeys(data for op in self.ops for data in op.reads if data.producer not in inside))


def find_subgraph(entry: Entry, instance: Points | str | None, names: ConfigNames) -> MatchedSubgraph:
    if instance is None:
        return MatchedSubgraph([], [], [])
    subgraph = _between(instance, names) if isinstance(instance, Points) else _in_scope(instance, names)
    prefix = f"(?:{instance}){'' if instance.endswith('/') else '/'}" if isinstance(instance, str) else ""
    if entry.inputs is not None:
        subgraph.inputs = [_read_by_all(readers, prefix, subgraph) for readers in entry.inputs]
    if entry.outputs is not None:
        subgraph.outputs = [_at_port(each, prefix, subgraph, "output") for each in entry.outputs]
    for at, data in enumerate(subgraph.outputs):
        if data in subgraph.outputs[:at]:
            raise UsageError(f"the tensor '{data.name}' is among its outputs twice")
    _check_convex(subgraph, names.ops)
    return subgraph


def _between(points: Points, names: ConfigNames) -> MatchedSubgraph:
    """The ops that the end points depend on, back as far as the start points."""
    starts = [names.point(name) for name in points.starts]
    ends = [names.point(name) for name in points.ends]
    inputs = [_entering(start, points.includes_starts) for start in starts]
    outputs = [data for end in ends for data in _leaving(end, points.includes_ends)]
    first = {x for x in starts if isinstance(x, Op) and points.includes_starts and x.reads}
    inside = _upstream(outputs, stop_at={*inputs, *first})
    ops = [op for op in names.ops if op in inside]
    subgraph = MatchedSubgraph(ops, inputs, outputs)
    fed = set(inputs)
    for op in ops:
        if op in first or not fed.isdisjoint(op.reads):
            fed.update(op.outputs)
    for data in outputs:
        if data not in fed:
            raise UsageError(f"its end at '{data.name}' does not depend on any of the start points")
    read = {*outputs, *(data for op in ops for data in op.reads)}
    for name, start, data in zip(points.starts, starts, inputs, strict=True):
        is_used = start in inside if start in first else data in read
        if not is_used:
            raise UsageError(f"no end point depends on the start point '{name}'")
    further = [data for data in subgraph.incoming() if not data.is_constant and data not in inputs]
    for op in (op for op in ops if op not in first):
        for data in op.reads:
            if data.producer is None and not data.is_constant and data not in inputs:
                raise UsageError(
                    f"the match reaches the model's input '{data.name}' at {op}, past no start point\n"
                    "  Add a start point on that path."
                )
    subgraph.inputs += further
    return subgraph


def _entering(start: Op | Data, is_included: bool) -> Data:
    if isinstance(start, Data):
        return start
    return start.reads[0] if is_included and start.reads else start.output


def _leaving(end: Op | Data, is_included: bool) -> list[Data]:
    if isinstance(end, Data):
        return [end]
    if is_included:
        return [end.output]
    return [data for data in dict.fromkeys(end.reads) if not data.is_constant] or [(end.reads or end.outputs)[0]]


def _in_scope(scope: str, names: ConfigNames) -> MatchedSubgraph:
    graph = names.graph
    needed = _upstream(end.data for end in names.graph.outputs)
    subgraph = MatchedSubgraph([op for op in names.in_scope(scope) if op in needed], [], [])
    if not subgraph.ops:
        raise UsageError(f"no output of the model depends on the scope '{scope}'")
    pattern = re.compile(scope)
    foreign = set(names.constants.values()) - {x for name, x in names.constants.items() if pattern.match(name)}
    subgraph.inputs = [data for data in subgraph.incoming() if not data.is_constant or data in foreign]
    outside = needed.difference(subgraph.ops).union(graph.outputs)
    results = (data for op in subgraph.ops for data in op.outputs)
    subgraph.outputs = [data for data in results if not outside.isdisjoint(graph.readers(data))]
    return subgraph


def _read_by_all(readers: list[NodePort], prefix: str, subgraph: MatchedSubgraph) -> Data:
    first, *others = (_at_port(each, prefix, subgraph, "input") for each in readers)
    for other in others:
        if other is not first:
            raise UsageError(f"one of its 'inputs' lists readers of both '{first.name}' and '{other.name}'")
    if first.producer in subgraph.ops:
        raise UsageError(f"its input '{first.name}' does not enter the match: {first.producer} makes it inside")
    return first


def _at_port(wanted: NodePort, prefix: str, subgraph: MatchedSubgraph, side: str) -> Data:
    try:
        pattern = re.compile(f"{prefix}(?:{wanted.node})")
    except re.error as error:
        raise UsageError(f"the node '{wanted.node}' cannot be joined to its scope: {error}") from None
    found = [op for op in subgraph.ops if pattern.match(op.name)]
    found = [op for op in found if pattern.fullmatch(op.name)] or found
    if not found:
        inner = [re.sub(f"^{prefix}", "", op.name) for op in subgraph.ops]
        raise UsageError(f"the match has no node '{wanted.node}'.{did_you_mean(wanted.node, inner)}")
    if len(found) > 1:
        raise UsageError(f"the node '{wanted.node}' could be {' or '.join(map(str, found[:4]))}\n  Narrow it to one.")
    ends = found[0].inputs if side == "input" else found[0].outputs
    if not 0 <= wanted.port < len(ends) or not ends[wanted.port]:
        raise UsageError(f"{found[0]} has no {side} {wanted.port}")
    return ends[wanted.port]


def _check_convex(subgraph: MatchedSubgraph, in_order: list[Op]) -> None:
    """Refuse a match with a path that leaves it and comes back: one node in its place would make a cycle."""
    results = set(subgraph.outputs).difference(subgraph.inputs)
    start = in_order.index(subgraph.ops[0]) if subgraph.ops else 0  # nothing before it can wait for the region
    earlier = _upstream(subgraph.inputs, stop_at=set(in_order[:start]))
    for op in (op for op in subgraph.ops if op in earlier):
        for data in results.intersection(op.outputs):
            entering = next(x for x in subgraph.inputs if op in _upstream([x]))
            raise UsageError(
                f"the match is not convex: '{data.name}' leaves it, and its input '{entering.name}' depends on that\n"
                "  Take in the nodes between them, or split the entry."
            )


def _upstream(results: Iterable[Data], stop_at: Container[Op | Data] = ()) -> set[Op]:
    """The ops that these need. An op in `stop_at` is the last on its path, and a tensor there ends it.

    `networkx.ancestors` takes seven times as long, and this runs for each instance of an entry.
    """
    found: set[Op] = set()
    pending = list(results)
    while pending:
        data = pending.pop()
        if (op := data.producer) is not None and op not in found and data not in stop_at:
            found.add(op)
            if op not in stop_at:
                pending += op.reads
    return found
