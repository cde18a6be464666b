"""MMCV's deformable convolutions, as MMDeploy and MMCV export them. They equal ONNX's DeformConv."""

from __future__ import annotations

from typing import Any

import numpy as np

import mo

from .common import Array, shape

_PLAIN = "MMCVDeformConv2d"  # of x, offsets and weights
_MODULATED = "MMCVModulatedDeformConv2d"  # of x, offsets, a mask, weights and an optional bias
_TYPES = [f"{domain}::{name}" for domain in ("mmdeploy", "mmcv") for name in (_PLAIN, _MODULATED)]


def _operands(op: mo.Op, given: Any) -> list[Any]:
    """In DeformConv's order: x, weights, offsets, bias and mask."""
    if op.type.endswith(_MODULATED):
        x, offsets, mask, weights, bias = [*given, None, None][:5]
    else:
        x, offsets, weights, bias = [*given, None, None][:4]
        mask = None
    if weights is None:
        raise mo.Unknown("it lacks its weights")
    return [x, weights, offsets, bias, mask]


def _pair(op: mo.Op, attribute: str) -> tuple[int, int]:
    value = op.get(attribute, 0 if attribute == "padding" else 1)
    values = (value,) if isinstance(value, int) else tuple(value)
    if len(values) not in (1, 2):
        raise mo.Unknown(f"its {attribute} has {len(values)} values")
    return values[0], values[-1]


def _shape(op: mo.Op) -> mo.Shape:
    x, weights, offsets = _operands(op, op.inputs)[:3]
    return shape(x)[0], shape(weights)[0], *shape(offsets)[2:]


def _multiply_adds(op: mo.Op) -> mo.Shape:
    weights = _operands(op, op.inputs)[1]
    return *_shape(op), *shape(weights)[1:]


def _decompose(op: mo.Op, build: mo.Builder) -> mo.Data:
    return build.DeformConv(
        *(data or None for data in _operands(op, op.inputs)),
        strides=_pair(op, "stride"),
        pads=_pair(op, "padding") * 2,
        dilations=_pair(op, "dilation"),
        group=op.get("groups", 1),
        offset_group=_offset_groups(op),
    )


def _offset_groups(op: mo.Op) -> int:
    return int(op.get("deform_groups", op.get("deformable_groups", 1)))


def _evaluate(op: mo.Op, *arrays: Array | None) -> Array:
    """The reference that the result is verified against, since ONNX Runtime has no kernel for these ops."""
    x, weights, offsets, bias, mask = _operands(op, arrays)
    batch, _, *size = offsets.shape
    kernel = weights.shape[2:]
    groups = op.get("groups", 1)
    images = x.reshape(batch, _offset_groups(op), -1, *x.shape[2:])
    offsets = offsets.reshape(batch, _offset_groups(op), *kernel, 2, *size)
    stride, padding, dilation = (np.reshape(_pair(op, name), (2, 1, 1)) for name in ("stride", "padding", "dilation"))
    total = np.zeros((batch, groups, len(weights) // groups, size[0] * size[1]))
    for tap in np.ndindex(*kernel):
        places = np.indices(size) * stride - padding + np.reshape(tap, (2, 1, 1)) * dilation
        samples = _bilinear(images, places + offsets[:, :, tap[0], tap[1]])
        if mask is not None:
            samples *= mask.reshape(batch, -1, *kernel, 1, size[0] * size[1])[:, :, tap[0], tap[1]]
        filters = weights[:, :, tap[0], tap[1]].reshape(groups, -1, weights.shape[1])
        total += filters @ samples.reshape(batch, groups, weights.shape[1], -1)
    result = total.reshape(batch, len(weights), *size)
    return result if bias is None else result + bias.reshape(-1, 1, 1)


def _bilinear(images: Array, places: Array) -> Array:
    """[n, group, channel, place], from [n, group, channel, h, w] at [n, group, 2, ...]. Outside there are zeros."""
    height, width = images.shape[3:]
    pixels = images.reshape(*images.shape[:3], -1)
    rows, columns = (places[:, :, axis].reshape(*places.shape[:2], 1, -1) for axis in (0, 1))
    total = np.zeros(())
    for row in (np.floor(rows), np.floor(rows) + 1):
        for column in (np.floor(columns), np.floor(columns) + 1):
            is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            index = np.where(is_inside, row * width + column, 0).astype(np.int64)
            share = (1 - np.abs(rows - row)) * (1 - np.abs(columns - column))
            total = total + np.where(is_inside, share * np.take_along_axis(pixels, index, 3), 0)
    return total


# MMDeploy's library adds them to ONNX Runtime, so like that runtime's own ops they stay where the target has no better.
mmdeploy_plain, mmdeploy_modulated, mmcv_plain, mmcv_modulated = (
    mo.OpDefinition(
        each, shape=_shape, evaluate=_evaluate, decompose=_decompose, multiply_adds=_multiply_adds, in_onnx_runtime=True
    )
    for each in _TYPES
)


@mo.rule(*_TYPES, before="choose_layout")
def standardize_deformable_convolution(op: mo.Op, build: mo.Builder) -> mo.Data:
    """MMCV's deformable convolution is a DeformConv, from opset 19 on."""
    with build.context.requirements() as needs:
        needs.require_op("DeformConv")
        needs.check()
    return _decompose(op, build)
