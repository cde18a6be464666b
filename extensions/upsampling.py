"""Repeating each element along an axis, which exporters write as a new axis that is tiled and merged again."""

from __future__ import annotations

import math

import numpy as np

import mo
from mo.patterns import ops, tensor

from .common import Array, fixed, is_single_or_half, padded_shape, reshaped, shape

x = tensor("x").where(is_single_or_half)
spread = reshaped(x)
repeated = ops["Tile", "Expand"](spread, ...)
_LONGEST_SIDE = 2**16
_MOST_INDICES = 512
_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


@mo.rule(reshaped(repeated), before="choose_layout")
def fuse_upsampling(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Tiling a new axis and merging it with the one before is a nearest Resize."""
    data = match[x]
    result = shape(match.root.output)
    scales = _scales(shape(data), padded_shape(match[spread], len(shape(match[repeated]))), shape(match[repeated]))
    axes = [axis for axis, scale in enumerate(scales) if scale > 1]
    if not axes or 0 in shape(data):
        return None
    if len(axes) == 1 and match.op(repeated).type == "Expand":
        # Heads that share keys, rather than pixels. Gather copies whole blocks, where Resize goes by the element.
        indices = np.arange(fixed(shape(data)[axes[0]])).repeat(scales[axes[0]])
        if indices.size > _MOST_INDICES:
            return None
        return build.reshape(build.Gather(data, indices, axis=axes[0]), result, near=[data])
    if len(scales) < 3 or scales[0] != 1:
        return None
    larger = _resized(build, data, scales)
    if larger is None:
        return None
    return build.reshape(larger, result, near=[data])


def _scales(sizes: mo.Shape, before: mo.Shape, after: mo.Shape) -> list[int]:
    """How many times each axis of `sizes` has its elements repeated, when its view `before` is tiled to `after`."""
    scales = [1] * len(sizes)
    for axis, (old, new) in enumerate(zip(before, after, strict=True)):
        if old != new:
            owners = [own for own in range(len(sizes)) if math.prod(sizes[: own + 1]) == math.prod(before[:axis])]
            if old != 1 or not owners or not fixed(new):
                raise mo.Unknown
            # Only axes of size 1 make a choice. The batch comes last, and otherwise the one that has the same place.
            owner = min(owners, key=lambda own: (own == 0, scales[own] > 1, abs(axis - 1 - own)))
            scales[owner] *= fixed(new)
    return scales


def _resized(build: mo.Builder, data: mo.Data, scales: list[int]) -> mo.Data | None:
    if not build.context.target_has("Resize"):
        return None
    earlier = data.made_by("Resize") if data.sole_user else None
    if earlier and (earlier_scales := _integer_scales(earlier)) is not None:
        merged = [int(scale) for scale in earlier_scales * scales]
        if _is_exact(earlier.inputs[0], merged):
            data = earlier.inputs[0]
            scales = merged
    if not _is_exact(data, scales):
        return None
    return build.Resize(data, None, np.array(scales, np.float32), **_NEAREST)


def _integer_scales(resize: mo.Op) -> Array | None:
    """The scales of a Resize that only repeats elements."""
    if any(resize[name] != value for name, value in _NEAREST.items()) or resize.get("axes") or not resize.input(2):
        return None
    scales = resize.inputs[2].value
    if scales is None or not scales.size or (scales != scales.round()).any():
        return None
    return scales


def _is_exact(data: mo.Data, scales: list[int]) -> bool:
    """Resize counts positions in float32. An image's open sides stay far below its limit, but a signal's need not."""
    sizes = shape(data)
    is_image = len(sizes) >= 4 and sum(not isinstance(size, int) for size in sizes[1:]) >= 2
    lengths = (_LONGEST_SIDE if is_image and not isinstance(size, int) else size for size in sizes)
    return all(scale == 1 or length * scale // 2**24 == 0 for length, scale in zip(lengths, scales, strict=True))
