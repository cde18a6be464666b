"""Which target a compile is for."""

from __future__ import annotations

from mo.back.onnx.target import OnnxTarget
from mo.graph import Model
from mo.options import Options
from mo.target import Target


def target_for(model: Model, options: Options) -> Target:
    """A snapshot is kept fit for ONNX of its source's opset."""
    if options.backend == "tensorrt":
        from mo.back.tensorrt.target import TensorRTTarget

        return TensorRTTarget(model)
    return OnnxTarget(options.opset or model.opsets.get("", 13), options.standard_ops)
