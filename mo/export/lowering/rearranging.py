"""Ops that move or measure data, in forms that older opsets and other targets lack."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from mo.export.lowering.decomposition import decomposition_of
from mo.export.lowering.pieces import dtype, span
from mo.graph import Data, Op, Shape, dims, dtypes
from mo.ops.families.generators import is_random
from mo.ops.history.changes import ROUNDING_RESIZE
from mo.ops.operands import axes_of, ints, shape
from mo.transform import Builder

_END = 2**63 - 1


@decomposition_of("Shape")
def _part_of_shape(op: Op, build: Builder) -> Data | None:
    if not op["start"] and op.get("end") is None:
        return None
    return build.Slice(build.Shape(op.inputs[0]), [op["start"]], [op.get("end", _END)])


@decomposition_of("Dropout")
def _dropout_at_inference(op: Op, build: Builder) -> list[Data] | None:
    x = op.inputs[0]
    ratio = op.input(1)
    if is_random(op) and (ratio is None or ratio.uniform_value != 0):
        return None
    return [x, build.ConstantOfShape(build.Shape(x), value=np.array([True]))]


@decomposition_of("CastLike")
def _cast_like(op: Op, build: Builder) -> Data:
    return build.Cast(op.inputs[0], to=dtype(op.inputs[1]), **op.attrs)


def block_shuffle(op: Op, sizes: Shape) -> tuple[Shape, tuple[int, ...], Shape]:
    """DepthToSpace or SpaceToDepth of a tensor of these sizes: a shape to take, an order of axes, and a last shape."""
    batch, channels, height, width = sizes
    block = op["blocksize"]
    channels_first = op["mode"] == "CRD"
    if op.type == "SpaceToDepth":
        rows = height // block
        columns = width // block
        order = (0, 1, 3, 5, 2, 4) if channels_first else (0, 3, 5, 1, 2, 4)
        return (batch, channels, rows, block, columns, block), order, (batch, channels * block**2, rows, columns)
    depth = channels // block**2
    parts = (depth, block, block) if channels_first else (block, block, depth)
    order = (0, 1, 4, 2, 5, 3) if channels_first else (0, 3, 4, 1, 5, 2)
    return (batch, *parts, height, width), order, (batch, depth, height * block, width * block)


@decomposition_of("DepthToSpace", "SpaceToDepth")
def _depth_space_as_transpose(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    block = op["blocksize"]
    if op.type == "SpaceToDepth" and op["mode"] == "CRD" and isinstance(channels := shape(x)[1], int):
        # The two modes differ only in the order of the result's channels.
        indices = np.arange(block**2 * channels).reshape(-1, channels).T.reshape(-1)
        return build.Gather(build.SpaceToDepth(x, blocksize=block), indices, axis=1)
    split, order, result = block_shuffle(op, shape(x))
    return build.reshape(build.Transpose(build.reshape(x, split), perm=order), result, near=[x])


def _for_every_axis(build: Builder, given: Data, axes: Sequence[int], others: Data, rank: int, runs: int = 1) -> Data:
    """`given` has `runs` runs of a value for each of `axes`. The values of the other axes come from `others`."""
    count = runs * len(axes)
    indices = [
        run * len(axes) + axes.index(axis) if axis in axes else count + run * rank + axis
        for run in range(runs)
        for axis in range(rank)
    ]
    return build.Gather(build.Concat(given, others, axis=0), indices, axis=0)


@decomposition_of("Pad")
def _pad(op: Op, build: Builder) -> Data | None:
    x, pads = op.inputs[:2]
    rank = len(shape(x))
    if (listed := op.input(3)) is not None:
        zeros = build.constant([0] * 2 * rank)
        pads = _for_every_axis(build, pads, axes_of(op, ints(listed), rank), zeros, rank, runs=2)
        return build.copy(op, [x, pads, op.input(2)])[0]
    if op["mode"] != "wrap" or min(amounts := ints(pads)) < 0:
        return None
    for axis, size in enumerate(shape(x)):
        if amounts[axis] or amounts[rank + axis]:
            if not isinstance(size, int) or not size:
                return None
            x = build.Gather(x, np.arange(-amounts[axis], size + amounts[rank + axis]) % size, axis=axis)
    return x


@decomposition_of("Resize")
def _resize_of_some_axes(op: Op, build: Builder) -> Data | None:
    if not op.get("axes") or (op.input(3) and op["keep_aspect_ratio_policy"] != "stretch"):
        return None
    x = op.inputs[0]
    roi = op.input(1)
    scales = op.input(2)
    sizes = op.input(3)
    rank = len(shape(x))
    axes = axes_of(op, op["axes"], rank)
    if roi:
        roi = _for_every_axis(build, roi, axes, build.constant([0] * rank + [1] * rank, roi.dtype), rank, runs=2)
    if scales:
        scales = _for_every_axis(build, scales, axes, build.constant([1.0] * rank), rank)
    if sizes:
        sizes = _for_every_axis(build, sizes, axes, build.Shape(x), rank)
    return build.copy(op, [x, roi, scales, sizes], axes=None, keep_aspect_ratio_policy=None)[0]


@decomposition_of(ROUNDING_RESIZE)
def _resize_both_ways(op: Op, build: Builder) -> Data:
    """Opset 10 rounds up along the axes that shrink and down along those that grow, so each kind gets a Resize."""
    x, scales = op.inputs
    for factors, rounding in ((build.Min(scales, 1), "ceil"), (build.Max(scales, 1), "floor")):
        x = build.Resize(x, None, factors, coordinate_transformation_mode="asymmetric", nearest_mode=rounding)
    return x


@decomposition_of("Flatten")
def _flatten(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    axis = op["axis"]
    return build.Reshape(x, build.sizes([dims.product(shape(x)[:axis]), dims.product(shape(x)[axis:])], [x]))


@decomposition_of("Slice")
def _strided_slice(op: Op, build: Builder) -> Data | None:
    if op.input(4) is None:
        return None
    x = op.inputs[0]
    starts = ints(op.inputs[1])
    ends = ints(op.inputs[2])
    steps = ints(op.inputs[4])
    axes = ints(op.inputs[3]) if op.input(3) else range(len(starts))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        size = shape(x)[axis]
        count = shape(op.output)[axis]
        if step == 1:
            x = build.Slice(x, [start], [end], [axis])
        elif isinstance(size, int) and isinstance(count, int):
            first = min(max(start + size if start < 0 else start, 0), size - 1)
            x = build.Gather(x, first + step * np.arange(count), axis=axis)
        else:
            return None
    return x


@decomposition_of("Trilu")
def _trilu(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    offset = op.input(1)
    rows, columns = (span(build, 0, size, [x]) for size in shape(x)[-2:])
    diagonal = build.Unsqueeze(rows if offset is None else build.Add(rows, offset), [1])
    is_cut = build.op("Less" if op["upper"] else "Greater", columns, diagonal)
    if dtype(x) is dtypes.BOOL:  # ONNX Runtime has no Where of booleans
        return build.And(x, build.Not(is_cut))
    return build.Where(is_cut, "" if x.dtype is dtypes.STRING else 0, x)


@decomposition_of("Split")
def _split(op: Op, build: Builder) -> Sequence[Data] | None:
    """Older opsets take only constant sizes, and cannot make a shorter last part unless they are told so."""
    if sizes := op.input(1):
        if sizes.is_constant or sizes.shape != (len(op.outputs),):
            return None
        counts = build.op_with_outputs("Split", len(op.outputs), sizes, [1] * len(op.outputs), axis=0)
        edges = [build.constant([0]), *itertools.accumulate(counts, build.Add)]
        return [build.Slice(op.inputs[0], start, end, [op["axis"]]) for start, end in itertools.pairwise(edges)]
    x = op.inputs[0]
    count = len(op.outputs)
    whole = shape(x)[op["axis"]]
    part = dims.ceil_divide(whole, count)
    return build.copy(op, [x, build.sizes([part] * (count - 1) + [whole - part * (count - 1)], [x])], num_outputs=None)
