"""Convolution, deconvolution and pooling. TensorRT has no 1-D forms, so those get an axis of length 1."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from mo.back.tensorrt.editions import installed_edition
from mo.back.tensorrt.layers import Layers, Operand
from mo.back.tensorrt.support import FLOATS, Objection, converts, not_in_rtx, too_dynamic
from mo.export.lowering.pieces import fixed_dim
from mo.graph import Data, Op, dims, dtypes
from mo.ops.families.windows import Window, explicit_pads
from mo.ops.operands import Unknown, shape

_MOST_POOLED = 100_000  # elements in a pooling window


def _planar(values: Sequence[Any], filler: int) -> tuple[Any, ...]:
    return (*values, filler) if len(values) == 1 else tuple(values)


def _as_image(net: Layers, x: Operand) -> Operand:
    return net.reshape(x, (*net.shape(x), 1)) if len(net.shape(x)) == 3 else x


def _as_given(net: Layers, y: Operand, window: Window) -> Operand:
    return net.reshape(y, net.shape(y)[:3]) if len(window.kernel) == 1 else y


def _padding(before: Sequence[int], after: Sequence[int]) -> dict[str, Any]:
    return {"pre_padding": _planar(before, 0), "post_padding": _planar(after, 0)}


def _halves(pads: Sequence[int]) -> tuple[list[int], list[int]]:
    return list(pads[: len(pads) // 2]), list(pads[len(pads) // 2 :])


def _zero_padded(net: Layers, x: Operand, before: Sequence[int], after: Sequence[int]) -> Operand:
    batch, channels, *lengths = net.shape(x)
    sizes = [length + a + b for length, a, b in zip(lengths, before, after, strict=True)]
    return net.slice(x, [0, 0, *(-amount for amount in before)], [batch, channels, *sizes], outside="FILL")


def _needs_spreading(op: Op) -> bool:
    window = Window.of(op)
    is_both = op.type == "ConvTranspose" and max(window.strides) > 1 and max(window.dilations) > 1
    return is_both and not installed_edition().has_strided_dilated_deconvolution


def _spread(kernel: Any, window: Window) -> tuple[Operand, Window]:
    """The same kernel with its dilation written out as zeros."""
    sizes: Any = tuple(map(window.extent, range(len(window.kernel))))
    spread = np.zeros((*kernel.shape[:2], *sizes), kernel.dtype)
    spread[tuple(slice(None, None, step) for step in (1, 1, *window.dilations))] = kernel
    return spread, window._replace(kernel=sizes, dilations=(1,) * len(sizes))


def _check_convolution(op: Op) -> Objection:
    if dims.static(shape(op.inputs[1])) is None:
        return too_dynamic("the shape of its weights is known only at run time")
    if op.type == "ConvTranspose":
        _cropping(op)
    if _needs_spreading(op) and not op.inputs[1].is_constant:
        return not_in_rtx("TensorRT-RTX has strides together with dilations only for constant weights")
    return "it has more than three spatial axes" if len(Window.of(op).kernel) > 3 else None


def _convolve(op: Op, net: Layers, kind: str, maps: Any, bias: Operand, **settings: Any) -> Operand:
    window, kernel = Window.of(op), op.inputs[1]
    if _needs_spreading(op):
        kernel, window = _spread(kernel.value, window)
    given = dict(enumerate([kernel, bias], 1))
    # TensorRT does not hand bfloat16 weights back, so only as constant layers can they be verified.
    inputs = {
        at: _as_image(net, x)
        for at, x in given.items()
        if x is not None and (net.dtype(x) is dtypes.BFLOAT16 or (isinstance(x, Data) and not x.is_constant))
    }
    weights = [net.trt.Weights() if x is None or at in inputs else net.weights(x) for at, x in given.items()]
    x = net.tensor(_as_image(net, op.inputs[0]))
    settings |= {"stride_nd": _planar(window.strides, 1), "dilation_nd": _planar(window.dilations, 1)}
    y = net.add(kind, x, maps, _planar(window.kernel, 1), *weights, inputs=inputs, num_groups=op["group"], **settings)
    return _as_given(net, y, window)


@converts("Conv", types=FLOATS, check=_check_convolution)
def convolution(op: Op, net: Layers) -> Operand:
    try:
        padding = _padding(*_halves(explicit_pads(op)))
    except Unknown:
        padding = {"padding_mode": getattr(net.trt.PaddingMode, op["auto_pad"])}
    return _convolve(op, net, "convolution_nd", shape(op.inputs[1])[0], op.input(2), **padding)


def _cropping(op: Op) -> tuple[list[int], list[int]]:
    """What a deconvolution cuts from each end of its full result. A negative amount adds to it."""
    window = Window.of(op)
    extras = op.get("output_padding") or [0] * len(window.kernel)
    before, after = _halves(window.pads)
    if window.is_same or op.get("output_shape"):
        for axis, (x, y) in enumerate(zip(shape(op.inputs[0])[2:], shape(op.output)[2:], strict=True)):
            total = fixed_dim(window.full_size(axis, x) - y)
            before[axis] = max(total + (window.auto_pad != "SAME_UPPER"), 0) // 2
            after[axis] = total - before[axis]
    return before, [amount - extra for amount, extra in zip(after, extras, strict=True)]


@converts("ConvTranspose", types=(dtypes.FLOAT32, dtypes.FLOAT16), check=_check_convolution)
def deconvolution(op: Op, net: Layers) -> Operand:
    (before, after), bias, maps = _cropping(op), op.input(2), shape(op.inputs[1])[1] * op["group"]
    padding = _padding(before, [max(amount, 0) for amount in after])
    if min(after) >= 0:
        return _convolve(op, net, "deconvolution_nd", maps, bias, **padding)
    y = _convolve(op, net, "deconvolution_nd", maps, None, **padding)
    y = _zero_padded(net, y, [0] * len(after), [max(-amount, 0) for amount in after])
    return net.binary("SUM", y, net.reshape(bias, (maps, *[1] * len(after)))) if bias else y


def _check_pool(op: Op) -> Objection:
    window = Window.of(op)
    if len(op.outputs) > 1 and op.outputs[1].user_count:
        return "TensorRT's pooling does not give indices"
    if max(window.dilations) > 1:
        return "TensorRT's pooling has no dilation"
    if len(window.kernel) > 3 or dims.at_least(dims.product(window.kernel), _MOST_POOLED):
        return "its window has more than three axes or 100,000 elements"
    if any(dims.at_least(amount, size) for amount, size in zip(window.pads, window.kernel * 2, strict=True)):
        return "its padding is as large as its window"
    # With SAME, the amounts may be left to TensorRT unless they count or a stride skips elements.
    if op.get("count_include_pad") or not all(map(dims.at_least, window.kernel, window.strides)):
        explicit_pads(op)
    return None


@converts("MaxPool", "AveragePool", types=FLOATS, check=_check_pool)
def pool(op: Op, net: Layers) -> Operand:
    window, x = Window.of(op), op.inputs[0]
    settings: dict[str, Any] = {"stride_nd": _planar(window.strides, 1), "average_count_excludes_padding": True}
    try:
        before, after = _halves(explicit_pads(op))
    except Unknown:
        settings["padding_mode"] = getattr(net.trt.PaddingMode, window.auto_pad)
    else:
        reach = [_reach(op, window, axis, before[axis], amount) for axis, amount in enumerate(after)]
        if op.get("count_include_pad") and before == after == reach:
            settings["average_count_excludes_padding"] = False
        elif op.get("count_include_pad") and any(before + after):
            x = _zero_padded(net, x, before, after)
            before, reach = [0] * len(before), [far - near for far, near in zip(reach, after, strict=True)]
        settings |= _padding(before, reach)
    kind = net.trt.PoolingType.MAX if op.type == "MaxPool" else net.trt.PoolingType.AVERAGE
    y = net.add("pooling_nd", net.tensor(_as_image(net, x)), kind, _planar(window.kernel, 1), **settings)
    return _as_given(net, y, window)


def _reach(op: Op, window: Window, axis: int, before: int, after: int) -> int:
    """The end padding with which rounding down gives every window, those that overhang included."""
    size, stride = op["kernel_shape"][axis], window.strides[axis]
    with contextlib.suppress(Unknown):
        needed = (shape(op.output)[2 + axis] - 1) * stride + size - shape(op.inputs[0])[2 + axis] - before
        if isinstance(needed, int):
            return max(needed, after)
    return min(after + stride - 1, size - 1) if op["ceil_mode"] else after


@converts("GlobalAveragePool", "GlobalMaxPool", types=FLOATS)
def global_pool(op: Op, net: Layers) -> Operand:
    x = op.inputs[0]
    return net.reduce("MAX" if op.type == "GlobalMaxPool" else "AVG", x, range(2, len(net.shape(x))))
