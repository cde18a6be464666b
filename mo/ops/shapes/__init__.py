"""Shape rules. Importing a family's module adds its rules to `shape_of`."""

from mo.ops.shapes import (
    control_flow,
    convolution,
    elementwise,
    indexing,
    linear,
    movement,
    quantized,
    reduction,
    reshaping,
)
from mo.ops.shapes.table import shape_of

__all__ = [
    "control_flow",
    "convolution",
    "elementwise",
    "indexing",
    "linear",
    "movement",
    "quantized",
    "reduction",
    "reshaping",
    "shape_of",
]
