"""Evaluation on NumPy arrays, for constant folding. Importing a family's module adds its rules to `value_of`."""

from mo.ops.values import basic
from mo.ops.values.table import value_of

__all__ = ["basic", "value_of"]
