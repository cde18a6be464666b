"""Before anything is built, find all that stands in the way."""

from __future__ import annotations

from collections import defaultdict

from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.support import NO_CONVERTER, obstacle
from mo.graph import Graph, Op

_MOST_NAMES = 5
_CUT = "Cut the model there with --input or --output, and compute that part outside the engine."


def obstacles(graph: Graph) -> list[str]:
    """A paragraph for each cause, with the nodes that it concerns and a remedy."""
    groups: dict[tuple[str, str], list[Op]] = defaultdict(list)
    for op in graph.walk():
        if cause := obstacle(op):
            groups[op.type, cause].append(op)
    found = [_paragraph(cause, ops) for (_, cause), ops in groups.items()]
    ports = [("input", data.name, data) for data in graph.inputs]
    for role, name, data in ports + [("output", output.port.name, output.data) for output in graph.outputs]:
        if data.container is not None or (data.dtype is not None and not installed_edition().has_type(data.dtype)):
            kind = "a sequence, map or optional" if data.container is not None else f"of type {data.dtype}"
            found.append(f"{role} '{name}' is {kind}, which TensorRT lacks\n  {_CUT}")
        elif role == "input" and (data.shape is None or data.dtype is None):
            found.append(f"input '{name}' declares no shape or no type\n  Give it with --input \"{name}[...]{{f32}}\".")
    return found


def _paragraph(cause: str, ops: list[Op]) -> str:
    names = list(dict.fromkeys(name for op in ops for name in op.sources[:1] or [op.name]))
    listed = ", ".join(map(repr, names[:_MOST_NAMES]))
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"{ops[0].type} {listed}{more}: {cause}\n  {_remedy(cause)}"


def _remedy(cause: str) -> str:
    if cause == NO_CONVERTER:
        plugin = "" if installed_edition().is_rtx else ", load a plugin with --plugins"
        return f"Give it a converter in an extension{plugin}, or cut the model there with --input or --output."
    if "run time" in cause:
        return "Fix the shapes or values that it depends on with --input."
    if "RTX" in cause:
        return "Use the data-centre edition (pip install tensorrt), or cut the model there with --input or --output."
    return _CUT
