"""A layer's local error: the noise in its own result when it is quantized, given the input that it has in float.

One run of the model shows that of every layer in every form, where a sensitivity takes a run for each.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mo.graph import Data, dtypes
from mo.graph.tensor import Array
from mo.measure.graph_copy import GraphCopy
from mo.measure.runtime import Values
from mo.quantize.error_meter import LEAST_NOISE, WORST_NOISE
from mo.quantize.layers import WeightedLayer
from mo.quantize.plan import QuantizationPlan
from mo.quantize.writing import QdqWriter
from mo.transform import Builder
from mo.transform.capabilities import QuantizedForm


class _Probe(NamedTuple):
    """The names of two outputs, which have a sum of squares for each channel of a result and then each position."""

    signal: str
    error: str
    channels: int


def local_errors(
    plan: QuantizationPlan, forms: Mapping[WeightedLayer, Sequence[QuantizedForm]], feeds: Sequence[Values]
) -> dict[WeightedLayer, list[float]]:
    """For each of these forms of each layer. Layers in bodies cannot be observed, and are left out."""
    observable = [layer for layer in forms if layer.op.graph is plan.graph]
    if not observable:
        return {}
    copy = GraphCopy(plan.context)
    probes = {layer: [_add_probe(plan, copy, layer, form) for form in forms[layer]] for layer in observable}
    names = [name for of_layer in probes.values() for probe in of_layer for name in (probe.signal, probe.error)]
    with copy.executable() as executable:
        runs = [executable.run(feed, names) for feed in feeds]
    return {layer: [_mean_noise(probe, runs) for probe in of_layer] for layer, of_layer in probes.items()}


def write_alone(plan: QuantizationPlan, copy: GraphCopy, layer: WeightedLayer, build: Builder) -> dict[Data, Data]:
    """Build the layer as if no other were quantized. Return its quantized results, by the float ones in the copy."""
    return QdqWriter(plan, plan.placement([layer]), copy.twin).write_layer(layer, build)


def _add_probe(plan: QuantizationPlan, copy: GraphCopy, layer: WeightedLayer, form: QuantizedForm) -> _Probe:
    build = copy.context.builder(copy.twin(layer.op))
    ladder = layer.forms
    layer.forms = [form]
    first_result, *_ = write_alone(plan, copy, layer, build).items()
    exact, quantized = (build.cast(each, dtypes.FLOAT32) for each in first_result)
    layer.forms = ladder
    signal, error = (_marginal_powers(build, layer, each) for each in (exact, build.Sub(quantized, exact)))
    return _Probe(copy.watch(signal), copy.watch(error), layer.result_channels)


def _marginal_powers(build: Builder, layer: WeightedLayer, result: Data) -> Data:
    if layer.is_convolution:
        other_axes = [0, *range(2, len(layer.weights.shape))]
        by_position = build.Reshape(build.ReduceSumSquare(result, [1]), [-1])
    else:
        other_axes = [0]
        result = build.Reshape(result, [-1, layer.result_channels])
        by_position = build.ReduceSumSquare(result, [1], keepdims=0)
    return build.Concat(build.ReduceSumSquare(result, other_axes, keepdims=0), by_position, axis=0)


def _mean_noise(probe: _Probe, runs: Sequence[Values]) -> float:
    """Each channel counts alike, and so does each token or pixel, so that a few outliers do not hide the rest."""
    parts = slice(probe.channels), slice(probe.channels, None)
    noise = np.mean([_noise(run[probe.signal][part], run[probe.error][part]) for run in runs for part in parts])
    return float(np.clip(np.nan_to_num(noise, nan=WORST_NOISE), LEAST_NOISE, WORST_NOISE))


def _noise(signal: Array, error: Array) -> float:
    """A weak signal counts as a typical one."""
    live = signal[signal > 0]
    if not live.size:
        return 0
    with np.errstate(all="ignore"):
        return float(np.mean(error / np.maximum(signal, np.median(live))))
