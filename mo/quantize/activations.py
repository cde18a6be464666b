"""The ops that quantize activations. Each tensor is quantized once for all the layers that read it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mo.graph import Data, Graph, Op, dtypes
from mo.graph.tensor import Array
from mo.quantize.parameters import representable, scale_and_zero_point
from mo.quantize.placement import QuantizerPlacement
from mo.quantize.plan import QuantizationPlan
from mo.transform import Builder
from mo.transform.capabilities import InputRange

_LEAST_PEAK = 1e-20  # what a row of zeros is divided by
_FUSED_BY_RUNTIME = ("Gelu", "LayerNormalization", "RMSNormalization")


class IntegerInput(NamedTuple):
    """What a MatMulInteger reads, and what its sums must be multiplied by."""

    codes: Data
    scale: Data
    zero_point: Data
    row_peaks: Data | None = None  # each row was divided by its own first


class ActivationWriter:
    """`data` is always a tensor of the plan's graph, and `value` what stands for it in the graph that is written."""

    def __init__(self, plan: QuantizationPlan, placement: QuantizerPlacement) -> None:
        self._plan = plan
        self._placement = placement
        self.smoothing_ops: list[Op] = []
        # All are by scope too, since what a body computes cannot be read outside it.
        self._smoothed: dict[tuple[Data, Graph], Data] = {}
        self._pairs: dict[tuple[Data, Graph], Data] = {}
        self._integers: dict[tuple[Data, Graph, InputRange], IntegerInput] = {}

    def smoothed(self, data: Data, value: Data, build: Builder) -> Data:
        key = data, build.graph
        if key not in self._smoothed:
            self._smoothed[key] = smoothed = self._scaled(data, value, build, exponent=-1)
            if smoothed is not value and smoothed.producer:
                self.smoothing_ops.append(smoothed.producer)
        return self._smoothed[key]

    def quantized_input(self, data: Data, value: Data, build: Builder) -> Data:
        """Smooth it, and pass it through a Q/DQ pair."""
        key = data, build.graph
        if key not in self._pairs:
            self._pairs[key] = self._pair(data, self.smoothed(data, value, build), build)
        return self._pairs[key]

    def quantized_result(self, data: Data, smoothed: Data, build: Builder) -> Data:
        """Add one Q/DQ pair for all readers of a result. Return what float readers need, with the smoothing undone."""
        rounded = self._pair(data, smoothed, build)
        self._pairs[data, build.graph] = rounded
        restored = self._scaled(data, rounded, build, exponent=1)
        if restored is rounded and _has_written_out_reader(data, build):
            # ONNX Runtime gives each reader of a DequantizeLinear its own, and then no longer sees the pattern.
            assert rounded.producer is not None
            codes, _, zero_point = rounded.producer.inputs
            scale, _ = self.scale_and_zero_point(data)
            return build.Mul(build.DequantizeLinear(codes, build.constant(2 * scale, rounded.dtype), zero_point), 0.5)
        return restored

    def integer_input(self, data: Data, value: Data, build: Builder, input_range: InputRange) -> IntegerInput:
        key = data, build.graph, input_range
        if key not in self._integers:
            if input_range is InputRange.STATIC:
                self._integers[key] = self._with_static_range(data, value, build)
            elif input_range is InputRange.DYNAMIC:
                self._integers[key] = _with_dynamic_range(self.smoothed(data, value, build), build)
            else:
                self._integers[key] = _with_range_per_token(self.smoothed(data, value, build), build)
        return self._integers[key]

    def scale_and_zero_point(self, data: Data) -> tuple[Array, Array]:
        activation = self._plan.activations[self._placement.range_sources.get(data, data)]
        scale, zero_point = scale_and_zero_point(*activation.range, activation.dtype)
        return representable(scale, data.dtype or dtypes.FLOAT32), np.asarray(zero_point).astype(activation.dtype.numpy)

    def _with_static_range(self, data: Data, value: Data, build: Builder) -> IntegerInput:
        dequantize = self.quantized_input(data, value, build).producer
        assert dequantize is not None
        codes, scale, zero_point = dequantize.inputs
        # ONNX Runtime fuses the layer and its bias only if this scale is not folded into those of the weights.
        unfolded_scale = build.DequantizeLinear(np.ones((), np.uint8), scale)
        return IntegerInput(codes, unfolded_scale, zero_point)

    def _pair(self, data: Data, value: Data, build: Builder) -> Data:
        scale, zero_point = self.scale_and_zero_point(data)
        parameters = build.constant(scale, value.dtype), build.constant(zero_point)
        return build.DequantizeLinear(build.QuantizeLinear(value, *parameters), *parameters)

    def _scaled(self, data: Data, value: Data, build: Builder, exponent: int) -> Data:
        """`value` times the smoothing scale of `data` to this power, if there is one."""
        activation = self._plan.activations.get(data)
        if activation is None or activation.smoothing_scale is None or not data.rank:
            return value
        return build.Mul(value, activation.along_channels(activation.smoothing_scale**exponent, data.rank))


def _with_dynamic_range(x: Data, build: Builder) -> IntegerInput:
    codes, scale, zero_point = build.op_with_outputs("DynamicQuantizeLinear", 3, x)
    return IntegerInput(codes, scale, zero_point)


def _with_range_per_token(x: Data, build: Builder) -> IntegerInput:
    """One dynamic range, over rows that are each divided by their largest magnitude."""
    last_axis = x.rank - 1 if x.rank else -1  # ONNX Runtime reduces an empty tensor wrongly along a negative axis
    peaks = build.Max(build.ReduceMax(build.Abs(x), [last_axis]), _LEAST_PEAK)
    return _with_dynamic_range(build.Div(x, peaks), build)._replace(row_peaks=peaks)


def _has_written_out_reader(data: Data, build: Builder) -> bool:
    """Whether an op reads it, maybe transposed, that the opset lacks and that the runtime would fuse again."""
    for user in data.users:
        if user.type == "Transpose" and _has_written_out_reader(user.output, build):
            return True
        if user.type in _FUSED_BY_RUNTIME and not build.context.target.has(user.type):
            return True
    return False
