"""What the fusions of attention share: seeing tensors as [batch, heads, rows, columns]."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import mo

from ..common import padded_shape, shape

SWAP_HEADS_AND_TOKENS = (0, 2, 1, 3)


def permutation(op: mo.Op) -> tuple[int, ...]:
    return tuple(op.get("perm") or reversed(range(len(shape(op.output)))))


def transposed(build: mo.Builder, data: mo.Data) -> mo.Data:
    """With its last two axes swapped."""
    rank = len(shape(data))
    return build.Transpose(data, perm=(*range(rank - 2), rank - 1, rank - 2))


def expanded(build: mo.Builder, data: mo.Data, sizes: mo.Shape, near: Sequence[mo.Data]) -> mo.Data:
    """`data` broadcast with `sizes`. They are read from the model's inputs if possible, so that layers share the op."""
    if all(new in (1, old) for old, new in zip(padded_shape(data, len(sizes))[::-1], sizes[::-1], strict=False)):
        return build.reshape(data, padded_shape(data, len(sizes)))
    try:
        return build.Expand(data, build.sizes(sizes, [data]))
    except mo.Unknown:
        return build.Expand(data, build.sizes(sizes, near))


def by_head(
    build: mo.Builder, data: mo.Data, leading: mo.Shape, batch_and_heads: mo.Shape, near: Sequence[mo.Data]
) -> mo.Data:
    """Matrices that broadcast over the `leading` axes, as ones that broadcast over [batch, heads]."""
    if leading == batch_and_heads:
        return data
    sizes = padded_shape(data, len(leading) + 2)
    own = sizes[:-2]
    split = _first_head_axis(leading, batch_and_heads)
    if split is not None:
        batch_axes = _ones_or(own[:split], leading[:split])
        head_axes = _ones_or(own[split:], leading[split:])
        full = (*batch_axes, *head_axes)
        merged: mo.Shape = (math.prod(batch_axes), math.prod(head_axes))
    elif set(own) <= {1}:
        full, merged = own, (1, 1)
    else:
        full, merged = leading, batch_and_heads
    if full != own:
        data = expanded(build, data, (*full, 1, 1), near)
    return build.reshape(data, (*merged, *sizes[-2:]), near)


def _first_head_axis(leading: mo.Shape, batch_and_heads: mo.Shape) -> int | None:
    for axis in range(len(leading), -1, -1):
        if (math.prod(leading[:axis]), math.prod(leading[axis:])) == batch_and_heads:
            return axis
    return None


def _ones_or(own: mo.Shape, full: mo.Shape) -> mo.Shape:
    """Axes that are merged can keep broadcasting only if all of them are 1."""
    return own if set(own) <= {1} else full


def shape_readers(tensors: Iterable[mo.Data]) -> list[mo.Op]:
    return [user for data in tensors for user in data.users if user.type == "Shape"]


def measure_elsewhere(build: mo.Builder, readers: Sequence[mo.Op], near: Sequence[mo.Data]) -> None:
    """Replace Shape ops, whose inputs are about to go, by the same sizes read from other tensors. All or nothing."""
    sizes = [build.sizes(shape(op.inputs[0])[op["start"] : op.get("end")], near) for op in readers]
    for op, same in zip(readers, sizes, strict=True):
        build.replace(op.output, same)
