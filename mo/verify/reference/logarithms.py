"""Where a Softmax underflows, its Log is minus infinity. A result that has LogSoftmax is held to the exact number."""

from __future__ import annotations

from mo.graph import Graph
from mo.verify.outline import Outline, full_type

NOTE = "LogSoftmax is finite where the source's Log of a Softmax underflows, so it was compared with the exact values"


def make_logarithms_exact(outline: Outline, result: Graph) -> bool:
    """Return whether there were any. A source that looks for infinities keeps its own."""
    if "LogSoftmax" not in result.model.op_types or not {"Log", "Softmax"} <= outline.kinds or "IsInf" in outline.kinds:
        return False
    fused = {op.output.name for op in result.walk() if op.type == "LogSoftmax"}
    logarithms = [op for op in result.walk() if op.type == "Log" and op.inputs[0].made_by("Softmax")]
    has_changed = False
    for scope in outline.scopes():
        softmaxes = {node.output[0]: node for node in scope.node if full_type(node) == "Softmax"}
        for node in (node for node in scope.node if full_type(node) == "Log" and node.input[0] in softmaxes):
            if node.output[0] in fused or (fused and not logarithms):  # in another layout, it has another name
                softmax, has_changed = softmaxes[node.input[0]], True
                node.op_type, node.input[0] = "LogSoftmax", softmax.input[0]
                node.attribute.extend(softmax.attribute)
    return has_changed
