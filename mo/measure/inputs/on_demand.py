"""Ordinary samples at sizes that the caller chooses. The source has not been asked whether it accepts them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from mo.graph.dims import Symbol
from mo.measure.inputs.cost_estimator import CostEstimator
from mo.measure.inputs.dim_constraints import DimConstraints, InputAxis, Sizes
from mo.measure.inputs.distribution import Distribution
from mo.measure.inputs.edge_sizes import EdgeSizes
from mo.measure.sample import Sample


class SamplesOnDemand:
    """
    Attributes:
        usual_sizes: The first that the source accepted.
        open_dims: The dims whose sizes can be chosen, batches last.
        open_lengths: Those that are no batch.
    """

    def __init__(
        self,
        constraints: DimConstraints,
        usual_sizes: Sizes,
        costs: CostEstimator,
        draw: Callable[[Sizes, Distribution], Sample],
        distribution: Distribution,
    ) -> None:
        self._constraints, self._draw, self._distribution = constraints, draw, distribution
        edges = EdgeSizes(constraints, usual_sizes, costs)
        self.usual_sizes = usual_sizes
        self.open_dims = edges.batches_last()
        self.open_lengths = [symbol for symbol in self.open_dims if not constraints.is_batch(symbol)]
        self.sizes_with = edges.with_size
        self.upper_bound = edges.upper_bound
        self.sizes_at_upper_bound = edges.at_upper_bound
        self.work = costs.work

    @property
    def upper_bounds(self) -> dict[Symbol, int]:
        """Also of the dims that follow from the open ones, as the length of a decoder's mask does."""
        return {symbol: int(high) for symbol, (_, high) in self._constraints.allowed.items() if high < math.inf}

    def axis_of(self, symbol: Symbol) -> InputAxis:
        return self._constraints.axes[symbol][0]

    def sample_at(self, sizes: Sizes, masks: Literal["on", "off"] = "on") -> Sample:
        """By default nothing is masked, so that every position counts."""
        return self._draw(sizes, replace(self._distribution, masks=masks))

    def spiked_sample_at(self, sizes: Sizes) -> Sample:
        """Its largest value comes last. Even noise has much the same peak and mean with or without its end."""
        return self._draw(sizes, replace(self._distribution, kind="spikes", masks="on"))
