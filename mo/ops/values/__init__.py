"""Evaluation on NumPy arrays, for constant folding. Importing a family's module adds its rules to `value_of`."""

from mo.ops.values import arithmetic, casts, indexing, linear, movement, reduction
from mo.ops.values.table import value_of

__all__ = ["arithmetic", "casts", "indexing", "linear", "movement", "reduction", "value_of"]
