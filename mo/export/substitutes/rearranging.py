"""Ops that move data."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from mo.export.lowering.pieces import dtype, fixed, fixed_dim, part, reshape_with_zeros
from mo.export.substitutes.search import substitute_for
from mo.graph import Data, Op, dims, dtypes
from mo.ops.families.padding import pad_amounts
from mo.ops.families.resampling import resized_axes
from mo.ops.families.slicing import FAR, slice_spans
from mo.ops.operands import Unknown, axis_of, ints, require, shape
from mo.transform import Builder
from mo.transform.sizes import zero_would_copy

_MOST_PIECES = 64  # of one Concat


def _joined(build: Builder, pieces: Sequence[Data], axis: int) -> Data:
    require(0 < len(pieces) <= _MOST_PIECES)
    return pieces[0] if len(pieces) == 1 else build.Concat(*pieces, axis=axis)


@substitute_for("Squeeze", "Unsqueeze", "Flatten")
def _as_reshape(op: Op, build: Builder) -> Data:
    return build.reshape(op.inputs[0], shape(op.output))


@substitute_for("Squeeze", "Unsqueeze", "Flatten")
def _as_reshape_to_computed_sizes(op: Op, build: Builder) -> Data:
    """Where no constant target will do, `build.reshape` gives one of these very ops."""
    x, sizes = op.inputs[0], shape(op.output)
    target = build.sizes(sizes, [x])
    result = reshape_with_zeros(build, x, target) if zero_would_copy(x.shape, sizes) else build.Reshape(x, target)
    result.shape = sizes
    return result


@substitute_for("Split")
def _split_as_slices(op: Op, build: Builder) -> list[Data]:
    axis = op["axis"]
    edges = [0, *itertools.accumulate(fixed_dim(shape(data)[axis]) for data in op.outputs)]
    return [part(build, op.inputs[0], axis, start, end) for start, end in itertools.pairwise(edges)]


def _sliced_ranges(op: Op) -> dict[int, range]:
    ranges = {}
    for axis, span in slice_spans(op).items():
        if span is None:
            raise Unknown
        start, count = fixed([span.start, span.count])
        ranges[axis] = range(start, start + count * span.step, span.step)
    return ranges


@substitute_for("Slice")
def _slice_as_splits(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    for axis, taken in _sliced_ranges(op).items():
        require(taken and taken.step == 1)
        sizes = [taken.start, len(taken), fixed_dim(shape(x)[axis]) - taken.stop]
        x = build.split(x, [size for size in sizes if size], axis)[1 if taken.start else 0]
    return x


@substitute_for("Slice")
def _slice_as_gathers(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    for axis, taken in _sliced_ranges(op).items():
        x = build.Gather(x, np.array(taken, np.int64), axis=axis)
    return x


@substitute_for("Gather")
def _gather_as_slices(op: Op, build: Builder) -> Data:
    """One Slice for each run of consecutive indices."""
    x, indices = op.inputs
    axis = axis_of(op, op["axis"], len(shape(x)))
    require(indices.is_constant)
    runs: list[range] = []
    for index in indices.ints or ():
        if runs and index == runs[-1].stop != 0:
            runs[-1] = range(runs[-1].start, index + 1)
        else:
            runs.append(range(index, index + 1))
    require(len(runs) <= _MOST_PIECES)
    pieces = [part(build, x, axis, run.start, run.stop or FAR) for run in runs]  # negative indices stop at 0
    return build.reshape(_joined(build, pieces, axis), shape(op.output), [x])


@substitute_for("Gather")
def _gather_rows(op: Op, build: Builder) -> Data:
    x, indices = op.inputs
    require(axis_of(op, op["axis"], len(shape(x))) == 0)
    return build.GatherND(x, build.Unsqueeze(build.cast(indices, dtypes.INT64), [len(shape(indices))]))


@substitute_for("Expand")
def _expand_as_tile(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    result = shape(op.output)
    sizes = (1,) * (len(result) - len(shape(x))) + shape(x)
    require(all(size in (1, wanted) for size, wanted in zip(sizes, result, strict=True)))
    repeats = [1 if size == wanted else wanted for size, wanted in zip(sizes, result, strict=True)]
    return build.Tile(build.reshape(x, sizes), build.sizes(repeats))


@substitute_for("Expand", floats_only=True)
def _expand_as_mul(op: Op, build: Builder) -> Data:
    """By ones along each axis in turn, so that the constants stay small."""
    x = op.inputs[0]
    result = shape(op.output)
    for axis in range(-1, -len(result) - 1, -1):
        if -axis > len(shape(x)) or shape(x)[axis] != result[axis]:
            x = build.Mul(x, np.ones([fixed_dim(result[axis])] + [1] * (-axis - 1)))
    return x


@substitute_for("Tile")
def _tile_as_concats(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    for axis, times in enumerate(ints(op.inputs[1])):
        x = _joined(build, [x] * times, axis)
    return x


@substitute_for("Pad")
def _pad_as_concats(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    require(op["mode"] == "constant" and dtype(x).kind != "string")
    fill = op.inputs[2].uniform_value if op.input(2) else 0
    require(fill is not None)
    for axis, amounts in enumerate(pad_amounts(op)):
        require(all(isinstance(amount, int) and amount >= 0 for amount in amounts))
        if any(amounts):
            sizes = [fixed([*shape(x)[:axis], amount or 0, *shape(x)[axis + 1 :]]) for amount in amounts]
            before, after = (build.constant(np.full(each, fill), dtype(x)) for each in sizes)
            x = _joined(build, [piece for piece in (before, x, after) if shape(piece)[axis] != 0], axis)
    return x


@substitute_for("Pad")
def _pad_as_gathers(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    require(op["mode"] != "constant")
    for axis, amounts in enumerate(pad_amounts(op)):
        require(all(isinstance(amount, int) and amount >= 0 for amount in amounts))
        if any(amounts):
            size = fixed_dim(shape(x)[axis])
            require(size > 0)
            x = build.Gather(x, np.pad(np.arange(size), np.array(amounts), op["mode"]), axis=axis)
    return x


@substitute_for("Resize")
def _upsampling_as_concats(op: Op, build: Builder) -> Data:
    """Nearest-neighbour upsampling by whole factors repeats each element."""
    x = op.inputs[0]
    rounding = op["coordinate_transformation_mode"], op["nearest_mode"]
    is_centred = rounding[0] in ("half_pixel", "pytorch_half_pixel") and rounding[1].startswith("round")
    require(op["mode"] == "nearest" and (is_centred or rounding == ("asymmetric", "floor")))
    if (scales := op.input(2)) is not None:
        require(scales.value is not None and (scales.value == np.trunc(scales.value)).all())
    require(op["keep_aspect_ratio_policy"] == "stretch")
    for axis in resized_axes(op):
        sizes = shape(x)
        times = dims.exact_divide(shape(op.output)[axis], sizes[axis])
        if not isinstance(times, int):
            raise Unknown
        rows = build.reshape(x, (dims.product(sizes[: axis + 1]), dims.product(sizes[axis + 1 :])))
        repeated = _joined(build, [rows] * times, 1)
        x = build.reshape(repeated, (*sizes[:axis], sizes[axis] * times, *sizes[axis + 1 :]), [x])
    return x
