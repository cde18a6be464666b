"""`--input_shape`, shapes in `--input`, and `--static_shape`."""

from __future__ import annotations

from dataclasses import replace

from mo.errors import MoError, ShapeError, UsageError
from mo.front.interface import ports
from mo.front.interface.batch.setting import needs_rebatching, rebatch
from mo.front.interface.batch.tracking import CannotRebatch
from mo.front.interface.built_in_sizes import find_built_in_size
from mo.graph import Data, Dim, Graph, Shape, dims
from mo.ops.inference import infer_graph
from mo.options.command_line import quoted
from mo.options.shapes import Size, Sizes, show
from mo.transform import Context, graph_transform
from mo.transform.interface import batch_axis, fed_inputs


@graph_transform()
def set_shapes(graph: Graph, context: Context) -> None:
    """Give inputs the shapes and ranges of --input and --input_shape."""
    requested = _requested(graph, context)
    if not requested:
        return
    flag = "--input_shape" if context.options.input_shape else "--input"
    before = {data: data.shape for data in requested}
    built_in = find_built_in_size(graph, requested, context)
    _declare(graph, requested, flag)
    reason = _shape_conflict(graph, requested, before, flag)
    grown, size = _grown_batch(requested, before, context)
    try:
        if built_in and not reason:
            raise _built_in_error(built_in, flag)
        if grown and (reason or needs_rebatching(context, grown)):
            rebatch(context, grown, ports.dim_for(size, "batch"))
        elif reason:
            raise UsageError(reason)
    except ShapeError as error:
        raise UsageError(reason or str(error)) from None
    except CannotRebatch as refusal:  # its own advice is to use this very flag
        no_batch = ",".join(f"{data.name}(...)" for data in grown)
        otherwise = "" if reason else f" If that axis is no batch, add --layout {quoted(no_batch)}"
        raise MoError(f"{refusal.cause}\n  Export the model with the batch that you need.{otherwise}") from None
    if built_in:  # the batch has been dealt with, so it was not the only obstacle
        raise _built_in_error(built_in, flag)
    ports.infer_without_facts(graph)


def _built_in_error(reason: str, flag: str) -> UsageError:
    return UsageError(
        f"{flag}: the model has its old sizes built in: {reason}\n"
        "  Export it at the size that you need, or with dynamic axes. For an image, --resize in place of the new sizes "
        "scales any frame to the old ones."
    )


def _grown_batch(
    requested: dict[Data, Sizes], before: dict[Data, Shape | None], context: Context
) -> tuple[dict[Data, int], Size]:
    """The inputs whose batch of 1 was given another size, with their batch axes, and that size.

    There are no such inputs if they were given different sizes.
    """
    grown = {}
    for data, new_shape in requested.items():
        axis = batch_axis(data, context)
        old_shape = before[data] or ()
        if axis is not None and axis < len(old_shape) and old_shape[axis] == 1 and new_shape[axis] != 1:
            grown[data] = axis
    sizes = {requested[data][at] for data, at in grown.items()}
    return (grown, sizes.pop()) if len(sizes) == 1 else ({}, 1)


def _shape_conflict(
    graph: Graph, requested: dict[Data, Sizes], before: dict[Data, Shape | None], flag: str
) -> str | None:
    """Why the model, as it is, cannot take the shapes."""
    try:
        infer_graph(graph, learn=True)
    except ShapeError as error:
        for data, sizes in requested.items():
            if hint := _layout_hint(data.name, before[data], sizes, flag):
                return f"{error}\n  {hint}"
        return f"{error}\n  The model does not fit the shapes given to {flag}."
    for data, sizes in requested.items():
        for axis, (old, size, found) in enumerate(zip(before[data] or (), sizes, data.shape or (), strict=False)):
            if isinstance(old, int) and isinstance(found, int) and not isinstance(size, int):
                return f"{flag}: axis {axis} of '{data.name}' cannot be {size}: the model's ops need {found}"
    return None


def _requested(graph: Graph, context: Context) -> dict[Data, Sizes]:
    shapes, inputs = context.options.input_shape, fed_inputs(graph)
    if shapes and not context.options.input:
        if len(shapes) != len(inputs):
            raise UsageError(
                f"--input_shape expects a shape for each of the inputs {', '.join(repr(x.name) for x in inputs)}, "
                f'not {len(shapes)}\n  Or name those that you mean: --input "name[1,3,224,224]".'
            )
        return dict(zip(inputs, shapes, strict=True))
    listed = context.interface.listed_inputs
    return {x: sizes for x in graph.inputs if x.name in listed and (sizes := listed[x.name].shape) is not None}


def _declare(graph: Graph, requested: dict[Data, Sizes], flag: str) -> None:
    narrowed: dict[tuple[Dim, Size], Dim] = {}  # dims that were one stay one

    def dim(old: Dim, size: Size, name: str) -> Dim:
        new = ports.dim_for(size, dims.symbol_name(old) or name)
        return new if isinstance(old, int) else narrowed.setdefault((old, size), new)

    for data, sizes in requested.items():
        assert data.port is not None
        if data.container is not None or (data.port.default and data.port.default.shape != sizes):
            raise UsageError(f"{flag}: '{data.name}' has a default value or is no tensor, so its shape must stay")
        if data.rank not in (None, len(sizes)):
            raise UsageError(
                f"{flag}: '{data.name}' is {dims.show(data.shape)}, so expected {data.rank} sizes, not {show(sizes)}"
            )
        old = data.shape or (0,) * len(sizes)
        shape = tuple(dim(old[axis], size, f"{data.name}_dim{axis}") for axis, size in enumerate(sizes))
        if any(isinstance(a, int) and a != b for a, b in zip(old, shape, strict=True)):
            ports.forget_output_sizes(graph)
        graph.declare_input(data, replace(data.port, shape=shape))


def _layout_hint(name: str, declared: Shape | None, sizes: Sizes, flag: str) -> str | None:
    """Advice for a shape that seems to have its channels at the wrong end."""
    if declared is None or len(declared) < 3:
        return None
    for looks, given, own in (("channels-last", -1, 1), ("channels-first", 1, -1)):
        channels, other = declared[own], declared[given]
        # An image has fewer channels than rows or columns. Without that, a height could be taken for the channels.
        is_channels = isinstance(channels, int) and (len(declared) == 3 or not dims.at_least(channels, other + 1))
        if is_channels and sizes[given] == channels != sizes[own]:
            return (
                f"The shape given to {flag} looks {looks}; the model's input '{name}' is {dims.show(declared)}.\n"
                "  Shapes are in the model's own layout. To feed it another, add --layout."
            )
    return None


@graph_transform()
def require_static_shapes(graph: Graph, context: Context) -> None:
    """With --static_shape, refuse inputs whose sizes are open. Fixed sizes fold with or without it."""
    if not context.options.static_shape:
        return
    for data in fed_inputs(graph):
        if dims.static(data.shape) is None:
            raise UsageError(
                f"--static_shape needs fixed sizes, but input '{data.name}' is {dims.show(data.shape)}\n"
                "  Give them with --input_shape, --input, --dims or --batch."
            )
