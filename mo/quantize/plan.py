"""What the steps of quantization find out and decide, before any of it is put into the graph."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mo.graph import Data, DType, Tensor
from mo.graph.tensor import Array
from mo.measure.dataset import CalibrationDataset
from mo.middle.keep_precision import kept_by_request
from mo.quantize.hessian import Hessian
from mo.quantize.layers import WeightedLayer, find_layers
from mo.quantize.parameters import CACHE_CHUNK_SIZE, QuantParams, column_chunks, fit_parameters
from mo.quantize.placement import QuantizerPlacement
from mo.quantize.recurrent import find_recurrent_layers
from mo.quantize.requantizing import RemovedQuantization
from mo.quantize.rotation.run_time import RunTimeRotations
from mo.quantize.statistics import ChannelStatistics
from mo.transform import Context
from mo.transform.capabilities import QuantizedForm

if TYPE_CHECKING:
    from mo.quantize.costs import CostModel

_LEAST_IMPORTANCE = 0.01  # a channel that was idle on the samples may not stay so
_MOST_DEPLOYED_WEIGHTS = 300_000_000
_ROUNDING_CHUNK_SIZE = 1 << 22  # GPTQ goes row by row, and so needs long rows


@dataclass(eq=False)
class Activation:
    """A tensor that may be quantized. If it has a `smoothing_scale`, it is divided by that first."""

    dtype: DType  # the quantized type
    statistics_by_axis: dict[int, ChannelStatistics]
    axis: int  # the channel axis that `statistics` and `smoothing_scale` lie along
    smoothing_scale: Array | None = None
    clipped_range: tuple[float, float] | None = None
    is_dynamic: bool = False  # its range is best found at run time

    @property
    def statistics(self) -> ChannelStatistics:
        return self.statistics_by_axis[self.axis]

    @property
    def range(self) -> tuple[float, float]:
        """After smoothing and clipping. It includes zero."""
        if self.clipped_range is not None:
            return self.clipped_range
        low = self.statistics.low / self.divisor
        high = self.statistics.high / self.divisor
        return float(low.min(initial=0)), float(high.max(initial=0))

    @property
    def divisor(self) -> Array:
        """The smoothing scale, or else a 1 that broadcasts to any channels."""
        return np.ones(1, np.float32) if self.smoothing_scale is None else self.smoothing_scale

    def along_channels(self, per_channel: Array, rank: int) -> Array:
        """Reshape a vector so that it broadcasts along the channel axis of a tensor of this rank."""
        trailing_axes = rank - 1 - self.axis % rank
        return per_channel.reshape(-1, *(1,) * trailing_axes)


class QuantizedWeights:
    """They are kept as Tensors, which go to disk when memory is short."""

    def __init__(self, parameters: QuantParams, codes: Array) -> None:
        self.codes = Tensor.of(codes)  # the quantized values, in the shape of the layer's matrix
        self._form = parameters.form
        self._scales = Tensor.of(parameters.scales)
        self._zero_points = Tensor.of(parameters.zero_points)

    @property
    def parameters(self) -> QuantParams:
        return QuantParams(self._form, self._scales.array, self._zero_points.array)


class QuantizationPlan:
    def __init__(
        self, context: Context, kind: str, dataset: CalibrationDataset, removed: RemovedQuantization | None
    ) -> None:
        """`kind` is the value of --quantize. `removed` is given if the source arrived quantized in another form."""
        self.context = context
        self.graph = context.model.graph
        self.kind = kind
        self.dataset = dataset
        self.is_requantizing = removed is not None
        self.source_ranges = removed.ranges if removed else {}
        self.layers = [layer for layer in find_layers(self.graph) if layer.op not in RunTimeRotations.of(context)]
        self.layers += find_recurrent_layers(self.graph)
        self.kept_ops = kept_by_request(self.graph, context)  # by --keep_precision
        self.activations: dict[Data, Activation] = {}
        self.hessians: dict[WeightedLayer, Hessian] = {}  # from calibration until the weights are rounded
        self.bias_corrections: dict[tuple[WeightedLayer, QuantizedForm], Array] = {}
        self.cost_model: CostModel | None = None  # `costs.cost_model` makes it, after calibration
        self._weights: dict[Hashable, QuantizedWeights] = {}

    @property
    def quantized(self) -> list[WeightedLayer]:
        """The layers that, as things stand, will not stay in float."""
        return [layer for layer in self.layers if layer.form]

    @property
    def is_measured_as_deployed(self) -> bool:
        """Whether the error is measured with ONNX Runtime's optimizer on, and so with its quantized kernels.

        Those hold all their weights in memory. A large model with only its weights quantized is run op by op instead,
        which computes nearly the same and holds one layer at a time.
        """
        if not self.context.target.runs_on_onnx_runtime:
            return False
        has_integer_arithmetic = any(layer.quantizes_input for layer in self.layers)
        return has_integer_arithmetic or sum(layer.weights.size for layer in self.layers) <= _MOST_DEPLOYED_WEIGHTS

    def would_unpack_on_each_run(self, layer: WeightedLayer, form: QuantizedForm) -> bool:
        """ONNX Runtime has a kernel for a MatMul with only its weights quantized, unless another reads the same."""
        is_weight_only = form.activations is None and not form.is_storage_only
        return is_weight_only and self.context.target.runs_on_onnx_runtime and layer in self._sharing_weights

    @functools.cached_property
    def _sharing_weights(self) -> set[WeightedLayer]:
        """Only those of one graph count, since each body is written with its own copy."""
        products = [layer for layer in self.layers if layer.op.type in ("MatMul", "Gemm")]
        keys = {layer: (layer.weights, layer.is_transposed, layer.op.graph) for layer in products}
        counts = Counter(keys.values())
        return {layer for layer, key in keys.items() if counts[key] > 1}

    def placement(self, layers: Iterable[WeightedLayer] | None = None) -> QuantizerPlacement:
        """Where the quantizers go as things stand, or if only these layers were quantized."""
        return QuantizerPlacement(self.layers if layers is None else layers, self.context.target, self.kept_ops)

    def is_dynamic(self, layer: WeightedLayer) -> bool:
        """Whether the range of its input is found at run time."""
        if layer.form is None or not layer.form.may_be_dynamic:
            return False
        activation = self.activations.get(layer.input)
        return activation is None or activation.is_dynamic

    def input_statistics(self, layer: WeightedLayer) -> ChannelStatistics | None:
        """Along the layer's own channel axis, and before smoothing."""
        activation = self.activations.get(layer.input)
        if activation is None:
            return None
        return activation.statistics_by_axis.get(layer.channel_axis)

    def smoothed_matrix(self, layer: WeightedLayer) -> Array:
        """Its weights, multiplied by the scale that its input is divided by."""
        activation = self.activations.get(layer.input)
        if activation is None or activation.smoothing_scale is None:
            return layer.matrix()
        return layer.matrix() * activation.smoothing_scale[layer.row_channels][:, :, None]

    def weights(
        self, layer: WeightedLayer, form: QuantizedForm, rounding: Callable[[Array, QuantParams], Array] | None = None
    ) -> QuantizedWeights:
        """They are made once, also for layers that share them. The default `rounding` is to the nearest value."""
        key = layer.weights, layer.is_transposed, layer.shape, layer.op.get("alpha", 1), layer.dtype, form
        if key not in self._weights:
            matrix = self.smoothed_matrix(layer)
            parameters = fit_parameters(matrix, form, self._row_importance(layer), layer.dtype)
            codes = np.empty(layer.shape, form.weights.numpy)
            for columns in column_chunks(layer.shape, _ROUNDING_CHUNK_SIZE if rounding else CACHE_CHUNK_SIZE):
                chunk, of_chunk = np.ascontiguousarray(matrix[:, :, columns]), parameters.of_columns(columns)
                codes[:, :, columns] = rounding(chunk, of_chunk) if rounding else of_chunk.quantize(chunk)
            self._weights[key] = QuantizedWeights(parameters, codes)
        return self._weights[key]

    def forget_weights(self) -> None:
        """After a trial, so that they are rounded again."""
        self._weights.clear()

    def _row_importance(self, layer: WeightedLayer) -> Array:
        """[groups, depth]: the relative mean square of the input that each row of the matrix multiplies."""
        statistics = self.input_statistics(layer)
        if statistics is None or not statistics.mean_square.any():
            return np.ones(layer.shape[:2], np.float32)
        mean_square = (statistics.mean_square / self.activations[layer.input].divisor ** 2)[layer.row_channels]
        return (mean_square / mean_square.mean() + _LEAST_IMPORTANCE).astype(np.float32)
