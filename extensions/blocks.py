"""SpaceToDepth and DepthToSpace, which exporters write as Reshape, Transpose and Reshape."""

from __future__ import annotations

import mo
from mo.patterns import ops, tensor

from .common import CHANNELS_FIRST, CHANNELS_LAST, comes_transposed, fixed, is_single_or_half, reshaped, shape

x = tensor("x").where(is_single_or_half)
split = ops.Reshape(x, ...)
moved = ops.Transpose(split)


@mo.rule(reshaped(ops.Transpose(split, perm=(0, 1, 3, 5, 2, 4))), before="choose_layout")
def fuse_pixel_unshuffle(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """PyTorch's pixel_unshuffle is SpaceToDepth in its CRD mode."""
    data = match[x]
    batch, channels, _, block, *_ = shape(match[split])
    if data.rank != 4 or shape(data)[:2] != (batch, channels) or not _has_blocks(data, match[split], 2):
        return None
    result = build.SpaceToDepth(data, blocksize=fixed(block), mode="CRD")
    # Where the mode is lacking it takes two ops, so with a further Reshape it pays only by sparing shape arithmetic.
    is_static = match.op(split).inputs[1].is_constant
    if not isinstance(channels, int) or (is_static and result.shape != match.root.output.shape):
        return None
    return build.reshape(result, shape(match.root.output))


def _has_blocks(data: mo.Data, parts: mo.Data, first: int) -> bool:
    """Whether `parts` divides two axes of `data`, from `first` on, each into a count of blocks and one block size."""
    sizes = shape(data)
    rows, block, columns, other = shape(parts)[first : first + 4]
    return block == other and fixed(block) > 1 and (rows, columns) == (sizes[first] // block, sizes[first + 1] // block)


@mo.rule(ops.Reshape(moved, ...), before="choose_layout")
def fuse_channels_last_shuffle(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """Trading channels for pixels in a channels-last map is DepthToSpace or SpaceToDepth."""
    data = match[x]
    parts = shape(match[split])
    order = match.op(moved).get("perm")
    if data.rank != 4 or len(parts) != 6 or parts[0] != shape(data)[0] or not comes_transposed(data, CHANNELS_LAST):
        return None
    planes = build.Transpose(data, perm=CHANNELS_FIRST)
    is_of_channels = parts[1:3] == shape(data)[1:3]
    if is_of_channels and order == (0, 1, 3, 2, 4, 5) and parts[3] == parts[4]:
        result = build.DepthToSpace(planes, blocksize=fixed(parts[3]))
    elif is_of_channels and order == (0, 1, 4, 2, 5, 3) and parts[4] == parts[5]:
        result = build.DepthToSpace(planes, blocksize=fixed(parts[4]), mode="CRD")
    elif order == (0, 1, 3, 2, 4, 5) and _has_blocks(data, match[split], 1):
        result = build.SpaceToDepth(planes, blocksize=fixed(parts[2]))
    else:
        return None
    result = build.Transpose(result, perm=CHANNELS_LAST)
    return result if result.shape == match.root.output.shape else None
