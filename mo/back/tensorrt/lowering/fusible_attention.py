"""Attention that is written out, rid of what stops TensorRT from fusing it."""

from __future__ import annotations

import functools

import numpy as np

from mo.back.tensorrt.converters.attention import fusible_head_size
from mo.export.lowering.pieces import cast, dtype, fixed_dim, least_value, lowest, part
from mo.graph import Data, Op, Tensor
from mo.ops.operands import shape
from mo.transform import AttentionBlock, Builder

_FUSIBLE_SCORE_OPS = ("Add", "Sub", "Mul", "Div", "Where", "Cast")


def fusible(op: Op, build: Builder) -> Data | None:
    """A replacement for the MatMul of attention weights and values, if the block that ends in it needs one."""
    block = AttentionBlock.ending_in(op)
    if block is None or not _has_fusible_ops(block):
        return None
    query, key = block.score_matmul.inputs
    value = op.inputs[1]
    if any(x.rank != op.output.rank for x in (query, key, value)):
        return None
    head_size = fusible_head_size(query, value)
    if head_size is None:
        return None
    operands = _kernel_operands(build, block, head_size)
    scores = build.MatMul(*operands[:2])
    masks = {x: _expanded_mask(build, x, scores, operands) for x in _masks_and_factors(block)}
    # A guard beside a Cast keeps the block from being fused, or even fails the build.
    moves_guard = block.is_guarded and dtype(block.softmax.output) is not dtype(op.output)
    if operands == [query, key, value] and not moves_guard and list(masks) == list(masks.values()):
        return None
    for each in block.score_ops:
        (scores,) = build.copy(each.op, [scores if x is each.scores else masks[x] for x in each.op.inputs])
    weights = cast(build, build.copy(block.softmax, [scores])[0], dtype(op.output))
    if block.is_guarded and not moves_guard:
        weights = without_nan(build, weights)
    result = build.MatMul(weights, operands[2])
    if (value_size := fixed_dim(shape(value)[-1])) < head_size:
        result = part(build, result, -1, 0, value_size)
    # Softmax makes a whole row NaN or none of it, and such a row of weights gives such a row of results.
    return without_nan(build, result) if moves_guard and _may_hide_a_row(block) else result


def _has_fusible_ops(block: AttentionBlock) -> bool:
    """Whether the scores are only scaled, masked and cast, and the weights only cast and guarded against NaN."""
    if block.score_matmul.type != "MatMul" or block.keep_condition or block.outside_readers:
        return False
    if block.softmax["axis"] not in (-1, len(shape(block.softmax.output)) - 1):
        return False
    for op in block.weight_ops:
        is_float_cast = op.type == "Cast" and dtype(op.output).is_float and dtype(op.output).bits >= 16
        if not is_float_cast and op.type not in ("IsNaN", "Where"):
            return False
    return all(each.op.type in _FUSIBLE_SCORE_OPS and each.scores.user_count == 1 for each in block.score_ops)


def _kernel_operands(build: Builder, block: AttentionBlock, head_size: int) -> list[Data]:
    """The queries, transposed keys and values, with one batch if they can have it, and heads of the kernel's size."""
    result = block.value_matmul.output
    operands = [*block.score_matmul.inputs, block.value_matmul.inputs[1]]
    if not _share_batch(result, operands):
        broadcast = _in_one_batch(build, operands, _masks_and_factors(block))
        if _share_batch(result, broadcast):
            operands = broadcast
    return [zero_padded(build, x, axis, head_size) for x, axis in zip(operands, (-1, -2, -1), strict=True)]


def without_nan(build: Builder, x: Data) -> Data:
    return build.Where(build.IsNaN(x), 0, x)


def zero_padded(build: Builder, x: Data, axis: int, size: int) -> Data:
    """Zeros at the end of a head add nothing to a score, and give zeros at the end of the result."""
    missing = size - fixed_dim(shape(x)[axis])
    return build.Pad(x, [0, missing], None, [axis]) if missing else x


def _masks_and_factors(block: AttentionBlock) -> list[Data]:
    return [x for each in block.score_ops for x in each.op.inputs if x is not each.scores]


def _may_hide_a_row(block: AttentionBlock) -> bool:
    """Whether its ops can make -inf of ordinary scores. Masks that are finite may still overflow together."""
    bounds: list[float] = []
    for each in block.score_ops:
        others = [x for x in each.op.inputs if x is not each.scores and dtype(x).is_float]
        if each.op.type in ("Add", "Where"):
            bounds += map(least_value, others)
        elif bounds or each.op.type == "Sub" or not all(x.is_constant for x in others):
            return True
    return sum(bounds) < lowest(dtype(block.softmax.inputs[0]))


def _expanded_mask(build: Builder, mask: Data, scores: Data, near: list[Data]) -> Data:
    """The kernel broadcasts the axes of a mask that are fixed at 1, but not those that turn out to be."""
    pairs = zip(shape(mask), shape(scores)[len(shape(scores)) - len(shape(mask)) :], strict=True)
    sizes = tuple(own if own == 1 else whole for own, whole in pairs)
    if sizes == mask.shape:
        return mask
    expanded = build.Expand(mask, build.sizes(sizes, near))
    return expanded if expanded.shape == sizes else mask


def _share_batch(result: Data, operands: list[Data]) -> bool:
    return all(shape(x)[:-2] == shape(result)[:-2] for x in operands)


def _in_one_batch(build: Builder, operands: list[Data], others: list[Data]) -> list[Data]:
    """The kernel broadcasts only masks. For the rest, adding zeros takes fewer kernels than an Expand does."""
    zero = Tensor.of(np.zeros(1, dtype(operands[0]).numpy))
    by_batch = {shape(x)[:-2]: x for x in (*operands, *others) if len(shape(x)) > 2}
    parts = [build.ConstantOfShape(build.sizes([*sizes, 1, 1], [x]), value=zero) for sizes, x in by_batch.items()]
    zeros = functools.reduce(build.Add, parts)
    return [build.Add(x, zeros) for x in operands]
