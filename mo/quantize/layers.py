"""The layers that can be quantized, each seen as a MatMul with a matrix of weights."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mo.graph import Data, DType, Graph, Op, Tensor, dtypes
from mo.graph.tensor import Array
from mo.measure.error_stats import LEAST_MASK
from mo.transform.capabilities import Capabilities, QuantizedForm

_FLOATS = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.BFLOAT16)
_LAYER_TYPES = {"Conv", "ConvTranspose", "MatMul", "Gemm", "Gather"}
_SMALLEST_TABLE = 1 << 14  # elements. Smaller ones hold positions, biases and the like, and weigh nothing.
_SHORTEST_ROW = 16


class OfferedForms(NamedTuple):
    forms: list[QuantizedForm]  # the narrowest first
    reason: str = ""  # why there are none


@dataclass(eq=False)
class WeightedLayer:
    """A Conv, ConvTranspose, MatMul or Gemm with constant weights, or the Gather of an embedding table.

    Its matrix is [groups, depth, columns]. A column makes one output channel, or is one row of a table. Depth runs over
    the kernel and then the input channels, which is the order in which CPUs sum them.
    """

    op: Op
    weights: Tensor
    is_transposed: bool  # the tensor has the columns first
    bias: Data | None = None
    bias_op: Op | None = None  # the Add after a MatMul
    forms: list[QuantizedForm] = field(default_factory=list)  # those still open to it; it takes the first
    calibrated_form: QuantizedForm | None = None  # the one whose rounded weights its fallback forms share
    name: str = ""  # that of the source's node, which an op loses when a BatchNormalization is folded into it
    unpacking_node: str = ""  # once it is written, the name of the op that makes floats of its weights
    tied_head: WeightedLayer | None = None  # for a table, the MatMul that has the same matrix
    reason: str = ""  # why it does not have the form that was asked for
    sensitivity: float = 0  # the noise that it alone adds to the outputs, in that form

    def __post_init__(self) -> None:
        # Noted now, since the op stops reading it once quantizers go in.
        self.input = self.op.inputs[1] if self.is_table else self.op.inputs[0]

    def keep_in_float(self, reason: str) -> None:
        self.forms = []
        self.reason = reason

    def widen(self, reason: str) -> None:
        """Move to the next form, or to float after the last."""
        self.forms.pop(0)
        self.reason = reason

    @property
    def form(self) -> QuantizedForm | None:
        return self.forms[0] if self.forms else None

    @property
    def quantizes_input(self) -> bool:
        return self.form is not None and self.form.activations is not None

    @property
    def quantizes_result(self) -> bool:
        return self.form is not None and self.form.quantizes_result

    @property
    def is_table(self) -> bool:
        return self.op.type == "Gather"

    @property
    def has_observable_input(self) -> bool:
        """Whether calibration can see what its matrix multiplies."""
        return not self.is_table

    @property
    def result_channels(self) -> int:
        groups, depth, columns = self.shape
        return depth if self.is_table else groups * columns

    @property
    def is_convolution(self) -> bool:
        return len(self.weights.shape) > 2

    @property
    def dtype(self) -> DType:
        assert self.op.output.dtype is not None
        return self.op.output.dtype

    @property
    def result(self) -> Data:
        return (self.bias_op or self.op).output

    @property
    def channel_axis(self) -> int:
        """Of its input and of its result."""
        return 1 if self.is_convolution else -1

    @functools.cached_property
    def shape(self) -> tuple[int, int, int]:
        """Of its matrix: the groups, and the depth and columns of each."""
        groups = self.op.get("group", 1)
        all_columns = self.weights.shape[0 if self.is_transposed else 1]
        return groups, self.weights.size // all_columns, all_columns // groups

    @property
    def input_channels(self) -> int:
        groups, _, _ = self.shape
        return groups * self.weights.shape[1 if self.is_transposed else 0]

    @functools.cached_property
    def row_channels(self) -> Array:
        """[groups, depth]: the input channel that each row of the matrix multiplies."""
        groups, depth, _ = self.shape
        per_group = self.input_channels // groups
        return np.arange(groups)[:, None] * per_group + np.arange(depth) % per_group

    def forms_on(self, target: Capabilities, kind: str) -> OfferedForms:
        """`kind` is a value of --quantize."""
        forms = list(target.quantized_forms(self.op, self.shape, kind))
        if not forms:
            in_type = "" if self.dtype is dtypes.FLOAT32 else f" in {self.dtype}"
            return OfferedForms([], f"the target has no quantized form of it{in_type}")
        return OfferedForms(forms)

    def matrix(self) -> Array:
        groups, depth, columns = self.shape
        array = self.weights.array.astype(np.float32, copy=False)
        alpha = self.op.get("alpha", 1)
        if alpha != 1:
            array = array * np.float32(alpha)
        by_column = np.moveaxis(array, (0, 1), (0, -1) if self.is_transposed else (-1, 0))
        return by_column.reshape(groups, columns, depth).swapaxes(1, 2)

    def as_kernel(self, matrix: Array) -> Array:
        """The inverse of `matrix`, for a convolution."""
        groups, _, columns = self.shape
        kernel_shape = self.weights.shape[2:]
        by_column = matrix.swapaxes(1, 2).reshape(groups * columns, *kernel_shape, self.input_channels // groups)
        return np.ascontiguousarray(np.moveaxis(by_column, (0, -1) if self.is_transposed else (-1, 0), (0, 1)))

    def bias_values(self) -> Array | None:
        if self.bias is None or self.bias.value is None:
            return None
        values = self.bias.value.astype(np.float32).ravel() * np.float32(self.op.get("beta", 1))
        return np.broadcast_to(values, self.shape[0] * self.shape[2])


def find_layers(graph: Graph) -> list[WeightedLayer]:
    candidates = (op for op in graph.walk() if op.type in _LAYER_TYPES)
    layers = [layer for layer in map(_as_layer, candidates) if layer is not None]
    source_types = dict(graph.model.source_nodes)
    for layer in layers:
        op = layer.op
        kinds = ("Gather",) if layer.is_table else _LAYER_TYPES - {"Gather"}
        layer.name = next((name for name in (op.name, *op.sources) if source_types.get(name) in kinds), op.name)
    return layers


def _as_layer(op: Op) -> WeightedLayer | None:
    weights, is_transposed = _constant_weights(op)
    if weights is None or not weights.size or weights.dtype not in _FLOATS or op.output.dtype not in _FLOATS:
        return None
    if op.type in ("Conv", "ConvTranspose"):
        is_grouped_transpose = op.type == "ConvTranspose" and op["group"] != 1
        if is_grouped_transpose or not all(bias.is_constant for bias in op.inputs[2:]):
            return None
        return WeightedLayer(op, weights, is_transposed, op.input(2))
    if len(weights.shape) != 2 or op.get("transA"):
        return None
    layer = WeightedLayer(op, weights, is_transposed)
    if layer.is_table:
        is_large = weights.size >= _SMALLEST_TABLE and layer.shape[1] >= _SHORTEST_ROW
        return layer if is_large and op["axis"] in (0, -2) else None
    _find_bias(layer)
    return layer


def _constant_weights(op: Op) -> tuple[Tensor | None, bool]:
    """The weights if they are constant, and whether they have the output channels first."""
    data = op.inputs[0] if op.type == "Gather" else op.inputs[1]
    is_transposed = op.type in ("Conv", "Gather") or bool(op.get("transB"))
    # A tied table reaches its MatMul through a Transpose, and compressed weights through a Cast.
    while (producer := data.made_by("Cast", "Transpose")) and (producer.type == "Cast" or data.rank == 2):
        if producer.type == "Transpose" and producer.get("perm") != (0, 1):
            is_transposed = not is_transposed
        data = producer.inputs[0]
    return data.tensor, is_transposed


def _find_bias(layer: WeightedLayer) -> None:
    """A Gemm's third input, or the other operand of the Add after a MatMul."""
    op = layer.op
    addend = op.input(2)
    if addend is not None:
        if _is_bias(addend, layer):
            layer.bias = addend
        return
    add = op.output.sole_user
    if op.type == "MatMul" and add and add.type == "Add" and add.graph is op.graph:
        addend = add.inputs[1] if add.inputs[0] is op.output else add.inputs[0]
        if _is_bias(addend, layer) and add.output.shape == op.output.shape:
            layer.bias = addend
            layer.bias_op = add


def _is_bias(data: Data, layer: WeightedLayer) -> bool:
    """Whether it is a constant with one value, or with one for each output channel."""
    tensor = data.tensor
    if tensor is None or holds_mask(data):
        return False
    return tensor.size == 1 or tensor.size == tensor.shape[-1] == layer.shape[2]


def holds_mask(data: Data | None) -> bool:
    """Whether it is a constant with values that are huge or not finite, which no integers could stand for."""
    tensor = data.tensor if data else None
    return tensor is not None and not (np.abs(tensor.array.astype(np.float32)) < LEAST_MASK).all()
