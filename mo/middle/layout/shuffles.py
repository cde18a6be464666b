"""Transposes between Reshapes, which no choice of layout removes: fewer of them, or the op that they spell."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from typing import NamedTuple

from mo.graph import Data, Dim, Op, Shape, dims, dtypes
from mo.middle.layout.special_moves import axis_groups, measured_for
from mo.middle.reshapes import reshaped, sole_producer
from mo.ops import families
from mo.ops.families.rearranging import permutation
from mo.ops.operands import Unknown, shape
from mo.ops.orders import Order, in_memory, inverse, narrowed, permuted
from mo.transform import Builder, rule
from mo.transform.capabilities import Feature

_HIGHEST_RANK = 8  # TensorRT's limit


def _simplest(sizes: Shape, order: Order) -> tuple[Shape, Order]:
    """The same Transpose with no axis of size 1, and with axes that stay together merged."""
    kept = [axis for axis, size in enumerate(sizes) if size != 1]
    runs: list[list[int]] = []
    for axis in narrowed(in_memory(sizes, order), kept):
        if runs and runs[-1][-1] == axis - 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    ascending = sorted(runs)
    return tuple(dims.product(sizes[kept[at]] for at in run) for run in ascending), tuple(map(ascending.index, runs))


def _common_factors(before: Shape, after: Shape) -> tuple[list[Dim], list[list[int]], list[list[int]]]:
    """The finest axes of which both shapes are merged, and for each axis of each shape, those that it is merged of."""
    factors: list[Dim] = []
    parts: tuple[list[list[int]], ...] = [[] for _ in before], [[] for _ in after]
    for group in axis_groups(before, after):
        left, right = (
            [(axis, sizes[axis]) for axis in axes] for sizes, axes in zip((before, after), group, strict=True)
        )
        while left and right:
            factor = left[0][1] if dims.exact_divide(right[0][1], left[0][1]) is not None else right[0][1]
            for side, queue in zip(parts, (left, right), strict=True):
                axis, size = queue.pop(0)
                if (rest := dims.exact_divide(size, factor)) is None:
                    raise Unknown
                side[axis].append(len(factors))
                queue[:0] = [] if rest == 1 else [(axis, rest)]
            factors.append(factor)
        if left or right:
            raise Unknown
    return factors, parts[0], parts[1]


@rule("Transpose")
def merge_transposes_across_reshape(outer: Op, build: Builder) -> Data | None:
    """Two Transposes with a Reshape between them are one, on the axes that both shapes are made of."""
    reshape = sole_producer(outer.inputs[0], *families.RESHAPES)
    inner = sole_producer(reshape.inputs[0], "Transpose")
    factors, before, after = _common_factors(shape(inner.output), shape(reshape.output))
    first = tuple(itertools.chain(*permuted(before, inverse(permutation(inner)))))
    last = itertools.chain(*permuted(after, permutation(outer)))
    sizes, order = _simplest(permuted(factors, first), tuple(map(first.index, last)))
    if len(sizes) > _HIGHEST_RANK:
        return None
    x = inner.inputs[0]
    if len(sizes) > 1:
        x = build.Transpose(reshaped(build, x, sizes), perm=order)
    return reshaped(build, x, shape(outer.output))


@rule(*families.RESHAPES)
def transpose_without_unit_axes(op: Op, build: Builder) -> Data | None:
    """A Transpose needs no reshapes that only add, move or drop axes of size 1 around it."""
    transpose = sole_producer(op.inputs[0], "Transpose")
    inner = transpose.inputs[0]
    x = inner.producer.inputs[0] if inner.producer and inner.made_by(*families.RESHAPES) else inner
    sizes, result = shape(x), shape(op.output)
    axes, inner_axes = ([axis for axis, size in enumerate(shape(data)) if size != 1] for data in (x, inner))
    if len(sizes) != len(result) or [sizes[axis] for axis in axes] != [shape(inner)[axis] for axis in inner_axes]:
        return None
    moved = permuted(axes, narrowed(permutation(transpose), inner_axes))
    if permuted(sizes, moved) != tuple(size for size in result if size != 1):
        return None
    others, ones = iter(moved), (axis for axis, size in enumerate(sizes) if size == 1)
    return build.Transpose(x, perm=[next(ones if size == 1 else others) for size in result])


@rule(*families.RESHAPES)
def transpose_at_lower_rank(op: Op, build: Builder) -> Data | None:
    """A Transpose of many axes between two reshapes does without those of size 1, if that spares one reshape."""
    transpose = op.inputs[0].made_by("Transpose")
    if transpose is None or not transpose.output.sole_user or len(sizes := shape(transpose.inputs[0])) < 5:
        return None
    x = sole_producer(transpose.inputs[0], *families.RESHAPES).inputs[0]
    kept = tuple(axis for axis, size in enumerate(sizes) if size != 1 or not axis)
    before, order = permuted(sizes, kept), narrowed(permutation(transpose), kept)
    if len(kept) == len(sizes) or (x.shape != before and op.output.shape != permuted(before, order)):
        return None
    return reshaped(build, build.Transpose(reshaped(build, x, before), perm=order), shape(op.output))


@rule("Reshape")
def recognize_pixel_shuffle(op: Op, build: Builder) -> Data | None:
    """Reshape, Transpose and Reshape that trade channels for pixels are a DepthToSpace or a SpaceToDepth."""
    transpose = sole_producer(op.inputs[0], "Transpose")
    x = sole_producer(transpose.inputs[0], "Reshape").inputs[0]
    if x.rank != 4 or op.output.rank != 4 or x.dtype is not dtypes.FLOAT32:
        return None
    found = _simplest(shape(transpose.inputs[0]), permutation(transpose))
    (n, c, h, w), (_, channels, height, width) = shape(x), shape(op.output)
    if isinstance(block := dims.exact_divide(height, h), int) and shape(op.output) == (n, channels, height, w * block):
        if block > 1 and found == _simplest((n, block, block, channels, h, w), (0, 3, 4, 1, 5, 2)):
            return build.DepthToSpace(x, blocksize=block)
        has_modes = build.context.target.supports(Feature.CRD_DEPTH_TO_SPACE)
        if block > 1 and has_modes and found == _simplest((n, channels, block, block, h, w), (0, 1, 4, 2, 5, 3)):
            return build.DepthToSpace(x, blocksize=block, mode="CRD")
    elif isinstance(block := dims.exact_divide(h, height), int) and block > 1:
        fits = shape(op.output)[:2] == (n, c * block**2) and w == width * block
        if fits and found == _simplest((n, c, height, block, width, block), (0, 3, 5, 1, 2, 4)):
            return build.SpaceToDepth(x, blocksize=block)
    return None


class _Head(NamedTuple):
    """A channels-first map that is transposed to channels-last, then reshaped to one list for each sample."""

    features: Data
    reshape: Op


def _head(data: Data) -> _Head | None:
    try:
        reshape = sole_producer(data, "Reshape", "Flatten")
        transpose = sole_producer(reshape.inputs[0], "Transpose")
        x = shape(transpose.inputs[0])
    except Unknown:
        return None
    if len(x) < 3 or permutation(transpose) != (0, *range(2, len(x)), 1) or not data.shape or data.shape[0] != x[0]:
        return None
    return _Head(transpose.inputs[0], reshape)


@rule("Concat")
def join_heads_before_transposing(concat: Op, build: Builder) -> Data | None:
    """A detector's heads with equal channels are joined channels-first, and then transposed once."""
    rank = len(shape(concat.output))
    if concat["axis"] % rank != 1 or len(set(concat.inputs)) < len(concat.inputs):
        return None
    heads = {data: head for data in concat.inputs if (head := _head(data)) is not None}

    def kind(data: Data) -> Hashable:
        return (shape(heads[data].features)[:2], shape(data)[2:]) if data in heads else data

    runs = [list(run) for _, run in itertools.groupby(concat.inputs, kind)]
    if len(runs) == len(concat.inputs):
        return None
    parts = [_joined(build, [heads[data] for data in run]) if len(run) > 1 else run[0] for run in runs]
    return parts[0] if len(parts) == 1 else build.Concat(*parts, axis=1)


def _joined(build: Builder, heads: list[_Head]) -> Data:
    near = [data for head in heads for data in measured_for(head.reshape)]
    rows = []
    for features, _ in heads:
        batch, channels, *pixels = shape(features)
        rows.append(build.reshape(features, (batch, channels, dims.product(pixels)), near))
    lists = [shape(head.reshape.output) for head in heads]
    joined = build.Transpose(build.Concat(*rows, axis=2), perm=(0, 2, 1))
    return build.reshape(joined, (lists[0][0], sum(sizes[1] for sizes in lists), *lists[0][2:]), near)
