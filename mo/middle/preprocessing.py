"""Preprocessing inside the model: plain ops at the inputs, which other rules then fold into the first weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mo.errors import UsageError, did_you_mean
from mo.graph import Data, Graph, dims
from mo.graph.tensor import Array
from mo.ops.inference import infer_graph
from mo.options.channel_values import ChannelValues
from mo.options.layouts import LayoutSpec
from mo.options.pixels import are_for_unit_range, unit_statistics_error
from mo.transform import Builder, Context, graph_transform
from mo.transform.interface import adapt_input, fed_inputs, known_rank, named_layouts, port_name


@graph_transform()
def add_preprocessing(graph: Graph, context: Context) -> None:
    """Reverse the channels of inputs, subtract their mean and divide by their scale, in that order."""
    options = context.options
    inputs = fed_inputs(graph)
    if not (options.mean_values or options.scale_values or options.scale or options.reverse_input_channels):
        return
    layouts = named_layouts(graph, context)
    means = _by_input(options.mean_values, inputs, "--mean_values", context)
    scales = _by_input(options.scale_values, inputs, "--scale_values", context)
    if options.scale:
        scales = dict.fromkeys(_scaled_inputs(inputs, context), (options.scale,))
    for data in inputs:
        listed = context.interface.listed_inputs.get(data.name)
        statistics = means.get(data, ()), scales.get(data, ())
        if listed and listed.dtype == "uint8" and are_for_unit_range(*statistics):
            name = data.name if len(inputs) > 1 else ""
            raise unit_statistics_error(*statistics, f"'{data.name}' takes uint8,", name)
    flips = _reversed_axes(inputs, layouts, context) if options.reverse_input_channels else {}
    for data in inputs:
        layout = layouts.get(data.name)
        mean = _operand(data, layout, means.get(data), "--mean_values")
        scale = _operand(data, layout, scales.get(data), "--scale_values")
        assert data.port is not None
        adapt_input(context, data, data.port, partial(_preprocessed, flips.get(data), mean, scale))
    infer_graph(graph)


def _preprocessed(flip: int | None, mean: Array | None, scale: Array | None, build: Builder, data: Data) -> Data:
    if flip is not None:
        data = build.Gather(data, [2, 1, 0], axis=flip)
    if mean is not None:
        data = build.Sub(data, mean)
    return data if scale is None else build.Div(data, scale)


def _by_input(
    given: Sequence[ChannelValues], inputs: Sequence[Data], flag: str, context: Context
) -> dict[Data, tuple[float, ...]]:
    named = {data.name: data for data in inputs}
    if given and given[0].name is None:
        if len(given) != len(inputs):
            raise UsageError(
                f"{flag} expects a list for each of the inputs {', '.join(map(repr, named))}, not {len(given)}\n"
                "  Or name those that you mean, as in name[1,2,3]."
            )
        return {data: each.values for data, each in zip(inputs, given, strict=True)}
    given = [replace(each, name=port_name(str(each.name), context)) for each in given]
    for each in given:
        if each.name not in named:
            raise UsageError(f"{flag}: the model has no input '{each.name}'.{did_you_mean(str(each.name), named)}")
    return {named[str(each.name)]: each.values for each in given}


def _is_float(data: Data) -> bool:
    return data.dtype is not None and data.dtype.is_float


def _scaled_inputs(inputs: Sequence[Data], context: Context) -> list[Data]:
    if not any(map(_is_float, inputs)):
        raise UsageError("--scale needs an input of floats, and the model has none")
    if 0 < (context.options.scale or 1) < 1:
        context.warn("--scale divides: a value below 1 makes the inputs larger")
    return list(filter(_is_float, inputs))


def _channel_axes(data: Data, layout: LayoutSpec | None, flag: str) -> list[int]:
    """The axis that the layout names, or else those where channels usually are."""
    rank = known_rank(data, data.name, flag)
    if layout and layout.source:
        return [axis] if (axis := layout.axis("c", rank)) is not None else []
    if rank == 0:
        return []
    if rank == 3:  # it may lack a batch axis
        return [0, 1, 2]
    return sorted({min(1, rank - 1), rank - 1})


def _axes_of_size(data: Data, layout: LayoutSpec | None, count: int, flag: str) -> list[int]:
    sizes = data.shape or ()
    axes = _channel_axes(data, layout, flag)
    if layout and layout.source:
        return [axis for axis in axes if dims.equal(sizes[axis], count) is not False]
    return [axis for axis in axes if sizes[axis] == count]


def _operand(data: Data, layout: LayoutSpec | None, values: Sequence[float] | None, flag: str) -> Array | None:
    """`values` in the input's type, and shaped to broadcast along its channels."""
    if values is None:
        return None
    if data.dtype is None or not data.dtype.is_float:
        raise UsageError(f"{flag} needs an input that the model reads as floats, but '{data.name}' is {data.dtype}")
    with np.errstate(over="ignore"):
        array = np.array(values, data.dtype.numpy)
    if not np.isfinite(array).all() or (flag != "--mean_values" and not array.all()):
        raise UsageError(f"{flag}: '{data.name}' is {data.dtype}, which cannot hold {list(values)}")
    if len(values) == 1:
        return array.reshape(())
    axes = _axes_of_size(data, layout, len(values), flag)
    sizes = data.shape or ()
    if len(axes) == 1:
        return array.reshape(-1, *[1] * (len(sizes) - axes[0] - 1))
    described = f"'{data.name}' is {dims.show(sizes)}"
    counts = [size for axis in _channel_axes(data, layout, flag) if isinstance(size := sizes[axis], int)]
    if axes or not counts:
        raise UsageError(f"{flag}: {described}, and which axis holds its channels is unclear\n  Name it c in --layout.")
    likeliest = min(counts, key=lambda count: (count == 1, count))
    raise UsageError(f"{flag}: {described}, so expected one value or {likeliest}, one a channel, not {len(values)}")


def _reversed_axes(inputs: Sequence[Data], layouts: dict[str, LayoutSpec], context: Context) -> dict[Data, int]:
    """The channel axis of each input that has three channels."""
    flag = "--reverse_input_channels"
    found = {}
    for data in inputs:
        if data.name in layouts or data.rank in (3, 4, 5):
            axes = _axes_of_size(data, layouts.get(data.name), 3, flag)
            if len(axes) > 1:
                raise UsageError(f"{flag}: {data} has several axes of size 3\n  Name the channels c in --layout.")
            if axes:
                found[data] = axes[0]
    if not found:
        raise UsageError(
            f"{flag} needs an input with three channels, but the inputs are {', '.join(map(str, inputs))}\n"
            "  If one has them, name that axis c in --layout."
        )
    if len(found) < len(inputs):
        context.warn(f"{flag} applies only to {', '.join(repr(data.name) for data in found)}")
    return found
