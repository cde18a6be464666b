"""Edits to a model before it is run, which show more of it or take it where its inputs would not."""

from __future__ import annotations

from dataclasses import dataclass

from mo.measure.instrumentation.cuts import cut_at, force_branches
from mo.measure.instrumentation.gauges import add_gauges
from mo.measure.instrumentation.noise import add_jitter, pin_random_ops
from mo.measure.instrumentation.saturation import make_products_exact
from mo.measure.weightless import WeightlessProto


@dataclass(frozen=True)
class Instrumentation:
    taps: tuple[str, ...] = ()  # inner tensors to give, beside the outputs
    cuts: tuple[tuple[str, int], ...] = ()  # tensors whose readers read a new input, each with its type
    branches: tuple[tuple[str, bool], ...] = ()  # conditions of Ifs, each with the value to take it for
    watched: tuple[str, ...] = ()  # tensors, in bodies too, whose largest magnitude to give
    counts_bodies: bool = False  # tell which bodies ran
    distinct_draws: frozenset[str] = frozenset()  # results of random ops that both models name alike
    jitter: float = 0  # the relative noise to add wherever a result is rounded
    exact_products: bool = False

    def apply(self, outline: WeightlessProto) -> dict[str, list[str]]:
        """Edit the model. Return the tensors that hold its gauges, each with the keys of its elements."""
        gauges = add_gauges(outline.proto.graph, set(self.watched), self.counts_bodies)
        force_branches(outline.proto.graph, dict(self.branches))
        cut_at(outline.proto.graph, dict(self.cuts))
        pin_random_ops(outline, self.distinct_draws)
        if self.exact_products:
            make_products_exact(outline)
        if self.jitter:
            add_jitter(outline, self.jitter)
        return gauges
