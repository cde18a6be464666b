"""Convolution, deconvolution and pooling. Where ONNX's text and ONNX Runtime differ, these follow the runtime."""

from __future__ import annotations

from dataclasses import dataclass

from mo.errors import ShapeError
from mo.graph import Data, Dim, Op, Shape, dims
from mo.ops import families
from mo.ops.operands import Unknown, agree, require_positive, shape
from mo.ops.shapes.table import PartialShape, shape_of

_WEIGHT_INDEX = {"Conv": 1, "ConvInteger": 1, "DeformConv": 1, "ConvTranspose": 1, "QLinearConv": 3}


@dataclass(frozen=True)
class Window:
    """An op's sliding window with every default filled in. `pads` has all the beginnings, then all the ends."""

    kernel: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    auto_pad: str

    @staticmethod
    def of(op: Op) -> Window:
        kernel = op.get("kernel_shape") or shape(op.inputs[_WEIGHT_INDEX[op.type]])[2:]
        auto_pad, ones = op.get("auto_pad") or "NOTSET", (1,) * len(kernel)
        pads = (auto_pad == "NOTSET" and op.get("pads")) or (0, 0) * len(kernel)
        window = Window(kernel, op.get("strides") or ones, op.get("dilations") or ones, pads, auto_pad)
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


def explicit_pads(op: Op) -> tuple[int, ...]:
    """The pads that a convolution, deconvolution or pool applies, with `auto_pad` and `output_shape` worked out."""
    window = Window.of(op)
    if not window.is_same and not op.get("output_shape"):
        return window.pads
    x, y, totals = shape(op.inputs[0])[2:], shape(op.output)[2:], []
    for axis, stride in enumerate(window.strides):
        if op.type == "ConvTranspose":
            total = _full_size(op, window, axis, x[axis]) - y[axis]
        else:
            total = dims.maximum((y[axis] - 1) * stride + window.extent(axis) - x[axis], 0)
        if not isinstance(total, int) or total < 0 or _is_disputed(op, window, axis):
            raise Unknown
        totals.append(total)
    begins = [total // 2 if window.auto_pad == "SAME_UPPER" else total - total // 2 for total in totals]
    return (*begins, *(total - begin for total, begin in zip(totals, begins, strict=True)))


def _is_disputed(op: Op, window: Window, axis: int) -> bool:
    """For SAME, ONNX Runtime's pools ignore the dilation, and pad by a negative amount if the stride skips elements."""
    odd = window.dilations[axis] > 1 or not dims.at_least(window.kernel[axis], window.strides[axis])
    return op.type in families.POOLS and window.is_same and odd


def _image(op: Op, window: Window, weight: Data | None = None) -> Shape:
    rank = len(window.kernel) + 2
    x = op.inputs[0].shape
    if x is None:
        return tuple(dims.symbol() for _ in range(rank))
    if len(x) != rank:
        what = f"its weights {dims.show(weight.shape)} make" if weight else f"its kernel {list(window.kernel)} makes"
        raise ShapeError(f"{op} cannot take input {dims.show(x)}: {what} it a {rank - 2}-D op, which needs {rank} axes")
    return x


def _check_channels(op: Op, x: Shape, weight: Data, expected: Dim) -> None:
    if agree(op, x[1], expected) is None:
        hint = "\n  The input looks channels-last, but ONNX's convolutions take channels first." * (x[-1] == expected)
        raise ShapeError(
            f"{op} cannot take input {dims.show(x)}: its weights {dims.show(weight.shape)} "
            f"expect {expected} channels on axis 1, not {x[1]}{hint}"
        )


def _require_room(op: Op, x: Shape, window: Window, size: Dim) -> Dim:
    if dims.at_least(0, size):
        raise ShapeError(
            f"{op} cannot take input {dims.show(x)}: its kernel {dims.show(window.kernel)} with pads "
            f"{list(window.pads)} leaves no output\n  The model's input is probably too small."
        )
    require_positive(op, size)
    return size


@shape_of("Conv", "ConvInteger", "QLinearConv", "DeformConv")
def _convolution(op: Op) -> PartialShape:
    window, weight = Window.of(op), op.inputs[_WEIGHT_INDEX[op.type]]
    x = _image(op, window, weight)
    if weight.shape is not None:
        _check_channels(op, x, weight, weight.shape[1] * op["group"])
    sizes = []
    for axis, (size, stride) in enumerate(zip(x[2:], window.strides, strict=True)):
        last_start = size - 1 if window.is_same else size + (window.padding(axis) - window.extent(axis))
        if op.type == "DeformConv" and stride > 1 and not dims.at_least(-stride, last_start):
            last_start = dims.maximum(last_start, 0)  # here, as in a pool, the runtime divides toward zero
        sizes.append(_require_room(op, x, window, last_start // stride + 1))
    return (x[0], weight.shape[0] if weight.shape else None, *sizes)


def _full_size(op: Op, window: Window, axis: int, size: Dim) -> Dim:
    extra = op["output_padding"][axis] if op.get("output_padding") else 0
    return (size - 1) * window.strides[axis] + window.extent(axis) + extra


@shape_of("ConvTranspose")
def _deconvolution(op: Op) -> PartialShape:
    window, weight = Window.of(op), op.inputs[1]
    x = _image(op, window, weight)
    if weight.shape is not None:
        _check_channels(op, x, weight, weight.shape[0])
    sizes = []
    for axis, (size, stride) in enumerate(zip(x[2:], window.strides, strict=True)):
        full = _full_size(op, window, axis, size)
        if op.get("output_shape"):
            sizes.append(op["output_shape"][axis - len(window.kernel)])
        elif window.is_same:
            sizes.append(dims.minimum(size * stride, full))
        else:
            sizes.append(_require_room(op, x, window, full - window.padding(axis)))
    return (x[0], weight.shape[1] * op["group"] if weight.shape else None, *sizes)


@shape_of(*families.POOLS)
def _pool(op: Op) -> list[PartialShape | None]:
    window = Window.of(op)
    x = _image(op, window)
    result = (x[0], x[1], *(_pooled_size(op, window, axis, x) for axis in range(len(window.kernel))))
    return [result, result]


def _pooled_size(op: Op, window: Window, axis: int, x: Shape) -> Dim | None:
    size, stride = x[2 + axis], window.strides[axis]
    if window.is_same:
        disputed = window.dilations[axis] > 1 or (op["ceil_mode"] and _is_disputed(op, window, axis))
        return None if disputed else dims.ceil_divide(size, stride)
    room = size + window.padding(axis) - window.extent(axis)
    if dims.at_least(-stride, room):
        _require_room(op, x, window, dims.ceil_divide(room, stride) + 2)
        return None
    if not op["ceil_mode"]:
        # The runtime divides toward zero, so a window that overhangs by less than a stride still yields an element.
        if stride == 1:
            return room + 1
        count = dims.maximum(room // stride + 1, 1)
        # It takes no empty image, so only a window this wide can overhang by a whole stride, and yield nothing.
        is_wide = not dims.at_least(window.padding(axis) + stride, window.extent(axis))
        may_be_empty = is_wide and not dims.at_least(room, 1 - stride)
        return dims.minimum(count, dims.ceil_divide(room, stride) + 1) if may_be_empty else count
    # A window that would start in the end padding is dropped.
    return dims.minimum(dims.ceil_divide(room, stride) + 1, dims.ceil_divide(size + window.pads[axis], stride))


@shape_of(*families.GLOBAL_POOLS)
def _global_pool(op: Op) -> Shape:
    x = shape(op.inputs[0])
    return (*x[:2], *(1,) * (len(x) - 2))
