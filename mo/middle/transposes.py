"""Transposes that can be simplified on the spot."""

from __future__ import annotations

from mo.graph import Data, Op
from mo.ops.shapes.movement import permutation
from mo.transform import Builder, rule


@rule("Transpose")
def merge_transposes(outer: Op, build: Builder) -> Data | None:
    """Two Transposes in a row are one, and one that keeps the order is none."""
    x, perm = outer.inputs[0], permutation(outer)
    if inner := x.made_by("Transpose"):
        x, perm = inner.inputs[0], tuple(permutation(inner)[axis] for axis in perm)
    if perm == tuple(range(len(perm))):
        return x
    return build.Transpose(x, perm=perm) if inner else None
