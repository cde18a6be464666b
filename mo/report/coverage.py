"""How far verification went, in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mo.errors import some_of
from mo.graph import dims


def size_lines(verification: Mapping[str, Any]) -> Iterator[str]:
    if whole := verification.get("largest_sizes"):
        yield f"largest sizes tried: {_listed(whole)}"
    if pieces := verification.get("largest_sizes_in_pieces"):
        yield f"the pieces that depend on sizes were covered up to: {_listed(pieces)}"


def _listed(shapes: Mapping[str, Sequence[int]]) -> str:
    return some_of([f"{name}{dims.show(shape)}" for name, shape in shapes.items()])
