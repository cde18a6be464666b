"""The Gather and Scatter families, OneHot, NonZero and non-maximum suppression."""

from __future__ import annotations

from typing import Any

import numpy as np

from mo.back.tensorrt.editions import Edition
from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import FLOATS, Objection, converts, needs_constant, not_in_rtx, too_dynamic
from mo.graph import Data, Dim, Graph, Op, Shape, dims, dtypes
from mo.ops.operands import ints, shape
from mo.transform.capabilities import Obstacle

_MOST_CANDIDATES = 5000  # of an image, in TensorRT's suppression, which takes no higher limit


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


def _greatest(size: Dim, graph: Graph) -> float:
    """An upper bound, given also that a NonZero finds no more elements than it reads, as in a filter by score."""
    bounded: dict[dims.Atom, Dim] = {}
    for op in graph.walk():
        if op.type == "NonZero" and op.inputs[0].shape is not None:
            count, elements = shape(op.output)[1], dims.product(op.inputs[0].shape)
            for symbol in dims.symbols(count):
                if dims.from_atom(symbol) == count:
                    bounded[symbol] = dims.symbol(high=dims.bounds(dims.substitute(elements, bounded))[1])
    return dims.bounds(dims.substitute(size, bounded))[1]


def _check_suppression(op: Op) -> Objection:
    if _greatest(shape(op.inputs[0])[1], op.graph.model.graph) <= _MOST_CANDIDATES:
        return None
    return Obstacle(
        f"it may get more than {_MOST_CANDIDATES} boxes, and TensorRT would drop all but the best {_MOST_CANDIDATES}",
        "Bound their number with --input or a TopK, or cut the model before it and give --nms, whose setting "
        "'candidates' bounds them.",
    )


@converts("NonMaxSuppression", types=FLOATS, check=_check_suppression, requires=_needs_data_dependent_shapes)
def non_maximum_suppression(op: Op, net: Layers) -> Operand:
    """Each class counts as an image. TensorRT's limit on candidates then holds for each, and rows have ONNX's order."""

    def scalar(index: int, default: Operand) -> Operand:
        return net.reshape(op.input(index) or default, ())

    boxes, scores = op.inputs[:2]
    images, classes, count = net.shape(scores)
    if classes != 1:
        boxes = net.expand(net.reshape(boxes, (images, 1, count, 4)), (images, classes, count, 4))
    most = net.size(dims.minimum(net.elements(op.inputs[2])[0] if op.input(2) else 0, 2**31 - 1), dtypes.INT32)
    formats = net.trt.BoundingBoxFormat
    rows = net.add(
        "nms",
        net.tensor(net.reshape(boxes, (images * classes, count, 4))),
        net.tensor(net.reshape(scores, (images * classes, count, 1))),
        net.tensor(most),
        inputs={3: scalar(3, np.float32(0)), 4: scalar(4, np.finfo(np.float32).min)},
        bounding_box_format=formats.CENTER_SIZES if op["center_point_box"] else formats.CORNER_PAIRS,
        topk_box_limit=_MOST_CANDIDATES,
    )
    rows = net.cast(rows, dtypes.INT64)
    if classes == 1:
        return rows
    group, box = net.slice_axis(rows, 1, 0, 1), net.slice_axis(rows, 1, 2, 1)
    image = net.binary("FLOOR_DIV", group, net.size(classes))
    label = net.binary("SUB", group, net.binary("PROD", image, net.size(classes)))
    return net.concat([image, label, box], 1)
