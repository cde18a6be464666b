"""The steps that leave only ops which the target opset can spell."""

from __future__ import annotations

import numpy as np

from mo.back.lowering.decomposition import legalize
from mo.back.onnx.target import NEVER, OLDEST_TARGET, choose_opset, lowest_opset
from mo.back.onnx.widening import in_wider_type
from mo.errors import MoError, UsageError
from mo.graph import Graph, Op, dims, schemas
from mo.ops import families
from mo.target import Feature
from mo.transform import Builder, Context, graph_transform, rule
from mo.transform.context import Origin
from mo.transform.transforms import Replacement

_UNRUNNABLE_FROM = {
    **dict.fromkeys((*families.RANDOM, "GlobalLpPool", "MaxRoiPool", "RoiAlign"), 22),
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear", "Optional", "OptionalGetElement", "OptionalHasElement"), 28),
}
"""Valid ops whose newer versions have no CPU kernel in ONNX Runtime 1.32."""


@graph_transform(backend="onnx")
def check_opset(graph: Graph, context: Context) -> None:
    """Refuse an --opset that mo cannot convert to."""
    opset = context.options.opset
    if opset not in (None, graph.model.opsets.get(""), *range(OLDEST_TARGET, NEVER)):
        raise UsageError(
            f"--opset {opset}: choose one from {OLDEST_TARGET} to {schemas.NEWEST_OPSET}\n"
            "  Without the flag, the source's opset is kept."
        )


@rule(backend="onnx")
def lower_to_opset(op: Op, build: Builder) -> Replacement:
    """Write out, in simpler ops, each op that the target opset cannot spell as one node."""
    replacement = legalize(op, build, _without_allowzero, in_wider_type)
    if build.made:
        origin = _origin(op, build.context)
        build.context.origins.update(dict.fromkeys(build.made, origin))
    return replacement


def _without_allowzero(op: Op, build: Builder) -> Replacement:
    if op.type != "Reshape" or not op["allowzero"] or build.context.target.supports(Feature.RESHAPE_ALLOWZERO):
        return None
    result = op.output.shape or ()
    if 0 in result or 0 in (op.inputs[1].ints or ()):  # always empty, so the difference is certain
        fixed = dims.static(op.output.shape)
        return None if fixed is None or not op.output.dtype else build.constant(np.empty(fixed), op.output.dtype)
    build.context.warn(
        f"opset {build.context.target.opset} has no allowzero for Reshape, so it was dropped: the result differs only "
        "if a tensor that is reshaped is empty. Opset 14 and later keep it."
    )
    return build.copy(op, allowzero=None)


def _origin(op: Op, context: Context) -> Origin:
    earlier = context.origins.get(op) or Origin(f"{op.type.rpartition('::')[2]} '{op.name}'", NEVER)
    return Origin(earlier.label, min(lowest_opset(op, _opset(context)), earlier.lowest))


def _opset(context: Context) -> int:
    assert context.target.opset is not None
    return context.target.opset


@graph_transform(backend="onnx")
def require_opset(graph: Graph, context: Context) -> None:
    """Stop at an op that has no faithful form in the target opset, and say which opset would do."""
    opset, failures = _opset(context), []
    for op in graph.walk():
        if graph.model.read_at.get(op.type, NEVER) < (since := _UNRUNNABLE_FROM.get(op.type, 0)) <= opset:
            context.warn(
                f"ONNX Runtime 1.32 cannot load {op.type} at opset {opset}, though the model is valid. "
                f"To run it there, use --opset {since - 1} or lower."
            )
        if obstacle := context.target.obstacle(op):
            failures.append((_origin(op, context), obstacle.cause))
    if failures:
        origin, why = max(failures, key=lambda failure: failure[0].lowest)
        remedy = choose_opset(origin.lowest)
        raise MoError(f"{origin.label} cannot be written at opset {opset}, because {why}\n  {remedy}")
