"""Layers that rearrange elements without looking at them."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.evaluator.dtypes import Array
from mo.back.tensorrt.evaluator.layer import CannotEvaluate, NetworkLayer, along, kernel
from mo.back.tensorrt.evaluator.layers.windows import reframe


@kernel("CONDITIONAL_INPUT", "IIfConditionalInputLayer")
@kernel("ATTENTION_OUTPUT", "IAttentionOutputLayer")
def boundary(layer: NetworkLayer, x: Array) -> Array:
    return x


@kernel("SHUFFLE", "IShuffleLayer")
def shuffle(layer: NetworkLayer, x: Array, shape: Array | None = None) -> Array:
    api = layer.api
    # A Permutation has eight entries whatever the rank.
    x = x.transpose(list(api.first_transpose)[: x.ndim])
    dims = layer.optional_dims("reshape_dims", shape)
    if dims is not None:
        if min(dims, default=0) < -1:
            raise CannotEvaluate(f"it reshapes to {dims}")
        if api.zero_is_placeholder:
            dims = [x.shape[axis] if dim == 0 else dim for axis, dim in enumerate(dims)]
        x = x.reshape(dims)
    return x.transpose(list(api.second_transpose)[: x.ndim])


@kernel("SQUEEZE", "ISqueezeLayer")
def squeeze(layer: NetworkLayer, x: Array, axes: Array | None = None) -> Array:
    if axes is None:
        axes = np.flatnonzero(np.equal(layer.input(0).shape, 1))
    return x.squeeze(tuple(axes.flat))


@kernel("UNSQUEEZE", "IUnsqueezeLayer")
def unsqueeze(layer: NetworkLayer, x: Array, axes: Array) -> Array:
    return np.expand_dims(x, tuple(axes.flat))


@kernel("CONCATENATION", "IConcatenationLayer")
def concatenation(layer: NetworkLayer, *parts: Array) -> Array:
    return np.concatenate(parts, layer.api.axis)


@kernel("PADDING", "IPaddingLayer")
def padding(layer: NetworkLayer, x: Array) -> Array:
    before, after = np.array(layer.api.pre_padding_nd), np.array(layer.api.post_padding_nd)
    return reframe(x, (-before).tolist(), (before + x.shape[-len(before) :] + after).tolist())


@kernel("REVERSE_SEQUENCE", "IReverseSequenceLayer")
def reverse_sequence(layer: NetworkLayer, x: Array, lengths: Array) -> Array:
    axis = layer.api.sequence_axis
    if ((lengths < 0) | (lengths > x.shape[axis])).any():
        raise CannotEvaluate(f"a sequence length lies outside 0 to {x.shape[axis]}")
    steps, ends = along(np.arange(x.shape[axis]), axis, x.ndim), along(lengths, layer.api.batch_axis, x.ndim)
    return np.take_along_axis(x, np.where(steps < ends, ends - 1 - steps, steps), axis)


@kernel("SLICE", "ISliceLayer")
def slice_(
    layer: NetworkLayer,
    x: Array,
    starts: Array | None = None,
    sizes: Array | None = None,
    strides: Array | None = None,
    fill: Array | None = None,
    axes: Array | None = None,
) -> Array:
    api = layer.api
    plan = zip(
        layer.optional_dims("axes", axes) or range(x.ndim),
        layer.dims("start", starts),
        layer.dims("shape", sizes),
        layer.dims("stride", strides),
        strict=True,
    )
    spans = {axis % x.ndim: (start, size, stride) for axis, start, size, stride in plan}
    shape = [spans[axis][1] if axis in spans else length for axis, length in enumerate(x.shape)]
    if min(shape, default=0) < 0:
        raise CannotEvaluate(f"its size is {shape}")
    if 0 in shape or (x.size == 0 and api.mode.name == "FILL"):
        return np.full(shape, 0 if fill is None else fill.item(), x.dtype)
    for axis, span in spans.items():
        x = _slice_axis(x, axis, *span, api.mode.name, 0 if fill is None else fill.item())
    return np.broadcast_to(x, shape)


def _slice_axis(x: Array, axis: int, start: int, size: int, stride: int, mode: str, fill: float) -> Array:
    """A stride of 0 leaves the axis at length 1, for the caller to broadcast."""
    if stride == 0:
        size = stride = 1
    length, last = x.shape[axis], start + (size - 1) * stride
    if 0 <= start < length and 0 <= last < length:
        return x[(slice(None),) * axis + (slice(start, None, stride),)][(slice(None),) * axis + (slice(size),)]
    indices = start + stride * np.arange(size)
    if mode == "STRICT_BOUNDS" or length == 0:
        raise CannotEvaluate(f"it reads from {start} to {last} on axis {axis}, which has length {length}")
    if mode == "REFLECT":
        return x.take(reflect(indices, 0, length - 1), axis)
    taken = x.take(indices % length if mode == "WRAP" else indices.clip(0, length - 1), axis)
    if mode == "FILL":
        np.moveaxis(taken, axis, 0)[(indices < 0) | (indices >= length)] = fill
    return taken


def reflect(positions: Array, low: float, high: float) -> Array:
    """Positions folded into a range by mirrors at both its ends."""
    if low == high:
        return np.full_like(positions, low)
    return high - np.abs((positions - low) % (2 * (high - low)) - (high - low))
