"""Tensors that differ only in the order of their axes, and what it costs to have one in several orders."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from mo.graph import Data, Dim, Op, dims
from mo.graph.names import TRANSPOSED
from mo.graph.tensor import LARGE
from mo.middle.layout.moves import Endpoint
from mo.ops.families.rearranging import permutation
from mo.ops.orders import Order, identity, in_memory, permuted
from mo.ops.record import Trait, has_trait

NOMINAL_SIZE = 256  # the size assumed for a symbolic dim, clamped to its range


def as_transpose(op: Op) -> Order | None:
    """The order in which a Transpose puts its input, or a Reshape that only moves axes of size 1."""
    if op.type not in ("Transpose", "Reshape"):
        return None
    x = op.inputs[0].shape
    y = op.output.shape
    if x is None or y is None:
        return None
    if op.type == "Transpose":
        return permutation(op)
    if len(x) != len(y) or [size for size in x if size != 1] != [size for size in y if size != 1]:
        return None
    unit_axes = (axis for axis, size in enumerate(x) if size == 1)
    other_axes = (axis for axis, size in enumerate(x) if size != 1)
    return tuple(next(unit_axes if size == 1 else other_axes) for size in y)


def before_transposes(data: Data) -> Data:
    while data.producer is not None and as_transpose(data.producer) is not None:
        data = data.producer.inputs[0]
    return data


def transposed_name(data: Data) -> str:
    """The name for a transposed copy of `data`. The verifier pairs tensors by name, and knows this suffix."""
    return data.name and data.name.removesuffix(TRANSPOSED) + TRANSPOSED


def is_permutable_constant(data: Data) -> bool:
    """Whether this is a constant that can be permuted at compile time without much growth of the file."""
    tensor = data.tensor
    return tensor is not None and tensor.sparse is None and (data.user_count == 1 or tensor.nbytes <= LARGE)


def nominal_bytes(data: Data) -> int:
    """The tensor's size, with `NOMINAL_SIZE` for each symbolic dim."""
    item_size = max(data.dtype.bits // 8, 1) if data.dtype else 4
    return math.prod(map(nominal_size, data.shape or ())) * item_size


@functools.lru_cache(maxsize=1024)
def nominal_size(size: Dim) -> int:
    if isinstance(size, int):
        return size
    try:
        value = dims.substitute(size, {x: int(max(x.low, min(NOMINAL_SIZE, x.high))) for x in dims.symbols(size)})
    except ZeroDivisionError:
        return NOMINAL_SIZE
    return max(value, 2) if isinstance(value, int) else NOMINAL_SIZE


class TensorForm(NamedTuple):
    """Two keys that tell what it takes to get from one order of a tensor's axes to another."""

    memory: Order  # the order of the axes that are not of size 1. Where this differs, it takes a Transpose.
    exact: Hashable  # that, and the shape. Where only this differs, it takes a Reshape.


@dataclass(eq=False, slots=True)
class TransposeViews:
    """A tensor and its transposes. Every order here is relative to `root`."""

    root: Data
    members: dict[Data, Order]
    ends: list[tuple[Endpoint, Order]]  # the producer and the readers, but not those that read only sizes

    @staticmethod
    def of(root: Data) -> TransposeViews:
        views = TransposeViews(root, {root: identity(root.rank or 0)}, [])
        if root.producer is not None:
            views.ends.append(
                (Endpoint(root.producer, root.producer.outputs.index(root), is_output=True), views.members[root])
            )
        pending = [root]
        for data in pending:
            order = views.members[data]
            for op in data.users:
                if (perm := as_transpose(op)) is not None and op.inputs[0] is data:
                    views.members[op.output] = permuted(order, perm)
                    pending.append(op.output)
                elif not has_trait(op, Trait.READS_SHAPE):
                    views.ends += [
                        (Endpoint(op, at, is_output=False), order) for at, x in enumerate(op.inputs) if x is data
                    ]
        return views

    def form(self, order: Order) -> TensorForm:
        sizes = self.root.shape or ()
        memory = in_memory(sizes, order)
        if memory is order:  # no axis has size 1
            return TensorForm(memory, memory)
        return TensorForm(memory, (memory, permuted(sizes, order)))
