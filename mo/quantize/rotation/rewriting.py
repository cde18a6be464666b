"""Rotating a residual stream: its writers are multiplied by Q, and its readers by the transpose of Q.

One weight is in memory at a time.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable

import numpy as np

from mo.graph import Data, Op, Tensor
from mo.graph.graph import constant
from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer
from mo.quantize.rotation.editing import mark_as_changed, restore, set_matrix
from mo.quantize.rotation.matrices import HADAMARD_BLOCK, Rotation, hadamard_block
from mo.quantize.rotation.run_time import rotated_at_run_time
from mo.quantize.rotation.streams import Affine, ResidualStream, linear_layers, residual_of
from mo.transform import Context

# The gain of a norm that is written out. A Mul by 1 would be removed, and ONNX Runtime fuses the rest only with it.
_WRITTEN_OUT_GAIN = np.float32(2)


class StreamRewriter:
    """One serves for a whole graph, so that weights which are shared, as by the branches of an If, stay shared."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._constants: dict[Hashable, Data] = {}
        self._rotation_of = functools.cache(Rotation)

    def rotate(self, stream: ResidualStream, down_projections: Collection[Op]) -> None:
        """The writers among `down_projections` also get a blocked Hadamard transform before them."""
        context = self._context
        rotation = self._rotation_of(stream.width)
        keeps_layer_norm = context.target_has("LayerNormalization") and not context.target_has("RMSNormalization")
        centres = not keeps_layer_norm and stream.can_be_centred()
        norm_types = {"RMSNormalization"} if centres else {norm.type for norm in stream.norms}
        new_gain = np.float32(1) if all(map(context.target_has, norm_types)) else _WRITTEN_OUT_GAIN

        for data, affine in stream.tensors.items():
            name = mark_as_changed(data)
            if data in stream.exits:
                self._rotate_back(data, stream.exits[data], _less_gain(affine, new_gain), rotation).name = name
        self._rotate_operands(stream, rotation, centres)
        for op in stream.writers:
            self._rotate_writer(stream.layers[op], rotation, centres, op in down_projections)
        layers = linear_layers(context.model.graph)  # anew, since a layer may both write and read
        for op, affine in stream.readers.items():
            self._rotate_reader(layers[op], rotation, _less_gain(affine, new_gain))
        gain = constant(Tensor.of(np.full(stream.width, new_gain)), "gain")
        for norm in stream.norms:
            self._strip_norm(norm, gain, centres)

    def _rotate_back(self, data: Data, users: list[Op], affine: Affine | None, rotation: Rotation) -> Data:
        assert data.producer is not None
        build = self._context.builder(data.producer)
        inverse = rotation.matrix().T
        restored = rotated_at_run_time(build, data, inverse if affine is None else inverse * affine.gain)
        if affine is not None and affine.bias is not None:
            restored = build.Add(restored, affine.bias)
        for user in users:
            user.graph.set_inputs(user, [restored if each is data else each for each in user.inputs])
        return restored

    def _rotate_operands(self, stream: ResidualStream, rotation: Rotation, centres: bool) -> None:
        """What the stream's ops read from elsewhere: constants, such as tables and biases, and the entries."""
        ops = (*stream.linear_ops, *stream.norms, *stream.writers)
        operands = [(op, index) for op in ops for index in stream.operands_of(op)]
        entries: dict[Data, Data] = {}
        for op, index in operands:
            data = op.inputs[index]
            if data.tensor is not None:
                op.graph.set_input(op, index, self._rotated_constant(data, rotation, centres))
            elif data not in stream.tensors:
                if data not in entries:
                    build = self._context.builder(op, data.graph)
                    entries[data] = rotated_at_run_time(build, data, rotation.matrix(centres))
                op.graph.set_input(op, index, entries[data])

    def _rotated_constant(self, data: Data, rotation: Rotation, centres: bool) -> Data:
        tensor = data.tensor
        assert tensor is not None
        return self._shared((tensor, centres), data, lambda: rotation.of_rows(tensor.array, centres=centres))

    def _rotate_writer(self, layer: WeightedLayer, rotation: Rotation, centres: bool, has_hadamard: bool) -> None:
        op = layer.op

        def weights() -> Array:
            matrix = layer.matrix()[0]
            if has_hadamard:
                blocks = matrix.reshape(-1, HADAMARD_BLOCK, rotation.width)
                matrix = (hadamard_block().T @ blocks).reshape(matrix.shape)
            return rotation.of_rows(matrix, centres=centres)

        self._set_weights(layer, ("writes", centres, has_hadamard), weights)
        if op.type == "Gemm" and (bias := layer.bias_values()) is not None:  # a MatMul's bias is an op of the stream
            self._set_bias(layer, rotation.of_rows(bias, centres=centres))
        if has_hadamard:
            op.graph.set_input(op, 0, rotated_at_run_time(self._context.builder(op), op.inputs[0], hadamard_block()))

    def _rotate_reader(self, layer: WeightedLayer, rotation: Rotation, affine: Affine | None) -> None:
        read_matrix = functools.cache(lambda: layer.matrix()[0])
        gain, norm_bias = affine or (None, None)
        bias = None
        if norm_bias is not None:
            own_bias = layer.bias_values()
            bias = norm_bias @ read_matrix() + (0 if own_bias is None else own_bias)
        key = "reads", None if gain is None else gain.tobytes()
        self._set_weights(layer, key, lambda: rotation.of_columns(read_matrix(), gain))
        if bias is not None:
            self._set_bias(layer, bias)

    def _set_weights(self, layer: WeightedLayer, change: Hashable, compute: Callable[[], Array]) -> None:
        """`compute` gives the layer's matrix, and `change` tells it from any other change of the same weights."""
        op = layer.op
        key = layer.weights, layer.is_transposed, op.get("alpha", 1), change
        set_matrix(op, self._shared(key, op.inputs[1], compute))

    def _set_bias(self, layer: WeightedLayer, values: Array) -> None:
        op = layer.op
        build = self._context.builder(op)
        bias = build.constant(values)
        if op.type == "Gemm" and not residual_of(layer):
            op.graph.set_input(op, 2, bias)
            op.graph.set_attribute(op, "beta", None)
        elif layer.bias_op is not None:
            mark_as_changed(op.output)
            op.graph.set_inputs(layer.bias_op, [op.output, bias])
        else:
            restore(build, op.output, build.Add(op.output, bias))

    def _strip_norm(self, norm: Op, gain: Data, is_centred: bool) -> None:
        if not is_centred:
            norm.graph.set_inputs(norm, [norm.inputs[0], gain])
            return
        build = self._context.builder(norm)
        build.replace(norm.output, build.RMSNormalization(norm.inputs[0], gain, epsilon=norm["epsilon"]))
        build.finish()

    def _shared(self, key: Hashable, old: Data, compute: Callable[[], Array]) -> Data:
        if key not in self._constants:
            self._constants[key] = constant(Tensor.of(np.ascontiguousarray(compute())), f"{old.name}/rotated")
        return self._constants[key]


def _less_gain(affine: Affine | None, new_gain: np.float32) -> Affine | None:
    """What is left to apply after a norm that has `new_gain`."""
    return None if affine is None else Affine(affine.gain / new_gain, affine.bias)
