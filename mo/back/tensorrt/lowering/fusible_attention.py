"""Attention that is written out, rid of what stops TensorRT from fusing it."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from mo.back.tensorrt.converters.attention import fusible_head_size
from mo.export.lowering.pieces import cast, dtype, fixed_dim, least_value, lowest, part
from mo.graph import Data, Op, Tensor
from mo.ops.operands import Unknown, shape
from mo.transform import Builder

_MOST_STEPS = 6  # between the scores and their Softmax


def fusible(op: Op, build: Builder) -> Data | None:
    """A replacement for the product of attention weights and values, if the block that ends in it needs one."""
    weights, is_guarded = _behind_guard(op.inputs[0], op)
    softmax = weights.made_by("Softmax")
    if softmax is None or softmax["axis"] not in (-1, len(shape(weights)) - 1):
        return None
    if not (steps := _steps_to(softmax.inputs[0], _MOST_STEPS)):
        return None
    query, _, value = operands = given = [*steps[0].inputs, op.inputs[1]]
    if any(x.rank != op.output.rank for x in given) or (size := fusible_head_size(query, value)) is None:
        return None
    if not _share_batch(op.output, given):
        spread = _in_one_batch(build, given, _masks_and_factors(steps))
        operands = spread if _share_batch(op.output, spread) else given
    operands = [filled_to(build, x, axis, size) for x, axis in zip(operands, (-1, -2, -1), strict=True)]
    # A guard beside a Cast keeps the block from being fused, or even fails the build.
    moves_guard = is_guarded and dtype(weights) is not dtype(op.output)
    scores = build.MatMul(*operands[:2])
    masks = {x: _spread(build, x, scores, operands) for x in _masks_and_factors(steps)}
    if operands == given and not moves_guard and list(masks) == list(masks.values()):
        return None
    for earlier, step in itertools.pairwise([*steps, softmax]):
        (scores,) = build.copy(step, [scores if x is earlier.output else masks[x] for x in step.inputs])
    weights = cast(build, scores, dtype(op.output))
    result = build.MatMul(without_nan(build, weights) if is_guarded and not moves_guard else weights, operands[2])
    if (own := fixed_dim(shape(value)[-1])) < size:
        result = part(build, result, -1, 0, own)
    # Softmax makes a whole row NaN or none of it, and such a row of weights gives such a row of results.
    return without_nan(build, result) if moves_guard and _may_hide_a_row(steps) else result


def without_nan(build: Builder, x: Data) -> Data:
    return build.Where(build.IsNaN(x), 0, x)


def filled_to(build: Builder, x: Data, axis: int, size: int) -> Data:
    """Zeros at the end of a head add nothing to a score, and give zeros at the end of the result."""
    missing = size - fixed_dim(shape(x)[axis])
    return build.Pad(x, [0, missing], None, [axis]) if missing else x


def _behind_guard(data: Data, reader: Op) -> tuple[Data, bool]:
    """The weights before any Casts and `Where(IsNaN(p), 0, p)`. It raises `Unknown` if anything else reads them."""
    is_guarded, readers = False, {reader}
    while (op := data.producer) and set(data.users) == readers:
        test = op.inputs[0].made_by("IsNaN") if op.type == "Where" else None
        is_guard = test and test.inputs[0] is op.inputs[2] and op.inputs[1].uniform_value == 0
        if test and is_guard and test.output.sole_user is op and data.shape == op.inputs[2].shape:
            data, is_guarded, readers = op.inputs[2], True, {op, test}
        elif op.type == "Cast" and dtype(data).is_float and dtype(data).bits >= 16:
            data, readers = op.inputs[0], {op}
        else:
            return data, is_guarded
    raise Unknown


def _steps_to(scores: Data, most: int) -> list[Op]:
    """The product of queries and keys, and the ops that scale, mask and cast it into `scores`."""
    if (op := scores.producer) is None or scores.user_count > 1:
        return []
    if op.type == "MatMul":
        return [op]
    if most and op.type in ("Add", "Sub", "Mul", "Div", "Where", "Cast"):
        for operand in op.inputs:
            if earlier := _steps_to(operand, most - 1):
                return [*earlier, op]
    return []


def _masks_and_factors(steps: list[Op]) -> list[Data]:
    return [x for earlier, step in itertools.pairwise(steps) for x in step.inputs if x is not earlier.output]


def _may_hide_a_row(steps: list[Op]) -> bool:
    """Whether these steps can make -inf of ordinary scores. Masks that are finite may still overflow together."""
    bounds: list[float] = []
    for earlier, step in itertools.pairwise(steps):
        others = [x for x in step.inputs if x is not earlier.output and dtype(x).is_float]
        if step.type in ("Add", "Where"):
            bounds += map(least_value, others)
        elif bounds or step.type == "Sub" or not all(x.is_constant for x in others):
            return True
    return sum(bounds) < lowest(dtype(steps[-1].output))


def _spread(build: Builder, mask: Data, scores: Data, near: list[Data]) -> Data:
    """The kernel broadcasts the axes of a mask that are fixed at 1, but not those that turn out to be."""
    pairs = zip(shape(mask), shape(scores)[len(shape(scores)) - len(shape(mask)) :], strict=True)
    sizes = tuple(own if own == 1 else whole for own, whole in pairs)
    if sizes == mask.shape:
        return mask
    spread = build.Expand(mask, build.sizes(sizes, near))
    return spread if spread.shape == sizes else mask


def _share_batch(result: Data, operands: list[Data]) -> bool:
    return all(shape(x)[:-2] == shape(result)[:-2] for x in operands)


def _in_one_batch(build: Builder, operands: list[Data], others: list[Data]) -> list[Data]:
    """The kernel broadcasts only masks. For the rest, adding zeros takes fewer kernels than an Expand does."""
    zero = Tensor.of(np.zeros(1, dtype(operands[0]).numpy))
    by_batch = {shape(x)[:-2]: x for x in (*operands, *others) if len(shape(x)) > 2}
    parts = [build.ConstantOfShape(build.sizes([*sizes, 1, 1], [x]), value=zero) for sizes, x in by_batch.items()]
    zeros = functools.reduce(build.Add, parts)
    return [build.Add(x, zeros) for x in operands]
