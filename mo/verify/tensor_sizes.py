"""The sizes of a graph's inner tensors for one feed, and the largest sizes of its inputs over several."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from mo.graph import Graph, Shape, dims
from mo.graph.dims import Symbol

# What a size that depends on the data is assumed to be.
_UNKNOWN_SIZE = 1024
_UNKNOWN_SIZE_IN_IMAGE = 32


def symbol_sizes(feed: Mapping[str, Any], graph: Graph) -> dict[Symbol, int]:
    """What the symbols in the shapes of the inputs stand for in a feed."""
    sizes = {}
    for data in graph.inputs:
        fed_shape = getattr(feed.get(data.name), "shape", ())
        for dim, size in zip(data.shape or (), fed_shape, strict=False):
            sizes.update({symbol: size for symbol in dims.symbols(dim) if dims.from_atom(symbol) == dim})
    return sizes


def concrete_shape(shape: Shape | None, sizes: Mapping[Symbol, int], unknown: int) -> tuple[int, ...]:
    """Each symbol that is not among `sizes` counts as `unknown`, and an unknown rank as 2."""
    if shape is None:
        return unknown, unknown
    concrete = []
    for dim in shape:
        try:
            size = dims.substitute(dim, {symbol: sizes.get(symbol, unknown) for symbol in dims.symbols(dim)})
        except ZeroDivisionError:
            size = 0
        concrete.append(max(size, 0) if isinstance(size, int) else unknown)
    return tuple(concrete)


def estimated_elements(shape: Shape | None, sizes: Mapping[Symbol, int]) -> int:
    unknown = _UNKNOWN_SIZE if len(shape or ()) < 4 else _UNKNOWN_SIZE_IN_IMAGE
    return math.prod(concrete_shape(shape, sizes, unknown))


def largest_of(each: Iterable[Mapping[str, Sequence[int]]]) -> dict[str, list[int]]:
    """By input, the largest size of each axis. Of several ranks, the first counts."""
    largest: dict[str, list[int]] = {}
    for shapes in each:
        for name, shape in shapes.items():
            known = largest.setdefault(name, list(shape))
            if len(known) == len(shape):
                largest[name] = list(map(max, known, shape))
    return largest
