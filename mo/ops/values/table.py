"""The table of evaluators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from mo.ops.table import OpTable

value_of: OpTable[Callable[..., Any]] = OpTable("evaluate")
"""An evaluator takes the op, then an array for each input, or None for one left out. It returns an array, or a list of
them, and raises `Unknown` for a form of the op that it does not cover."""
