"""Editing layers in place, so that they keep their names, and flags that name them still find them."""

from __future__ import annotations

from mo.graph import Data, Op
from mo.transform import Builder


def set_matrix(op: Op, matrix: Data) -> None:
    """Give a Gather another table, or a MatMul or Gemm other weights, which it then takes as they are."""
    index = 0 if op.type == "Gather" else 1
    old = op.inputs[index]
    op.graph.set_input(op, index, matrix)
    op.graph.set_attribute(op, "transB", None)
    op.graph.set_attribute(op, "alpha", None)
    op.graph.remove_unused([old.producer])


def restore(build: Builder, changed: Data, restored: Data) -> None:
    """`build` has computed from `changed` what that used to hold. Give that its readers and its name."""
    restored.name = mark_as_changed(changed)
    build.graph.replace_uses(changed, restored, sparing=build.made)


def mark_as_changed(data: Data) -> str:
    """Rename a tensor that no longer holds the source's values, so that it is not compared. Return its old name."""
    name = data.name
    data.name = f"{name}/rotated"
    return name
