"""Blocks of pixels that are moved into the channels or the batch."""

from __future__ import annotations

import numpy as np

import mo
from mo.patterns import ops, optional, tensor

from .common import comes_transposed, fixed, is_single_or_half, reshaped, shape

_CHANNELS_FIRST, _CHANNELS_LAST, _SWAP = (0, 3, 1, 2), (0, 2, 3, 1), (1, 0, 2, 3)

x = tensor("x").where(is_single_or_half)
split = ops.Reshape(x, ...)
moved = ops.Transpose(split)


@mo.rule(reshaped(ops.Transpose(split, perm=(0, 1, 3, 5, 2, 4))), before="choose_layout")
def fuse_pixel_unshuffle(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """PyTorch's pixel_unshuffle is SpaceToDepth in its CRD mode."""
    data, (batch, channels, _, block, _, other) = match[x], shape(match[split])
    if (
        data.rank != 4
        or shape(data)[:2] != (batch, channels)
        or block != other
        or not _has_blocks(data, match[split], 2)
    ):
        return None
    result = build.SpaceToDepth(data, blocksize=fixed(block), mode="CRD")
    # Where the mode is lacking it takes two ops, so with a further Reshape it pays only by sparing shape arithmetic.
    is_static = match.op(split).inputs[1].is_constant
    if not isinstance(channels, int) or (is_static and result.shape != match.root.output.shape):
        return None
    return build.reshape(result, shape(match.root.output))


def _has_blocks(data: mo.Data, parts: mo.Data, first: int) -> bool:
    """Whether `parts` divides two axes of `data`, from `first` on, each into a count of blocks and a block."""
    sizes, (rows, block, columns, _) = shape(data), shape(parts)[first : first + 4]
    return fixed(block) > 1 and (rows, columns) == (sizes[first] // block, sizes[first + 1] // block)


@mo.rule(ops.Reshape(moved, ...), before="choose_layout")
def fuse_channels_last_shuffle(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Trading channels for pixels in a channels-last map is DepthToSpace or SpaceToDepth."""
    data, parts, order, target = match[x], shape(match[split]), match.op(moved).get("perm"), match.root.output.shape
    if data.rank != 4 or len(parts) != 6 or parts[0] != shape(data)[0] or not comes_transposed(data, _CHANNELS_LAST):
        return None
    planes = build.Transpose(data, perm=_CHANNELS_FIRST)
    is_of_channels = parts[1:3] == shape(data)[1:3]
    if is_of_channels and order == (0, 1, 3, 2, 4, 5) and parts[3] == parts[4]:
        result = build.DepthToSpace(planes, blocksize=fixed(parts[3]))
    elif is_of_channels and order == (0, 1, 4, 2, 5, 3) and parts[4] == parts[5]:
        result = build.DepthToSpace(planes, blocksize=fixed(parts[4]), mode="CRD")
    elif order == (0, 1, 3, 2, 4, 5) and parts[2] == parts[4] and _has_blocks(data, match[split], 1):
        result = build.SpaceToDepth(planes, blocksize=fixed(parts[2]))
    else:
        return None
    result = build.Transpose(result, perm=_CHANNELS_LAST)
    return result if result.shape == target else None


weights, bias = tensor("weights"), tensor("bias")
to_batch = ops.SpaceToDepth(x, mode="DCR")
convolution = ops.Conv(ops.Transpose(to_batch, perm=_SWAP), weights, optional(bias))


@mo.rule(ops.DepthToSpace(ops.Transpose(convolution, perm=_SWAP), mode="DCR"), before="choose_layout")
def fuse_dilated_convolution(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """A convolution between TensorFlow's SpaceToBatch and BatchToSpace is a dilated one."""
    block = match.root["blocksize"]
    if match.op(to_batch)["blocksize"] != block:
        return None
    result = _dilated(build, match.op(convolution), build.Transpose(match[x], perm=_SWAP), [block, block])
    return build.Transpose(result, perm=_SWAP)


def _dilated(build: mo.Builder, conv: mo.Op, data: mo.Data, blocks: list[int]) -> mo.Data:
    if conv["auto_pad"].startswith("SAME") or any(stride != 1 for stride in conv.get("strides", ())):
        raise mo.Unknown
    dilations = np.multiply(conv.get("dilations", 1), blocks).tolist()
    pads = np.multiply(conv.get("pads"), blocks * 2).tolist() if conv.get("pads") else None
    return build.copy(conv, [data, *conv.inputs[1:]], dilations=dilations, pads=pads)[0]


# With other than two equal blocks, they come as a Reshape, a Transpose and a Reshape each.
batched = ops.Reshape(moved, ...)
layer = ops.Conv(first := ops.Transpose(batched), weights, optional(bias))
unbatched = ops.Reshape(last := ops.Transpose(layer), ...)
interleaved = ops.Transpose(unbatched)


@mo.rule(ops.Reshape(interleaved, ...), before="choose_layout")
def fuse_dilated_convolution_of_reshapes(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """A convolution between SpaceToBatch and BatchToSpace, each spelled with Reshapes, is a dilated one."""
    sizes, parts, result = shape(match[x]), shape(match[split]), shape(match[last])
    count = len(sizes) - 2
    if len(parts) != 2 * count + 2 or len(result) != len(sizes):
        return None
    blocks, rows = [fixed(size) for size in parts[2:-1:2]], parts[1:-1:2]
    spatial = range(1, count + 1)
    orders = {
        moved: (*(2 * axis for axis in spatial), 0, *(2 * axis - 1 for axis in spatial), 2 * count + 1),
        first: (0, count + 1, *spatial),
        last: (0, *range(2, count + 2), 1),
        interleaved: (count, *(each for axis in spatial for each in (count + axis, axis - 1)), 2 * count + 1),
    }
    shapes_fit = (
        0 not in blocks
        and (parts[0], *rows, parts[-1])
        == (sizes[0], *(sizes[axis] // blocks[axis - 1] for axis in spatial), sizes[-1])
        and shape(match[batched])[1:] == (*rows, sizes[-1])
        and shape(match[unbatched]) == (*blocks, sizes[0], *result[1:])
    )
    if not shapes_fit or any(match.op(step).get("perm") != order for step, order in orders.items()):
        return None
    dilated = _dilated(build, match.op(layer), build.Transpose(match[x], perm=orders[first]), blocks)
    whole = (sizes[0], *(size * block for size, block in zip(result[1:-1], blocks, strict=True)), result[-1])
    return build.Transpose(dilated, perm=orders[last]) if match.root.output.shape == whole else None
