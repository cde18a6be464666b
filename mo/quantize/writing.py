"""Put the plan into the graph, or into a copy of it, as QuantizeLinear and DequantizeLinear (Q/DQ) ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mo.graph import Data, Graph, dtypes
from mo.graph.tensor import Array
from mo.measure.graph_copy import GraphCopy
from mo.quantize.layers import WeightedLayer
from mo.quantize.parameters import representable, scale_and_zero_point
from mo.quantize.placement import QuantizerPlacement, after_clamp
from mo.quantize.plan import QuantizationPlan
from mo.quantize.tables import quantized_lookup
from mo.quantize.weights import as_float16, dequantized_weights, expanded_at_load, rounded_form, weights_constant
from mo.transform import Builder
from mo.transform.capabilities import InputRange

_LARGEST_BIAS = 2.0**30  # in int32, which must hold the sum too
_LEAST_PEAK = 1e-20  # what a row of zeros is divided by


def insert_quantizers(plan: QuantizationPlan, copy: GraphCopy | None = None) -> None:
    context = copy.context if copy else plan.context
    twin: Callable[[Any], Any] = copy.twin if copy else lambda node: node
    placement = plan.placement()
    writer = QdqWriter(plan, placement, twin)
    layers = {layer.op: layer for layer in plan.quantized}
    integer_results = {op: data for data, op in placement.integer_ops.items()}
    builders = []
    for op in plan.graph.walk():
        if op not in layers and op not in integer_results and op not in placement.residuals:
            continue
        build = context.builder(twin(op))
        builders.append(build)
        if op in layers:
            old, new = writer.write_layer(layers[op], build)
            build.replace(old, new)
        elif op in integer_results:
            result = integer_results[op]
            build.replace(twin(result), writer.quantized_result(result, twin(result), build))
        elif placement.residuals[op].data in plan.activations:
            index, residual = placement.residuals[op]
            build.graph.set_input(twin(op), index, writer.quantized_input(residual, twin(op).inputs[index], build))
    for build in builders:
        build.finish()


class _Constants(NamedTuple):
    """A layer's weights and bias, as they are to be written."""

    codes: Array
    scales: Array
    zero_points: Array
    bias: Array | None


class _DynamicInput(NamedTuple):
    """The results of a DynamicQuantizeLinear."""

    codes: Data
    scale: Data
    zero_point: Data


class QdqWriter:
    """The plan speaks of the nodes of the real graph. `twin` maps each to the graph that is written into."""

    def __init__(self, plan: QuantizationPlan, placement: QuantizerPlacement, twin: Callable[[Any], Any]) -> None:
        self._plan = plan
        self._placement = placement
        self._twin = twin
        # A tensor is quantized once in each scope, since what a body computes cannot be read outside it.
        self._quantized: dict[tuple[Data, Graph], Data] = {}
        self._dynamic: dict[tuple[Data, Graph], _DynamicInput] = {}
        self._per_token: dict[tuple[Data, Graph], tuple[_DynamicInput, Data]] = {}  # with the peak of each row

    def write_layer(self, layer: WeightedLayer, build: Builder) -> tuple[Data, Data]:
        """Build the quantized layer. Return the tensor that it is to replace, and its own result."""
        assert layer.form is not None
        op = self._twin(layer.op)
        if layer.is_table:
            return op.output, quantized_lookup(build, self._plan, layer, op.inputs[1])

        result = after_clamp(layer.result) if layer.quantizes_result else layer.result
        y = self._layer_with_bias(build, layer, op.inputs[0], result)
        if layer.bias is None and (addend := op.input(2)):  # a Gemm's C that is not one value for each channel
            y = build.Add(y, addend if op["beta"] == 1 else build.Mul(addend, op["beta"]))
        if result is not layer.result and (clamp := result.producer):
            [y] = build.copy(clamp, [y, *self._twin(clamp).inputs[1:]])
        if layer.quantizes_result:
            y = self.quantized_result(result, y, build)
        return self._twin(result), y

    def quantized_input(self, data: Data, value: Data, build: Builder) -> Data:
        """Smooth `value`, which stands for the plan's `data`, and pass it through a Q/DQ pair."""
        key = data, build.graph
        if key not in self._quantized:
            self._quantized[key] = self._pair(data, self._smoothed(data, value, build), build)
        return self._quantized[key]

    def quantized_result(self, data: Data, smoothed: Data, build: Builder) -> Data:
        """Add one Q/DQ pair for all readers of a result. Return what float readers need, with the smoothing undone."""
        rounded = self._pair(data, smoothed, build)
        self._quantized[data, build.graph] = rounded
        return self._scaled(data, rounded, build, exponent=1)

    def _layer_with_bias(self, build: Builder, layer: WeightedLayer, x: Data, result: Data) -> Data:
        assert layer.form is not None
        if layer.form.weights is dtypes.FLOAT16:
            weights = build.Cast(weights_constant(build, layer, as_float16(layer.matrix())), to=layer.dtype.code)
            return _layer_op(build, layer, x, weights, layer.bias_values())
        constants = self._constants(layer, result)
        if layer.form.is_storage_only:
            return self._stored_layer(build, layer, x, constants)
        if not layer.quantizes_input:
            return _weight_only_layer(build, layer, self._smoothed(layer.input, x, build), constants)
        if layer.form.input_range is InputRange.PER_TOKEN:
            return self._per_token_layer(build, layer, x, constants)
        if layer.form.input_range is InputRange.DYNAMIC or self._plan.is_dynamic(layer):
            return self._dynamic_layer(build, layer, x, constants)
        return self._static_layer(build, layer, x, constants)

    def _constants(self, layer: WeightedLayer, result: Data) -> _Constants:
        """With the bias corrected, and with the smoothing scale of a quantized result divided out."""
        form = rounded_form(layer)
        weights = self._plan.weights(layer, form)
        scales = weights.parameters.scales
        bias = layer.bias_values()
        if bias is not None:
            bias = bias + self._plan.bias_corrections.get((layer, form), 0)
        smoothing_scale = self._plan.activations[result].smoothing_scale if layer.quantizes_result else None
        if smoothing_scale is not None:
            scales = scales / smoothing_scale.reshape(layer.shape[0], 1, -1)
            if bias is not None:
                bias = bias / smoothing_scale
        return _Constants(weights.codes.array, scales, weights.parameters.zero_points, bias)

    def _scale_and_zero_point(self, data: Data) -> tuple[Array, Array]:
        activation = self._plan.activations[self._placement.range_sources.get(data, data)]
        scale, zero_point = scale_and_zero_point(*activation.range, activation.dtype)
        return representable(scale, data.dtype or dtypes.FLOAT32), np.asarray(zero_point).astype(activation.dtype.numpy)

    def _pair(self, data: Data, value: Data, build: Builder) -> Data:
        scale, zero_point = self._scale_and_zero_point(data)
        parameters = build.constant(scale, value.dtype), build.constant(zero_point)
        return build.DequantizeLinear(build.QuantizeLinear(value, *parameters), *parameters)

    def _smoothed(self, data: Data, value: Data, build: Builder) -> Data:
        return self._scaled(data, value, build, exponent=-1)

    def _scaled(self, data: Data, value: Data, build: Builder, exponent: int) -> Data:
        """`value` times the smoothing scale of `data` to this power, if there is one."""
        activation = self._plan.activations.get(data)
        if activation is None or activation.smoothing_scale is None or not data.rank:
            return value
        return build.Mul(value, activation.along_channels(activation.smoothing_scale**exponent, data.rank))

    def _static_layer(self, build: Builder, layer: WeightedLayer, x: Data, constants: _Constants) -> Data:
        codes, scales, _, bias = constants
        x = self.quantized_input(layer.input, x, build)
        addend: Data | Array | None = bias
        if bias is not None and layer.form and layer.form.has_integer_bias:
            input_scale, _ = self._scale_and_zero_point(layer.input)
            # A bias that would overflow int32 needs a wider scale. Beside such a bias, the weights hardly count.
            wider = np.maximum(scales, np.abs(bias).reshape(scales.shape) / _LARGEST_BIAS / input_scale)
            if (wider != scales).any():
                codes = np.trunc(codes * (scales / wider)).astype(codes.dtype)
                scales = wider
            bias_scales = (scales * input_scale).ravel()
            addend = build.DequantizeLinear(np.rint(bias / bias_scales).astype(np.int32), bias_scales, axis=0)
        weights = dequantized_weights(build, layer, codes, scales, np.zeros_like(scales))
        return _layer_op(build, layer, x, weights, addend)

    def _dynamic_layer(self, build: Builder, layer: WeightedLayer, x: Data, constants: _Constants) -> Data:
        key = layer.input, build.graph
        if key not in self._dynamic:
            self._dynamic[key] = _quantized_at_run_time(build, self._smoothed(layer.input, x, build))
        return _with_bias(build, _integer_matmul(build, layer, self._dynamic[key], constants), constants.bias)

    def _per_token_layer(self, build: Builder, layer: WeightedLayer, x: Data, constants: _Constants) -> Data:
        """The dynamic form, on rows that are each divided by their largest magnitude."""
        key = layer.input, build.graph
        if key not in self._per_token:
            smoothed = self._smoothed(layer.input, x, build)
            # ONNX Runtime reduces an empty tensor wrongly along a negative axis.
            last_axis = layer.input.rank - 1 if layer.input.rank else -1
            peaks = build.Max(build.ReduceMax(build.Abs(smoothed), [last_axis]), _LEAST_PEAK)
            self._per_token[key] = _quantized_at_run_time(build, build.Div(smoothed, peaks)), peaks
        rows, peaks = self._per_token[key]
        return _with_bias(build, build.Mul(_integer_matmul(build, layer, rows, constants), peaks), constants.bias)

    def _stored_layer(self, build: Builder, layer: WeightedLayer, x: Data, constants: _Constants) -> Data:
        activation = self._plan.activations.get(layer.input)
        smoothing_scale = activation.smoothing_scale if activation else None
        weights = expanded_at_load(build, layer, constants.codes, constants.scales, smoothing_scale)
        return _layer_op(build, layer, x, weights, constants.bias)


def _quantized_at_run_time(build: Builder, x: Data) -> _DynamicInput:
    return _DynamicInput(*build.op_with_outputs("DynamicQuantizeLinear", 3, x))


def _integer_matmul(build: Builder, layer: WeightedLayer, x: _DynamicInput, constants: _Constants) -> Data:
    """ONNX Runtime makes one kernel of these ops, and of a bias that is added next."""
    sums = build.MatMulInteger(x.codes, weights_constant(build, layer, constants.codes), x.zero_point)
    return build.Mul(build.Cast(sums, to=dtypes.FLOAT32.code), build.Mul(x.scale, constants.scales.ravel()))


def _with_bias(build: Builder, y: Data, bias: Data | Array | None) -> Data:
    return y if bias is None else build.Add(y, bias)


def _weight_only_layer(build: Builder, layer: WeightedLayer, x: Data, constants: _Constants) -> Data:
    weights = dequantized_weights(build, layer, constants.codes, constants.scales, constants.zero_points)
    return _layer_op(build, layer, x, weights, constants.bias)


def _layer_op(build: Builder, layer: WeightedLayer, x: Data, weights: Data, bias: Data | Array | None) -> Data:
    if layer.is_convolution:
        return build.copy(layer.op, [x, weights, bias])[0]
    # ONNX Runtime would merge a 2-D MatMul and any Add after it into a Gemm that it has no integer kernel for.
    if x.rank == 2 and layer.form and layer.form.has_integer_bias:
        return build.Gemm(x, weights, bias)
    return _with_bias(build, build.MatMul(x, weights), bias)
