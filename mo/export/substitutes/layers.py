"""Reductions, pools, normalizations and layers with weights."""

from __future__ import annotations

import numpy as np

from mo.export.lowering.normalization import channel_affine, standardized
from mo.export.lowering.pieces import dtype, fixed, fixed_dim, in_float32
from mo.export.substitutes.search import substitute_for
from mo.graph import Data, Op, dims
from mo.ops.families.reduction import reduced_axes
from mo.ops.families.slicing import FAR
from mo.ops.families.windows import Window, explicit_pads
from mo.ops.operands import Unknown, require, shape
from mo.transform import Builder

_REDUCTION_OF_POOL = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}
_POOL_OF_REDUCTION = {reduction: pool for pool, reduction in _REDUCTION_OF_POOL.items()}


def _spatial_axes(x: Data) -> list[int]:
    return list(range(2, len(shape(x))))


@substitute_for(*_REDUCTION_OF_POOL)
def _global_pool_as_reduction(op: Op, build: Builder) -> Data:
    return build.op(_REDUCTION_OF_POOL[op.type], op.inputs[0], _spatial_axes(op.inputs[0]))


@substitute_for(*_REDUCTION_OF_POOL)
def _global_pool_as_window(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    return build.op(op.type.removeprefix("Global"), x, kernel_shape=fixed(shape(x)[2:]))


@substitute_for("ReduceSum", "ReduceMean", floats_only=True)
def _sum_or_mean(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    count = fixed_dim(dims.product(shape(x)[axis] for axis in reduced_axes(op)))
    require(count > 0)
    wide = in_float32(build, x)
    if op.type == "ReduceSum":
        result = build.Mul(build.ReduceMean(wide, op.input(1), **op.attrs), count)
    else:
        result = build.Div(build.ReduceSum(wide, op.input(1), **op.attrs), count)
    return build.cast(result, dtype(x))


@substitute_for(*_POOL_OF_REDUCTION, floats_only=True)
def _reduction_as_global_pool(op: Op, build: Builder) -> Data:
    """The reduced axes go last, and become the image of a 2-D pool."""
    x = op.inputs[0]
    sizes = shape(x)
    axes = reduced_axes(op)
    require(axes and dtype(x).bits <= 32)
    if len(sizes) == 4 and axes == (2, 3):
        image = x
    else:
        others = [axis for axis in range(len(sizes)) if axis not in axes]
        if axes[0] < len(others):
            x = build.Transpose(x, perm=[*others, *axes])
        kept = [sizes[axis] for axis in others]
        pixels = dims.product(sizes[axis] for axis in axes)
        image = build.reshape(x, (dims.product(kept[:1]), dims.product(kept[1:]), pixels, 1))
    require(not image.may_be_empty_from(1))  # a pool takes only an empty batch
    return build.reshape(build.op(_POOL_OF_REDUCTION[op.type], image), shape(op.output), [x])


@substitute_for("ReduceMin", "ReduceMax", floats_only=True)
def _opposite_reduction(op: Op, build: Builder) -> Data:
    opposite = "ReduceMax" if op.type == "ReduceMin" else "ReduceMin"
    return build.Neg(build.op(opposite, build.Neg(op.inputs[0]), op.input(1), **op.attrs))


@substitute_for("Softmax", "LogSoftmax")
def _softmax(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    shifted = build.Sub(x, build.ReduceMax(x, [op["axis"]]))
    powers = build.Exp(shifted)
    total = build.ReduceSum(powers, [op["axis"]])
    return build.Div(powers, total) if op.type == "Softmax" else build.Sub(shifted, build.Log(total))


@substitute_for("BatchNormalization")
def _batch_normalization(op: Op, build: Builder) -> Data:
    x, *vectors = op.inputs
    require(not op["training_mode"] and len(shape(x)) >= 2)
    scale, bias, mean, variance = (in_float32(build, data) for data in vectors)
    factor = build.Div(scale, build.Sqrt(build.Add(variance, op["epsilon"])))
    offset = build.Sub(bias, build.Mul(mean, factor))
    return channel_affine(build, x, [build.cast(factor, dtype(x)), build.cast(offset, dtype(x))])


@substitute_for("InstanceNormalization")
def _instance_normalization(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    normalized = standardized(build, in_float32(build, x), _spatial_axes(x), op["epsilon"])[0]
    return channel_affine(build, build.cast(normalized, dtype(x)), op.inputs[1:])


@substitute_for("LpNormalization")
def _lp_normalization(op: Op, build: Builder) -> Data:
    """The sum is at least the smallest normal number, so that a vector of zeros stays one."""
    x = in_float32(build, op.inputs[0])
    powers = build.Abs(x) if op["p"] == 1 else build.Mul(x, x)
    total = build.Max(build.ReduceSum(powers, [op["axis"]]), float(np.finfo(dtype(x).numpy).tiny))
    return build.cast(build.Div(x, total if op["p"] == 1 else build.Sqrt(total)), dtype(op.output))


@substitute_for("ConvTranspose")
def _sub_pixel_convolution(op: Op, build: Builder) -> Data:
    """One Conv computes each phase of the stride as channels of its own, and DepthToSpace interleaves them."""
    x, weight = op.inputs[:2]
    window = Window.of(op)
    stride = window.strides[0]
    require(op["group"] == 1 and window.strides == (stride, stride) and window.dilations == (1, 1))
    pads = explicit_pads(op)
    if weight.value is None or min(pads) < 0:
        raise Unknown
    channels, filters, *kernel = weight.value.shape
    extents = np.add(kernel, op.get("output_padding", (0, 0)))
    taps = -(-extents // stride)
    padded = np.pad(weight.value, [(0, 0), (0, 0), *((0, more) for more in taps * stride - kernel)])
    by_phase = padded.reshape(channels, filters, taps[0], stride, taps[1], stride)[:, :, ::-1, :, ::-1]
    phases = by_phase.transpose(3, 5, 1, 0, 2, 4).reshape(-1, channels, *taps)
    bias = build.Tile(op.inputs[2], [stride**2]) if op.input(2) else None
    result = build.Conv(x, phases, bias, pads=(taps - 1).tolist() * 2)
    if stride > 1:
        result = build.DepthToSpace(result, blocksize=stride)
    surplus = (taps * stride - extents + pads[2:]).tolist()
    if not any(pads[:2]) and not any(surplus):
        return result
    return build.Slice(result, list(pads[:2]), [-count or FAR for count in surplus], [2, 3])


@substitute_for("MatMul", floats_only=True)
def _matmul_as_gemm(op: Op, build: Builder) -> Data:
    x, matrix = op.inputs
    require(matrix.rank == 2)
    rows = build.reshape(x, (dims.product(shape(x)[:-1]), shape(x)[-1]))
    return build.reshape(build.Gemm(rows, matrix), shape(op.output), [x])


@substitute_for("MatMul", floats_only=True)
def _matmul_as_convolution(op: Op, build: Builder) -> Data:
    x, matrix = op.inputs
    require(matrix.is_constant and matrix.rank == 2 and dtype(x).bits <= 32)
    terms, features = fixed(shape(matrix))
    pixels = build.reshape(x, (dims.product(shape(x)[:-1]), terms, 1, 1))
    kernel = build.reshape(build.Transpose(matrix, perm=[1, 0]), (features, terms, 1, 1))
    return build.reshape(build.Conv(pixels, kernel), shape(op.output), [x])
