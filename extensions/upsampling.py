"""Repeating each element along an axis, which exporters write as a new axis that is tiled and merged again."""

from __future__ import annotations

import math

import numpy as np

import mo
from mo.patterns import ops, tensor

from .common import fixed, is_single_or_half, padded_shape, reshaped, shape

x = tensor("x").where(is_single_or_half)
spread = reshaped(x)
repeated = ops["Tile", "Expand"](spread, ...)
_LONGEST_SIDE = 2**16
_NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


@mo.rule(reshaped(repeated), before="choose_layout")
def fuse_upsampling(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Tiling a new axis and merging it with the one before is a nearest Resize."""
    data, result = match[x], shape(match.root.output)
    scales = _scales(shape(data), padded_shape(match[spread], len(shape(match[repeated]))), shape(match[repeated]))
    axes = [axis for axis, scale in enumerate(scales) if scale > 1]
    if not axes or 0 in shape(data):
        return None
    if len(axes) == 1 and match.op(repeated).type == "Expand":
        # Heads that share keys, rather than pixels. Gather copies whole blocks, where Resize goes by the element.
        indices = np.arange(fixed(shape(data)[axes[0]])).repeat(scales[axes[0]])
        larger = build.Gather(data, indices, axis=axes[0]) if indices.size <= 512 else None
    else:
        larger = _resized(build, data, scales) if len(scales) >= 3 and scales[0] == 1 else None
    return larger and build.reshape(larger, result, near=[data])


def _scales(sizes: mo.Shape, before: mo.Shape, after: mo.Shape) -> list[int]:
    """How many times each axis of `sizes` has its elements repeated, when its view `before` is tiled to `after`."""
    scales = [1] * len(sizes)
    for axis, (old, new) in enumerate(zip(before, after, strict=True)):
        if old != new:
            owners = [own for own in range(len(sizes)) if math.prod(sizes[: own + 1]) == math.prod(before[:axis])]
            if old != 1 or not owners or not fixed(new):
                raise mo.Unknown
            # Only axes of size 1 make a choice. The batch comes last, and otherwise the one that has the same place.
            scales[min(owners, key=lambda own: (own == 0, scales[own] > 1, abs(axis - 1 - own)))] *= fixed(new)
    return scales


def _resized(build: mo.Builder, data: mo.Data, scales: list[int]) -> mo.Data | None:
    if not build.context.target_has("Resize"):
        return None
    earlier = data.made_by("Resize") if data.sole_user else None
    if earlier and all(earlier[name] == value for name, value in _NEAREST.items()) and not earlier.get("axes"):
        own = earlier.inputs[2].value if earlier.input(2) else None
        if own is not None and own.size and (own == own.round()).all():
            merged = [int(scale) for scale in own * scales]
            if _is_exact(earlier.inputs[0], merged):
                data, scales = earlier.inputs[0], merged
    return build.Resize(data, None, np.array(scales, np.float32), **_NEAREST) if _is_exact(data, scales) else None


def _is_exact(data: mo.Data, scales: list[int]) -> bool:
    """Resize counts positions in float32. An image's open sides stay far below its limit, but a signal's need not."""
    sizes = shape(data)
    is_image = len(sizes) >= 4 and sum(not isinstance(size, int) for size in sizes[1:]) >= 2
    lengths = (_LONGEST_SIDE if is_image and not isinstance(size, int) else size for size in sizes)
    return all(scale == 1 or length * scale // 2**24 == 0 for length, scale in zip(lengths, scales, strict=True))
