"""LSTM, GRU and RNN. Each has two matrices: W for its input, and R for its hidden state."""

from __future__ import annotations

import numpy as np

from mo.graph import Data, Graph, Op, Tensor, dtypes
from mo.graph.tensor import Array
from mo.quantize.layers import WeightedLayer
from mo.transform import Builder

_INPUTS_OF_LSTM = 8


class RecurrentLayer(WeightedLayer):
    """Its matrix has the columns of W and then those of R, so each gets scales of its own. Zeros pad the shallower."""

    def __init__(self, op: Op, input_weights: Array, hidden_weights: Array) -> None:
        self.directions, self.gate_columns, self.input_size = input_weights.shape
        self.hidden_size = hidden_weights.shape[2]
        depth = max(self.input_size, self.hidden_size)
        padded = [np.pad(x, [(0, 0), (0, 0), (0, depth - x.shape[2])]) for x in (input_weights, hidden_weights)]
        super().__init__(op, Tensor.of(np.concatenate(padded).reshape(-1, depth)), is_transposed=True, name=op.name)
        # What the matrix multiplies is no tensor of the graph, so it is never calibrated or smoothed.
        self.input = Data("", None)
        if shape := op.inputs[0].shape:
            self.input.shape = (*shape[:-1], depth)

    @property
    def quantizes_input(self) -> bool:
        """Its integer kernel does that by itself."""
        return False

    @property
    def has_observable_input(self) -> bool:
        return False

    @property
    def result_channels(self) -> int:
        return int(self.hidden_size)

    def parts(self, matrix: Array) -> tuple[Array, Array]:
        """W and R as the op takes them, [directions, gate columns, depth]. Scales have a depth of 1."""
        of_input, of_hidden = matrix[0].T.reshape(2, self.directions, self.gate_columns, -1)
        return of_input[..., : self.input_size], of_hidden[..., : self.hidden_size]


def find_recurrent_layers(graph: Graph) -> list[RecurrentLayer]:
    layers = []
    for op in graph.walk():
        if op.type not in ("LSTM", "GRU", "RNN") or op.inputs[0].dtype is not dtypes.FLOAT32:
            continue
        input_weights, hidden_weights = (data.value for data in op.inputs[1:3])
        if input_weights is not None and hidden_weights is not None and input_weights.size and hidden_weights.size:
            layers.append(RecurrentLayer(op, input_weights, hidden_weights))
    return layers


def with_stored_weights(
    build: Builder, op: Op, layer: RecurrentLayer, codes: Array, scales: Array | None
) -> list[Data]:
    """The float op, whose weights the runtime expands when it loads them. Codes in float16 have no scales."""
    matrices = [build.cast(build.constant(np.ascontiguousarray(x)), dtypes.FLOAT32) for x in layer.parts(codes)]
    if scales is not None:
        matrices = [build.Mul(matrix, scale) for matrix, scale in zip(matrices, layer.parts(scales), strict=True)]
    return list(build.copy(op, [op.inputs[0], *matrices, *op.inputs[3:]]))


def as_integer_lstm(build: Builder, op: Op, layer: RecurrentLayer, codes: Array, scales: Array) -> list[Data]:
    """ONNX Runtime's DynamicQuantizeLSTM, which takes the matrices transposed and their parameters last."""
    matrices = [build.constant(np.ascontiguousarray(part.swapaxes(1, 2))) for part in layer.parts(codes)]
    parameters = []
    for part in layer.parts(scales):
        parameters += [build.constant(part[..., 0]), build.constant(np.zeros(part.shape[:2], np.int8))]
    operands = [op.inputs[0], *matrices, *map(op.input, range(3, _INPUTS_OF_LSTM)), *parameters]
    attributes = {name: value for name, value in op.attrs.items() if name != "layout"}
    attributes["hidden_size"] = layer.hidden_size
    return list(build.op_with_outputs("com.microsoft::DynamicQuantizeLSTM", len(op.outputs), *operands, **attributes))
