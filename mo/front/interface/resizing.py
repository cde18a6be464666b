"""`--resize`: an image input takes frames of any size, and the model scales them to its own."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from mo.errors import UsageError
from mo.front.interface import ports
from mo.front.interface.bilinear import bilinear_from_bytes, frame_size, gathered_bilinear, is_large_frame_of_bytes
from mo.graph import Data, Graph, dims, dtypes
from mo.ops.inference import infer_graph
from mo.ops.operands import shape
from mo.options.detection import Resizing
from mo.options.layouts import LayoutSpec
from mo.options.pixels import Pixels, are_for_bytes, are_for_unit_range
from mo.options.shapes import Range
from mo.transform import Builder, Context, graph_transform
from mo.transform.capabilities import Feature
from mo.transform.context import ResizedInput
from mo.transform.interface import adapt_input, fed_inputs, named_layouts

_GREY = 114  # what YOLO's trainers fill with
_CHANNELS = (1, 3, 4)


@graph_transform()
def add_resizing(graph: Graph, context: Context) -> None:
    """With --resize, let the image have any height and width, and stretch, letterbox or crop it to the model's."""
    options = context.options
    if options.resize is None:
        return
    if context.target.needs_input_ranges and not (options.resize_from or options.maxShapes):
        raise UsageError("an engine needs the sizes of its frames\n  Give them, as in --resize_from 120..480,160..640.")
    layouts = named_layouts(graph, context)
    images = {data: axes for data in fed_inputs(graph) if (axes := _image_axes(data, layouts.get(data.name)))}
    if len(images) != 1:
        raise UsageError(
            f"--resize needs one input that is an image, but the inputs are {', '.join(map(str, fed_inputs(graph)))}\n"
            '  Name the axes h and w of that one in --layout, and no such axes of any other, as in "mask(...)".'
        )
    [(data, axes)] = images.items()
    if (size := dims.static(tuple(shape(data)[axis] for axis in axes))) is None:
        raise UsageError(
            f"--resize needs the height and the width to scale to, but '{data.name}' is {dims.show(data.shape)}\n"
            "  Fix those with --input or --input_shape."
        )
    assert data.port is not None
    sizes = list(data.port.shape or shape(data))
    for axis, given, name in zip(axes, options.resize_from or (Range(1),) * 2, ("height", "width"), strict=True):
        sizes[axis] = ports.dim_for(given, f"frame_{name}")
    frame = ResizedInput(data.name, axes, size, _fill(options.resize, data, context), _shortest(options.resize, size))
    context.interface.frame = frame
    adapt_input(context, data, replace(data.port, shape=tuple(sizes), proto=None), partial(_resized, frame))
    infer_graph(graph)


def _image_axes(data: Data, layout: LayoutSpec | None) -> tuple[int, int] | None:
    if data.rank is None or data.dtype is None or data.dtype.kind not in ("float", "uint", "int"):
        return None
    if layout and layout.source:
        height, width = (layout.axis(label, data.rank) for label in "hw")
        return None if height is None or width is None else (height, width)
    if data.rank not in (3, 4) or (data.rank == 3 and data.dtype.bits > 8 and not data.dtype.is_float):
        return None
    channels_first = shape(data)[-3] in _CHANNELS
    channels_last = shape(data)[-1] in _CHANNELS
    if channels_first == channels_last:
        return None
    if channels_last:
        return data.rank - 3, data.rank - 2
    return data.rank - 2, data.rank - 1


def _shortest(resizing: Resizing, size: tuple[int, ...]) -> int | None:
    """Either side of a frame may be the shorter, so the scaled one must cover both of the model's."""
    if resizing.mode != "crop":
        return None
    if resizing.shortest is not None and resizing.shortest < max(size):
        raise UsageError(
            f"--resize {resizing} leaves too little to crop {size[0]} by {size[1]} pixels from\n"
            f"  Give shortest={max(size)} or more."
        )
    return resizing.shortest or max(size)


def _fill(resizing: Resizing, data: Data, context: Context) -> float | None:
    """The value of a letterbox's bars in the result's input, so before any mean or scale is applied."""
    options, spec = context.options, context.interface.listed_inputs.get(data.name)
    if resizing.mode != "letterbox" or resizing.fill is not None:
        return resizing.fill
    if data.dtype is dtypes.UINT8 or (spec and spec.dtype and dtypes.from_numpy(spec.dtype).is_integer):
        return _GREY
    if options.pixels and options.pixels.range:
        return _normalized_grey(options.pixels, data.name)
    means = [x for each in options.mean_values for x in each.values]
    scales = [options.scale or 0, *(x for each in options.scale_values for x in each.values)]
    if are_for_bytes(means, scales):
        return _GREY
    if are_for_unit_range(means, scales):
        return _GREY / 255
    raise UsageError(
        f"a letterbox's bars are grey, but nothing says which value of '{data.name}' that is\n"
        f"  Give --resize letterbox,fill={_GREY} if it takes pixels from 0 to 255, or --resize "
        f"letterbox,fill={_GREY / 255:.3f} if from 0 to 1."
    )


def _normalized_grey(pixels: Pixels, name: str) -> float:
    assert pixels.range is not None
    black, white = pixels.range
    if len(set(pixels.mean)) > 1 or len(set(pixels.std)) > 1:
        raise UsageError(
            f"a letterbox's bars have one value, but under --pixels grey has another in each channel of '{name}'\n"
            "  Give --resize letterbox,fill=0 for bars of the mean colour."
        )
    grey = black + (white - black) * _GREY / 255
    return (grey - (pixels.mean or (0,))[0]) / (pixels.std or (1,))[0]


def _resized(frame: ResizedInput, build: Builder, data: Data) -> Data:
    assert data.dtype is not None
    scaled_size, padding = placement(frame, build, data)
    if is_large_frame_of_bytes(frame, data, build.context):
        image = bilinear_from_bytes(frame, build, data, scaled_size, padding)
    elif frame.keeps_ratio and not build.context.target.supports(Feature.SIZES_FROM_RATIOS):
        image = gathered_bilinear(frame, build, build.Cast(data, to=dtypes.FLOAT32), scaled_size, padding)
    else:
        image = _scaled_and_padded(frame, build, build.Cast(data, to=dtypes.FLOAT32), scaled_size, padding)
    return build.Cast(image if data.dtype.is_float else build.Round(image), to=data.dtype)


def _scaled_and_padded(frame: ResizedInput, build: Builder, image: Data, scaled_size: Data, padding: Data) -> Data:
    rank = len(shape(image))

    def on_axes(pair: Data, otherwise: Data | list[int]) -> Data:
        """A vector for all axes, with `pair` for the height and the width."""
        places = [rank + frame.axes.index(axis) if axis in frame.axes else axis for axis in range(rank)]
        return build.Gather(build.Concat(otherwise, pair, axis=0), places)

    image = build.Resize(image, None, None, on_axes(scaled_size, build.Shape(image)), mode="linear")
    if not frame.keeps_ratio:
        return image
    if frame.shortest:
        image = build.Slice(image, build.Sub(0, padding), build.Sub(frame.size, padding), frame.axes)
    else:
        padding_after = build.Sub(build.Sub(frame.size, scaled_size), padding)
        pads = build.Concat(on_axes(padding, [0] * rank), on_axes(padding_after, [0] * rank), axis=0)
        image = build.Pad(image, pads, frame.fill)
    sizes = dict(zip(frame.axes, frame.size, strict=True))
    return build.Reshape(image, [sizes.get(axis, 0) for axis in range(rank)])  # so that any runtime knows them


def placement(frame: ResizedInput, build: Builder, data: Data) -> tuple[Data, Data]:
    """The size that the frame is scaled to, and the padding above and left of it, which for a crop is negative."""
    if frame.shortest:
        return _cropped_placement(frame, frame.shortest, build, data)
    if frame.fill is None:
        return build.constant(frame.size), build.constant([0, 0])
    own = frame_size(frame, build, data)
    other = build.Gather(build.Shape(data), frame.axes[::-1])
    # Each side, if the other were to fit exactly. Round half to even, as Python does, in integer arithmetic.
    scaled = build.Mul(own, frame.size[::-1])
    half = build.Add(build.Sub(other, 1), build.Mod(build.Div(scaled, other), 2))
    rounded = build.Div(build.Add(build.Mul(scaled, 2), half), build.Mul(other, 2))
    scaled_size = build.Max(build.Min(rounded, frame.size), 1)
    return scaled_size, build.Div(build.Sub(frame.size, scaled_size), 2)


def _cropped_placement(frame: ResizedInput, shortest: int, build: Builder, data: Data) -> tuple[Data, Data]:
    """As in torchvision, the longer side is rounded down, and half the excess is rounded half to even."""
    own = frame_size(frame, build, data)
    scaled_size = build.Max(build.Div(build.Mul(own, shortest), build.Gather(own, [1, 0])), shortest)
    excess = build.Sub(scaled_size, frame.size)
    margin = build.Div(build.Add(excess, build.Mod(build.Div(excess, 2), 2)), 2)
    return scaled_size, build.Sub(0, margin)
