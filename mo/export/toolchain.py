"""--avoid_ops, --supported_ops and --max_rank: fitting a model to what the next tool takes.

The target answers for the three flags with `allows` and `max_rank`. Optimizations keep to those
(`mo.transform.restrictions`), and lowering removes what the source itself has (`mo.export.substitutes`,
`mo.export.rank`).
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from mo.errors import MoError, some_names
from mo.export.opset import NEVER
from mo.export.opset_conversion import lower_to_opset, origin_of
from mo.graph import Graph, Op, dims
from mo.ops.record import Trait, has_trait
from mo.options import Options
from mo.options.combinations import NARROW_TYPES, TOOLCHAIN_FLAGS
from mo.transform import Builder, Context, graph_transform, rule
from mo.transform.interface import fed_inputs
from mo.transform.restrictions import greatest_rank
from mo.transform.transforms import Replacement


@rule(phase="back", before="remove_quantization")
def fit_toolchain(op: Op, build: Builder) -> Replacement:
    """Write out the ops that --avoid_ops or --supported_ops rules out, and keep to the axes of --max_rank.

    `lower_to_opset` would do so too. This comes earlier, so that quantization and precision see the final ops.
    """
    target = build.context.target
    has_too_many_axes = target.max_rank is not None and greatest_rank([op]) > target.max_rank
    if target.allows(op.type) and not has_too_many_axes:
        return None
    return lower_to_opset.function(op, build)


@graph_transform(phase="back", before="explain_layout")
def require_toolchain_fit(graph: Graph, context: Context) -> None:
    """Stop with a list of all that --avoid_ops, --supported_ops and --max_rank rule out, and that has no other form."""
    flags = _given_flags(context.options)
    if not flags:
        return
    failures = [*_op_failures(graph, context), *_copy_failures(graph, context), *_rank_failures(graph, context)]
    if failures:
        raise MoError("\n  ".join([f"the model cannot be fitted to {flags}:", *failures, *_remedies(graph, context)]))
    if context.target.max_rank is not None:
        unknown = [x.name for op in graph.walk() for x in op.outputs if x.shape is None and x.user_count and x.dtype]
        if unknown:
            context.warn(f"--max_rank may not hold for tensors whose rank is not known: {some_names(unknown)}")


def _given_flags(options: Options) -> str:
    return " and ".join(f"--{name}" for name in TOOLCHAIN_FLAGS if getattr(options, name))


def _remedies(graph: Graph, context: Context) -> Iterator[str]:
    options = context.options
    lacks_cast = not context.target.allows("Cast") and any(op.type == "Cast" for op in graph.ops)
    if lacks_cast and options.precision in NARROW_TYPES and not options.narrow_io:
        yield f'With --narrow_io "*", the inputs and outputs are {options.precision} too, and need no Casts.'
    if any(dims.static(data.shape) is None for data in fed_inputs(graph)):
        sizing = "--resize_from, --input or --batch" if options.resize else "--input or --batch"
        yield f"With fixed sizes, from {sizing}, more can be rewritten or folded."
    yield "Cut the model around those with --input and --output, or give an extension that rewrites them."


def _op_failures(graph: Graph, context: Context) -> Iterator[str]:
    """A line for each type of op, as it was before lowering. What the opset lacks is said with the one that has it."""
    names: defaultdict[str, dict[str, None]] = defaultdict(dict)
    causes: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for op in graph.walk():
        if obstacle := context.target.obstacle(op):
            origin = origin_of(op, context)
            names[origin.op_type][origin.name] = None
            is_part = origin.op_type != op.type.rpartition("::")[2]
            cause = obstacle.cause
            if not context.target.can_spell(op):
                later = f". Give --opset {origin.lowest}" if origin.lowest < NEVER else ""
                cause = f"opset {context.target.opset} will not do, because {cause}{later}"
            causes[origin.op_type][f"written out, {cause}" if is_part else cause] = None
    for op_type in sorted(names):
        yield f"{op_type} {some_names(names[op_type])}: {'; '.join(causes[op_type])}"


def _copy_failures(graph: Graph, context: Context) -> Iterator[str]:
    """The writer gives an output an Identity if its value has another name already."""
    if context.target.allows("Identity"):
        return
    copies = []
    for scope in graph.scopes():
        named = {data: data.name for data in scope.inputs}
        for output in scope.outputs:
            is_captured = output.data.graph not in (scope, None)
            if is_captured or named.setdefault(output.data, output.name) != output.name:
                copies.append(output.name)
    if copies:
        yield f"output {some_names(copies)}: it repeats another tensor, and Identity is not allowed"


def _rank_failures(graph: Graph, context: Context) -> list[str]:
    limit = context.target.max_rank
    if limit is None:
        return []
    ports = [("input", data.name, data.rank) for data in graph.inputs]
    ports += [("output", output.name, output.data.rank) for output in graph.outputs]
    lines = [f"{side} '{name}': it has {rank} axes" for side, name, rank in ports if (rank or 0) > limit]
    too_high = [op for op in graph.walk() if greatest_rank([op]) > limit]
    computing = [op for op in too_high if not has_trait(op, Trait.RESHAPE)]
    by_type: defaultdict[str, list[Op]] = defaultdict(list)
    for op in computing if computing or lines else too_high:  # a Reshape mostly just leads to one of the others
        by_type[op.type].append(op)
    for op_type, ops in sorted(by_type.items()):
        lines.append(f"{op_type} {some_names(op.name for op in ops)}: it needs {greatest_rank(ops)} axes")
    return lines
