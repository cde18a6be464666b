"""The `onnx` target, with leave to write the ops of the domain com.microsoft."""

from __future__ import annotations

from mo.back.onnx.quantized_forms import DYNAMIC
from mo.back.onnx.target import OnnxTarget
from mo.graph import Op
from mo.transform.capabilities import Feature, QuantizedForm

_LEAST_LSTM_DEPTH = 64  # the integer kernel takes 0.7 of the float one's time here, and 0.95 at half of it


class OnnxRuntimeTarget(OnnxTarget):
    name = "onnxruntime"
    keeps_rank = False  # it is known to take any
    passes = ()  # none of its own: those of `onnx` run for it, as `BASE_BACKEND` says

    def supports(self, feature: Feature) -> bool:
        return feature is Feature.ONNX_RUNTIME_OPS or super().supports(feature)

    def quantized_forms(self, layer: Op, shape: tuple[int, int, int], kind: str) -> list[QuantizedForm]:
        _, depth, _ = shape
        is_large_lstm = layer.type == "LSTM" and not layer["layout"] and depth >= _LEAST_LSTM_DEPTH
        if is_large_lstm and self.allows("com.microsoft::DynamicQuantizeLSTM"):
            return [DYNAMIC]
        return super().quantized_forms(layer, shape, kind)
