"""Write a small image classifier the way a channels-last framework exports it: python channels_last_model.py OUT.onnx

Every convolution stands between two Transposes, and batch normalization is a Mul and an Add. The weights are random.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper


def channels_last_model() -> onnx.ModelProto:
    rng = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def weight(*shape: int, mean: float = 0) -> str:
        values = rng.normal(mean, 0.2, shape).astype(np.float32)
        weights.append(numpy_helper.from_array(values, f"weight{len(weights)}"))
        return weights[-1].name

    def op(op_type: str, *inputs: str, **attributes: object) -> str:
        name = f"{op_type.lower()}{len(nodes)}"
        nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def block(x: str, before: int, after: int, stride: int = 1) -> str:
        x = op("Transpose", x, perm=[0, 3, 1, 2])
        x = op("Conv", x, weight(after, before, 3, 3), pads=[1, 1, 1, 1], strides=[stride, stride])
        x = op("Transpose", x, perm=[0, 2, 3, 1])
        return op("Relu", op("Add", op("Mul", x, weight(after, mean=1)), weight(after)))

    x = block("image", 3, 16, stride=2)
    x = op("Add", x, block(x, 16, 16))
    x = block(x, 16, 32, stride=2)
    x = op("ReduceMean", x, axes=[1, 2], keepdims=0)
    op("Add", op("MatMul", x, weight(32, 10)), weight(10))
    nodes[-1].output[0] = "logits"

    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 32, 32, 3])
    logits = helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 10])
    graph = helper.make_graph(nodes, "classifier", [image], [logits], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(channels_last_model(), path)
