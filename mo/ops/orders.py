"""Arithmetic on orders of axes. An order is a Transpose's `perm`: entry i names the axis that comes to stand at i."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeAlias, TypeVar

from mo.graph import Shape, dims

Order: TypeAlias = tuple[int, ...]
Item = TypeVar("Item")


@functools.cache
def identity(rank: int) -> Order:
    return tuple(range(rank))


def is_identity(order: Order) -> bool:
    return order == identity(len(order))


def permuted(items: Sequence[Item], order: Order) -> tuple[Item, ...]:
    """`items` in `order`. If they are an order too, the result is that order followed by this one."""
    return tuple([items[axis] for axis in order])


def inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))


def in_memory(shape: Shape, order: Order) -> Order:
    """`order` without the axes of size 1. Orders that agree on this lay the elements out alike."""
    return tuple([axis for axis in order if shape[axis] != 1]) if 1 in shape else order


def moves_elements(shape: Shape, order: Order) -> bool:
    moved = in_memory(shape, order)
    return moved != tuple(sorted(moved))


def narrowed(order: Order, axes: Sequence[int]) -> Order:
    """The order that results for a tensor that has only `axes`."""
    return tuple(axes.index(axis) for axis in order if axis in axes)


def widened(order: Order, axes: Sequence[int], rank: int) -> Order:
    """An order of `rank` axes that puts `axes` in `order` and leaves the others where they are."""
    moved = dict(zip(axes, permuted(axes, order), strict=True))
    return tuple(moved.get(axis, axis) for axis in range(rank))


def renumbered(axes: Sequence[int], order: Order) -> list[int]:
    """Where each of `axes`, which may count from the back, comes to stand."""
    return [order.index(axis % len(order)) for axis in axes]


def non_unit_axes(sizes: Shape) -> list[int]:
    return [axis for axis, size in enumerate(sizes) if size != 1]


def coalesced(sizes: Shape, order: Order) -> tuple[Shape, Order]:
    """The same Transpose with no axis of size 1, and with axes that stay together merged."""
    kept = non_unit_axes(sizes)
    runs: list[list[int]] = []
    for axis in narrowed(in_memory(sizes, order), kept):
        if runs and runs[-1][-1] == axis - 1:
            runs[-1].append(axis)
        else:
            runs.append([axis])
    ascending = sorted(runs)
    merged_sizes = tuple(dims.product(sizes[kept[at]] for at in run) for run in ascending)
    return merged_sizes, tuple(map(ascending.index, runs))
