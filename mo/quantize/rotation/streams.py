"""Finding a residual stream: the tensors around a norm that can all be rotated by one matrix along their last axis."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mo.graph import Data, Graph, Op, dtypes
from mo.graph.tensor import Array
from mo.ops.operands import Unknown, require, shape
from mo.ops.record import Trait, has_trait, record_of
from mo.quantize.layers import WeightedLayer, find_layers, holds_mask
from mo.quantize.rotation.matrices import HADAMARD_BLOCK

NORMS = ("LayerNormalization", "RMSNormalization")
LEAST_WIDTH = 64  # among fewer channels, an outlier is hardly spread
_LEAST_WIDTH_FOR_HADAMARD = 16 * HADAMARD_BLOCK  # in a narrower stream, it takes too much of the layer's time
_SUMS = ("Add", "Sub", "Sum", "Mean", "Neg")
_SCALINGS = ("Mul", "Div")
_MOST_RUN_TIME_SHARE = 0.1  # of the products in the stream's layers, which rotating at run time may add
_MOST_COPIED_SHARE = 0.1  # likewise, which copies of shared weights may add


class Affine(NamedTuple):
    """The gain and the bias of a norm."""

    gain: Array
    bias: Array | None


def linear_layers(graph: Graph) -> dict[Op, WeightedLayer]:
    """The float32 MatMuls and Gemms with constant weights. A Gemm's addend must be a bias, or have all its channels."""
    return {
        layer.op: layer
        for layer in find_layers(graph)
        if layer.op.type in ("MatMul", "Gemm")
        and layer.dtype is dtypes.FLOAT32
        and not holds_mask(layer.op.input(2))
        and ((residual := residual_of(layer)) is None or (residual.shape or ())[-1:] == layer.shape[2:])
    }


def residual_of(layer: WeightedLayer) -> Data | None:
    """The addend of a Gemm, if it is no bias."""
    return layer.op.input(2) if layer.bias is None else None


def affine_of(norm: Op) -> Affine | None:
    """None unless it is a norm of the last axis alone, with constant parameters and no statistics in use."""
    if norm.type not in NORMS or any(data.user_count for data in norm.outputs[1:]):
        return None
    sizes = norm.inputs[0].shape
    if not sizes or not isinstance(sizes[-1], int) or norm["axis"] not in (-1, len(sizes) - 1):
        return None
    vectors = [data.value for data in norm.inputs[1:]]
    if any(vector is None or vector.shape != sizes[-1:] for vector in vectors):
        return None
    gain, *biases = (np.asarray(vector, np.float32) for vector in vectors)
    return Affine(gain, biases[0] if biases and biases[0].any() else None)


def channel_operands(op: Op) -> list[int]:
    """If the op commutes with a rotation of its last axis, the operands that must be rotated for that. Else none.

    It commutes if it is linear and treats all channels alike. An operand with one value for all channels stays as it
    is, since the rotation maps the vector of ones to itself. A mask, such as -inf, cannot be rotated back.
    """
    try:
        require(op.outputs)
        width = shape(op.output)[-1:]
        require(width and all(shape(result)[-1:] == width for result in op.outputs))
        if has_trait(op, Trait.RESHAPE):
            return [0] if shape(op.inputs[0])[-1:] == width else []
        if has_trait(op, Trait.MOVES_DATA) or op.type in ("ReduceMean", "ReduceSum"):
            varying = _operands_along_last_axis(op)
        elif op.type in (*_SUMS, *_SCALINGS, "Where"):
            varying = [index for index, data in enumerate(op.inputs) if shape(data)[-1:] not in ((), (1,))]
        else:
            return []
        require(all(shape(op.inputs[at])[-1:] == width and op.inputs[at].dtype is op.output.dtype for at in varying))
        require(op.type == "Gather" or not any(holds_mask(data) for data in op.inputs if data.dtype is op.output.dtype))
    except Unknown:
        return []
    if (op.type == "Mul" and len(varying) > 1) or (op.type == "Div" and varying != [0]):
        return []
    return varying


def _operands_along_last_axis(op: Op) -> list[int]:
    axes = record_of(op).axes
    if axes is None:
        raise Unknown
    labels = axes.labels(op)
    label = labels.outputs[0][-1]
    require(label is not None and label not in axes.across(op))
    operands = [index for index, own in enumerate(labels.inputs) if label in own]
    require(all(labels.inputs[index][-1] == label for index in operands))
    # A table that is computed would be rotated whole on every run, where the rows that are picked will do.
    require(op.type != "Gather" or op.inputs[0].is_constant or op.inputs[0].rank != 2)
    return operands


def carries_affine(op: Op, affine: Affine) -> bool:
    """Whether a norm's gain and bias may as well be applied after this op, which reads the norm's result."""
    if len(channel_operands(op)) != 1:
        return False
    if op.type in _SCALINGS:
        return affine.bias is None
    return has_trait(op, Trait.MOVES_DATA) and op.type != "Pad"


class ResidualStream:
    """All that is connected to the input of one norm through ops that commute with a rotation."""

    def __init__(self, norm: Op, layers: Mapping[Op, WeightedLayer]) -> None:
        self.layers = layers
        self.norms: dict[Op, None] = {}
        self.linear_ops: dict[Op, None] = {}  # the sums, scalings and moves that make up the stream
        self.writers: dict[Op, None] = {}
        self.readers: dict[Op, Affine | None] = {}  # each with the gain and bias that it must take in
        # The tensors that will be rotated. Those after a norm will also lack its gain and bias.
        self.tensors: dict[Data, Affine | None] = {}
        self.entries: dict[Data, None] = {}  # they must be rotated at run time
        self.exits: dict[Data, list[Op]] = {}  # for these users, they must be rotated back at run time
        self.width = 0
        self._pending: list[Data] = []
        if affine := affine_of(norm):
            self.width = len(affine.gain)
            self._add_norm(norm, affine)
        while self._pending:
            self._visit(self._pending.pop())

    def obstacle(self) -> str | None:
        """Why it should not be rotated."""
        if not self.norms:
            return "only a norm of the last axis, with a constant gain and bias, commutes with a rotation"
        if any(data.dtype is not dtypes.FLOAT32 for data in self.tensors):
            return "it is not in float32, and rotated weights would not be exact in fewer bits"
        if self.width < LEAST_WIDTH:
            return f"it has fewer than {LEAST_WIDTH} channels"
        if not self.readers or not self.writers:
            return "it does not both come from and go to MatMuls with constant weights"
        products = sum(self.layers[op].weights.size for op in (*self.readers, *self.writers))
        if self._copied_weights() > _MOST_COPIED_SHARE * products:
            return "layers that share their weights follow different norms, and each would need its own copy"
        if (len(self.entries) + len(self.exits)) * self.width**2 <= _MOST_RUN_TIME_SHARE * products:
            return None
        for data, users in self.exits.items():
            if self.tensors[data] and any(user.type in (*_SUMS, "Gemm") for user in users):
                return "the norm's result is the next residual (post-norm), so no weight can take in its gain"
        foreign = [user.type for users in self.exits.values() for user in users]
        foreign += [data.producer.type if data.producer else "Input" for data in self.entries]
        types = ", ".join(dict.fromkeys(each.rpartition("::")[2] for each in foreign))
        return f"it would take too many rotations at run time, to meet ops that need it as it is: {types}"

    def summary(self) -> str:
        at_run_time = len(self.entries) + len(self.exits)
        return (
            f"{self.width} channels, {len(self.norms)} norm(s), {len(self.writers)} layer(s) that write to it, "
            f"{len(self.readers)} that read it, and {at_run_time} rotation(s) at run time"
        )

    def down_projections(self) -> list[Op]:
        """The writers that narrow an MLP's hidden activations to the stream, if a Hadamard is cheap beside them."""
        if self.width < _LEAST_WIDTH_FOR_HADAMARD:
            return []
        depths = {op: self.layers[op].shape[1] for op in self.writers if op not in self.readers}
        return [
            op
            for op, depth in depths.items()
            if depth > self.width
            and depth % HADAMARD_BLOCK == 0
            and op.inputs[0].shape is not None
            and (activation := op.inputs[0].producer) is not None
            and has_trait(activation, Trait.ELEMENTWISE)
        ]

    def can_be_centred(self) -> bool:
        """Whether only LayerNormalizations see its mean, and that stays zero if the writers' means are."""
        is_read_as_it_is = None in self.readers.values() or any(self.tensors[data] is None for data in self.exits)
        if is_read_as_it_is or any(norm.type != "LayerNormalization" for norm in self.norms):
            return False
        return all(op.type in _SCALINGS or _has_no_uniform_operand(op) for op in self.linear_ops)

    def operands_of(self, op: Op) -> list[int]:
        """The positions at which one of its ops must be given rotated values, with no gain left out."""
        if op in self.norms:
            return [0]
        if op in self.writers and residual_of(self.layers[op]):
            return [2]
        return channel_operands(op) if op in self.linear_ops else []

    def _copied_weights(self) -> int:
        """How many more there would be, as a shared matrix takes in each reader's gain."""
        uses = {(self.layers[op].weights, affine and affine.gain.tobytes()) for op, affine in self.readers.items()}
        return sum(weights.size for weights, _ in uses) - sum(weights.size for weights in dict(uses))

    def _add_norm(self, norm: Op, affine: Affine) -> None:
        self.norms[norm] = None
        self._add_tensor(norm.output, affine)

    def _add_writer(self, op: Op) -> None:
        self.writers[op] = None
        self._add_tensor(op.output, None)

    def _add_linear_op(self, op: Op) -> None:
        self.linear_ops[op] = None
        for result in op.outputs:
            self._add_tensor(result, None)

    def _add_tensor(self, data: Data, affine: Affine | None) -> None:
        if data not in self.tensors:
            self.tensors[data] = affine
            self._pending.append(data)

    def _add_operand(self, data: Data) -> None:
        """Follow an operand of one of the stream's ops backwards."""
        producer = data.producer
        if producer is not None and producer in self.layers:
            self._add_writer(producer)
        elif producer is not None and channel_operands(producer) and norm_before(data) is None:
            self._add_linear_op(producer)
        elif not data.is_constant and data not in self.entries:
            self.entries[data] = None
            for user in data.users:
                if user.type in (*NORMS, *_SUMS):
                    self._join(user, data)

    def _visit(self, data: Data) -> None:
        affine = self.tensors[data]
        if (producer := data.producer) is not None:
            for index in self.operands_of(producer):
                self._add_operand(producer.inputs[index])
        for user in data.users:
            is_inside = self._join(user, data) if affine is None else self._join_after_norm(user, data, affine)
            if not is_inside and not has_trait(user, Trait.READS_SHAPE):
                self.exits.setdefault(data, []).append(user)

    def _join(self, user: Op, data: Data) -> bool:
        """Add a user of the stream's tensor `data`. False if it cannot take that rotated."""
        if user in self.layers:
            if data is user.inputs[0]:
                self.readers[user] = None
            if data is user.input(2):
                self._add_writer(user)
        elif affine := affine_of(user):
            self._add_norm(user, affine)
        elif channel_operands(user):
            self._add_linear_op(user)
        else:
            return False
        return True

    def _join_after_norm(self, user: Op, data: Data, affine: Affine) -> bool:
        """The same for a tensor that will also lack a norm's gain and bias."""
        if user in self.layers and data is not user.input(2):
            self.readers[user] = affine
        elif carries_affine(user, affine):
            for result in user.outputs:
                self._add_tensor(result, affine)
        else:
            return False
        return True


def norm_before(data: Data) -> Affine | None:
    """The gain and bias of the norm whose result `data` is, but for moves and scalings."""
    between: list[Op] = []
    while (op := data.producer) is not None:
        if affine := affine_of(op):
            return affine if all(carries_affine(each, affine) for each in between) else None
        operands = channel_operands(op)
        if len(operands) != 1:
            break
        between.append(op)
        data = op.inputs[operands[0]]
    return None


def _has_no_uniform_operand(op: Op) -> bool:
    return sum(data.dtype is op.output.dtype for data in op.inputs) == len(channel_operands(op))
