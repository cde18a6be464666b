"""The table of shape rules."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from mo.graph import Dim, Op
from mo.ops.table import OpTable

PartialShape: TypeAlias = "tuple[Dim | None, ...]"

shape_of: OpTable[Callable[[Op], PartialShape | list[PartialShape | None] | None]] = OpTable("shape")
"""A rule returns its result's shape, or a list of them. None stands for a dim or a shape that it cannot tell."""
