"""Put the plan into a graph, as QuantizeLinear and DequantizeLinear. That is the real one or a probe's copy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mo.graph import Data, Graph, Op, dtypes
from mo.graph.tensor import Array
from mo.quantize.grids import representable, scale_and_zero
from mo.quantize.layers import Layer
from mo.quantize.placement import Placement, after_clamp
from mo.quantize.plan import Plan
from mo.quantize.tables import looked_up
from mo.quantize.weights import dequantized, operand
from mo.transform import Builder, Context

_LARGEST_BIAS = 2.0**30  # in int32, which must hold the sum too


def finish(plan: Plan, context: Context) -> None:
    write_plan(plan, context)
    plan.changes_nothing = not plan.quantized and not context.known_ranges
    if not plan.quantized:
        reasons = "; ".join(dict.fromkeys(layer.reason for layer in plan.layers)) or "it has none with float weights"
        context.warn(
            f"--quantize {context.options.quantize} left every layer as it was: {reasons}{_remedy(plan, context)}"
        )


def _remedy(plan: Plan, context: Context) -> str:
    """For the layers that have no form of the kind that was asked for, but have one of int4."""
    kind, target = context.options.quantize, plan.target
    assert kind is not None
    count = sum(not x.forms_on(target, kind)[0] and bool(x.forms_on(target, "int4")[0]) for x in plan.layers)
    return f". --quantize int4 can store the weights of {count} layer(s) in 4 bits" if count else ""


def write_plan(plan: Plan, context: Context, twin: Callable[[Any], Any] = lambda node: node) -> None:
    placement = plan.placement()
    writer, layers = Writer(plan, placement, twin), {layer.op: layer for layer in plan.quantized}
    links = {op: data for data, op in placement.links.items()}
    builders = []
    for op in plan.graph.walk():
        if op not in layers and op not in links and op not in placement.residuals:
            continue
        builders.append(build := context.builder(twin(op)))
        if op in layers:
            old, new = writer.layer(layers[op], build)
            build.replace(old, new)
        elif op in links:
            build.replace(twin(links[op]), writer.stored(links[op], twin(links[op]), build))
        elif placement.residuals[op][1] in plan.activations:
            at, residual = placement.residuals[op]
            build.graph.set_input(twin(op), at, writer.quantized(residual, twin(op).inputs[at], build))
    for build in builders:
        build.finish()


class Writer:
    """It goes by the nodes of the real graph, and builds beside their twins. A tensor is quantized once in a scope."""

    def __init__(self, plan: Plan, placement: Placement, twin: Callable[[Any], Any]) -> None:
        self._plan, self._placement, self._twin = plan, placement, twin
        self._quantized: dict[tuple[Data, Graph], Data] = {}  # what a body makes cannot be read outside it

    def layer(self, layer: Layer, build: Builder) -> tuple[Data, Data]:
        """The value that it replaces, and the new one."""
        assert layer.form is not None
        op, weights = self._twin(layer.op), self._plan.weights(layer, layer.form)
        if layer.is_table:
            return op.output, looked_up(build, layer, weights, op.inputs[1])
        end = after_clamp(layer.result) if layer.form.quantizes_result else layer.result
        made = self._plan.activations[end] if layer.form.quantizes_result else None
        codes, scales, bias = weights.codes.array, weights.grid.scales, layer.bias_values()
        if bias is not None:
            bias = bias + self._plan.bias_corrections.get((layer, layer.form), 0)
        if made and made.balance is not None:
            scales = scales / made.balance.reshape(layer.shape[0], 1, -1)
            bias = None if bias is None else bias / made.balance
        if not layer.quantizes_input:
            y = _apply(build, layer, op.inputs[0], dequantized(build, layer, codes, scales, weights.grid.zeros), bias)
        elif self._plan.finds_range(layer):
            y = self._with_run_time_range(build, layer, op.inputs[0], codes, scales, bias)
        else:
            y = self._with_fixed_range(build, layer, op.inputs[0], codes, scales, bias)
        if layer.bias is None and (addend := op.input(2)):  # of a Gemm, and no bias
            y = build.Add(y, addend if op["beta"] == 1 else build.Mul(addend, op["beta"]))
        if end is not layer.result and (clamp := end.producer):
            (y,) = build.copy(clamp, [y, *self._twin(clamp).inputs[1:]])
        return self._twin(end), self.stored(end, y, build) if made else y

    def quantized(self, data: Data, value: Data, build: Builder) -> Data:
        """`value` stands for `data`. The result is balanced and rounded."""
        if (key := (data, build.graph)) not in self._quantized:
            self._quantized[key] = self._rounded(data, self._scaled(data, value, build, -1), build)
        return self._quantized[key]

    def stored(self, data: Data, balanced: Data, build: Builder) -> Data:
        """Round a result for all its readers. Those that are in float need the balance undone."""
        self._quantized[data, build.graph] = rounded = self._rounded(data, balanced, build)
        return self._scaled(data, rounded, build, 1)

    def _parameters(self, data: Data) -> tuple[Array, Array]:
        found = self._plan.activations[self._placement.range_sources.get(data, data)]
        scale, zero = scale_and_zero(*found.range, found.dtype)
        return representable(scale, data.dtype or dtypes.FLOAT32), np.asarray(zero).astype(found.dtype.numpy)

    def _rounded(self, data: Data, value: Data, build: Builder) -> Data:
        scale, zero = self._parameters(data)
        parameters = build.constant(scale, value.dtype), build.constant(zero)
        return build.DequantizeLinear(build.QuantizeLinear(value, *parameters), *parameters)

    def _scaled(self, data: Data, value: Data, build: Builder, power: int) -> Data:
        found = self._plan.activations.get(data)
        if found is None or found.balance is None or not data.rank:
            return value
        return build.Mul(value, found.spread(found.balance**power, data.rank))

    def _with_fixed_range(
        self, build: Builder, layer: Layer, x: Data, codes: Array, scales: Array, bias: Array | None
    ) -> Data:
        x = self.quantized(layer.input, x, build)
        addend: Data | Array | None = bias
        if bias is not None and layer.form and layer.form.has_integer_bias:
            step = self._parameters(layer.input)[0]
            wider = np.maximum(scales, np.abs(bias).reshape(scales.shape) / _LARGEST_BIAS / step)
            if (wider != scales).any():  # beside such a bias, these weights are nothing
                codes, scales = np.trunc(codes * (scales / wider)).astype(codes.dtype), wider
            steps = (scales * step).ravel()
            addend = build.DequantizeLinear(np.rint(bias / steps).astype(np.int32), steps, axis=0)
        return _apply(build, layer, x, dequantized(build, layer, codes, scales, np.zeros_like(scales)), addend)

    def _with_run_time_range(
        self, build: Builder, layer: Layer, x: Data, codes: Array, scales: Array, bias: Array | None
    ) -> Data:
        values, step, zero = build.op_with_outputs("DynamicQuantizeLinear", 3, self._scaled(layer.input, x, build, -1))
        sums = build.Cast(build.MatMulInteger(values, operand(build, layer, codes), zero), to=dtypes.FLOAT32.code)
        y = build.Mul(sums, build.Mul(step, scales.ravel()))
        return y if bias is None else build.Add(y, bias)


def _apply(build: Builder, layer: Layer, x: Data, weights: Data, bias: Data | Array | None) -> Data:
    op: Op = layer.op
    if layer.is_convolution:
        return build.copy(op, [x, weights, bias])[0]
    # ONNX Runtime would merge a product of matrices and any Add after it into a Gemm that it has no integer kernel for.
    if x.rank == 2 and layer.form and layer.form.has_integer_bias:
        return build.Gemm(x, weights, bias)
    product = build.MatMul(x, weights)
    return product if bias is None else build.Add(product, bias)
