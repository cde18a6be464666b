"""What NVIDIA documents that the data-centre edition cannot do, although TensorRT-RTX lets a network say it."""

from __future__ import annotations

import numpy as np

from mo.back.tensorrt.evaluator.layer import NetworkLayer, NetworkTensor


def data_centre_objection(layer: NetworkLayer) -> str | None:
    first = layer.inputs[0] if layer.inputs else None
    if first is None:
        return None
    if layer.kind == "GRID_SAMPLE" and len(first.shape) != 4:
        return "it takes only images"
    if layer.kind == "UNARY" and layer.api.op.name == "NEG" and first.dtype.kind == "i":
        return "it negates only floats"
    if layer.kind == "ONE_HOT" and (first.dtype != np.int32 or not _is_weights(layer.input(2))):
        return "it takes int32 indices and a constant depth"
    if layer.kind in ("QUANTIZE", "DEQUANTIZE") and layer.input(1).shape not in ((), (1,)) and not _is_weights(first):
        return "only weights may have a scale for each channel"
    if layer.kind == "CAST" and len(types := {first.dtype, layer.outputs[0].dtype}) > 1 and np.dtype(np.int8) in types:
        return "int8 is reached only by quantizing"
    return None


def _is_weights(tensor: NetworkTensor) -> bool:
    layer = tensor.producer
    return layer is not None and (
        layer.kind == "CONSTANT" or (layer.kind == "QUANTIZE" and _is_weights(layer.input(0)))
    )
