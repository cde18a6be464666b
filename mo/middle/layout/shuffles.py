"""Transposes between Reshapes, which no choice of layout removes: merge them, or replace them by one op."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from typing import NamedTuple

from mo.graph import Data, Dim, Op, Shape, dims, dtypes
from mo.middle.layout.special_moves import axis_groups
from mo.middle.reshapes import reshaped, sole_producer
from mo.ops import families
from mo.ops.families.rearranging import permutation
from mo.ops.operands import Unknown, shape
from mo.ops.orders import coalesced, inverse, narrowed, non_unit_axes, permuted
from mo.transform import Builder, rule
from mo.transform.capabilities import Feature
from mo.transform.sizes import shape_sources

_MAX_RANK = 8  # TensorRT's limit


def _common_factors(before: Shape, after: Shape) -> tuple[list[Dim], list[list[int]], list[list[int]]]:
    """Split two shapes into common factors. Also give, for each axis of each shape, the indices of its factors.

    For [6,4] and [2,12], the factors are [2,3,4], and the indices [[0,1], [2]] and [[0], [1,2]].
    """
    factors: list[Dim] = []
    before_factors: list[list[int]] = [[] for _ in before]
    after_factors: list[list[int]] = [[] for _ in after]
    for before_axes, after_axes in axis_groups(before, after):
        left = [(axis, before[axis]) for axis in before_axes]
        right = [(axis, after[axis]) for axis in after_axes]
        while left and right:
            left_size = left[0][1]
            right_size = right[0][1]
            factor = right_size if dims.exact_divide(right_size, left_size) is None else left_size
            for indices, queue in ((before_factors, left), (after_factors, right)):
                axis, size = queue.pop(0)
                if (rest := dims.exact_divide(size, factor)) is None:
                    raise Unknown
                indices[axis].append(len(factors))
                if rest != 1:
                    queue.insert(0, (axis, rest))
            factors.append(factor)
        if left or right:
            raise Unknown
    return factors, before_factors, after_factors


@rule("Transpose")
def merge_transposes_across_reshape(outer: Op, build: Builder) -> Data | None:
    """Two Transposes with a Reshape between them are one, on the axes that both shapes are made of."""
    reshape = sole_producer(outer.inputs[0], *families.RESHAPES)
    inner = sole_producer(reshape.inputs[0], "Transpose")
    factors, before, after = _common_factors(shape(inner.output), shape(reshape.output))
    first = tuple(itertools.chain(*permuted(before, inverse(permutation(inner)))))
    last = itertools.chain(*permuted(after, permutation(outer)))
    sizes, order = coalesced(permuted(factors, first), tuple(map(first.index, last)))
    if len(sizes) > _MAX_RANK:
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
    reshape = inner.made_by(*families.RESHAPES)
    x = reshape.inputs[0] if reshape else inner
    sizes = shape(x)
    result = shape(op.output)
    axes = non_unit_axes(sizes)
    inner_axes = non_unit_axes(shape(inner))
    if len(sizes) != len(result) or [sizes[axis] for axis in axes] != [shape(inner)[axis] for axis in inner_axes]:
        return None
    moved = permuted(axes, narrowed(permutation(transpose), inner_axes))
    if permuted(sizes, moved) != tuple(size for size in result if size != 1):
        return None
    unit_axes = (axis for axis, size in enumerate(sizes) if size == 1)
    other_axes = iter(moved)
    return build.Transpose(x, perm=[next(unit_axes if size == 1 else other_axes) for size in result])


@rule(*families.RESHAPES)
def transpose_at_lower_rank(op: Op, build: Builder) -> Data | None:
    """A Transpose of many axes between two reshapes does without those of size 1, if that spares one reshape."""
    transpose = op.inputs[0].made_by("Transpose")
    if transpose is None or not transpose.output.sole_user or len(sizes := shape(transpose.inputs[0])) < 5:
        return None
    x = sole_producer(transpose.inputs[0], *families.RESHAPES).inputs[0]
    kept = tuple(axis for axis, size in enumerate(sizes) if size != 1 or axis == 0)
    before = permuted(sizes, kept)
    order = narrowed(permutation(transpose), kept)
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
    found = coalesced(shape(transpose.inputs[0]), permutation(transpose))
    n, c, h, w = shape(x)
    out_n, out_c, out_h, out_w = shape(op.output)
    block = dims.exact_divide(out_h, h)
    if isinstance(block, int) and block > 1 and (out_n, out_w) == (n, w * block):
        if found == coalesced((n, block, block, out_c, h, w), (0, 3, 4, 1, 5, 2)):
            return build.DepthToSpace(x, blocksize=block)
        has_crd = build.context.target.supports(Feature.CRD_DEPTH_TO_SPACE)
        if has_crd and found == coalesced((n, out_c, block, block, h, w), (0, 1, 4, 2, 5, 3)):
            return build.DepthToSpace(x, blocksize=block, mode="CRD")
        return None
    block = dims.exact_divide(h, out_h)
    if not isinstance(block, int) or block <= 1 or (out_n, out_c, out_w * block) != (n, c * block**2, w):
        return None
    if found == coalesced((n, c, out_h, block, out_w, block), (0, 3, 5, 1, 2, 4)):
        return build.SpaceToDepth(x, blocksize=block)
    return None


class _DetectorHead(NamedTuple):
    """A channels-first feature map that is transposed to channels-last, then reshaped to one list for each sample."""

    features: Data
    reshape: Op


def _head(data: Data) -> _DetectorHead | None:
    try:
        reshape = sole_producer(data, "Reshape", "Flatten")
        transpose = sole_producer(reshape.inputs[0], "Transpose")
        x = shape(transpose.inputs[0])
    except Unknown:
        return None
    if len(x) < 3 or permutation(transpose) != (0, *range(2, len(x)), 1) or not data.shape or data.shape[0] != x[0]:
        return None
    return _DetectorHead(transpose.inputs[0], reshape)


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


def _joined(build: Builder, heads: list[_DetectorHead]) -> Data:
    size_sources = [data for head in heads for data in shape_sources(head.reshape)]
    flattened = []
    for head in heads:
        batch, channels, *pixels = shape(head.features)
        flattened.append(build.reshape(head.features, (batch, channels, dims.product(pixels)), size_sources))
    joined = build.Transpose(build.Concat(*flattened, axis=2), perm=(0, 2, 1))
    batch, _, *per_anchor = shape(heads[0].reshape.output)
    anchors = sum(shape(head.reshape.output)[1] for head in heads)
    return build.reshape(joined, (batch, anchors, *per_anchor), size_sources)
