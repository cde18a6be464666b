"""Edits to an ONNX model before it is run, which expose its inner tensors or override what it computes."""

from __future__ import annotations

from dataclasses import dataclass

from mo.measure.instrumentation.float64 import compute_in_float64
from mo.measure.instrumentation.overrides import add_overrides, force_branches
from mo.measure.instrumentation.perturbation import add_perturbation, perturb_scales
from mo.measure.instrumentation.probes import add_probes
from mo.measure.instrumentation.random_ops import pin_random_ops
from mo.measure.instrumentation.rounding import round_after_every_op
from mo.measure.instrumentation.saturation import avoid_int8_saturation
from mo.measure.weightless import WeightlessProto


@dataclass(frozen=True)
class Instrumentation:
    """The edits for one `Executable.trace`. It is hashable, and is the key of a loaded session.

    Whatever the fields say, each random op is made to give a constant.
    """

    debug_outputs: tuple[str, ...] = ()  # inner tensors of the main graph to return, beside the outputs
    overrides: tuple[
        tuple[str, int], ...
    ] = ()  # (tensor, element type): its readers read `override_input_name(tensor)`
    forced_conditions: tuple[tuple[str, bool], ...] = ()  # (condition of an If, the value that it is taken for)
    range_probes: tuple[str, ...] = ()  # tensors of any scope, whose largest magnitude is returned under `peak_key`
    coverage_probes: bool = False  # return, under `Body.key`, whether each body ran
    distinct_random_outputs: frozenset[str] = frozenset()  # outputs of random ops that each get their own constant
    perturbation: float = 0  # the relative noise to add wherever a result is rounded
    smallest_subnormal: float = 0  # beside that noise, smaller operands of discontinuous ops underflow, as in 16 bits
    scale_perturbation: float = 0  # the relative noise to add to the scales of quantizers alone
    in_float64: bool = False  # do the float32 arithmetic in float64, where the runtime can
    avoids_int8_saturation: bool = False  # give int8 weights as uint8; see saturation.py
    rounds_to_16_bits: bool = False  # round each float16 or bfloat16 result, as a GPU does; see rounding.py

    def apply(self, model: WeightlessProto) -> dict[str, list[str]]:
        """Edit the model. Return the vectors that hold its probes, each with the keys of its elements."""
        graph = model.proto.graph
        probes = add_probes(graph, set(self.range_probes), self.coverage_probes)
        force_branches(graph, dict(self.forced_conditions))
        add_overrides(graph, dict(self.overrides))
        pin_random_ops(model, self.distinct_random_outputs)
        if self.avoids_int8_saturation:
            avoid_int8_saturation(model)
        if self.in_float64:
            compute_in_float64(model)
        if self.perturbation:
            add_perturbation(model, self.perturbation, self.smallest_subnormal)
        if self.scale_perturbation:
            perturb_scales(model, self.scale_perturbation)
        if self.rounds_to_16_bits:
            round_after_every_op(model, set(self.debug_outputs))
        return probes
