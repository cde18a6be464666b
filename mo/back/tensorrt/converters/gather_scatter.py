"""The Gather and Scatter families, OneHot, NonZero and non-maximum suppression."""

from __future__ import annotations

from typing import Any

import numpy as np

from mo.back.tensorrt.converters.sources import count_up
from mo.back.tensorrt.editions import Edition
from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import FLOATS, Objection, converts, needs_constant, not_in_rtx, too_dynamic
from mo.graph import Data, Op, Shape, dims, dtypes
from mo.ops.operands import ints, shape
from mo.target import Obstacle

_MOST_CANDIDATES = 5000  # of an image, in TensorRT's suppression


def _from_front(net: Layers, indices: Data, lengths: Shape) -> Operand:
    """Indices with no negative one. There is a length for each column, or one for all."""
    dtype, values, fixed = net.dtype(indices), indices.value, dims.static(lengths)
    if values is not None and (values >= 0).all():
        return indices
    if values is not None and fixed is not None:
        return np.where(values < 0, values + (fixed if fixed[1:] else fixed[0]), values).astype(dtype.numpy)
    if values is not None and values.ndim == 0:
        return net.size(lengths[0] + values.item())
    ends = net.cast(net.sizes(lengths), dtype) if lengths[1:] else net.size(lengths[0], dtype)
    return net.select(net.binary("LESS", indices, 0), net.binary("SUM", indices, ends), indices)


def _gathered(op: Op, net: Layers, axes: slice) -> Operand:
    """The indices for a gather layer, which leaves negative ones undefined on a dynamic axis."""
    x, indices = op.inputs
    if indices.is_constant or -1 in tuple(net.tensor(x).shape)[axes]:
        return net.tensor(_from_front(net, indices, net.shape(x)[axes]))
    return indices


@converts("Gather", "GatherElements")
def gather(op: Op, net: Layers) -> Operand:
    axis = op["axis"] % len(net.shape(op.inputs[0]))
    mode = net.trt.GatherMode.DEFAULT if op.type == "Gather" else net.trt.GatherMode.ELEMENT
    return net.add("gather_v2", op.inputs[0], _gathered(op, net, slice(axis, axis + 1)), mode, axis=axis)


def _depth(op: Op) -> Any:
    return shape(op.inputs[1])[-1]


def _check_depth(op: Op) -> Objection:
    return None if isinstance(_depth(op), int) else too_dynamic("the length of its indices is known only at run time")


@converts("GatherND", check=_check_depth)
def gather_nd(op: Op, net: Layers) -> Operand:
    batch = op["batch_dims"]
    indices = _gathered(op, net, slice(batch, batch + _depth(op)))
    return net.add("gather_v2", op.inputs[0], indices, net.trt.GatherMode.ND, num_elementwise_dims=batch)


def _check_scatter(op: Op) -> Objection:
    if op["reduction"] != "none":
        return "TensorRT's Scatter has no reduction"
    return _check_depth(op) if op.type == "ScatterND" else None


@converts("ScatterElements", "ScatterND", check=_check_scatter)
def scatter(op: Op, net: Layers) -> Operand:
    x, indices, updates = op.inputs
    if op.type == "ScatterND":
        places = _from_front(net, indices, net.shape(x)[: _depth(op)])
        return net.add("scatter", x, net.tensor(places), updates, net.trt.ScatterMode.ND)
    axis = op["axis"] % len(net.shape(x))
    places = _from_front(net, indices, net.shape(x)[axis : axis + 1])
    return net.add("scatter", x, net.tensor(places), updates, net.trt.ScatterMode.ELEMENT, axis=axis)


@converts("OneHot", typed_input=2, check=needs_constant(1, "depth"))
def one_hot(op: Op, net: Layers) -> Operand:
    indices, (depth,) = op.inputs[0], ints(op.inputs[1])
    if net.dtype(indices) is not dtypes.INT32:  # what is out of range must stay so
        indices = net.binary("MAX", net.binary("MIN", net.cast(indices, dtypes.INT64), depth), -depth - 1)
    whole, classes = net.tensor(net.cast(indices, dtypes.INT32)), net.tensor(np.int32(depth))
    return net.add("one_hot", whole, op.inputs[2], classes, op["axis"] % (len(net.shape(indices)) + 1))


def _needs_data_dependent_shapes(edition: Edition) -> Obstacle | None:
    if edition.has_data_dependent_shapes:
        return None
    return not_in_rtx("the shape of its result depends on the data, which TensorRT-RTX cannot build")


@converts("NonZero", requires=_needs_data_dependent_shapes)
def non_zero(op: Op, net: Layers) -> Operand:
    x = op.inputs[0]
    return net.cast(net.add("non_zero", net.tensor(net.reshape(x, net.shape(x) or (1,)))), dtypes.INT64)


@converts("NonMaxSuppression", types=FLOATS, requires=_needs_data_dependent_shapes)
def non_maximum_suppression(op: Op, net: Layers) -> Operand:
    def scalar(index: int, default: Operand) -> Operand:
        return net.reshape(op.input(index) or default, ())

    boxes, scores = op.inputs[:2]
    most = net.size(dims.minimum(net.elements(op.inputs[2])[0] if op.input(2) else 0, 2**31 - 1), dtypes.INT32)
    formats = net.trt.BoundingBoxFormat
    rows = net.add(
        "nms",
        boxes,
        net.tensor(net.transpose(scores, (0, 2, 1))),
        net.tensor(most),
        inputs={3: scalar(3, np.float32(0)), 4: scalar(4, np.finfo(np.float32).min)},
        bounding_box_format=formats.CENTER_SIZES if op["center_point_box"] else formats.CORNER_PAIRS,
    )
    rows = net.cast(rows, dtypes.INT64)
    return rows if net.shape(scores)[1] == 1 else _by_class(net, rows, net.shape(scores))


def _by_class(net: Layers, rows: Operand, sizes: Shape) -> Operand:
    """TensorRT orders an image's boxes by score, and ONNX by class first.

    So each goes into a table by image, class and turn, which NonZero reads in that order. TensorRT reserves memory for
    the most rows that there could be, and comparing those with each other would not fit a tensor.
    """
    (images, classes, boxes), count = sizes, net.shape(rows)[0]
    image_and_class, box = net.slice_axis(rows, 1, 0, 2), net.slice_axis(rows, 1, 2, 1)
    image = net.slice_axis(rows, 1, 0, 1)
    is_earlier = net.cast(net.binary("LESS", image, count_up(net, images)), dtypes.INT32)
    counts = net.reduce("SUM", is_earlier, [0], keep=False)
    first = net.cast(net.add("gather", counts, image, 0), dtypes.INT64)
    turn = net.binary("SUB", net.reshape(count_up(net, count), (count, 1)), first)
    blank = net.expand(np.int32(0), (images, classes, dims.minimum(classes * boxes, _MOST_CANDIDATES)))
    marks = net.tensor(net.reshape(net.cast(net.binary("SUM", box, 1), dtypes.INT32), (count,)))
    table = net.add("scatter", blank, net.concat([image_and_class, turn], 1), marks, net.trt.ScatterMode.ND)
    places = net.transpose(net.cast(net.add("non_zero", table), dtypes.INT64), (1, 0))
    found = net.cast(net.binary("SUB", net.add("gather_v2", table, places, net.trt.GatherMode.ND), 1), dtypes.INT64)
    return net.concat([net.slice_axis(places, 1, 0, 2), net.reshape(found, (*net.shape(found), 1))], 1)
