"""ONNX's node cases with their inputs declared in other ways: all constant, all static, or all dynamic."""

import numpy as np
import onnx
from onnx import numpy_helper


def with_constant_inputs(case):
    """Sequences and optionals stay inputs, as no initializer can hold one."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for info in list(model.graph.input):
        if info.type.HasField("tensor_type"):
            model.graph.initializer.append(numpy_helper.from_array(case.feeds[info.name], info.name))
            model.graph.input.remove(info)
    return model


def with_dynamic_inputs(case):
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    for info in model.graph.input:
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            dim.dim_param = f"{info.name}_{axis}"
    return model


def tensors_in(values):
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
