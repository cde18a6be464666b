"""Edits to a model before it is run, which show more of it or take it where its inputs would not."""

from __future__ import annotations

from dataclasses import dataclass

from mo.measure.instrumentation.noise import add_jitter, pin_random_ops
from mo.measure.instrumentation.overrides import cut_at, force_branches
from mo.measure.instrumentation.probes import add_gauges
from mo.measure.instrumentation.saturation import make_products_exact
from mo.measure.weightless import WeightlessProto


@dataclass(frozen=True)
class Instrumentation:
    debug_outputs: tuple[str, ...] = ()  # inner tensors to give, beside the outputs
    overrides: tuple[tuple[str, int], ...] = ()  # tensors whose readers read a new input, each with its type
    forced_conditions: tuple[tuple[str, bool], ...] = ()  # conditions of Ifs, each with the value to take it for
    range_probes: tuple[str, ...] = ()  # tensors, in bodies too, whose largest magnitude to give
    coverage_probes: bool = False  # tell which bodies ran
    distinct_random_outputs: frozenset[str] = frozenset()  # results of random ops that both models name alike
    perturbation: float = 0  # the relative noise to add wherever a result is rounded
    avoids_int8_saturation: bool = False

    def apply(self, outline: WeightlessProto) -> dict[str, list[str]]:
        """Edit the model. Return the tensors that hold its gauges, each with the keys of its elements."""
        gauges = add_gauges(outline.proto.graph, set(self.range_probes), self.coverage_probes)
        force_branches(outline.proto.graph, dict(self.forced_conditions))
        cut_at(outline.proto.graph, dict(self.overrides))
        pin_random_ops(outline, self.distinct_random_outputs)
        if self.avoids_int8_saturation:
            make_products_exact(outline)
        if self.perturbation:
            add_jitter(outline, self.perturbation)
        return gauges
