"""Dilated convolutions, which TensorFlow writes as plain ones on blocks of pixels that were moved into the batch."""

from __future__ import annotations

import numpy as np

import mo
from mo.patterns import Pattern, constant, ops, optional, tensor

from .common import RESHAPES, fixed, is_single_or_half, reshaped, shape
from .quantized_layers import QdqLayer

_SWAP = (1, 0, 2, 3)

x = tensor("x").where(is_single_or_half)
weights = tensor("weights")
bias = tensor("bias")
to_batch = ops.SpaceToDepth(x, mode="DCR")
convolution = QdqLayer("Conv", ops.Transpose(to_batch, perm=_SWAP), weights, optional(bias))


@mo.rule(ops.DepthToSpace(ops.Transpose(convolution.result, perm=_SWAP), mode="DCR"), before="choose_layout")
def fuse_dilated_convolution(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """A convolution between TensorFlow's SpaceToBatch and BatchToSpace is a dilated one."""
    block = match.root["blocksize"]
    if match.op(to_batch)["blocksize"] != block:
        return None
    result = _dilated(build, match, convolution, build.Transpose(match[x], perm=_SWAP), [block, block])
    return build.Transpose(result, perm=_SWAP)


def _dilated(build: mo.Builder, match: mo.Match, layer: QdqLayer, data: mo.Data, blocks: list[int]) -> mo.Data:
    conv = match.op(layer.pattern)
    if conv["auto_pad"].startswith("SAME") or any(stride != 1 for stride in conv.get("strides", ())):
        raise mo.Unknown
    dilations = np.multiply(conv.get("dilations", 1), blocks).tolist()
    pads = np.multiply(conv.get("pads"), blocks * 2).tolist() if conv.get("pads") else None
    return layer.rebuilt(match, build, data, dilations=dilations, pads=pads)


def _end_before(crop: Pattern) -> Pattern:
    """-crop, or the far end if crop is 0."""
    is_zero = ops.Equal(crop, 0)
    far = constant("far").where(lambda data: (data.uniform_value or 0) >= 2**31 - 1)
    return ops.Add(ops.Mul(crop, ops.Neg(ops.Cast(ops.Not(is_zero)))), ops.Mul(far, ops.Cast(is_zero)))


whole, starts, axes, bottom, right = map(tensor, ("whole", "starts", "axes", "bottom", "right"))


@mo.rule(
    ops.Slice(whole, starts, ops.Concat(_end_before(bottom), _end_before(right)), axes),
    allow_shared=True,
    before="choose_layout",
)
def count_crop_from_the_front(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """BatchToSpace's computed crop ends at size - crop, a form in which the size of its result can be followed."""
    crops = build.Concat(match[bottom], match[right], axis=0)
    if match[axes].dtype is not crops.dtype or crops.dtype is None or crops.dtype.name != "int64":
        return None
    ends = build.Sub(build.Gather(build.Shape(match[whole]), match[axes], axis=0), crops)
    signs = build.GreaterOrEqual(build.Concat(crops, ends, axis=0), 0).as_dims
    if signs is None or not all(signs):
        return None
    return build.Slice(
        match[whole], match[starts], _recomputed_sizes(build, ends, _shape_sources(crops.producer)), match[axes]
    )


# With other than two equal blocks, they come as a Reshape, a Transpose and a Reshape each.
split = ops.Reshape(x, ...)
moved = ops.Transpose(split)
batched = optional(reshaped(ops.Reshape(moved, ...)))
first = ops.Transpose(batched)
layer = QdqLayer("Conv", optional(reshaped(first)), weights, optional(bias))
last = ops.Transpose(layer.result)
unbatched = ops.Reshape(optional(reshaped(last)), ...)
interleaved = ops.Transpose(unbatched)


@mo.rule(ops.Reshape(interleaved, ...), allow_shared=True, before="choose_layout")
def fuse_dilated_convolution_of_reshapes(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """A convolution between SpaceToBatch and BatchToSpace, each spelled with Reshapes, is a dilated one."""
    blocks = _block_sizes(match)
    if blocks is None:
        return None
    rank = len(shape(match[x]))
    planes = build.Transpose(match[x], perm=_channels_first(rank))
    if len(shape(match[last])) > rank:
        dilated = build.Squeeze(_dilated(build, match, layer, build.Unsqueeze(planes, [2]), [1, *blocks]), [2])
    else:
        dilated = _dilated(build, match, layer, planes, blocks)
    dilated = build.Transpose(dilated, perm=_channels_last(rank))

    readers = [user for op in match.ops if op is not match.root for user in op.output.users if user not in match.ops]
    if not readers:
        return dilated
    # The crop that follows reads the old convolution's shape, which would keep that convolution alive.
    crop = match.root.output.sole_user
    if crop and crop.type == "Slice" and crop.inputs[1].is_constant and all(map(_reads_only_shape, readers)):
        ends = _recomputed_sizes(build, crop.inputs[2], [dilated, *_shape_sources(match[x].producer)])
        build.replace(crop.output, build.copy(crop, [dilated, crop.inputs[1], ends, *crop.inputs[3:]])[0])
    return None


def _block_sizes(match: mo.Match) -> list[int] | None:
    """The block size along each spatial axis, if the matched ops really are SpaceToBatch and BatchToSpace."""
    sizes = shape(match[x])
    parts = shape(match[split])  # [batch, rows, block, rows, block, ..., channels]
    result = shape(match[last])
    count = len(sizes) - 2
    unit = (1,) * (len(result) - len(sizes))  # a 1-D convolution is given a height of 1
    if len(parts) != 2 * count + 2 or len(result) - len(sizes) not in (0, 1) or result[1 : 1 + len(unit)] != unit:
        return None
    blocks = [fixed(size) for size in parts[2:-1:2]]
    rows = parts[1:-1:2]
    kept = result[1 + len(unit) :]
    batch = sizes[0]
    channels = sizes[-1]
    spatial = range(1, count + 1)
    perms = {
        moved: (*(2 * axis for axis in spatial), 0, *(2 * axis - 1 for axis in spatial), 2 * count + 1),
        first: _channels_first(len(shape(match[batched]))),
        last: _channels_last(len(result)),
        interleaved: (count, *(each for axis in spatial for each in (count + axis, axis - 1)), 2 * count + 1),
    }
    if 0 in blocks or any(match.op(step).get("perm") != perm for step, perm in perms.items()):
        return None
    shapes_fit = (
        (parts[0], parts[-1]) == (batch, channels)
        and rows == tuple(sizes[axis] // blocks[axis - 1] for axis in spatial)
        and shape(match[batched])[1:] in ((*rows, channels), (1, *rows, channels))
        and shape(match.op(layer.pattern).inputs[0])[1:] == (channels, *unit, *rows)
        and shape(match[unbatched]) == (*blocks, batch, *kept)
        and match.root.output.shape == (batch, *(size * block for size, block in zip(kept, [*blocks, 1], strict=True)))
    )
    return blocks if shapes_fit else None


def _channels_first(rank: int) -> tuple[int, ...]:
    return 0, rank - 1, *range(1, rank - 1)


def _channels_last(rank: int) -> tuple[int, ...]:
    return 0, *range(2, rank), 1


def _reads_only_shape(op: mo.Op) -> bool:
    if op.type in RESHAPES:
        return all(user.type == "Shape" for user in op.output.users)
    return op.type == "Shape"


def _shape_sources(op: mo.Op | None) -> list[mo.Data]:
    """The tensors from whose shapes the op's operands are computed."""
    pending = [op] if op else []
    seen: set[mo.Op] = set()
    sources = []
    while pending:
        op = pending.pop()
        if op in seen:
            continue
        seen.add(op)
        if op.type == "Shape":
            sources.append(op.inputs[0])
        pending += [data.producer for data in op.inputs if data.producer and data.as_dims is not None]
    return sources


def _recomputed_sizes(build: mo.Builder, sizes: mo.Data, near: list[mo.Data]) -> mo.Data:
    """The same sizes, read from the shapes of `near`."""
    known = [size for size in sizes.as_dims or () if size is not None]
    if sizes.shape != (len(known),) or not sizes.dtype or sizes.dtype.name != "int64":
        raise mo.Unknown
    return build.sizes(known, near)
