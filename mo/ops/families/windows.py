"""The sliding window of convolutions and pools. Where ONNX's text and ONNX Runtime differ, it follows the runtime."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mo.errors import ShapeError
from mo.graph import Data, Dim, Op, Shape, dims
from mo.graph.tensor import Array
from mo.ops.operands import MOST_NEW_ELEMENTS, MOST_PRODUCTS, Unknown, ranked_shape, require, require_positive, shape
from mo.ops.record import Trait, has_trait

Index: TypeAlias = tuple[Any, ...]
_MOST_TAPS = 4096


def weights_of(op: Op) -> Data:
    at = 3 if op.type == "QLinearConv" else 1
    if op.inputs[at].shape is not None:
        ranked_shape(op, at, 3, math.inf)
    return op.inputs[at]


class Window(NamedTuple):
    """An op's sliding window with every default filled in. `pads` has all the beginnings, then all the ends."""

    op: Op
    kernel: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    auto_pad: str

    @staticmethod
    def of(op: Op) -> Window:
        kernel = op.get("kernel_shape") or shape(weights_of(op))[2:]
        auto_pad, ones = op.get("auto_pad") or "NOTSET", (1,) * len(kernel)
        pads = (auto_pad == "NOTSET" and op.get("pads")) or (0, 0) * len(kernel)
        window = Window(op, kernel, op.get("strides") or ones, op.get("dilations") or ones, pads, auto_pad)
        if not len(kernel) == len(window.strides) == len(window.dilations) == len(pads) / 2:
            raise ShapeError(f"{op} has a {len(kernel)}-D kernel, but strides, dilations or pads of another length")
        if min(window.strides + window.dilations, default=0) < 1:
            raise ShapeError(f"{op} needs at least one spatial axis, and strides and dilations of 1 or more")
        return window

    @property
    def is_same(self) -> bool:
        return self.auto_pad.startswith("SAME")

    def extent(self, axis: int) -> Dim:
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def padding(self, axis: int) -> int:
        return self.pads[axis] + self.pads[axis + len(self.kernel)]

    def is_disputed(self, axis: int) -> bool:
        """For SAME, ONNX Runtime's pools ignore the dilation, and pad negatively if the stride skips elements."""
        odd = self.dilations[axis] > 1 or not dims.at_least(self.kernel[axis], self.strides[axis])
        return has_trait(self.op, Trait.POOL) and self.is_same and odd

    def full_size(self, axis: int, size: Dim) -> Dim:
        extra = self.op["output_padding"][axis] if self.op.get("output_padding") else 0
        return (size - 1) * self.strides[axis] + self.extent(axis) + extra

    def image_shape(self, weight: Data | None = None) -> Shape:
        rank = len(self.kernel) + 2
        x = self.op.inputs[0].shape
        if x is None:
            return tuple(dims.symbol() for _ in range(rank))
        if len(x) != rank:
            what = f"weights {dims.show(weight.shape)} make" if weight else f"kernel {list(self.kernel)} makes"
            raise ShapeError(
                f"{self.op} cannot take input {dims.show(x)}: its {what} it a {rank - 2}-D op, which needs {rank} axes"
            )
        return x

    def require_room(self, x: Shape, size: Dim) -> Dim:
        if dims.at_least(0, size):
            raise ShapeError(
                f"{self.op} cannot take input {dims.show(x)}: its kernel {dims.show(self.kernel)} with pads "
                f"{list(self.pads)} leaves no output\n  The model's input is probably too small."
            )
        require_positive(self.op, size)
        return size

    def taps(self, counts: Sequence[int]) -> Iterator[tuple[Index, Index]]:
        """Each position in the kernel, and the elements of a padded image that it meets in `counts` steps an axis."""
        kernel = dims.static(self.kernel) or ()
        require(math.prod(kernel) <= _MOST_TAPS and min(counts) > 0)
        for tap in np.ndindex(kernel):
            steps = zip(tap, self.dilations, self.strides, counts, strict=True)
            met = (slice(at * gap, at * gap + count * stride, stride) for at, gap, stride, count in steps)
            yield (..., *tap), (..., *met)


def explicit_pads(op: Op) -> tuple[int, ...]:
    """The pads that a convolution, deconvolution or pool applies, with `auto_pad` and `output_shape` worked out."""
    window = Window.of(op)
    if not window.is_same and not op.get("output_shape"):
        return window.pads
    x, y, totals = shape(op.inputs[0])[2:], shape(op.output)[2:], []
    for axis, stride in enumerate(window.strides):
        if op.type == "ConvTranspose":
            total = window.full_size(axis, x[axis]) - y[axis]
        else:
            total = dims.maximum((y[axis] - 1) * stride + window.extent(axis) - x[axis], 0)
        if not isinstance(total, int) or total < 0 or window.is_disputed(axis):
            raise Unknown
        totals.append(total)
    begins = [total // 2 if window.auto_pad == "SAME_UPPER" else total - total // 2 for total in totals]
    return (*begins, *(total - begin for total, begin in zip(totals, begins, strict=True)))


def padded_image(x: Array, pads: Sequence[int], fill: float) -> Array:
    amounts = [(0, 0), (0, 0), *zip(pads, pads[len(pads) // 2 :], strict=False)]
    size = math.prod(size + before + after for size, (before, after) in zip(x.shape, amounts, strict=True))
    require(size <= x.size + MOST_NEW_ELEMENTS)
    return np.pad(x.astype(np.float64), amounts, constant_values=fill)


def require_cheap(products: int, kernel_size: int, elements: int) -> None:
    require(products <= MOST_PRODUCTS and kernel_size * elements <= 16 * MOST_NEW_ELEMENTS)
