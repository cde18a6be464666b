"""Made-up inputs that the source accepts, and that look for trouble."""

from mo.measure.inputs.search import InputSearch
from mo.measure.inputs.ties import InputRanges
from mo.measure.inputs.usage import BoundaryValues

__all__ = [
    "BoundaryValues",
    "InputRanges",
    "InputSearch",
]
