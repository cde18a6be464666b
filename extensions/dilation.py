"""Dilated convolutions, which TensorFlow writes as plain ones on blocks of pixels that were moved into the batch."""

from __future__ import annotations

import numpy as np

import mo
from mo.patterns import Pattern, constant, ops, optional, tensor

from .common import RESHAPES, fixed, is_single_or_half, reshaped, shape
from .quantized_layers import Layer

_SWAP = (1, 0, 2, 3)

x = tensor("x").where(is_single_or_half)
weights, bias = tensor("weights"), tensor("bias")
to_batch = ops.SpaceToDepth(x, mode="DCR")
convolution = Layer("Conv", ops.Transpose(to_batch, perm=_SWAP), weights, optional(bias))


@mo.rule(ops.DepthToSpace(ops.Transpose(convolution.result, perm=_SWAP), mode="DCR"), before="choose_layout")
def fuse_dilated_convolution(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """A convolution between TensorFlow's SpaceToBatch and BatchToSpace is a dilated one."""
    block = match.root["blocksize"]
    if match.op(to_batch)["blocksize"] != block:
        return None
    result = _dilated(build, match, convolution, build.Transpose(match[x], perm=_SWAP), [block, block])
    return build.Transpose(result, perm=_SWAP)


def _dilated(build: mo.Builder, match: mo.Match, layer: Layer, data: mo.Data, blocks: list[int]) -> mo.Data:
    conv = match.op(layer.pattern)
    if conv["auto_pad"].startswith("SAME") or any(stride != 1 for stride in conv.get("strides", ())):
        raise mo.Unknown
    dilations = np.multiply(conv.get("dilations", 1), blocks).tolist()
    pads = np.multiply(conv.get("pads"), blocks * 2).tolist() if conv.get("pads") else None
    return layer.rebuilt(match, build, data, dilations=dilations, pads=pads)


def _end_before(crop: Pattern) -> Pattern:
    """-crop, or the far end if crop is 0."""
    is_zero, far = ops.Equal(crop, 0), constant("far").where(lambda data: (data.uniform_value or 0) >= 2**31 - 1)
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
    return build.Slice(match[whole], match[starts], _afresh(build, ends, _measured(crops.producer)), match[axes])


# With other than two equal blocks, they come as a Reshape, a Transpose and a Reshape each.
split = ops.Reshape(x, ...)
moved = ops.Transpose(split)
first = ops.Transpose(batched := optional(reshaped(ops.Reshape(moved, ...))))
layer = Layer("Conv", optional(reshaped(first)), weights, optional(bias))
unbatched = ops.Reshape(optional(reshaped(last := ops.Transpose(layer.result))), ...)
interleaved = ops.Transpose(unbatched)


@mo.rule(ops.Reshape(interleaved, ...), allow_shared=True, before="choose_layout")
def fuse_dilated_convolution_of_reshapes(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """A convolution between SpaceToBatch and BatchToSpace, each spelled with Reshapes, is a dilated one."""
    sizes, parts, result = shape(match[x]), shape(match[split]), shape(match[last])
    count, unit = len(sizes) - 2, (1,) * (len(result) - len(sizes))  # a 1-D convolution is given a height of 1
    if len(parts) != 2 * count + 2 or len(result) - len(sizes) not in (0, 1) or result[1 : 1 + len(unit)] != unit:
        return None
    blocks, rows, kept = [fixed(size) for size in parts[2:-1:2]], parts[1:-1:2], result[1 + len(unit) :]
    spatial = range(1, count + 1)
    orders = {
        moved: (*(2 * axis for axis in spatial), 0, *(2 * axis - 1 for axis in spatial), 2 * count + 1),
        first: _channels_first(len(shape(match[batched]))),
        last: _channels_last(len(result)),
        interleaved: (count, *(each for axis in spatial for each in (count + axis, axis - 1)), 2 * count + 1),
    }
    shapes_fit = (
        0 not in blocks
        and (parts[0], *rows, parts[-1])
        == (sizes[0], *(sizes[axis] // blocks[axis - 1] for axis in spatial), sizes[-1])
        and shape(match[batched])[1:] in ((*rows, sizes[-1]), (1, *rows, sizes[-1]))
        and shape(match.op(layer.pattern).inputs[0])[1:] == (sizes[-1], *unit, *rows)
        and shape(match[unbatched]) == (*blocks, sizes[0], *kept)
        and match.root.output.shape == (sizes[0], *(n * by for n, by in zip(kept, [*blocks, 1], strict=True)))
    )
    if not shapes_fit or any(match.op(step).get("perm") != order for step, order in orders.items()):
        return None
    planes = build.Transpose(match[x], perm=_channels_first(len(sizes)))
    dilated = _dilated(build, match, layer, build.Unsqueeze(planes, [2]) if unit else planes, [*unit, *blocks])
    dilated = build.Transpose(build.Squeeze(dilated, [2]) if unit else dilated, perm=_channels_last(len(sizes)))

    readers = [user for op in match.ops if op is not match.root for user in op.output.users if user not in match.ops]
    if not readers:
        return dilated
    # The crop that follows measures the old convolution, which would stay for that.
    crop = match.root.output.sole_user
    if crop and crop.type == "Slice" and crop.inputs[1].is_constant and all(map(_only_measures, readers)):
        ends = _afresh(build, crop.inputs[2], [dilated, *_measured(match[x].producer)])
        build.replace(crop.output, build.copy(crop, [dilated, crop.inputs[1], ends, *crop.inputs[3:]])[0])
    return None


def _channels_first(rank: int) -> tuple[int, ...]:
    return 0, rank - 1, *range(1, rank - 1)


def _channels_last(rank: int) -> tuple[int, ...]:
    return 0, *range(2, rank), 1


def _only_measures(op: mo.Op) -> bool:
    return all(each.type == "Shape" for each in (op.output.users if op.type in RESHAPES else [op]))


def _measured(op: mo.Op | None) -> list[mo.Data]:
    """The tensors from whose shapes the op's operands are computed."""
    pending, seen = [op] if op else [], {}
    while pending:
        if (op := pending.pop()) not in seen:
            seen[op] = op.type == "Shape"
            pending += [data.producer for data in op.inputs if data.producer and data.as_dims is not None]
    return [op.inputs[0] for op, measures in seen.items() if measures]


def _afresh(build: mo.Builder, sizes: mo.Data, near: list[mo.Data]) -> mo.Data:
    """The same sizes, read from the shapes of `near`."""
    known = [size for size in sizes.as_dims or () if size is not None]
    if sizes.shape != (len(known),) or not sizes.dtype or sizes.dtype.name != "int64":
        raise mo.Unknown
    return build.sizes(known, near)
