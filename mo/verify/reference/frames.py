"""--resize, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from mo.graph.tensor import Array
from mo.transform.context import ResizedInput


def placement(frame: ResizedInput, size: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """For a frame of this height and width: the size that it is scaled to, and the bars above and left of it.

    What a crop cuts off counts as negative bars.
    """
    if frame.shortest:
        inner = [int(frame.shortest * length / min(size)) for length in size]
        return inner, [-round((length - outer) / 2) for outer, length in zip(frame.size, inner, strict=True)]
    if frame.fill is None:
        return list(frame.size), [0, 0]
    whole, own = min(zip(frame.size, size, strict=True), key=lambda pair: pair[0] / pair[1])
    inner = [max(round(length * whole / own), 1) for length in size]
    return inner, [(outer - length) // 2 for outer, length in zip(frame.size, inner, strict=True)]


def fitted(frame: ResizedInput, image: Array, in_float64: bool = False) -> Array:
    """`image` is in the source's layout and type.

    Runtimes compute the places of the samples in float32. In a frame of 1,000 pixels that moves them by 0.0001 of a
    pixel, which shows on noise. So they are float32 here too, except for the referee's run `in_float64`.
    """
    real = np.float64 if in_float64 else np.float32
    inner, bars = placement(frame, tuple(image.shape[axis] for axis in frame.axes))
    values, pads = image.astype(np.float64), [(0, 0)] * image.ndim
    for axis, outer, length, bar in zip(frame.axes, frame.size, inner, bars, strict=True):
        kept = range(max(-bar, 0), min(outer - bar, length))
        values = _stretched(values, axis, length, kept, real)
        pads[axis] = max(bar, 0), max(outer - length - bar, 0)
    values = np.pad(values, pads, constant_values=frame.fill or 0)
    return (np.rint(values) if image.dtype.kind in "iu" else values).astype(image.dtype)


def _stretched(values: Array, axis: int, length: int, kept: range, real: type[np.floating[Any]]) -> Array:
    """The `kept` part of the axis, once that is scaled to `length`."""
    last = values.shape[axis] - 1
    scale = real(length) / real(last + 1)
    places = ((np.array(kept, real) + 0.5) / scale - 0.5).clip(0, last)
    before = places.astype(int)
    share = (places - before).reshape(-1, *[1] * (values.ndim - axis - 1))
    return values.take(before, axis) * (1 - share) + values.take(np.minimum(before + 1, last), axis) * share
