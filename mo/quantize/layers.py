"""The layers that can be quantized, each seen as a product with a matrix of weights."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mo.graph import Data, DType, Graph, Op, Tensor, dtypes
from mo.graph.tensor import Array
from mo.measure.error_stats import LEAST_MASK
from mo.ops.families.windows import Window
from mo.transform.capabilities import Capabilities, Feature, QuantizedForm

_FLOATS = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.BFLOAT16)
_SMALLEST_TABLE = 1 << 14  # elements. Smaller ones hold positions, biases and the like, and weigh nothing.
_SHORTEST_ROW = 16


@dataclass(eq=False)
class Layer:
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
    reason: str = ""  # why it has not the form that was asked for
    harm: float | None = None  # the noise that it alone adds to the outputs, in that form

    def __post_init__(self) -> None:
        self.input = self.op.inputs[int(self.is_table)]  # which the op stops reading once quantizers go in

    @property
    def form(self) -> QuantizedForm | None:
        return self.forms[0] if self.forms else None

    @property
    def quantizes_input(self) -> bool:
        return self.form is not None and self.form.activations is not None

    @property
    def is_table(self) -> bool:
        return self.op.type == "Gather"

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
        groups, columns = self.op.get("group", 1), self.weights.shape[0 if self.is_transposed else 1]
        return groups, self.weights.size // columns, columns // groups

    @functools.cached_property
    def channels(self) -> Array:
        """[groups, depth]: the input channel that each row of the matrix meets."""
        (groups, depth, _), each = self.shape, self.weights.shape[1 if self.is_transposed else 0]
        return np.arange(groups)[:, None] * each + np.arange(depth) % each

    def forms_on(self, target: Capabilities, kind: str) -> tuple[list[QuantizedForm], str]:
        """For a `kind` of --quantize, or else why there is none."""
        if not (forms := list(target.quantized_forms(self.op, self.shape, kind))):
            in_type = "" if self.dtype is dtypes.FLOAT32 else f" in {self.dtype}"
            return [], f"the target has no quantized form of it{in_type}"
        is_weight_only = not self.is_table and forms[0].activations is None
        if is_weight_only and self.op.graph.owner and not target.supports(Feature.QUANTIZED_WEIGHTS_IN_BODIES):
            return [], "ONNX Runtime cannot load its quantized weights in a body"
        return forms, ""

    def matrix(self) -> Array:
        array, (groups, depth, columns) = self.weights.array.astype(np.float32, copy=False), self.shape
        if (alpha := self.op.get("alpha", 1)) != 1:
            array = array * np.float32(alpha)
        by_column = np.moveaxis(array, (0, 1), (0, -1) if self.is_transposed else (-1, 0))
        return by_column.reshape(groups, columns, depth).swapaxes(1, 2)

    def as_kernel(self, matrix: Array) -> Array:
        """The inverse of `matrix`, for a convolution."""
        first, second, *kernel = self.weights.shape
        columns, each = (first, second) if self.is_transposed else (second, first)
        by_column = matrix.swapaxes(1, 2).reshape(columns, *kernel, each)
        return np.ascontiguousarray(np.moveaxis(by_column, (0, -1) if self.is_transposed else (-1, 0), (0, 1)))

    def bias_values(self) -> Array | None:
        if self.bias is None or self.bias.value is None:
            return None
        values = self.bias.value.astype(np.float32).ravel() * np.float32(self.op.get("beta", 1))
        return np.broadcast_to(values, self.shape[0] * self.shape[2])

    def patches(self, x: Array, most: int, random: np.random.Generator) -> Array:
        """[groups, rows, depth]: what the matrix multiplies, at up to `most` places of the input `x`."""
        groups, depth, _ = self.shape
        if not self.is_convolution:
            rows = x.reshape(-1, depth)
            return rows[None, _some(len(rows), most, random)]
        window, axes = Window.of(self.op), range(x.ndim - 2)
        extents = [(size - 1) * gap + 1 for size, gap in zip(self.weights.shape[2:], window.dilations, strict=True)]
        pads = [(e // 2,) * 2 if window.is_same else window.pads[at :: len(axes)] for at, e in enumerate(extents)]
        image = np.pad(np.moveaxis(x, 1, -1), [(0, 0), *pads, (0, 0)])
        views = sliding_window_view(image, tuple(extents), tuple(axis + 1 for axis in axes))
        views = views[tuple(slice(None, None, step) for step in (1, *window.strides, 1, *window.dilations))]
        places = views.shape[: x.ndim - 1]
        chosen = views[np.unravel_index(_some(math.prod(places), most, random), places)]
        by_group = chosen.reshape(len(chosen), groups, x.shape[1] // groups, math.prod(self.weights.shape[2:]))
        return by_group.transpose(1, 0, 3, 2).reshape(groups, len(chosen), depth)


def _some(count: int, most: int, random: np.random.Generator) -> Array:
    return np.arange(count) if count <= most else np.sort(random.choice(count, most, replace=False))


def find_layers(graph: Graph) -> list[Layer]:
    found = (_layer(op) for op in graph.walk() if op.type in ("Conv", "ConvTranspose", "MatMul", "Gemm", "Gather"))
    return [layer for layer in found if layer is not None]


def _layer(op: Op) -> Layer | None:
    is_table, is_transposed = op.type == "Gather", op.type in ("Conv", "Gather") or bool(op.get("transB"))
    data = op.inputs[0 if is_table else 1]
    # A tied table reaches its product through a Transpose, and compressed weights through a Cast.
    while (step := data.made_by("Cast", "Transpose")) and (step.type == "Cast" or data.rank == 2):
        is_transposed ^= step.type == "Transpose" and step.get("perm") != (0, 1)
        data = step.inputs[0]
    tensor = data.tensor
    if tensor is None or not tensor.size or tensor.dtype not in _FLOATS or op.output.dtype not in _FLOATS:
        return None
    if op.type.startswith("Conv"):
        is_plain = (op.type == "Conv" or op["group"] == 1) and all(x.is_constant for x in op.inputs[2:])
        return Layer(op, tensor, is_transposed, op.input(2)) if is_plain else None
    if len(tensor.shape) != 2 or op.get("transA"):
        return None
    layer = Layer(op, tensor, is_transposed)
    if is_table:
        is_large = tensor.size >= _SMALLEST_TABLE and layer.shape[1] >= _SHORTEST_ROW
        return layer if is_large and op["axis"] in (0, -2) else None
    if (addend := op.input(2)) is not None:
        layer.bias = addend if _is_bias(addend, layer) else None
    elif (add := op.output.sole_user) and add.type == "Add" and add.graph is op.graph and op.type == "MatMul":
        addend = add.inputs[add.inputs[0] is op.output]
        if _is_bias(addend, layer) and add.output.shape == op.output.shape:
            layer.bias, layer.bias_op = addend, add
    return layer


def _is_bias(data: Data, layer: Layer) -> bool:
    tensor = data.tensor
    fits = tensor is not None and (tensor.size == 1 or tensor.size == tensor.shape[-1] == layer.shape[2])
    return fits and not holds_mask(data)


def holds_mask(data: Data | None) -> bool:
    """Whether it is a constant with values that are huge or not finite, which no integers could stand for."""
    tensor = data.tensor if data else None
    return tensor is not None and not (np.abs(tensor.array.astype(np.float32)) < LEAST_MASK).all()
