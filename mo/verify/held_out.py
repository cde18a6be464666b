"""Whether the held-out samples can speak for the inputs that a quantized model will get."""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterator, Mapping

from mo.errors import some_names
from mo.graph import Graph, dims
from mo.measure.dataset import CalibrationDataset
from mo.measure.difference import decibels
from mo.measure.error_stats import ErrorStats
from mo.transform.input_roles import InputRole, InputRoles, declares_batch

GIVE_DATA = "give real inputs with --calibration_data"

_FEWEST_HELD_OUT = 4
_WIDEST_SPREAD = 100  # the worst sample's noise over the median one's, which is 20 dB
_HARMLESS_NOISE = 1e-3  # 30 dB: if the worst sample keeps this much, the spread does not matter
_WORST_NOISE = 1e10  # stands for a NaN
# How far a declared range may reach past the samples' sizes. Sums grow with a size, and overflow calibrated ranges.
_TIMES_LARGER = 2
_TIMES_SMALLER = 4


def doubts_about_samples(dataset: CalibrationDataset, errors: Mapping[str, ErrorStats], graph: Graph) -> list[str]:
    if dataset.is_generated:
        return [f"the error of quantizing was measured on generated inputs only; {GIVE_DATA}"]
    return [*_too_few(dataset), *_all_zero(dataset, graph), *_wide_spread(errors), *_far_sizes(dataset, graph)]


def _too_few(dataset: CalibrationDataset) -> Iterator[str]:
    if not set(dataset.held_out).isdisjoint(dataset.calibration):
        measured_on = "the sample that it was calibrated on"
    elif len(dataset.held_out) < _FEWEST_HELD_OUT:
        measured_on = f"{len(dataset.held_out)} sample(s) only"
    else:
        return
    yield (
        f"the error of quantizing was measured on {measured_on}; give some dozens that differ, "
        "in separate feeds if the rows of a feed affect each other"
    )


def _all_zero(dataset: CalibrationDataset, graph: Graph) -> Iterator[str]:
    """Such as a recurrent state that each sample starts afresh. A bias of zeros is an ordinary attention mask."""
    names = dataset.all_zero_inputs()
    if not names:
        return
    roles = InputRoles(graph)
    if names := [name for name in names if roles.role(name) is not InputRole.MASK]:
        yield (
            f"every sample has only zeros in {some_names(names)}, so the error of quantizing is not known for other "
            "values; give the values that occur in use, such as the states of later steps"
        )


def _wide_spread(errors: Mapping[str, ErrorStats]) -> Iterator[str]:
    """For the first output that has one."""
    for name, stats in errors.items():
        noises = [min(noise, _WORST_NOISE) for noise in stats.sample_noises if noise]
        if noises and max(noises) > max(_WIDEST_SPREAD * statistics.median(noises), _HARMLESS_NOISE):
            yield (
                f"the held-out samples disagree widely: output '{name}' keeps "
                f"{decibels(math.sqrt(statistics.median(noises)))} dB on a typical one, "
                f"and {decibels(math.sqrt(max(noises)))} dB on the worst"
            )
            return


def _far_sizes(dataset: CalibrationDataset, graph: Graph) -> Iterator[str]:
    """For the first dim whose declared range reaches far past the samples. The rows of a batch are independent."""
    ranges = {}
    for data in graph.inputs:
        for axis, dim in enumerate(data.shape or ()):
            low, high = dims.bounds(dim)
            if low < high < math.inf and not (axis == 0 and declares_batch(data)):
                ranges[data.name, axis] = max(int(low), 1), int(high)
    if not ranges:
        return
    shapes = dataset.input_shapes()
    for (name, axis), (low, high) in ranges.items():
        sizes = [each[name][axis] for each in shapes if name in each]
        is_batch = axis == 0 and set(sizes) == {1}
        if sizes and not is_batch and (high > _TIMES_LARGER * max(sizes) or min(sizes) > _TIMES_SMALLER * low):
            yield (
                f"axis {axis} of '{name}' may be {low}..{high}, but the error of quantizing is known only near "
                f"the samples' {min(sizes)}..{max(sizes)}; give samples of all sizes, or declare a narrower range"
            )
            return
