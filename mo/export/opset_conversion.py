"""Opset conversion: the passes that leave only ops which the target opset has.

The reader gives every op its newest meaning (`mo.ops.history.lifting`), and the writer puts it in the opset's form
(`mo.ops.history.spelling`). These passes decompose the ops that have no such form (`mo.export.lowering`).
"""

from __future__ import annotations

import numpy as np

from mo.errors import MoError, UsageError
from mo.export.lowering.decomposition import legalize
from mo.export.lowering.pieces import reshape_with_zeros
from mo.export.opset import NEVER, OLDEST_TARGET, choose_opset, lowest_opset
from mo.export.rank import awaits_its_readers, in_fewer_axes
from mo.export.substitutes import substituted
from mo.export.widening import in_wider_type
from mo.graph import Graph, Op, dims, schemas
from mo.ops import families
from mo.ops.operands import Unknown
from mo.transform import Builder, Context, graph_transform, rule
from mo.transform.capabilities import Feature
from mo.transform.context import Origin
from mo.transform.sizes import zero_would_copy
from mo.transform.transforms import Replacement

_UNRUNNABLE_FROM = {
    **dict.fromkeys((*families.RANDOM, "GlobalLpPool", "MaxRoiPool", "RoiAlign"), 22),
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear", "Optional", "OptionalGetElement", "OptionalHasElement"), 28),
}
"""Valid ops whose newer versions have no CPU kernel in ONNX Runtime 1.32."""


@graph_transform(phase="front", before="cut_and_freeze")
def check_opset(graph: Graph, context: Context) -> None:
    """Refuse an --opset that mo cannot convert to."""
    opset = context.options.opset
    if opset not in (None, graph.model.opsets.get(""), *range(OLDEST_TARGET, NEVER)):
        raise UsageError(
            f"--opset {opset}: choose one from {OLDEST_TARGET} to {schemas.NEWEST_OPSET}\n"
            "  Without the flag, the source's opset is kept."
        )


@rule(phase="back", before="explain_layout")
def lower_to_opset(op: Op, build: Builder) -> Replacement:
    """Write out, in simpler ops, each op that the target opset cannot spell as one node."""
    replacement = _in_fewer_axes_if_possible(op, build)
    if replacement is None and not awaits_its_readers(op, build):
        replacement = legalize(op, build, substituted, _without_allowzero, in_wider_type)
    if build.made:
        origin = origin_of(op, build.context)
        build.context.origins.update(dict.fromkeys(build.made, origin))
        _name_after_result(op, build)
    return replacement


def _name_after_result(op: Op, build: Builder) -> None:
    """The verifier pairs tensors by name. An op keeps its name in another layout, and its result does not."""
    result = op.output.name[:200]
    for part in build.made:
        if result and part.name != op.name:  # which the one that has taken its place has
            for index, data in enumerate(part.outputs):
                data.name = f"{result}/{part.type.rpartition('::')[2]}:{index}"


def _in_fewer_axes_if_possible(op: Op, build: Builder) -> Replacement:
    """An op that cannot be rewritten as it is may have a decomposition that can."""
    try:
        return in_fewer_axes(op, build)
    except Unknown:
        return None


def _without_allowzero(op: Op, build: Builder) -> Replacement:
    if op.type != "Reshape" or not op["allowzero"] or build.context.target.supports(Feature.RESHAPE_ALLOWZERO):
        return None
    x, target = op.inputs
    if (fixed := dims.static(op.output.shape)) is not None and 0 in fixed and op.output.dtype:
        return build.constant(np.empty(fixed), op.output.dtype)
    if not x.may_be_empty or (op.output.shape is not None and not zero_would_copy(x.shape, op.output.shape)):
        return build.copy(op, allowzero=None)
    result = reshape_with_zeros(build, x, target)
    result.shape = op.output.shape
    return result


def origin_of(op: Op, context: Context) -> Origin:
    earlier = context.origins.get(op) or Origin(op.type.rpartition("::")[2], op.name, NEVER)
    return earlier._replace(lowest=min(lowest_opset(op, _opset(context)), earlier.lowest))


def _opset(context: Context) -> int:
    assert context.target.opset is not None
    return context.target.opset


@graph_transform(phase="back", before="explain_layout")
def require_opset(graph: Graph, context: Context) -> None:
    """Stop at an op that has no faithful form in the target opset, and say which opset would do."""
    opset = _opset(context)
    failures = []
    for op in graph.walk():
        since = _UNRUNNABLE_FROM.get(op.type, 0)
        if graph.model.read_at.get(op.type, NEVER) < since <= opset:
            context.warn(
                f"ONNX Runtime 1.32 cannot load {op.type} at opset {opset}, though the model is valid. "
                f"To run it there, use --opset {since - 1} or lower."
            )
        if obstacle := context.target.obstacle(op):
            failures.append((origin_of(op, context), obstacle.cause))
    if failures:
        origin, why = max(failures, key=lambda failure: failure[0].lowest)
        remedy = choose_opset(origin.lowest)
        raise MoError(f"{origin.op_type} '{origin.name}' cannot be written at opset {opset}, because {why}\n  {remedy}")
