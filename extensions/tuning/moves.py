"""Where a chain of reshapes, Transposes and slices takes its elements from, however an exporter spells it.

The chain is run in NumPy on the flat indices of its source, with a small prime in place of each open dim.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

import mo

from ..common import RESHAPES, Array, fixed, shape
from .channelwise import array_of

MOVES = (*RESHAPES, "Transpose", "Split", "Slice", "Gather")
_PRIMES = (3, 5, 7, 11, 13, 17, 19, 23)


class Moves:
    """The longest such chain that ends in a tensor."""

    def __init__(self, result: mo.Data) -> None:
        self.source = result
        self.steps: list[tuple[mo.Op, mo.Data]] = []  # each op, with the result of it that the chain goes on from
        while (op := self.source.made_by(*MOVES)) and not op.inputs[0].is_constant:
            self.steps.insert(0, (op, self.source))
            self.source = op.inputs[0]
        sizes = shape(self.source)
        open_dims = list(dict.fromkeys(dim for dim in sizes if not isinstance(dim, int)))
        count = math.prod(dim for dim in sizes if isinstance(dim, int))
        self._stand_ins = list(zip(open_dims, (prime for prime in _PRIMES if count % prime), strict=False))

    def sizes(self, dims: mo.Shape) -> tuple[int, ...]:
        """With the primes in place of the open dims."""
        return tuple(map(self._size, dims))

    def indices(self) -> Array:
        """For each element of the result, its flat index in the source."""
        sizes = self.sizes(shape(self.source))
        array = np.arange(math.prod(sizes)).reshape(sizes)
        for op, result in self.steps:
            if op.type in RESHAPES:
                array = array.reshape(self.sizes(shape(result)))
            elif op.type == "Transpose":
                array = array.transpose(op.get("perm"))
            else:
                axis, taken = _selection(op, result)
                array = np.take(array, taken, axis)
        return array

    def _size(self, dim: mo.Dim) -> int:
        for count in range(len(self._stand_ins) + 1):
            for chosen in itertools.combinations(self._stand_ins, count):
                product = math.prod(open_dim for open_dim, _ in chosen)
                factor = dim // product
                if isinstance(factor, int) and factor * product == dim:
                    return factor * math.prod(prime for _, prime in chosen)
        raise mo.Unknown("a size is not a product of the sizes that it comes from")


def _selection(op: mo.Op, result: mo.Data) -> tuple[int, Array]:
    """The axis, which must have a fixed size, and the indices along it that a Split, Slice or Gather takes."""
    if op.type == "Slice":
        starts, ends = array_of(op.inputs[1]), array_of(op.inputs[2])
        if starts.size != 1 or (op.input(4) and array_of(op.inputs[4]).item() < 0):
            raise mo.Unknown("a Slice has several axes, or goes backwards")
        axis = array_of(op.inputs[3]).item() if op.input(3) else 0
        step = array_of(op.inputs[4]).item() if op.input(4) else 1
        return axis, np.arange(fixed(shape(op.inputs[0])[axis]))[starts.item() : ends.item() : step]
    axis = op["axis"]
    everything = np.arange(fixed(shape(op.inputs[0])[axis]))
    if op.type == "Gather":
        return axis, everything[array_of(op.inputs[1])]
    start = sum(fixed(shape(earlier)[axis]) for earlier in op.outputs[: op.outputs.index(result)])
    return axis, everything[start : start + fixed(shape(result)[axis])]
