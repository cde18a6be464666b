"""Before anything is built, find all that stands in the way."""

from __future__ import annotations

from collections import defaultdict

from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.support import CUT
from mo.graph import Graph, Op
from mo.target import Obstacle, Target

_MOST_NAMES = 5


def obstacles(graph: Graph, target: Target) -> list[str]:
    """A paragraph for each cause, with the nodes that it concerns and a remedy."""
    groups: dict[tuple[str, Obstacle], list[Op]] = defaultdict(list)
    for op in graph.walk():
        if found := target.obstacle(op):
            groups[op.type, found].append(op)
    paragraphs = [_paragraph(shared, ops) for (_, shared), ops in groups.items()]
    ports = [("input", data.name, data) for data in graph.inputs]
    for role, name, data in ports + [("output", output.port.name, output.data) for output in graph.outputs]:
        if data.container is not None or (data.dtype is not None and not installed_edition().has_type(data.dtype)):
            kind = "a sequence, map or optional" if data.container is not None else f"of type {data.dtype}"
            paragraphs.append(f"{role} '{name}' is {kind}, which TensorRT lacks\n  {CUT}")
        elif role == "input" and (data.shape is None or data.dtype is None):
            paragraphs.append(
                f"input '{name}' declares no shape or no type\n  Give it with --input \"{name}[...]{{f32}}\"."
            )
    return paragraphs


def _paragraph(shared: Obstacle, ops: list[Op]) -> str:
    names = list(dict.fromkeys(name for op in ops for name in op.sources[:1] or [op.name]))
    listed = ", ".join(map(repr, names[:_MOST_NAMES]))
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"{ops[0].type} {listed}{more}: {shared.cause}\n  {shared.remedy}"
