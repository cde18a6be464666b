"""Evaluation on NumPy arrays, for constant folding. Importing a family's module adds its rules to `value_of`."""

from mo.ops.values import (
    activations,
    arithmetic,
    casts,
    convolution,
    detection,
    indexing,
    linear,
    movement,
    normalization,
    reduction,
    reference,
    resampling,
    sequences,
)
from mo.ops.values.table import value_of

__all__ = [
    "activations",
    "arithmetic",
    "casts",
    "convolution",
    "detection",
    "indexing",
    "linear",
    "movement",
    "normalization",
    "reduction",
    "reference",
    "resampling",
    "sequences",
    "value_of",
]
