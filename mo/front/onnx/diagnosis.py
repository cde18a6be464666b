"""Finding out, after a compile has failed unexpectedly, whether the model itself breaks ONNX's rules.

Asking before every compile would take time, and would turn away models that ONNX Runtime runs and onnx refuses.
"""

from __future__ import annotations

import re

import onnx

from mo.graph.nesting import all_graphs


def fault_in(proto: onnx.ModelProto) -> str | None:
    """What onnx objects to in the nodes. This edits `proto`, whose large tensors need hold no data."""
    for graph in all_graphs(proto.graph):
        del graph.value_info[:]  # declared shapes are often stale, and mo does not rely on them
        for info in graph.output:
            if info.type.HasField("tensor_type"):
                info.type.tensor_type.ClearField("shape")
    _declare_weights(proto.graph)
    try:
        onnx.shape_inference.infer_shapes(proto, check_type=True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError) as error:
        text = re.sub(r"\[\w+Error\] |Inference error\(s\): ", "", str(error)).strip()
        return text.partition("\n")[0][:300]
    return None


def _declare_weights(graph: onnx.GraphProto) -> None:
    inputs = {info.name for info in graph.input}
    for index in reversed(range(len(graph.initializer))):
        if (tensor := graph.initializer[index]).external_data:
            if tensor.name not in inputs:
                graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            del graph.initializer[index]
