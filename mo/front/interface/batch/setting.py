"""Giving the inputs another batch size. The model is rebatched only if it cannot take that size as it is."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from mo.errors import MoError, ShapeError, UsageError
from mo.front.interface import ports
from mo.front.interface.batch.rebatching import BatchChange, rewrite_ops
from mo.front.interface.batch.single_sample_ops import (
    find_shared_random_op,
    find_single_sample_op,
    has_random_or_scatter,
)
from mo.front.interface.batch.tracking import BatchedOp, CannotRebatch, UntrackedOp, drops_batch_axis, track_batch
from mo.graph import Data, Dim, Expr, Graph, Op, Tensor, dims
from mo.graph.facts import Facts
from mo.graph.graph import constant
from mo.ops.evaluation import evaluate
from mo.ops.inference import infer_graph, infer_op
from mo.ops.operands import MOST_ELEMENTS, Unknown, shape
from mo.ops.record import Trait, has_trait, record_of
from mo.options.command_line import quoted
from mo.options.shapes import Size
from mo.transform import Context, graph_transform
from mo.transform.interface import batch_axis, fed_inputs, named_layouts


@graph_transform()
def set_batch(graph: Graph, context: Context) -> None:
    """Give inputs the batch size of --batch, and rebatch the ops in which the exporter hard-coded one."""
    size = context.options.batch
    if size is None:
        return
    inputs = _batched_inputs(graph, context)
    old = {shape(data)[axis] for data, axis in inputs.items()}
    name = "batch"
    if len(old) == 1:
        name = dims.symbol_name(next(iter(old))).strip("?") or name
    ports.forget_output_sizes(graph)
    fixed = [each for each in old if isinstance(each, int) and each]
    if len(fixed) == 1 and fixed[0] not in (1, size):
        _change_fixed_batch(context, inputs, fixed[0], size, name)
    elif size == 1 or old == {size}:
        _require_fit(graph, inputs, size, name)
    elif 1 in old:
        rebatch(context, inputs, ports.dim_for(size, name))
    elif fixed:
        _require_fit(graph, inputs, size, name)
    else:
        _change_dynamic_batch(context, inputs, size, name)
    ports.infer_without_facts(graph)


def rebatch(context: Context, inputs: Mapping[Data, int], batch: Dim, source_batch: int = 1) -> None:
    """Rewrite the model to take `batch` samples, and give for each what the source gives for that sample."""
    graph = context.model.graph
    batched_ops = _infer_and_track(graph, inputs, source_batch)
    growing = {*inputs, *(data for batched in batched_ops for data in batched.results)}
    refusal = find_shared_random_op(graph, grows=lambda data: data in growing, stays=lambda data: data not in growing)
    if refusal:
        raise refusal
    rewrite_ops(context, inputs, batched_ops, BatchChange(source_batch, batch))
    ports.forget_output_sizes(graph, names_too=True)
    context.interface.is_batched_by_sample = True


def needs_rebatching(context: Context, inputs: Mapping[Data, int]) -> bool:
    """Whether a model exported for one sample, whose shapes also fit a larger batch, would be wrong for it.

    It would be if it merged the samples, as a Reshape to [1,-1] does, or if an op served only the first. Mixing that
    rebatching cannot fix gives a warning. Samples that would be left out raise `CannotRebatch`.
    """
    graph = context.model.graph
    declared = [(data, data.port) for data in inputs if data.port]
    any_batch = dims.symbol("batch", low=1)
    single_sample_op = None
    try:
        if has_random_or_scatter(graph) and not _shape_conflict(graph, inputs, any_batch):
            single_sample_op = find_single_sample_op(graph, any_batch)
        batched_ops = _infer_and_track(graph, inputs)
        if single_sample_op is not None:
            context.warn(f"{single_sample_op.op} now serves each sample, where it would have served only the first")
            return True
        if taker := next(filter(drops_batch_axis, batched_ops), None):
            # The axis may be a sequence, whose first step is meant.
            context.warn(f"the source had a batch of 1, and with more, {taker.op} takes only the first sample")
            return False
        batch_axes = _axes_to_grow(batched_ops)
        return not _shape_conflict(graph, inputs, any_batch) and _any_is_static(batch_axes)
    except CannotRebatch as refusal:
        if single_sample_op is not None:
            raise single_sample_op from None
        if refusal.mixed_axis:
            context.warn(f"the source had a batch of 1, and with more, {refusal.op} mixes the samples")
        return False
    except ShapeError:  # the axis is no batch, or the other inputs were changed to go with it
        return False
    finally:
        for data, port in declared:
            graph.declare_input(data, port)


def _batched_inputs(graph: Graph, context: Context) -> dict[Data, int]:
    found = {data: axis for data in fed_inputs(graph) if (axis := batch_axis(data, context)) is not None}
    is_agreed = len({shape(data)[axis] for data, axis in found.items()}) == 1
    if not is_agreed and (ambiguity := _ambiguous_batch_axis(found, context)):
        raise UsageError(f"--batch: {ambiguity}")
    if not found:
        raise UsageError("--batch: no input has a batch axis\n  Name it n in --layout.")
    return found


def _ambiguous_batch_axis(inputs: Mapping[Data, int], context: Context) -> str | None:
    """A message about the first input whose axis 0 is fixed above 1 and which has no layout to say it is the batch."""
    layouts = named_layouts(context.model.graph, context)
    for data, axis in inputs.items():
        if data.name not in layouts and isinstance(size := shape(data)[axis], int) and size > 1:
            second_axis = quoted(f"{data.name}(?n...)")
            no_batch = quoted(f"{data.name}(...)")
            advice = (
                f"which is, as in --layout {second_axis}, or that none is" if data.rank != 1 else "that it has none"
            )
            return (
                f"input '{data.name}' is {dims.show(data.shape)}, so its first axis may not be the batch\n"
                f"  Say {advice}: --layout {no_batch}"
            )
    return None


def _declare_batch(graph: Graph, inputs: Mapping[Data, int], batch: Dim) -> None:
    """Declare the inputs with this batch size, and drop the facts about dims that held for the old one."""
    graph.model.facts = Facts()
    for data, axis in inputs.items():
        assert data.port is not None and data.port.shape is not None
        sizes = tuple(batch if at == axis else size for at, size in enumerate(data.port.shape))
        graph.declare_input(data, replace(data.port, shape=sizes))


def _infer_and_track(graph: Graph, inputs: Mapping[Data, int], source_batch: int = 1) -> list[BatchedOp]:
    _declare_batch(graph, inputs, source_batch)
    infer_graph(graph)
    fold_small_constants(graph)
    infer_graph(graph, learn=True)
    return track_batch(graph, inputs, source_batch)


def fold_small_constants(graph: Graph) -> None:
    """Exporters compute arguments such as Resize's scales, and tracking needs the shapes that follow from them."""
    for op in graph.ops:
        infer_op(op)
        sizes = [dims.static(data.shape) for data in op.outputs]
        is_small = all(size is not None and dims.at_least(MOST_ELEMENTS, dims.product(size)) for size in sizes)
        if not is_small or op.bodies or op.type in ("QuantizeLinear", "DequantizeLinear"):
            continue
        if not all(data.is_constant for data in op.inputs if data):
            continue
        with contextlib.suppress(Unknown):
            values = evaluate(op, [data.tensor for data in op.inputs])
            for data, value in zip(op.outputs, values, strict=False):
                if isinstance(value, Tensor):
                    graph.replace_uses(data, constant(value, data.name))
    graph.remove_unused(graph.ops)


def _shape_conflict(graph: Graph, inputs: Mapping[Data, int], batch: Dim) -> str | None:
    """Why the model, as it is, cannot take this batch."""
    _declare_batch(graph, inputs, batch)
    try:
        infer_graph(graph, learn=True)
    except ShapeError as error:
        return str(error)
    forced = graph.model.facts.resolve(batch)
    return f"its ops need a batch of {forced}" if forced != batch and isinstance(forced, int) else None


def _require_fit(graph: Graph, inputs: Mapping[Data, int], size: Size, name: str) -> None:
    if reason := _shape_conflict(graph, inputs, ports.dim_for(size, name)):
        raise MoError(f"the model cannot take --batch {size}: {reason}\n  Export it with the batch that you need.")


def _change_fixed_batch(context: Context, inputs: Mapping[Data, int], source_batch: int, size: Size, name: str) -> None:
    """Change a hard-coded batch size above 1. If rebatching fails, go on only if a layout names the batch axis."""
    graph = context.model.graph
    any_batch = dims.symbol(name, low=1)
    ambiguity = _ambiguous_batch_axis(inputs, context)
    batch = ports.dim_for(size, name)
    try:
        batch_axes = _axes_to_grow(_infer_and_track(graph, inputs, source_batch))
    except CannotRebatch as refusal:
        if ambiguity:
            raise UsageError(f"{refusal.cause}\n  Also, {ambiguity}") from None
        may_grow = dims.bounds(batch)[1] > source_batch
        if may_grow and not _shape_conflict(graph, inputs, any_batch) and find_single_sample_op(graph, any_batch):
            raise
        if _shape_conflict(graph, inputs, batch):
            raise
        if not isinstance(refusal, UntrackedOp):
            context.warn(
                f"the batch size was changed without rebatching, although {refusal.op} does not keep samples apart"
            )
    else:
        # Rebatching keeps the old size wherever the model reads it. So a model that depends on the batch size, and
        # whose shapes fit any, is left as it is.
        fits = not _shape_conflict(graph, inputs, any_batch) and not _any_is_static(batch_axes)
        gives_sizes = any(end.data.symbolic is not None for end in graph.outputs)
        is_left_alone = fits and (
            gives_sizes or _uses_batch_size_as_value(graph, any_batch) or has_random_or_scatter(graph)
        )
        if not is_left_alone:
            rebatch(context, inputs, batch, source_batch)
        elif ambiguity:
            raise UsageError(f"--batch: {ambiguity}")
        else:
            _require_fit(graph, inputs, size, name)


def _change_dynamic_batch(context: Context, inputs: Mapping[Data, int], size: Size, name: str) -> None:
    """Change a batch size that is declared dynamic. Rebatch only if the ops show that it is in fact hard-coded."""
    graph = context.model.graph
    any_batch = dims.symbol(name, low=1)
    try:
        batch_axes = _axes_to_grow(_infer_and_track(graph, inputs))
    except CannotRebatch as refusal:
        if _shape_conflict(graph, inputs, any_batch):
            raise
        if refusal.mixed_axis and _certainly_mixes_samples(refusal.mixed_axis, any_batch, refusal.op.type):
            raise
        if taker := next((op for op in graph.ops if _takes_one_sample(op, any_batch)), None):
            context.warn(
                f"{taker} takes one sample of the batch, so a sample's results may depend on the others, and "
                "verification then fails. If that is meant, give the sizes with --input in place of --batch."
            )
        _require_fit(graph, inputs, size, name)
        return
    except ShapeError:  # it was never meant for one sample
        batch_axes = []
    if batch_axes and (
        _shape_conflict(graph, inputs, any_batch)
        or _any_is_static(batch_axes)
        or _uses_batch_size_as_value(graph, any_batch)
        or _scatters_only_to_first_sample(graph, any_batch)
    ):
        rebatch(context, inputs, ports.dim_for(size, name))
    else:
        _require_fit(graph, inputs, size, name)


def _takes_one_sample(op: Op, batch: Dim) -> bool:
    if op.type != "Gather" or not op.inputs[1].is_constant or op.inputs[1].rank != 0 or not op.inputs[0].shape:
        return False
    is_read = not all(has_trait(user, Trait.READS_SHAPE) for user in op.output.users)
    return is_read and op.inputs[0].shape[op["axis"]] == batch


def _axes_to_grow(batched_ops: list[BatchedOp]) -> list[tuple[Data, int]]:
    """The axes that hold samples, and those that need a slice for each sample, as an LSTM's initial state does."""
    found = []
    for batched in batched_ops:
        found += [(data, axis.index) for data, axis in batched.results.items()]
        found += [(batched.op.inputs[at], axis) for at, axis in batched.repeats.items()]
    return found


def _any_is_static(batch_axes: list[tuple[Data, int]]) -> bool:
    """Whether an axis that should grow with the batch has a fixed size."""
    return any(data.shape and isinstance(data.shape[axis], int) for data, axis in batch_axes)


def _scatters_only_to_first_sample(graph: Graph, batch: Expr) -> bool:
    found = find_single_sample_op(graph, batch)
    return found is not None and found.op.type == "ScatterND"


def _uses_batch_size_as_value(graph: Graph, batch: Expr) -> bool:
    """Whether the number of samples goes into values, and not only into shapes."""
    for op in graph.ops:
        for data in op.outputs:
            if data.symbolic is None:
                continue
            holds_batch_size = any(item is not None and batch.atom in dims.symbols(item) for item in data.symbolic.flat)
            if holds_batch_size and any(_reads_as_value(user, data) for user in data.users):
                return True
    return False


def _reads_as_value(op: Op, sizes: Data) -> bool:
    """Whether `op` does anything with `sizes` other than shape a tensor or compute further sizes."""
    is_size_operand = sizes in map(op.input, record_of(op).size_operands) and op.type != "Range"
    computes_sizes = bool(op.outputs) and op.output.symbolic is not None
    return not is_size_operand and not computes_sizes


def _certainly_mixes_samples(mixed_axis: tuple[Data, int], batch: Dim, op_type: str) -> bool:
    """Ops that only rearrange do not count: indices may pick each sample's own row, and a Split may undo a Concat."""
    data, axis = mixed_axis
    rearranges = op_type.startswith(("Gather", "Scatter")) or op_type in ("Concat", "Split", "Tile", "Slice")
    return not rearranges and data.shape is not None and data.shape[axis] == batch
