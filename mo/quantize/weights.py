"""A layer's quantized weights as constants of the graph."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mo.graph import Data, dtypes
from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer
from mo.quantize.plan import QuantizationPlan
from mo.transform import Builder
from mo.transform.capabilities import QuantizedForm


class ParameterConstants(NamedTuple):
    """The operands of a DequantizeLinear after its first."""

    scales: Data
    zero_points: Data | None


class WeightStore:
    """Makes the constants for each layer's present form once, so that a tied table reads the very same ones."""

    def __init__(self, plan: QuantizationPlan) -> None:
        self._plan = plan
        self._codes: dict[tuple[WeightedLayer, QuantizedForm], Data] = {}
        self._parameters: dict[tuple[WeightedLayer, QuantizedForm], ParameterConstants] = {}

    def codes(self, build: Builder, layer: WeightedLayer) -> Data:
        """For a form in float16, these are the weights themselves."""
        form = rounded_form(layer)
        if (layer, form) not in self._codes:
            if form.weights is dtypes.FLOAT16:
                matrix = layer.matrix().astype(np.float16)
            else:
                matrix = self._plan.weights(layer, form).codes.array
            self._codes[layer, form] = weights_constant(build, layer, matrix)
        return self._codes[layer, form]

    def parameters(self, build: Builder, layer: WeightedLayer) -> ParameterConstants:
        form = rounded_form(layer)
        if (layer, form) not in self._parameters:
            found = self._plan.weights(layer, form).parameters
            self._parameters[layer, form] = parameter_constants(build, layer, found.scales, found.zero_points)
        return self._parameters[layer, form]

    def dequantized(self, build: Builder, layer: WeightedLayer) -> Data:
        return dequantized_weights(build, layer, self.codes(build, layer), self.parameters(build, layer))

    def expanded_at_load(self, build: Builder, layer: WeightedLayer) -> Data:
        """The float weights, unsmoothed. Runtimes fold a Cast and a Mul, but run a DequantizeLinear every time."""
        weights = build.cast(self.codes(build, layer), layer.dtype)
        form = rounded_form(layer)
        if form.weights is dtypes.FLOAT16:
            return weights
        groups, _, columns = layer.shape
        kernel_axes = (1,) * (len(layer.weights.shape) - 2)
        if layer.op.type == "Conv":
            by_output, by_input = (-1, 1, *kernel_axes), (1, -1, *kernel_axes)
        else:
            by_output, by_input = (1, -1, *kernel_axes), (-1, 1, *kernel_axes)
        scales = self._plan.weights(layer, form).parameters.scales
        activation = self._plan.activations.get(layer.input)
        if activation is None or activation.smoothing_scale is None:
            return build.Mul(weights, scales.reshape(by_output))
        if groups == 1:
            return build.Div(
                build.Mul(weights, scales.reshape(by_output)), activation.smoothing_scale.reshape(by_input)
            )
        factors = scales.reshape(groups, columns, 1) / activation.smoothing_scale.reshape(groups, 1, -1)
        return build.Mul(weights, factors.reshape(groups * columns, -1, *kernel_axes))


def rounded_form(layer: WeightedLayer) -> QuantizedForm:
    """The form under which the plan has the layer's codes. A fallback form takes those of GPTQ if they fit it."""
    form = layer.form
    assert form is not None
    calibrated = layer.calibrated_form
    if calibrated and (calibrated.weights, calibrated.block_size) == (form.weights, form.block_size):
        return calibrated
    return form


def weights_constant(build: Builder, layer: WeightedLayer, matrix: Array) -> Data:
    """The matrix as the op takes it: a Conv's kernel, a MatMul's right operand, or a table by rows."""
    data = build.constant(layer.as_kernel(matrix) if layer.is_convolution else _as_2d_operand(layer, matrix))
    data.name = f"{layer.op.name}/weights"
    return data


def parameter_constants(build: Builder, layer: WeightedLayer, scales: Array, zero_points: Array) -> ParameterConstants:
    """One for each output channel, or for each block."""
    form = layer.form
    assert form is not None

    def shaped(values: Array) -> Array:
        return _as_2d_operand(layer, values) if form.block_size else values.ravel()

    scale_constant = build.constant(shaped(scales), layer.dtype)
    if form.block_size and form.weights.kind != "uint":
        return ParameterConstants(scale_constant, None)
    return ParameterConstants(scale_constant, build.constant(shaped(zero_points).astype(form.weights.numpy)))


def dequantized_weights(build: Builder, layer: WeightedLayer, codes: Data, parameters: ParameterConstants) -> Data:
    assert layer.form is not None
    block_size = layer.form.block_size
    output_axis = 0 if layer.op.type in ("Conv", "Gather") else 1
    axis = 1 - output_axis if block_size else output_axis
    return build.DequantizeLinear(codes, *parameters, axis=axis, block_size=block_size or None)


def _as_2d_operand(layer: WeightedLayer, matrix: Array) -> Array:
    return np.ascontiguousarray(matrix[0].T) if layer.is_table else matrix[0]
