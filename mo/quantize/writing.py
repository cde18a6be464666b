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
from mo.quantize.plan import QuantizationPlan, QuantizedWeights
from mo.quantize.tables import quantized_lookup
from mo.quantize.weights import codes_constant, dequantized_weights
from mo.transform import Builder

_LARGEST_BIAS = 2.0**30  # in int32, which must hold the sum too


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


class QdqWriter:
    """The plan speaks of the nodes of the real graph. `twin` maps each to the graph that is written into."""

    def __init__(self, plan: QuantizationPlan, placement: QuantizerPlacement, twin: Callable[[Any], Any]) -> None:
        self._plan = plan
        self._placement = placement
        self._twin = twin
        # A tensor is quantized once in each scope, since what a body computes cannot be read outside it.
        self._quantized: dict[tuple[Data, Graph], Data] = {}

    def write_layer(self, layer: WeightedLayer, build: Builder) -> tuple[Data, Data]:
        """Build the quantized layer. Return the tensor that it is to replace, and its own result."""
        assert layer.form is not None
        op = self._twin(layer.op)
        weights = self._plan.weights(layer, layer.form)
        if layer.is_table:
            return op.output, quantized_lookup(build, layer, weights, op.inputs[1])

        result = after_clamp(layer.result) if layer.quantizes_result else layer.result
        constants = self._constants(layer, weights, result)
        if not layer.quantizes_input:
            y = _weight_only_layer(build, layer, op.inputs[0], constants)
        elif self._plan.is_dynamic(layer):
            y = self._dynamic_layer(build, layer, op.inputs[0], constants)
        else:
            y = self._static_layer(build, layer, op.inputs[0], constants)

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
            self._quantized[key] = self._pair(data, self._scaled(data, value, build, exponent=-1), build)
        return self._quantized[key]

    def quantized_result(self, data: Data, smoothed: Data, build: Builder) -> Data:
        """Add one Q/DQ pair for all readers of a result. Return what float readers need, with the smoothing undone."""
        rounded = self._pair(data, smoothed, build)
        self._quantized[data, build.graph] = rounded
        return self._scaled(data, rounded, build, exponent=1)

    def _constants(self, layer: WeightedLayer, weights: QuantizedWeights, result: Data) -> _Constants:
        """With the bias corrected, and with the smoothing scale of a quantized result divided out."""
        assert layer.form is not None
        scales = weights.parameters.scales
        bias = layer.bias_values()
        if bias is not None:
            bias = bias + self._plan.bias_corrections.get((layer, layer.form), 0)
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
        smoothed = self._scaled(layer.input, x, build, exponent=-1)
        input_codes, input_scale, zero_point = build.op_with_outputs("DynamicQuantizeLinear", 3, smoothed)
        sums = build.MatMulInteger(input_codes, codes_constant(build, layer, constants.codes), zero_point)
        y = build.Mul(build.Cast(sums, to=dtypes.FLOAT32.code), build.Mul(input_scale, constants.scales.ravel()))
        return y if constants.bias is None else build.Add(y, constants.bias)


def _weight_only_layer(build: Builder, layer: WeightedLayer, x: Data, constants: _Constants) -> Data:
    weights = dequantized_weights(build, layer, constants.codes, constants.scales, constants.zero_points)
    return _layer_op(build, layer, x, weights, constants.bias)


def _layer_op(build: Builder, layer: WeightedLayer, x: Data, weights: Data, bias: Data | Array | None) -> Data:
    if layer.is_convolution:
        return build.copy(layer.op, [x, weights, bias])[0]
    # ONNX Runtime would merge a 2-D MatMul and any Add after it into a Gemm that it has no integer kernel for.
    if x.rank == 2 and layer.form and layer.form.has_integer_bias:
        return build.Gemm(x, weights, bias)
    y = build.MatMul(x, weights)
    return y if bias is None else build.Add(y, bias)
