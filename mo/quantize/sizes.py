"""How large each tensor is for a usual sample, where the graph leaves dims open."""

from __future__ import annotations

import math
from collections.abc import Iterable

from mo.graph import Data, Dim
from mo.quantize.plan import QuantizationPlan

_USUAL_LENGTH = 64  # for an open dim that no sample tells


class UsualSizes:
    """An open batch counts as 1. Other open dims get the values that explain the sizes seen in calibration."""

    def __init__(self, plan: QuantizationPlan) -> None:
        self._measured: dict[Data, float] = {}
        if plan.dataset.calibration:
            self._measured = {data: each.statistics.tensor_size for data, each in plan.activations.items()}
        batches = (data.shape[0] for data in plan.graph.inputs if data.shape and len(data.shape) > 1)
        self._lengths: dict[Dim, float] = {dim: 1 for dim in batches if not isinstance(dim, int)}
        for data, size in self._measured.items():
            shape = data.shape or ()
            unknown = [dim for dim in shape if not isinstance(dim, int) and dim not in self._lengths]
            if unknown and (known := self.product(dim for dim in shape if dim not in unknown)):
                self._lengths |= dict.fromkeys(unknown, (size / known) ** (1 / len(unknown)))

    def of(self, data: Data) -> float | None:
        """Its elements, or None if not even its rank is known."""
        if data in self._measured:
            return self._measured[data]
        return None if data.shape is None else self.product(data.shape)

    def product(self, sizes: Iterable[Dim]) -> float:
        return math.prod(dim if isinstance(dim, int) else self._lengths.get(dim, _USUAL_LENGTH) for dim in sizes)

    def positions(self, data: Data, channels: int) -> float:
        """The rows of a MatMul's operand, or the pixels of a Conv's."""
        size = self.of(data)
        return _USUAL_LENGTH if size is None else size / channels
