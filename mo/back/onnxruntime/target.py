"""The `onnx` target, with leave to write the ops of the domain com.microsoft."""

from __future__ import annotations

from mo.back.onnx.target import OnnxTarget
from mo.transform.capabilities import Feature


class OnnxRuntimeTarget(OnnxTarget):
    name = "onnxruntime"
    keeps_rank = False  # it is known to take any
    passes = ()  # none of its own: those of `onnx` run for it, as `BASE_BACKEND` says

    def supports(self, feature: Feature) -> bool:
        return feature is Feature.ONNX_RUNTIME_OPS or super().supports(feature)
