"""Tensors that differ only in the order of their axes, and what it costs to have one in several orders."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable
from dataclasses import dataclass

from mo.graph import Data, Dim, Op, dims
from mo.graph.names import TRANSPOSED
from mo.graph.tensor import LARGE
from mo.middle.layout.moves import Endpoint
from mo.ops.families.rearranging import permutation
from mo.ops.orders import Order, identity, in_memory, permuted
from mo.ops.record import Trait, has_trait

NOMINAL_SIZE = 256  # what a symbol counts as, within its bounds


def as_transpose(op: Op) -> Order | None:
    """The order in which a Transpose puts its input, or a Reshape that only moves axes of size 1."""
    if op.type not in ("Transpose", "Reshape") or (x := op.inputs[0].shape) is None or (y := op.output.shape) is None:
        return None
    if op.type == "Transpose":
        return permutation(op)
    if len(x) != len(y) or [size for size in x if size != 1] != [size for size in y if size != 1]:
        return None
    ones, others = (iter([axis for axis, size in enumerate(x) if (size == 1) is wanted]) for wanted in (True, False))
    return tuple(next(ones if size == 1 else others) for size in y)


def origin(data: Data) -> Data:
    while data.producer is not None and as_transpose(data.producer) is not None:
        data = data.producer.inputs[0]
    return data


def transposed_name(data: Data) -> str:
    """For its values in another order of axes. The verifier pairs tensors by name, and knows this suffix."""
    return data.name and data.name.removesuffix(TRANSPOSED) + TRANSPOSED


def is_free(data: Data) -> bool:
    """Whether this is a constant that can be permuted at compile time without much growth of the file."""
    tensor = data.tensor
    return tensor is not None and tensor.sparse is None and (data.user_count == 1 or tensor.nbytes <= LARGE)


def nominal_bytes(data: Data) -> int:
    return math.prod(map(_nominal, data.shape or ())) * max(data.dtype.bits // 8 if data.dtype else 4, 1)


@functools.lru_cache(maxsize=1024)
def _nominal(size: Dim) -> int:
    if isinstance(size, int):
        return size
    try:
        value = dims.substitute(size, {x: int(max(x.low, min(NOMINAL_SIZE, x.high))) for x in dims.symbols(size)})
    except ZeroDivisionError:
        return NOMINAL_SIZE
    return max(value, 2) if isinstance(value, int) else NOMINAL_SIZE


@dataclass(eq=False, slots=True)
class Views:
    """A tensor and its transposes. Every order here is relative to `root`."""

    root: Data
    members: dict[Data, Order]
    ends: list[tuple[Endpoint, Order]]  # the producer and the readers, but not those that read only sizes

    @staticmethod
    def of(root: Data) -> Views:
        views = Views(root, {root: identity(root.rank or 0)}, [])
        if root.producer is not None:
            views.ends.append((Endpoint(root.producer, root.producer.outputs.index(root), True), views.members[root]))
        pending = [root]
        for data in pending:
            order = views.members[data]
            for op in data.users:
                if (perm := as_transpose(op)) is not None and op.inputs[0] is data:
                    views.members[op.output] = permuted(order, perm)
                    pending.append(op.output)
                elif not has_trait(op, Trait.READS_SHAPE):
                    views.ends += [(Endpoint(op, at, False), order) for at, x in enumerate(op.inputs) if x is data]
        return views

    def forms(self, order: Order) -> tuple[Hashable, Hashable]:
        """Two keys: orders that differ in the first take a Transpose, and in the second only, a Reshape."""
        sizes = self.root.shape or ()
        layout = in_memory(sizes, order)
        return layout, (layout, permuted(sizes, order) if layout is not order else None)
