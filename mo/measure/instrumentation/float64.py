"""Doing a model's float32 arithmetic in float64, which shows how accurate the runtime's own float32 result is.

Every tensor keeps its name and its type. An op that is widened also leaves its result in float64, for the next such op.
An op that ONNX Runtime has no float64 kernel for, such as Conv, stays as it is.
"""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import make_node

from mo.graph.nesting import bodies
from mo.measure.weightless import WeightlessProto, constant_node, full_type, set_nodes

# ONNX Runtime has float64 kernels for these in every opset from 7 on.
_WITH_KERNELS = {
    *("Add", "Sub", "Mul", "Div", "Sum", "Neg", "Abs", "Sqrt", "Reciprocal", "Exp", "Log", "Sin", "Sigmoid", "Tanh"),
    *("ReduceMean", "ReduceSum", "ReduceSumSquare", "ReduceLogSumExp", "CumSum", "MatMul", "Gemm", "DFT", "STFT"),
    *("Softmax", "LogSoftmax", "LayerNormalization", "Pow", "Transpose", "Reshape", "Identity"),
}
_OPSET_WITH_AXES_INPUT = 18
_DEFAULT_EPSILON = 1e-5


def compute_in_float64(model: WeightlessProto) -> None:
    _Widener(model).widen(model.proto.graph)


class _Widener:
    def __init__(self, model: WeightlessProto) -> None:
        types = model.inferred_types()
        self._float32 = {name for name in types if types[name].elem_type == TensorProto.FLOAT}
        self._opset = model.opset
        # These sum over a whole image, and have no float64 kernel.
        self._decompositions = {
            "GlobalAveragePool": self._global_average_pool,
            "InstanceNormalization": self._instance_normalization,
        }

    def widen(self, scope: onnx.GraphProto) -> None:
        nodes: list[onnx.NodeProto] = []
        wide: dict[str, str] = {}  # the float64 twin of each tensor that has one
        for node in scope.node:
            for body in bodies(node):
                self.widen(body)
            if not self._can_widen(node):
                nodes.append(node)
                continue
            output = node.output[0]
            for name in node.input:
                if name in self._float32 and name not in wide:
                    wide[name] = f"{output}/float64_operand{len(wide)}"
                    nodes.append(make_node("Cast", [name], [wide[name]], to=TensorProto.DOUBLE))
            operands = [wide.get(name, name) for name in node.input]
            wide[output] = f"{output}/float64"
            if decompose := self._decompositions.get(node.op_type):
                nodes += decompose(node, operands, wide[output])
            else:
                node.input[:] = operands
                node.output[0] = wide[output]
                nodes.append(node)
            nodes.append(make_node("Cast", [wide[output]], [output], to=TensorProto.FLOAT))
        set_nodes(scope, nodes)

    def _can_widen(self, node: onnx.NodeProto) -> bool:
        if full_type(node) not in _WITH_KERNELS and full_type(node) not in self._decompositions:
            return False
        return len(node.output) == 1 and node.output[0] in self._float32 and node.input[0] in self._float32

    def _global_average_pool(self, node: onnx.NodeProto, operands: list[str], y: str) -> list[onnx.NodeProto]:
        return [
            *_flattened(operands[0], f"{y}/rows"),
            *self._mean_of_rows(f"{y}/rows", f"{y}/mean"),
            make_node("GlobalAveragePool", node.input, [f"{y}/pooled"]),
            *_reshaped_like(f"{y}/mean", f"{y}/pooled", y),
        ]

    def _instance_normalization(self, node: onnx.NodeProto, operands: list[str], y: str) -> list[onnx.NodeProto]:
        x, scale, bias = operands
        epsilon = next((attribute.f for attribute in node.attribute if attribute.name == "epsilon"), _DEFAULT_EPSILON)
        return [
            *_flattened(x, f"{y}/rows"),
            *self._mean_of_rows(f"{y}/rows", f"{y}/mean"),
            make_node("Sub", [f"{y}/rows", f"{y}/mean"], [f"{y}/centred"]),
            make_node("Mul", [f"{y}/centred", f"{y}/centred"], [f"{y}/squares"]),
            *self._mean_of_rows(f"{y}/squares", f"{y}/variance"),
            constant_node(f"{y}/epsilon", np.float64(epsilon)),
            make_node("Add", [f"{y}/variance", f"{y}/epsilon"], [f"{y}/padded"]),
            make_node("Sqrt", [f"{y}/padded"], [f"{y}/deviation"]),
            make_node("Div", [f"{y}/centred", f"{y}/deviation"], [f"{y}/normalized"]),
            constant_node(f"{y}/column", np.array([-1, 1], np.int64)),
            make_node("Reshape", [scale, f"{y}/column"], [f"{y}/scale"]),
            make_node("Reshape", [bias, f"{y}/column"], [f"{y}/bias"]),
            make_node("Mul", [f"{y}/normalized", f"{y}/scale"], [f"{y}/scaled"]),
            make_node("Add", [f"{y}/scaled", f"{y}/bias"], [f"{y}/shifted"]),
            *_reshaped_like(f"{y}/shifted", x, y),
        ]

    def _mean_of_rows(self, rows: str, mean: str) -> list[onnx.NodeProto]:
        if self._opset < _OPSET_WITH_AXES_INPUT:
            return [make_node("ReduceMean", [rows], [mean], axes=[2])]
        axes = f"{mean}/axes"
        return [constant_node(axes, np.array([2], np.int64)), make_node("ReduceMean", [rows, axes], [mean])]


def _flattened(image: str, rows: str) -> list[onnx.NodeProto]:
    """To [batch, channels, pixels], since the rank may be unknown."""
    shape = f"{rows}/shape"
    return [constant_node(shape, np.array([0, 0, -1], np.int64)), make_node("Reshape", [image, shape], [rows])]


def _reshaped_like(values: str, like: str, name: str) -> list[onnx.NodeProto]:
    return [make_node("Shape", [like], [f"{name}/shape"]), make_node("Reshape", [values, f"{name}/shape"], [name])]
