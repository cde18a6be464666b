"""Giving the inputs another batch, with mending only where the model needs it."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from mo.errors import MoError, ShapeError, UsageError
from mo.front.interface import ports
from mo.front.interface.batch.mending import Growth, mend
from mo.front.interface.batch.sharing import may_serve_one_sample, served_once, shared_draw
from mo.front.interface.batch.tracking import BatchedOp, Refusal, Unfollowed, takes_the_sample, track
from mo.graph import Data, Dim, Expr, Graph, Op, Tensor, dims
from mo.graph.facts import Facts
from mo.graph.graph import constant
from mo.ops.evaluation import evaluate
from mo.ops.inference import infer_graph, infer_op
from mo.ops.operands import MOST_ELEMENTS, Unknown, shape
from mo.ops.record import Trait, has_trait, record_of
from mo.options.command_line import quoted
from mo.options.shapes import Size
from mo.transform import Context
from mo.transform.interface import batch_axis, fed_inputs, named_layouts


def give_batch(graph: Graph, context: Context, size: Size) -> None:
    inputs = _batched_inputs(graph, context)
    old = {shape(data)[axis] for data, axis in inputs.items()}
    name = next((label for each in map(ports.label, old) if len(old) == 1 and (label := each.strip("?"))), "batch")
    ports.forget_output_sizes(graph)
    fixed = [each for each in old if isinstance(each, int) and each]
    if len(fixed) == 1 and fixed[0] not in (1, size):
        _resize(context, inputs, fixed[0], size, name)
    elif size == 1 or old == {size}:
        _require_fit(graph, inputs, size, name)
    elif 1 in old:
        widen(context, inputs, ports.dim_for(size, name))
    elif fixed:
        _require_fit(graph, inputs, size, name)
    else:
        _narrow(context, inputs, size, name)
    ports.infer_without_facts(graph)


def widen(context: Context, inputs: Mapping[Data, int], batch: Dim, count: int = 1) -> None:
    """Make what the model computes for each of its `count` samples its result for each sample of `batch`."""
    graph = context.model.graph
    batched_ops = _tracked(graph, inputs, count)
    growing = {*inputs, *(data for batched in batched_ops for data in batched.results)}
    if refusal := shared_draw(graph, growing.__contains__, lambda data: data not in growing):
        raise refusal
    mend(context, inputs, batched_ops, Growth(count, batch))
    ports.forget_output_sizes(graph, names_too=True)
    context.interface.is_batched_by_sample = True


def swallows_batch(context: Context, inputs: Mapping[Data, int]) -> bool:
    """Whether a model for one sample takes more only by merging them, as a Reshape to [1,-1] does, or by serving one.

    If it mixes them in a way that cannot be mended, there is a warning, and if it leaves some out, a `Refusal`.
    """
    graph, declared = context.model.graph, [(data, data.port) for data in inputs if data.port]
    any_batch, neglect = dims.symbol("batch", low=1), None
    try:
        if may_serve_one_sample(graph) and not _misfit(graph, inputs, any_batch):
            neglect = served_once(graph, any_batch)
        batched_ops = _tracked(graph, inputs)
        if neglect is not None:
            context.warn(f"{neglect.op} now serves each sample, where it would have served only the first")
        elif taker := next(filter(takes_the_sample, batched_ops), None):  # as of a sequence, whose first step is meant
            context.warn(f"the source had a batch of 1, and with more, {taker.op} takes only the first sample")
            return False
        batch_axes = _axes_to_grow(batched_ops)
        return neglect is not None or (not _misfit(graph, inputs, any_batch) and _ignores(batch_axes))
    except Refusal as refusal:
        if neglect is not None:
            raise neglect from None
        if refusal.mixed:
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
    if not is_agreed and (doubt := _doubt(found, context)):
        raise UsageError(f"--batch: {doubt}")
    if not found:
        raise UsageError("--batch: no input has a batch axis\n  Name it n in --layout.")
    return found


def _doubt(inputs: Mapping[Data, int], context: Context) -> str | None:
    """What to say of an input whose first axis is fixed above 1, and which no layout calls the batch."""
    layouts = named_layouts(context.model.graph, context)
    for data, axis in inputs.items():
        if data.name not in layouts and isinstance(size := shape(data)[axis], int) and size > 1:
            second, none = quoted(f"{data.name}(?n...)"), quoted(f"{data.name}(...)")
            advice = f"which is, as in --layout {second}, or that none is" if data.rank != 1 else "that it has none"
            return (
                f"input '{data.name}' is {dims.show(data.shape)}, so its first axis may not be the batch\n"
                f"  Say {advice}: --layout {none}"
            )
    return None


def _declare(graph: Graph, inputs: Mapping[Data, int], batch: Dim) -> None:
    """Facts about the dims held for another batch, and so are dropped."""
    graph.model.facts = Facts()
    for data, axis in inputs.items():
        assert data.port is not None and data.port.shape is not None
        sizes = tuple(batch if at == axis else size for at, size in enumerate(data.port.shape))
        graph.declare_input(data, replace(data.port, shape=sizes))


def _tracked(graph: Graph, inputs: Mapping[Data, int], count: int = 1) -> list[BatchedOp]:
    _declare(graph, inputs, count)
    infer_graph(graph)
    fold_arguments(graph)
    infer_graph(graph, learn=True)
    return track(graph, inputs, count)


def fold_arguments(graph: Graph) -> None:
    """Exporters compute arguments such as Resize's scales, and tracking needs the shapes that follow from them."""
    for op in graph.ops:
        infer_op(op)
        sizes = [dims.static(data.shape) for data in op.outputs]
        is_small = all(size is not None and dims.at_least(MOST_ELEMENTS, dims.product(size)) for size in sizes)
        if is_small and not op.bodies and all(data.is_constant for data in op.inputs if data):
            with contextlib.suppress(Unknown):
                for data, value in zip(op.outputs, evaluate(op, [x.tensor for x in op.inputs]), strict=False):
                    if isinstance(value, Tensor) and op.type not in ("QuantizeLinear", "DequantizeLinear"):
                        graph.replace_uses(data, constant(value, data.name))
    graph.remove_unused(graph.ops)


def _misfit(graph: Graph, inputs: Mapping[Data, int], batch: Dim) -> str | None:
    """Why the model, as it is, cannot take this batch."""
    _declare(graph, inputs, batch)
    try:
        infer_graph(graph, learn=True)
    except ShapeError as error:
        return str(error)
    forced = graph.model.facts.resolve(batch)
    return f"its ops need a batch of {forced}" if forced != batch and isinstance(forced, int) else None


def _require_fit(graph: Graph, inputs: Mapping[Data, int], size: Size, name: str) -> None:
    if reason := _misfit(graph, inputs, ports.dim_for(size, name)):
        raise MoError(f"the model cannot take --batch {size}: {reason}\n  Export it with the batch that you need.")


def _resize(context: Context, inputs: Mapping[Data, int], count: int, size: Size, name: str) -> None:
    """A hard-coded batch above 1. Only one that a layout names is trusted where it cannot be mended."""
    graph, any_batch, doubt = context.model.graph, dims.symbol(name, low=1), _doubt(inputs, context)
    batch = ports.dim_for(size, name)
    try:
        batch_axes = _axes_to_grow(_tracked(graph, inputs, count))
    except Refusal as refusal:
        if doubt:
            raise UsageError(f"{refusal.cause}\n  Also, {doubt}") from None
        may_grow = dims.bounds(batch)[1] > count
        if may_grow and not _misfit(graph, inputs, any_batch) and served_once(graph, any_batch):
            raise
        if _misfit(graph, inputs, batch):
            raise
        if not isinstance(refusal, Unfollowed):
            context.warn(
                f"the batch was changed with nothing mended, although {refusal.op} does not keep samples apart"
            )
    else:
        # Mending would keep the old count where the model reads it, so one that fits as it is stays as it is.
        fits = not _misfit(graph, inputs, any_batch) and not _ignores(batch_axes)
        gives_sizes = any(end.data.symbolic is not None for end in graph.outputs)
        if not fits or not (gives_sizes or _computes_with(graph, any_batch) or may_serve_one_sample(graph)):
            widen(context, inputs, batch, count)
        elif doubt:
            raise UsageError(f"--batch: {doubt}")
        else:
            _require_fit(graph, inputs, size, name)


def _narrow(context: Context, inputs: Mapping[Data, int], size: Size, name: str) -> None:
    """A model that declares an open batch is left as it is, unless it plainly does not live up to that."""
    graph, any_batch = context.model.graph, dims.symbol(name, low=1)
    try:
        batch_axes = _axes_to_grow(_tracked(graph, inputs))
    except Refusal as refusal:
        if _misfit(graph, inputs, any_batch):
            raise
        if refusal.mixed and _is_mixed(refusal.mixed, any_batch, refusal.op.type):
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
        _misfit(graph, inputs, any_batch)
        or _ignores(batch_axes)
        or _computes_with(graph, any_batch)
        or _fills_only_the_first(graph, any_batch)
    ):
        widen(context, inputs, ports.dim_for(size, name))
    else:
        _require_fit(graph, inputs, size, name)


def _takes_one_sample(op: Op, batch: Dim) -> bool:
    if op.type != "Gather" or not op.inputs[1].is_constant or op.inputs[1].rank != 0 or not op.inputs[0].shape:
        return False
    is_read = not all(has_trait(user, Trait.READS_SHAPE) for user in op.output.users)
    return is_read and op.inputs[0].shape[op["axis"]] == batch


def _axes_to_grow(batched_ops: list[BatchedOp]) -> list[tuple[Data, int]]:
    """Those that hold samples, and those that must have a slice for each, as an LSTM's first state does."""
    found = []
    for batched in batched_ops:
        found += [(data, axis.index) for data, axis in batched.results.items()]
        found += [(batched.op.inputs[at], axis) for at, axis in batched.repeats.items()]
    return found


def _ignores(batch_axes: list[tuple[Data, int]]) -> bool:
    """Whether an axis that should grow with the batch has a fixed size."""
    return any(data.shape and isinstance(data.shape[axis], int) for data, axis in batch_axes)


def _fills_only_the_first(graph: Graph, batch: Expr) -> bool:
    return (neglect := served_once(graph, batch)) is not None and neglect.op.type == "ScatterND"


def _computes_with(graph: Graph, batch: Expr) -> bool:
    """Whether the number of samples goes into values, and not only into shapes."""
    for data in (data for op in graph.ops for data in op.outputs if data.symbolic is not None):
        assert data.symbolic is not None
        if any(item is not None and batch.atom in dims.symbols(item) for item in data.symbolic.flat):
            for user in data.users:
                takes_size = data in map(user.input, record_of(user).size_operands) and user.type != "Range"
                if not takes_size and (not user.outputs or user.output.symbolic is None):
                    return True
    return False


def _is_mixed(mixed: tuple[Data, int], batch: Dim, op_type: str) -> bool:
    """Indices may well pick each sample's own row, and what is joined or cut along the batch may be put back."""
    data, axis = mixed
    rearranges = op_type.startswith(("Gather", "Scatter")) or op_type in ("Concat", "Split", "Tile", "Slice")
    return not rearranges and data.shape is not None and data.shape[axis] == batch
