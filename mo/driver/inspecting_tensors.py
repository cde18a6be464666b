"""What `--inspect` says of a model's tensors: their shapes, the split points, and long lists of ports in short."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from mo.driver import pipeline
from mo.driver.compilation import Compilation
from mo.errors import UsageError, did_you_mean
from mo.front.interface.output_patterns import computed_tensors, tensors_matching
from mo.graph import Data, Graph
from mo.options.lists import entries
from mo.report.census import type_and_shape
from mo.report.ports import port_groups
from mo.transform.interface import fed_inputs

_MOST_SPLIT_POINTS = 8
_WIDEST_COLUMN = 70  # characters; a longer name pushes only its own line


def folded_ports(ports: Mapping[str, str]) -> Iterator[str]:
    for group in port_groups(ports):
        line = f"{group.pattern}  {group.kind(ports)}"
        yield f"{line}  ({group.members})" if len(group.names) > 1 else line


def split_points(graph: Graph) -> list[Data]:
    """In order, the inner tensors that lie on every path from an input to an output: the dominators of the outputs."""
    import networkx as nx

    flow: nx.DiGraph[object] = nx.DiGraph(graph.networkx.edges)
    flow.add_nodes_from(["start", "end"])
    flow.add_edges_from(("start", data) for data in fed_inputs(graph))
    flow.add_edges_from((end, "end") for end in graph.outputs)
    dominator = nx.immediate_dominators(flow, "start")
    chain: list[object] = ["end"]
    while chain[-1] != "start":
        chain.append(dominator.get(chain[-1], "start"))
    inner = set(computed_tensors(graph).values()) - {end.data for end in graph.outputs}
    return [node for node in reversed(chain) if isinstance(node, Data) and node.producer and node in inner]


def split_point_lines(graph: Graph) -> Iterator[str]:
    """Of many, those that come nearest to dividing the ops evenly."""
    points = split_points(graph)
    if not points:
        yield "split points: none, as no one tensor separates the inputs from the outputs"
        return
    ops = graph.ops
    position = {data: count for count, op in enumerate(ops, 1) for data in op.outputs}
    shown = points
    if len(points) > _MOST_SPLIT_POINTS:
        marks = [len(ops) * step / _MOST_SPLIT_POINTS for step in range(1, _MOST_SPLIT_POINTS + 1)]
        shown = list(dict.fromkeys(min(points, key=lambda x: abs(position[x] - mark)) for mark in marks))
    yield "split points, where one tensor separates the inputs from the outputs:"
    rows = [(data.name, type_and_shape(data), f"after {position[data]:,} of {len(ops):,} ops") for data in shown]
    yield from (f"  {line}" for line in _aligned(rows))
    if len(shown) < len(points):
        yield f'  and {len(points) - len(shown):,} more, which --tensors "*" marks'


def with_shapes(compilation: Compilation) -> Graph:
    """The source with its own names and ops, but cut and sized as the flags say."""
    return compilation.with_options(explain=()).run(lambda _: pipeline.shapes_only()).model.graph


def tensor_lines(graph: Graph, patterns: str) -> list[str]:
    """`--tensors`. A pattern matches as in --output, and one without a `*` may also be part of a name."""
    tensors = {data.name: data for data in fed_inputs(graph)} | computed_tensors(graph)
    try:
        chosen = {name for pattern in entries(patterns) for name in _fitting(pattern, tensors)}
    except ValueError as error:
        raise UsageError(f"--tensors {patterns}: {error}") from None
    roles = dict.fromkeys(split_points(graph), "split point") | {end.data: "output" for end in graph.outputs}
    rows = [
        (name, type_and_shape(data), data.producer.type if data.producer else "input", roles.get(data, ""))
        for name, data in tensors.items()
        if name in chosen
    ]
    return _aligned(rows)


def _fitting(pattern: str, tensors: dict[str, Data]) -> list[str]:
    found = tensors_matching(pattern, tensors)
    if not found and "*" not in pattern:
        found = tensors_matching(f"*{pattern}*", tensors)
    if not found:
        raise UsageError(f"--tensors: no tensor fits '{pattern}'.{did_you_mean(pattern.strip('*'), tensors)}")
    return found


def _aligned(rows: Sequence[tuple[str, ...]]) -> list[str]:
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
