"""ONNX Runtime's own ops, for a result that is to do without them. Extensions define them and their standard forms."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from mo.errors import MoError
from mo.export.lowering.decomposition import decomposition_of
from mo.graph import Data, Graph, Op, schemas
from mo.ops.history.changes import LEGACY
from mo.ops.operands import Unknown
from mo.ops.record import record_of
from mo.transform import Builder, Context, graph_transform, rule
from mo.transform.capabilities import Feature
from mo.transform.transforms import Replacement


@rule()
def write_out_runtime_ops(op: Op, build: Builder) -> Replacement:
    """For an engine or with --standard_ops, write ONNX Runtime's own ops in standard ones.

    That comes early, so that the other transforms work on what it makes.
    """
    record = record_of(op)
    if not record.in_onnx_runtime or record.decompose is None or build.context.target.is_legal(op):
        return None
    result = record.decompose(op, build)
    if result is None or build.context.target.supports(Feature.EMPTY_ATTENTION):
        return result
    results = _as_list(result)
    may_be_empty = any(data.may_be_empty for data in op.inputs[:3] if data)  # the queries, keys and values
    for made in [x for x in build.made if x.type == "Attention" and (may_be_empty or x.inputs[0].may_be_empty)]:
        results = _decompose_new_op(
            made, build, results
        )  # ONNX Runtime's standard Attention refuses what its own takes
    return results


def _as_list(replacement: Replacement) -> list[Data | None]:
    if replacement is None:
        return []
    return [replacement] if isinstance(replacement, Data) else list(replacement)


def _decompose_new_op(op: Op, build: Builder, results: Sequence[Data | None]) -> list[Data | None]:
    """Replace an op that `build` has just made, among `results` too."""
    decompose = decomposition_of.find(op)
    parts = decompose(op, build) if decompose else None
    return build.replace_made(op, _as_list(parts), results)


@graph_transform()
def require_standard_ops(graph: Graph, context: Context) -> None:
    """Stop at an op that had to be written in standard ones and could not be, and say why."""
    keeps_custom_ops = context.target.supports(Feature.CUSTOM_OPS)
    if keeps_custom_ops and not context.options.standard_ops:
        return
    failures: defaultdict[tuple[str, str], list[Op]] = defaultdict(list)
    for op in list(graph.walk()):
        record = record_of(op)
        if record.in_onnx_runtime and record.decompose and not context.target.is_legal(op):
            if cause := _retry_decomposition(op, context):
                failures[op.type, cause].append(op)
        elif keeps_custom_ops and op.schema is None and not record.decompose and not _is_internal(op):
            failures[op.type, "mo has none for this op"].append(op)
    if failures:
        remedy = "Cut the model there with --input or --output"
        if keeps_custom_ops:
            remedy = "Leave out --standard_ops to keep it"
        lines = (f"{_named(ops)} cannot be written in standard ops: {cause}" for (_, cause), ops in failures.items())
        raise MoError("\n".join(lines) + f"\n  {remedy}, or give it a `decompose` in an extension.")
    used = {"", *(op.domain for op in graph.walk())}
    graph.model.opsets = {domain: version for domain, version in graph.model.opsets.items() if domain in used}


def _retry_decomposition(op: Op, context: Context) -> str | None:
    """A last try, since an op may have been made, or its shapes found, after the first. Returns why it failed."""
    build = context.builder(op)
    try:
        result = write_out_runtime_ops.function(op, build)
    except Unknown as reason:
        return str(reason) or "the ranks, types or channels of its inputs are known only at run time"
    if result is None:
        return "its definition does not cover this form"
    for old, new in zip(op.outputs, _as_list(result), strict=False):
        if new is not None:
            build.replace(old, new)
    build.finish()
    return None


def _is_internal(op: Op) -> bool:
    return op.domain == schemas.INTERNAL or op.type.startswith(LEGACY)


def _named(ops: list[Op]) -> str:
    return f"{ops[0]} and {len(ops) - 1} more" if len(ops) > 1 else str(ops[0])
