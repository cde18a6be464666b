"""Before anything is built, list every op, input and output that TensorRT cannot take."""

from __future__ import annotations

from collections import defaultdict

from mo.back.tensorrt.cuts import advised_cuts
from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.support import too_dynamic
from mo.export.lowering.pieces import NEEDS_FIXED_SIZES
from mo.graph import Op
from mo.options.command_line import quoted
from mo.transform import Context
from mo.transform.capabilities import Obstacle

_MOST_NAMES = 5


def obstacles(context: Context) -> list[str]:
    """A paragraph for each cause, with the nodes that it concerns and a remedy. Then the flags that avoid them all."""
    graph = context.model.graph
    groups: dict[tuple[str, Obstacle], list[Op]] = defaultdict(list)
    for op in graph.walk():
        if found := context.target.obstacle(op):
            groups[op.type, _with_real_cause(found, op, context)].append(op)
    paragraphs = [_paragraph(shared, ops) for (_, shared), ops in groups.items()]
    ports = [("input", data.name, data) for data in graph.inputs]
    for role, name, data in ports + [("output", output.port.name, output.data) for output in graph.outputs]:
        if data.container is not None or (data.dtype is not None and not installed_edition().has_type(data.dtype)):
            kind = "a sequence, map or optional" if data.container is not None else f"of type {data.dtype}"
            paragraphs.append(f"{role} '{name}' is {kind}, which TensorRT lacks\n  {_cut(role)}")
        elif role == "input" and (data.shape is None or data.dtype is None):
            example = quoted(f"{name}[1,3,224,224]{{f32}}")
            paragraphs.append(f"input '{name}' declares no shape or no type\n  Give them, as in --input {example}")
    return [*paragraphs, *advised_cuts(graph, [op for ops in groups.values() for op in ops])]


def _cut(role: str) -> str:
    return f"Cut the model there with --{role}, and compute that part outside the engine."


def _with_real_cause(found: Obstacle, op: Op, context: Context) -> Obstacle:
    """An op that has no layer is usually decomposed, so why that failed is what its user needs to know."""
    reason = context.refusals["lower_to_tensorrt"].get(op)
    if reason is None:
        return found
    cause = f"{found.cause}, and {reason}"
    return too_dynamic(cause) if reason == NEEDS_FIXED_SIZES else Obstacle(cause, found.remedy)


def _paragraph(shared: Obstacle, ops: list[Op]) -> str:
    names = list(dict.fromkeys(name for op in ops for name in op.sources[:1] or [op.name]))
    listed = ", ".join(map(repr, names[:_MOST_NAMES]))
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"{ops[0].type} {listed}{more}: {shared.cause}\n  {shared.remedy}"
