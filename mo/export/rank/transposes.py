"""A Transpose of many axes as a few of at most four."""

from __future__ import annotations

from mo.export.rank.views import Reshaper
from mo.graph import Data, Op
from mo.ops.families.rearranging import permutation
from mo.ops.operands import require, shape
from mo.ops.orders import Order, coalesced, identity, inverse, is_identity, permuted


def transposed_in_steps(op: Op, reshaper: Reshaper) -> Data:
    """Axes that stay together are merged, and that mostly leaves one step, as in a shuffle or a window partition."""
    x = op.inputs[0]
    sizes, remaining = coalesced(shape(x), permutation(op))
    while not is_identity(remaining):
        step = remaining if len(remaining) <= reshaper.limit else _block_move(remaining, reshaper.limit)
        step_sizes, order = coalesced(sizes, step)
        require(len(order) <= reshaper.limit)
        if len(order) < reshaper.limit and shape(op.inputs[0])[0] == 1:  # accelerators expect a batch in front
            step_sizes, order = (1, *step_sizes), (0, *(axis + 1 for axis in order))
        x = reshaper.build.Transpose(reshaper.reshaped(x, step_sizes), perm=order)
        sizes, remaining = coalesced(permuted(sizes, step), permuted(inverse(step), remaining))
    return reshaper.reshaped(x, shape(op.output))


def _block_move(order: Order, limit: int) -> Order:
    """An exchange of two neighbouring blocks of axes, which brings the first axis that is out of place to its place.

    Of those, it takes the one that leaves the least to do. With a limit of 3, the second block runs to the end.
    """
    axes = identity(len(order))
    start = next(axis for axis in axes if order[axis] != axis)
    middle = order[start]
    ends = range(middle + 1, len(order) + 1) if limit > 3 else [len(order)]
    moves = [(*axes[:start], *axes[middle:end], *axes[start:middle], *axes[end:]) for end in ends]
    any_sizes = (2,) * len(order)
    return min(moves, key=lambda move: len(coalesced(any_sizes, permuted(inverse(move), order))[1]))
