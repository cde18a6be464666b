"""Put the plan into the graph, or into a copy of it, in the spellings that the target has integer kernels for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mo.graph import Data, Op, dims, dtypes
from mo.graph.tensor import Array
from mo.measure.graph_copy import GraphCopy
from mo.quantize.absorbing import absorb_scale
from mo.quantize.activations import ActivationWriter
from mo.quantize.layers import WeightedLayer
from mo.quantize.placement import QuantizerPlacement, after_clamp
from mo.quantize.plan import QuantizationPlan
from mo.quantize.recurrent import RecurrentLayer, as_integer_lstm, with_stored_weights
from mo.quantize.tables import quantized_lookup
from mo.quantize.weights import WeightStore, dequantized_weights, parameter_constants, rounded_form, weights_constant
from mo.transform import Builder, Context
from mo.transform.capabilities import InputRange

_LARGEST_BIAS = 2.0**30  # in int32, which must hold the sum too


def insert_quantizers(plan: QuantizationPlan, copy: GraphCopy | None = None) -> None:
    context = copy.context if copy else plan.context
    twin: Callable[[Any], Any] = copy.twin if copy else lambda node: node
    placement = plan.placement()
    writer = QdqWriter(plan, placement, twin)
    activations = writer.activations
    layers = {layer.op: layer for layer in plan.quantized}
    integer_results = {op: data for data, op in placement.integer_ops.items()}
    builders = []
    for op in plan.graph.walk():
        if op not in layers and op not in integer_results and op not in placement.residuals:
            continue
        build = context.builder(twin(op))
        builders.append(build)
        if op in layers:
            for old, new in writer.write_layer(layers[op], build).items():
                build.replace(old, new)
        elif op in integer_results:
            result = integer_results[op]
            build.replace(twin(result), activations.quantized_result(result, twin(result), build))
        elif placement.residuals[op].data in plan.activations:
            index, residual = placement.residuals[op]
            rounded = activations.quantized_input(residual, twin(op).inputs[index], build)
            build.graph.set_input(twin(op), index, rounded)
    for build in builders:
        build.finish()
    if copy is None:
        for number, (layer, op) in enumerate(writer.unpacking_ops.items()):
            layer.unpacking_node = op.name = f"{layer.op.name}/unpack_{number}"

    if context.target.runs_on_onnx_runtime:  # an engine fuses elementwise ops by itself
        for mul in activations.smoothing_ops:
            absorb_scale(mul, context)
        for matmul in writer.weight_only_matmuls:
            _respell_reader(matmul, context)


class QdqWriter:
    """The plan speaks of the nodes of the real graph. `twin` maps each to the graph that is written into."""

    def __init__(self, plan: QuantizationPlan, placement: QuantizerPlacement, twin: Callable[[Any], Any]) -> None:
        self._plan = plan
        self._twin = twin
        self._store = WeightStore(plan)
        self.activations = ActivationWriter(plan, placement)
        self.weight_only_matmuls: list[Op] = []
        self.unpacking_ops: dict[WeightedLayer, Op] = {}  # each makes floats of a layer's weights

    def write_layer(self, layer: WeightedLayer, build: Builder) -> dict[Data, Data]:
        """Build the quantized layer. Return its results, by the tensors that they are to replace."""
        op = self._twin(layer.op)
        if layer.is_table:
            return {op.output: quantized_lookup(build, self._plan, self._store, layer, op.inputs[1])}
        if isinstance(layer, RecurrentLayer):
            results = zip(op.outputs, self._recurrent_layer(build, layer, op), strict=True)
            return {old: new for old, new in results if old.user_count}

        result = after_clamp(layer.result) if layer.quantizes_result else layer.result
        y = self._layer_with_bias(build, layer, op.inputs[0], result)
        if layer.bias is None and (addend := op.input(2)):  # a Gemm's C that is not one value for each channel
            y = build.Add(y, addend if op["beta"] == 1 else build.Mul(addend, op["beta"]))
        if result is not layer.result and (clamp := result.producer):
            [y] = build.copy(clamp, [y, *self._twin(clamp).inputs[1:]])
        if layer.quantizes_result:
            y = self.activations.quantized_result(result, y, build)
        return {self._twin(result): y}

    def _recurrent_layer(self, build: Builder, layer: RecurrentLayer, op: Op) -> list[Data]:
        form = rounded_form(layer)
        if form.weights is dtypes.FLOAT16:
            return with_stored_weights(build, op, layer, layer.matrix().astype(np.float16), None)
        weights = self._plan.weights(layer, form)
        write = as_integer_lstm if layer.form and layer.form.activations else with_stored_weights
        return write(build, op, layer, weights.codes.array, weights.parameters.scales)

    def _layer_with_bias(self, build: Builder, layer: WeightedLayer, x: Data, result: Data) -> Data:
        assert layer.form is not None
        bias = layer.bias_values()
        if bias is not None:
            bias = bias + self._plan.bias_corrections.get((layer, rounded_form(layer)), 0)
        if layer.form.is_storage_only:
            return _layer_op(build, layer, x, self._noted(layer, self._store.expanded_at_load(build, layer)), bias)
        if not layer.quantizes_input:
            return self._weight_only_layer(build, layer, x, bias)
        if layer.is_convolution or build.context.target.needs_qdq_form:
            return self._qdq_layer(build, layer, x, bias, result)
        return self._integer_matmul(build, layer, x, bias)

    def _weight_only_layer(self, build: Builder, layer: WeightedLayer, x: Data, bias: Array | None) -> Data:
        weights = self._noted(layer, self._store.dequantized(build, layer))
        y = build.MatMul(self.activations.smoothed(layer.input, x, build), weights)
        assert y.producer is not None
        self.weight_only_matmuls.append(y.producer)
        return _with_bias(build, y, bias)

    def _integer_matmul(self, build: Builder, layer: WeightedLayer, x: Data, bias: Array | None) -> Data:
        """ONNX Runtime makes one kernel of these ops. As Q/DQ it would run in float before a Relu or a 2-D Add."""
        assert layer.form is not None
        input_range = InputRange.DYNAMIC if self._plan.is_dynamic(layer) else layer.form.input_range
        rows = self.activations.integer_input(layer.input, x, build, input_range)
        sums = build.MatMulInteger(rows.codes, self._store.codes(build, layer), rows.zero_point)
        scales = build.Mul(rows.scale, self._store.parameters(build, layer).scales)
        y = build.Mul(build.cast(sums, dtypes.FLOAT32), scales)
        if rows.row_peaks:
            y = build.Mul(y, rows.row_peaks)
        return _with_bias(build, y, bias)

    def _qdq_layer(self, build: Builder, layer: WeightedLayer, x: Data, bias: Array | None, result: Data) -> Data:
        """The smoothing scale of a quantized result is divided out of the weights' scales and the bias."""
        assert layer.form is not None
        weights = self._plan.weights(layer, rounded_form(layer))
        codes, scales = weights.codes.array, weights.parameters.scales
        smoothing_scale = self._plan.activations[result].smoothing_scale if layer.quantizes_result else None
        if smoothing_scale is not None:
            scales = scales / smoothing_scale.reshape(layer.shape[0], 1, -1)
            if bias is not None:
                bias = bias / smoothing_scale

        addend: Data | Array | None = bias
        if bias is not None and layer.form.has_integer_bias:
            input_scale, _ = self.activations.scale_and_zero_point(layer.input)
            # A bias that would overflow int32 needs a wider scale. Beside such a bias, the weights hardly count.
            wider = np.maximum(scales, np.abs(bias).reshape(scales.shape) / _LARGEST_BIAS / input_scale)
            if (wider != scales).any():
                codes = np.trunc(codes * (scales / wider)).astype(codes.dtype)
                scales = wider
            bias_scales = (scales * input_scale).ravel()
            addend = build.DequantizeLinear(np.rint(bias / bias_scales).astype(np.int32), bias_scales, axis=0)
        parameters = parameter_constants(build, layer, scales, np.zeros_like(scales))
        dequantized = dequantized_weights(build, layer, weights_constant(build, layer, codes), parameters)
        x = self.activations.quantized_input(layer.input, x, build)
        return _layer_op(build, layer, x, self._noted(layer, dequantized), addend)

    def _noted(self, layer: WeightedLayer, float_weights: Data) -> Data:
        assert float_weights.producer is not None
        self.unpacking_ops[layer] = float_weights.producer
        return float_weights


def _layer_op(build: Builder, layer: WeightedLayer, x: Data, weights: Data, bias: Data | Array | None) -> Data:
    if layer.is_convolution:
        return build.copy(layer.op, [x, weights, bias])[0]
    return _with_bias(build, build.MatMul(x, weights), bias)


def _with_bias(build: Builder, y: Data, bias: Data | Array | None) -> Data:
    return y if bias is None else build.Add(y, bias)


def _respell_reader(matmul: Op, context: Context) -> None:
    """Before some ops, ONNX Runtime does not make a MatMulNBits of it, and then unpacks the weights on each run."""
    y = matmul.output
    reader = y.sole_user
    if reader is None or not all(map(context.target.has, ("Sum", "Max", "Min"))):
        return
    build = context.builder(reader)
    becomes_gemm = y.rank is None or y.rank <= 2 or dims.static(y.shape) is not None
    if reader.type == "Add" and becomes_gemm:
        respelled = build.Sum(*reader.inputs)
    elif reader.type == "Relu":
        respelled = build.Max(y, 0)
    elif reader.type == "Clip" and reader.inputs[0] is y:
        low, high = reader.input(1), reader.input(2)
        respelled = build.Max(y, low) if low else y
        if high:
            respelled = build.Min(respelled, high)
    else:
        return
    build.replace(reader.output, respelled)
    build.finish()
