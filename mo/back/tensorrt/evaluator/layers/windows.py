"""The geometry that convolution, deconvolution, pooling and padding share. It applies to a tensor's last axes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array
from mo.back.tensorrt.evaluator.layer import CannotEvaluate


@dataclass(frozen=True)
class SlidingWindow:
    """How a window moves along one axis."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int
    count: int  # of its positions

    @property
    def extent(self) -> int:
        """The length that all positions cover together."""
        return (self.count - 1) * self.stride + (self.size - 1) * self.dilation + 1


def windows(
    api: Any, lengths: Sequence[int], sizes: Sequence[int], dilations: Sequence[int], transposed: bool = False
) -> list[SlidingWindow]:
    """Each axis's window, by the formulas of `PaddingMode`. A transposed one has a position for each input element."""
    mode, found = api.padding_mode.name, []
    for axis, (length, size, dilation) in enumerate(zip(lengths, sizes, dilations, strict=True)):
        stride, span = api.stride_nd[axis], (size - 1) * dilation + 1
        before, after = api.pre_padding[axis], api.post_padding[axis]
        if mode in ("SAME_UPPER", "SAME_LOWER"):
            total = max(0, span - stride if transposed else (length - 1) // stride * stride + span - length)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            after = total - before
        room = length + before + after - span
        count = length if transposed else 1 + (-(-room // stride) if mode == "EXPLICIT_ROUND_UP" else room // stride)
        if count < 1:
            raise CannotEvaluate(f"its window of {span} does not fit a padded length of {length + before + after}")
        found.append(SlidingWindow(size, stride, dilation, before, after, count))
    return found


def taps(axes: Sequence[SlidingWindow]) -> Iterator[tuple[EllipsisType | slice, ...]]:
    """For each element of the window in row-major order, the index of what it meets at all its positions."""
    for offsets in np.ndindex(*(axis.size for axis in axes)):
        starts = [offset * axis.dilation for offset, axis in zip(offsets, axes, strict=True)]
        yield (..., *(slice(at, at + w.count * w.stride, w.stride) for at, w in zip(starts, axes, strict=True)))


def covered(x: Array, axes: Sequence[SlidingWindow], fill: float = 0) -> Array:
    """`x` padded to just what the windows cover."""
    return reframe(x, [-axis.before for axis in axes], [axis.extent for axis in axes], fill)


def reframe(x: Array, starts: Sequence[int], lengths: Sequence[int], fill: float = 0) -> Array:
    """A box of `x` on its last axes, with `fill` wherever the box lies outside."""
    lead = x.ndim - len(starts)
    source, target = [slice(None)] * lead, [slice(None)] * lead
    for start, length, size in zip(starts, lengths, x.shape[lead:], strict=True):
        first = max(start, 0)
        end = max(first, min(start + length, size))
        source.append(slice(first, end))
        target.append(slice(first - start, end - start))
    inside = x[tuple(source)]
    if inside.shape[lead:] == tuple(lengths):
        return inside
    result = np.full((*x.shape[:lead], *lengths), fill, x.dtype)
    result[tuple(target)] = inside
    return result
