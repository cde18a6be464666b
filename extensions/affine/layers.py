"""Affine ops that go into the weights of the layer before or after them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

import mo

from ..common import MOST_GROWTH, RESHAPES, Array, element_count, fixed, shape
from .steps import AFFINE_OPS, affine_chain, affine_step, cast_constant, is_small_shift, would_round_away_input

_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_MOVES = ("Transpose", *RESHAPES)
_MOST_MOVES = 4
_NORMS = ("BatchNormalization", "InstanceNormalization", "GroupNormalization", "LayerNormalization")
_SMALL_WEIGHT_BYTES = 4096  # bytes of a shared weight that may be copied


class LinearLayer(NamedTuple):
    """A linear layer with constant, dense weights."""

    op: mo.Op
    groups: int
    in_channels: int
    out_channels: int
    axis: int  # that of the channels, counted from the end
    is_output_first: bool  # in the weight's shape
    has_twins: bool = False  # all that share its weight will scale it alike, and the copies then merge

    @staticmethod
    def of(op: mo.Op | None) -> LinearLayer:
        if op is None or op.type not in _LAYERS or not op.inputs[1].is_constant or op.inputs[1].is_sparse:
            raise mo.Unknown
        sizes = [fixed(size) for size in shape(op.inputs[1])]
        if 0 in sizes or len(sizes) < 2 or (op.input(2) and not op.inputs[2].is_constant):
            raise mo.Unknown
        first, second = sizes[:2]
        groups = op.get("group", 1)
        channel_axis = 1 - len(sizes)
        if op.type == "Conv":
            return LinearLayer(op, groups, second * groups, first, channel_axis, is_output_first=True)
        if op.type == "ConvTranspose":
            return LinearLayer(op, groups, first, second * groups, channel_axis, is_output_first=False)
        if len(sizes) != 2:
            raise mo.Unknown
        if op.get("transB"):
            return LinearLayer(op, 1, second, first, axis=-1, is_output_first=True)
        return LinearLayer(op, 1, first, second, axis=-1, is_output_first=False)

    @property
    def may_rescale(self) -> bool:
        """A large weight that others read would have to be copied."""
        weight = self.op.inputs[1]
        assert weight.dtype is not None
        return (
            weight.sole_user is not None or element_count(weight) * weight.dtype.numpy.itemsize <= _SMALL_WEIGHT_BYTES
        )

    def require_rounding_is_harmless(self, build: mo.Builder, result: mo.Data) -> None:
        """Decline if a change in rounding is likely to flip a discontinuous op, such as Floor, that comes later.

        Sums of trained weights land on its threshold only by chance. Those of a kernel of ones, say, do so often.
        """
        if build.context.must_be_exact(result):
            sample = np.asarray(self.op.inputs[1].value).flat[:256].astype(np.float64)
            if len(np.unique(sample)) <= 16 or not (sample * 256 % 1).any():
                raise mo.Unknown

    def bias(self) -> Array:
        if (bias := self.op.input(2)) is None:
            return np.zeros(self.out_channels)
        return np.asarray(bias.value, np.float64) * self.op.get("beta", 1)

    def _grouped_weight(self) -> Array:
        """As [groups, first axis, second axis, kernel]."""
        weight = self.op.inputs[1].value
        assert weight is not None
        wide = weight.astype(np.result_type(np.float32 if weight.itemsize < 4 else weight.dtype), copy=False)
        return wide.reshape(self.groups, weight.shape[0] // self.groups, weight.shape[1], -1)

    def _per_channel(self, vector: Array, of_outputs: bool) -> Array:
        """A vector for the output or the input channels, in a shape that broadcasts against the grouped weight."""
        if of_outputs == self.is_output_first:
            return vector.reshape(self.groups, -1, 1, 1)
        return vector.reshape(self.groups, 1, -1, 1)

    def scaled_weight(self, scale: Array, of_outputs: bool) -> mo.Data | Array:
        data = self.op.inputs[1]
        sizes = [fixed(size) for size in shape(data)]
        if (scale == 1).all():
            return data
        if not self.may_rescale and not self.has_twins:
            raise mo.Unknown
        weight = self._grouped_weight()
        # An input that is scaled far down is likely large, so each one's weights must keep their digits.
        axes_of_one_input = None
        if not of_outputs and scale.min() != scale.max():
            axes_of_one_input = (1, 3) if self.is_output_first else (2, 3)
        scaled = weight * self._per_channel(scale, of_outputs).astype(weight.dtype)
        return cast_constant(scaled, data, axes_of_one_input).reshape(sizes)

    def response_to(self, shift: Array) -> Array:
        """What each output channel gains when the input channels are shifted."""
        axes = "goik" if self.is_output_first else "giok"
        sums = np.einsum(f"{axes},gi->go", self._grouped_weight(), shift.reshape(self.groups, -1))
        return sums.reshape(-1) * self.op.get("alpha", 1)

    def rebuilt(self, build: mo.Builder, x: mo.Data, weight: mo.Data | Array, bias: Array) -> mo.Data:
        """The layer on `x`, with this weight and this bias."""
        op = self.op
        old = op.input(2)
        freed = element_count(old) if old and old.sole_user else 0
        if bias.size > max(freed, self.out_channels, MOST_GROWTH):  # a Gemm's bias may vary along the rows too
            raise mo.Unknown
        if op.type == "MatMul":
            matmul = build.MatMul(x, weight)
            return build.Add(matmul, cast_constant(bias, x)) if bias.any() else matmul
        kept = cast_constant(bias, op.inputs[1]) if bias.any() or op.type == "Gemm" else None
        return build.copy(op, [x, weight, kept], beta=None)[0]


@mo.rule(*AFFINE_OPS, after="absorb_padding", before="slices_to_split")
def fold_into_previous_layer(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A scale or shift for each channel goes into the Conv, ConvTranspose, Gemm or MatMul before it."""
    if not any(data.made_by(*_LAYERS, "Add") for data in op.inputs):
        return None
    step = affine_step(op)
    if step is None or not step.x.sole_user:
        return None
    # A MatMul's bias is an op of its own.
    bias_step = affine_step(step.x.made_by("Add"))
    if bias_step and bias_step.x.made_by("MatMul") and bias_step.x.sole_user:
        step = bias_step.then(step)
    layer = LinearLayer.of(step.x.producer)
    if (layer.op.type == "MatMul" and not step.scales) or not step.is_mergeable:
        return None
    scale, shift = step.along(layer.axis, layer.out_channels)
    # Taking in the later steps now spares computing the weights once for each.
    last = op.output
    while (user := last.sole_user) and user.graph is op.graph:
        later = affine_step(user)
        if later is None:
            break
        if not later.is_along(layer.axis, layer.out_channels) or (later.scales and not layer.may_rescale):
            break
        factor, offset = later.along(layer.axis, layer.out_channels)
        if not is_small_shift(shift * factor + offset, last):
            break
        scale = scale * factor
        shift = shift * factor + offset
        last = user.output
    layer.require_rounding_is_harmless(build, last)
    if not layer.may_rescale:
        layer = layer._replace(has_twins=all(_is_twin(other, layer.op) for other in layer.op.inputs[1].users))
    weight = layer.scaled_weight(scale, of_outputs=True)
    build.replace(last, layer.rebuilt(build, layer.op.inputs[0], weight, layer.bias() * scale + shift))
    return None


def _private_producer(op: mo.Op, *types: str) -> mo.Op | None:
    """An op of one of these types whose result only `op` reads."""
    for data in op.inputs:
        if data.sole_user and (producer := data.made_by(*types)):
            return producer
    return None


def _is_twin(other: mo.Op, layer: mo.Op) -> bool:
    """Whether two layers and the steps after them differ only in their input, as in a siamese network."""

    def are_alike(a: mo.Op | None, b: mo.Op | None) -> bool:
        if a is None or b is None:
            return False
        return (a.type, a.attrs, a.inputs[1:]) == (b.type, b.attrs, b.inputs[1:])

    return are_alike(other, layer) and are_alike(other.output.sole_user, layer.output.sole_user)


@mo.rule("Add", "Sub", after="absorb_padding", before="slices_to_split")
def fold_shift_into_bias(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A shift for each channel becomes the bias of a convolution whose weights are computed at run time."""
    conv = _private_producer(op, "Conv", "ConvTranspose")
    if conv is None or conv.input(2) or conv.inputs[1].is_constant or conv.inputs[1].made_by("DequantizeLinear"):
        return None
    step = affine_step(op)
    if step is None or step.scales or build.context.must_be_exact(op.output):
        return None
    shift = step.along(1 - len(shape(step.x)), fixed(shape(step.x)[1]))[1]
    return build.copy(conv, [*conv.inputs[:2], cast_constant(shift, step.x)])[0]


@mo.rule(*_LAYERS, after="absorb_padding", before="slices_to_split")
def fold_into_next_layer(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A scale goes into the layer after it, and so does a shift unless the layer pads with zeros."""
    found = affine_chain(op.inputs[0]) if op.inputs[0].sole_user and not op.get("transA") else None
    if found is None:
        return None
    step, _ = found
    layer = LinearLayer.of(op)
    scale, shift = step.along(layer.axis, layer.in_channels)
    layer.require_rounding_is_harmless(build, op.output)
    if not step.shifts:
        return layer.rebuilt(build, step.x, layer.scaled_weight(scale, of_outputs=False), layer.bias())
    if (
        _is_unpadded(op)
        and is_small_shift(response := layer.response_to(shift), step.x)
        and not would_round_away_input(response, step.x, build.context.precision)
    ):
        return layer.rebuilt(build, step.x, layer.scaled_weight(scale, of_outputs=False), layer.bias() + response)
    # x * scale + shift is (x + shift / scale) * scale, and that scale can be folded.
    if not step.scales or not scale.all() or not is_small_shift(shift / scale, step.x):
        return None
    shifted = build.Add(step.x, cast_constant(step.shift / step.scale, step.x))
    return layer.rebuilt(build, shifted, layer.scaled_weight(scale, of_outputs=False), layer.bias())


def _is_unpadded(op: mo.Op) -> bool:
    """Whether no padding enters its sums. A folded shift would be applied to the padding too."""
    if op.type == "ConvTranspose":
        return False
    if op.type != "Conv":
        return True
    if op["auto_pad"].startswith("SAME"):
        kernel = (op.inputs[1].shape or ())[2:]
        return set(kernel) == {1}
    return not any(op.get("pads", ()))


@mo.rule(*AFFINE_OPS, after="absorb_padding", before="slices_to_split")
def fold_into_normalization(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A scale or shift for each channel goes into the scale and bias of the normalization before it."""
    norm = _private_producer(op, *_NORMS)
    step = affine_step(op) if norm else None
    if step is None or norm is None or len(norm.outputs) > 1 or not all(x.is_constant for x in norm.inputs[1:3]):
        return None
    gamma = np.asarray(norm.inputs[1].value, np.float64)
    beta = np.asarray(norm.inputs[2].value if norm.input(2) else np.zeros_like(gamma), np.float64)
    if gamma.ndim != 1 or beta.shape != gamma.shape or not step.x.shape:
        return None
    if norm.type == "BatchNormalization" and build.context.must_be_exact(op.output):  # it is plain arithmetic
        return None
    axis = -1 if norm.type == "LayerNormalization" else 1 - len(step.x.shape)
    scale, shift = step.along(axis, gamma.size)
    new = [build.constant(cast_constant(values, norm.inputs[1])) for values in (gamma * scale, beta * scale + shift)]
    return build.copy(norm, [norm.inputs[0], *new, *norm.inputs[3:]])[0]


@mo.rule("Add", after="absorb_padding", before="slices_to_split")
def fuse_gemm(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A MatMul of two matrices, plus a tensor that broadcasts to its result, is a Gemm."""
    if op.output.dtype is None or op.output.dtype.name not in ("float", "float16", "double"):
        return None
    for x, addend in (op.inputs, op.inputs[::-1]):
        matmul = x.made_by("MatMul", "Gemm")
        if matmul is None or matmul.input(2) or not x.sole_user or x is addend or x.shape != op.output.shape:
            continue
        if matmul.inputs[0].rank == matmul.inputs[1].rank == 2:
            return build.Gemm(*matmul.inputs[:2], addend, **matmul.attrs | {"beta": None})
    return None


@mo.rule("Mul", "Div", after="absorb_padding", before="slices_to_split")
def scale_before_moving(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """One number that scales a layer's rearranged result, as in attention, goes into the layer's weights."""
    step = affine_step(op) if any(data.made_by(*_MOVES) for data in op.inputs) else None
    if step is None or step.scale.size != 1:
        return None
    x = step.x
    moves: list[mo.Op] = []
    while x.sole_user and (move := x.made_by(*_MOVES)) and len(moves) < _MOST_MOVES:
        x = move.inputs[0]
        moves.insert(0, move)
    bias_step = affine_step(x.made_by("Add"))
    source = bias_step.x if bias_step and bias_step.x.made_by("MatMul") else x
    if not moves or not x.sole_user or not source.sole_user:
        return None
    layer = LinearLayer.of(source.producer)
    layer.require_rounding_is_harmless(build, op.output)
    scale = np.full(layer.out_channels, step.scale.item())
    bias = bias_step.along(layer.axis, layer.out_channels)[1] if bias_step and source is not x else layer.bias()
    x = layer.rebuilt(build, layer.op.inputs[0], layer.scaled_weight(scale, of_outputs=True), bias * scale)
    for move in moves:
        (x,) = build.copy(move, [x, *move.inputs[1:]])
    return x


@mo.rule("Add", "Mul", before=("fuse_attention", "choose_layout"))
def apply_before_splitting(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """A bias or scale comes before the Reshape that splits a MatMul's columns, and so next to the MatMul."""
    step = affine_step(op) if any(data.made_by("Reshape") for data in op.inputs) else None
    if step is None or not step.x.sole_user:
        return None
    split = step.x.made_by("Reshape")
    if split is None or not split.inputs[0].sole_user:
        return None
    x = split.inputs[0]
    bias_step = affine_step(x.made_by("Add"))
    lead = len(shape(x)) - 1
    if not (bias_step.x if bias_step else x).made_by("MatMul") or shape(step.x)[:lead] != shape(x)[:lead]:
        return None
    columns = [fixed(size) for size in shape(step.x)[lead:]]
    values = step.shift if op.type == "Add" else step.scale
    if not columns or any(size != 1 for size in values.shape[: -len(columns)]):
        return None
    table = np.broadcast_to(values.reshape(values.shape[-len(columns) :]), columns)
    flat = values.reshape(()) if values.size == 1 else table.reshape(-1)
    return build.copy(split, [build.op(op.type, x, cast_constant(flat, x)), split.inputs[1]])[0]
