"""Measuring a quantized result where its outputs follow a TopK, an ArgMax, NonMaxSuppression or a random op.

It is done as the quantizer did it (see `quantize.choices`), on the tensors that still have their names in the result.
"""

from __future__ import annotations

import contextlib

import numpy as np

from mo.graph import Graph
from mo.measure.error_stats import ErrorStats
from mo.measure.executable import Executable
from mo.measure.instrumentation import Instrumentation
from mo.measure.instrumentation.overrides import override_input_name
from mo.measure.sample import cast_to_inputs
from mo.quantize.choices import downstream, results_to_pin
from mo.quantize.error_meter import ErrorsByOutput
from mo.quantize.result import QuantizationResult


def measure_behind_choices(executable: Executable, graph: Graph, quantization: QuantizationResult) -> ErrorsByOutput:
    """The errors of the choosers' scores, and of the outputs that follow the choices, given the float graph's."""
    accuracy = quantization.accuracy
    by_name = {data.name: data for op in graph.ops for data in op.outputs if data.name}
    by_name |= {data.name: data for data in graph.inputs}
    by_name |= {output.name: output.data for output in graph.outputs}
    written_names = {data: name for name, data in by_name.items()}  # an output is written under its port's name

    pins = {by_name[each.name]: each.reference for each in accuracy.pins if each.name in by_name}
    free_choices = [data for op in graph.ops for data in results_to_pin(op)]
    unpinned = downstream(free_choices, graph, stops=pins)
    watched = {
        label: (written_names[by_name[each.name]], each.reference)
        for label, each in accuracy.behind_choices.items()
        if each.name in by_name and by_name[each.name] not in unpinned
    }
    types = {written_names[data]: data.dtype for data in pins if data.dtype}
    instrumentation = Instrumentation(
        debug_outputs=tuple(dict.fromkeys([*types, *(name for name, _ in watched.values())])),
        overrides=tuple((name, dtype.code) for name, dtype in types.items()),
    )

    errors = {label: ErrorStats(accuracy.errors[label].scale) for label in watched}
    with contextlib.closing(quantization.dataset) as dataset, contextlib.closing(executable):
        for sample, wanted in dataset.reference_runs(dataset.held_out, "measuring the result's scores"):
            choices = {written_names[data]: wanted[reference] for data, reference in pins.items()}
            feed = {override_input_name(name): choices[name].astype(dtype.numpy) for name, dtype in types.items()}
            got = executable.trace(cast_to_inputs(sample.feed, graph) | feed, instrumentation)
            if not got.keys() >= set(instrumentation.debug_outputs):  # lowering for the runtime lost a name
                return {}
            for label, (name, reference) in watched.items():
                is_rearranged = label not in accuracy.pinned_outputs and np.shape(got[name]) != wanted[reference].shape
                if is_rearranged:
                    errors.pop(label, None)
                elif label in errors:
                    errors[label].add(got[name], wanted[reference])
    return errors
