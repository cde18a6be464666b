"""Adding noise that stands for rounding. How far the outputs then move is how far rounding alone can move them."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto
from onnx.helper import make_node

from mo.graph.nesting import bodies
from mo.graph.tensor import Array
from mo.measure.instrumentation.overrides import override_input_name
from mo.measure.weightless import WeightlessProto, constant_node, is_standard, names_read, set_nodes
from mo.ops.record import Trait, types_with

_OPSET_WITHOUT_RANDOM_KERNELS = 22  # from this opset on, ONNX Runtime draws only for Dropout
_OPSET_WITH_SPLIT_COUNT = 18
_LAYERS = types_with(Trait.WEIGHTED)
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_NORMALIZATIONS = types_with(Trait.NORMALIZATION)
_ROUNDING = {*_LAYERS, *_NORMALIZATIONS, "Add", "Sub", "Mul", "Div", "ReduceMean", "ReduceSum"}
_ROUNDING |= {"AveragePool", "GlobalAveragePool"}
# Where these are flat, their own rounding is far above what noise in the operand brings, and makes near values tie.
_ROUNDING |= {"Sigmoid", "Tanh", "Softmax", "LogSoftmax", "Softplus", "Exp", "Cos"}
_LEAST_NOISE_IN_FP16 = 2e-3
_DISCONTINUOUS = types_with(Trait.STEPS | Trait.COMPARISON)
# These can magnify the rounding of an operand, so noise on their output alone would understate the error.
_MAGNIFYING = {"Add", "Sub", "Exp", "Softmax", "LogSoftmax", "Sin", "Cos", *_DISCONTINUOUS}
# A quantized op has no float output to perturb, so its output scale is perturbed. This is the index of that input.
_OUTPUT_SCALE_INDEX = {
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearAveragePool", "QLinearGlobalAveragePool"), 3),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), 6),
    **dict.fromkeys(("QGemm", "QLinearWhere"), 7),
    "QLinearConcat": 0,
    "QLinearSoftmax": 3,
}


def add_perturbation(model: WeightlessProto, amount: float, smallest_subnormal: float = 0) -> None:
    """Multiply each value that an op rounds by a random factor within 1 ± `amount`.

    No factor makes two tiny values tie, as they do once both underflow. So the operands of discontinuous ops are also
    rounded to multiples of `smallest_subnormal`, which is a narrower type's smallest subnormal.
    """
    _Perturber(model, amount, smallest_subnormal).perturb(model.proto.graph)


def perturbed(values: Array, amount: float, rng: np.random.Generator) -> Array:
    """The same noise, for values that a model is fed."""
    return np.asarray(values * rng.uniform(1 - amount, 1 + amount, values.shape), values.dtype)


def perturb_scales(model: WeightlessProto, amount: float) -> None:
    """Multiply only each QuantizeLinear's scale by such a factor. Equal values then change their level together."""
    _Perturber(model, amount).perturb_scales(model)


class _Perturber:
    def __init__(self, model: WeightlessProto, amount: float, smallest_subnormal: float = 0) -> None:
        types = model.inferred_types()
        self._float_types = {name: x.elem_type for name, x in types.items() if x.elem_type in _FLOATS}
        graphs = [scope for scope in model.scopes() if isinstance(scope, onnx.GraphProto)]
        self._initializers = {tensor.name for graph in graphs for tensor in graph.initializer}
        # Floats that come from shapes or integers are exact, and noise in them would change sizes.
        self._inexact: set[str] = set()
        self._has_16_bits = amount >= _LEAST_NOISE_IN_FP16
        # A 16-bit result rounds its float32 inputs too. This set holds those inputs, and the tensors computed from
        # them that have no noise yet, such as a Transpose of one. Overrides are already rounded or perturbed.
        self._rounded_inputs: set[str] = set()
        if self._has_16_bits:
            inputs = (x.name for x in model.proto.graph.input if not x.name.endswith(override_input_name("")))
            self._rounded_inputs = {name for name in inputs if self._float_types.get(name) == TensorProto.FLOAT}
        self._amount = amount
        self._smallest_subnormal = smallest_subnormal
        self._seeds = itertools.count(1)
        self._opset = model.opset

    def perturb(self, scope: onnx.GraphProto) -> None:
        self._inexact.update(info.name for info in scope.input if info.name in self._float_types)
        nodes = []
        for node in scope.node:
            for body in bodies(node):
                self.perturb(body)
            operands = list(node.input)
            before = self._perturb_inputs(node)
            after = self._perturb_output(node)
            if self._smallest_subnormal and node.op_type in _DISCONTINUOUS:
                before += self._underflowing(node, operands)
            if not after and node.op_type not in _DISCONTINUOUS and not self._rounded_inputs.isdisjoint(operands):
                self._rounded_inputs.update(name for name in node.output if name in self._float_types)
            if before and node.op_type == "InstanceNormalization":
                nodes += [*before, *_with_noisy_mean(node, operands[0], self._opset), *after]
            else:
                nodes += [*before, node, *after]
        set_nodes(scope, nodes)

    def perturb_scales(self, model: WeightlessProto) -> None:
        for scope in reversed(model.scopes()):
            nodes = []
            for node in scope.node:
                if node.op_type == "QuantizeLinear" and node.input[0] in self._float_types:
                    nodes += self._perturb_input(node, 1, self._float_types[node.input[0]])
                nodes.append(node)
            set_nodes(scope, nodes)

    def _perturb_inputs(self, node: onnx.NodeProto) -> list[onnx.NodeProto]:
        nodes = []
        # In 16 bits, a quantizer's scale is rounded too. Noise on its input moves values across levels in the same way.
        has_rounded_scale = self._has_16_bits and node.op_type == "QuantizeLinear"
        if (_rounds_inside(node) or has_rounded_scale) and node.input[0] in self._float_types:
            nodes += self._perturb_input(node, 0, self._float_types[node.input[0]])
            self._inexact.add(node.input[0])
        if node.op_type in _MAGNIFYING:
            for position in [position for position, name in enumerate(node.input) if name in self._rounded_inputs]:
                nodes += self._perturb_input(node, position, self._float_types[node.input[position]])
                self._inexact.add(node.input[position])
        index = _OUTPUT_SCALE_INDEX.get(node.op_type)
        if index is not None and index < len(node.input) and node.input[index]:
            nodes += self._perturb_input(node, index, TensorProto.FLOAT)
        return nodes

    def _perturb_input(self, node: onnx.NodeProto, index: int, code: int) -> list[onnx.NodeProto]:
        exact = node.input[index]
        node.input[index] = f"{exact}/perturbed{next(self._seeds)}"
        return self._noisy(exact, node.input[index], code)

    def _underflowing(self, node: onnx.NodeProto, operands: list[str]) -> list[onnx.NodeProto]:
        """Scale down into float32's own subnormals, and back. `operands` are what the node read before any noise."""
        factor = np.float32(float(np.finfo(np.float32).smallest_subnormal) / self._smallest_subnormal)
        nodes = []
        for position, name in enumerate(operands):
            if name in self._inexact and self._float_types.get(name) == TensorProto.FLOAT:
                scale, small, restored = (f"{node.output[0]}/underflow{position}_{step}" for step in range(3))
                nodes += [
                    constant_node(scale, factor),
                    make_node("Mul", [node.input[position], scale], [small]),
                    make_node("Div", [small, scale], [restored]),
                ]
                node.input[position] = restored
        return nodes

    def _perturb_output(self, node: onnx.NodeProto) -> list[onnx.NodeProto]:
        is_lookup = node.op_type == "Gather" and node.input[0] in self._initializers
        makes_inexact = node.op_type in _LAYERS or node.op_type == "DequantizeLinear" or is_lookup
        if not makes_inexact and self._inexact.isdisjoint(names_read(node)):
            return []
        self._inexact.update(name for name in node.output if name in self._float_types)
        rounds = node.op_type in _ROUNDING or not _is_in_onnx(node)
        if not rounds or node.output[0] not in self._float_types:
            return []
        name = node.output[0]
        node.output[0] = f"{name}/exact"
        return self._noisy(node.output[0], name, self._float_types[name])

    def _noisy(self, exact: str, name: str, code: int) -> list[onnx.NodeProto]:
        spread = max(self._amount, _LEAST_NOISE_IN_FP16) if code == TensorProto.FLOAT16 else self._amount
        return _noise(exact, name, code, spread, next(self._seeds), self._opset)


def _rounds_inside(node: onnx.NodeProto) -> bool:
    """Such an op rounds between its operands and its output, and may magnify that, so its input is perturbed too."""
    if node.op_type == "Resize":
        return any(x.name == "mode" and x.s != b"nearest" for x in node.attribute)
    return node.op_type in (*_LAYERS, *_NORMALIZATIONS) or node.op_type.endswith("Attention")


def _with_noisy_mean(node: onnx.NodeProto, exact: str, opset: int) -> list[onnx.NodeProto]:
    """An InstanceNormalization of a perturbed input, whose mean is taken over the `exact` input as well.

    ONNX Runtime scales the values and their mean apart, and subtracts last. So it rounds at their size even in a
    channel of one value, where the mean of the perturbed input alone would cancel the noise.
    """
    noisy, output = node.input[0], node.output[0]
    node.input[0] = f"{output}/both_inputs"
    node.output[0] = f"{output}/both_outputs"
    halves: dict[str, Any] = {"num_outputs": 2} if opset >= _OPSET_WITH_SPLIT_COUNT else {}
    return [
        make_node("Concat", [noisy, exact], [node.input[0]], axis=2),
        node,
        make_node("Split", [node.output[0]], [output, f"{output}/unused"], axis=2, **halves),
    ]


def _is_in_onnx(node: onnx.NodeProto) -> bool:
    """The others are mostly fused layers."""
    return is_standard(node) and onnx.defs.has(node.op_type)


def _noise(exact: str, name: str, code: int, spread: float, seed: int, opset: int) -> list[onnx.NodeProto]:
    """The nodes that compute `name` as `exact` times a random factor within 1 ± `spread`."""
    noise, factor, half, yes, kept, low, high = (f"{name}/noise{step}" for step in range(7))
    if opset < _OPSET_WITHOUT_RANDOM_KERNELS:
        bounds: dict[str, Any] = {"low": 1 - spread, "high": 1 + spread, "seed": float(seed * 7919)}
        nodes = [make_node("RandomUniformLike", [exact], [noise], dtype=TensorProto.FLOAT, **bounds)]
    else:
        nodes = [
            *map(constant_node, (half, low, high), np.array([0.5, 1 - spread, 1 + spread], np.float32)),
            constant_node(yes, True),
            make_node("Dropout", [exact, half, yes], [f"{kept}/values", kept], seed=seed * 7919),
            make_node("Where", [kept, low, high], [noise]),
        ]
    return [*nodes, make_node("Cast", [noise], [factor], to=code), make_node("Mul", [exact, factor], [name])]
