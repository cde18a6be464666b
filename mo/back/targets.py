"""Which target a compile is for."""

from __future__ import annotations

from mo.errors import UsageError
from mo.export.opset import OpsetCapabilities
from mo.graph import Model
from mo.options import Options
from mo.transform.capabilities import Capabilities

_QUANTIZING_OPSETS = {"int8": 13, "int4": 21}  # for a scale per channel, and for blocks


def target_for(model: Model, options: Options) -> Capabilities:
    """A snapshot is kept fit for ONNX of its source's opset."""
    if options.backend == "tensorrt":
        from mo.back.tensorrt.capabilities import TensorRTCapabilities

        return TensorRTCapabilities(model)
    return OpsetCapabilities(options.opset or model.opsets.get("", 13), options.standard_ops)


def opset_to_quantize_at(model: Model, options: Options) -> int | None:
    """The opset that --quantize needs, if that is newer than the one which would be written."""
    if options.quantize is None or options.backend == "tensorrt":
        return None
    if options.quantize not in _QUANTIZING_OPSETS:
        raise UsageError(
            f"--quantize {options.quantize} is for engines, as ONNX Runtime's CPU kernels gain nothing from it\n"
            "  Write an engine, with -o NAME.engine, or give --quantize int8."
        )
    least = _QUANTIZING_OPSETS[options.quantize]
    if options.opset is not None and options.opset < least:
        raise UsageError(f"--quantize {options.quantize} needs opset {least} or later\n  Leave out --opset.")
    return least if (options.opset or model.opsets.get("", least)) < least else None
