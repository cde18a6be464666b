"""From mo::Standardize to ONNX's normalizations, once the layout is chosen. Each then takes in its scale and bias."""

from __future__ import annotations

from typing import Any

import numpy as np

import mo
from mo.patterns import ops, tensor

from ..common import MOST_GROWTH, fixed, is_half, padded_shape, shape
from .scales import is_unit_scale, stays_fused, unit_scale

_FLOAT32 = 1  # as TensorProto numbers it
_AFTER_LAYOUT: dict[str, Any] = {"after": "choose_layout", "before": "absorb_padding"}


@mo.rule("mo::Standardize", **_AFTER_LAYOUT)
def choose_normalization(op: mo.Op, build: mo.Builder) -> mo.Data | None:
    """Standardizing the last axes is LayerNormalization, and the axes after the channels InstanceNormalization."""
    x = op.inputs[0]
    axes = op["axes"]
    epsilon = op["epsilon"]
    sizes = shape(x)
    if x.may_be_empty_from(min(axes)):  # ONNX Runtime's kernels refuse to normalize nothing, or crash
        return None
    others = [axis for axis in range(len(sizes)) if axis not in axes]
    varying = _axes_of_scale(op)
    is_static = all(isinstance(sizes[axis], int) for axis in axes)
    # Over one axis with no scale to go by, it is likelier a transformer's, and a runtime has a faster kernel for that.
    looks_like_instance_norm = varying == {1} or not is_static or (len(axes) > 1 and not varying)
    if others == [0, 1] and isinstance(sizes[1], int) and looks_like_instance_norm:
        return build.InstanceNormalization(x, np.ones(sizes[1]), np.zeros(sizes[1]), epsilon=epsilon)
    if others != list(range(len(others))):  # only Transposes could make them last, and the layout is settled
        return None
    if is_half(x) and not build.context.target_has("LayerNormalization"):  # it would be written out with Casts
        return None
    ones = unit_scale(build, "LayerNormalization", x, len(axes))
    return build.LayerNormalization(x, ones, axis=-len(axes), epsilon=epsilon)


def _constant_operand(op: mo.Op) -> mo.Data | None:
    return next((data for data in op.inputs if data.is_constant), None) if op.type in ("Mul", "Add") else None


def _axes_of_scale(op: mo.Op) -> set[int]:
    """The axes along which the constant that is next applied to the op's result varies."""
    user = op.output.sole_user
    values = _constant_operand(user) if user else None
    if values is None:
        return set()
    return {axis for axis, size in enumerate(padded_shape(values, len(shape(op.output)))) if size != 1}


x, scale, bias, other = map(tensor, ("x", "scale", "bias", "other"))
unscaled = ops["LayerNormalization", "RMSNormalization"](x, scale.where(is_unit_scale))
unbiased = ops.LayerNormalization(x, scale)


def _as_parameter(match: mo.Match, build: mo.Builder, norm: mo.Op) -> mo.Data:
    """`other` in the shape of the normalized axes, if it varies along no others."""
    sizes = shape(match[x])
    data = match[other]
    wanted = sizes[norm["axis"] :]
    if len(norm.outputs) > 1 or data.dtype is not match[x].dtype or match.root.output.shape != sizes:
        raise mo.Unknown
    if data is norm.output:  # the normalization would then run twice
        raise mo.Unknown
    if data.shape == wanted:
        return data
    own = [fixed(size) for size in padded_shape(data, len(sizes))]
    if data.value is None or any(size != 1 for size in own[: -len(wanted)]):
        raise mo.Unknown
    spread = np.broadcast_to(data.value.reshape(own[-len(wanted) :]), [fixed(size) for size in wanted])
    if spread.size - data.value.size > MOST_GROWTH:
        raise mo.Unknown
    return build.constant(spread)


@mo.rule(ops.Mul(unscaled, other), **_AFTER_LAYOUT)
def fuse_normalization_scale(match: mo.Match, build: mo.Builder) -> mo.Data:
    """What multiplies a LayerNormalization or an RMSNormalization that has no scale is its scale."""
    norm = match.op(unscaled)
    return build.copy(norm, [match[x], _as_parameter(match, build, norm)])[0]


@mo.rule(ops.Add(unbiased, other.where(lambda data: data.producer is None)), **_AFTER_LAYOUT)
def fuse_normalization_bias(match: mo.Match, build: mo.Builder) -> mo.Data:
    """A weight that is added to a LayerNormalization with no bias is its bias."""
    norm = match.op(unbiased)
    return build.copy(norm, [match[x], match[scale], _as_parameter(match, build, norm)])[0]


widened = ops.Cast(x.where(is_half), to=_FLOAT32)
wide = ops["LayerNormalization", "RMSNormalization", "GroupNormalization"](widened, ..., stash_type=_FLOAT32)


@mo.rule(ops.Cast(wide).where(is_half), **_AFTER_LAYOUT)
def drop_casts_around_normalization(match: mo.Match, build: mo.Builder) -> mo.Data | None:
    """These ops take their statistics in float32 whatever their input, so they need no Casts around them."""
    norm = match.op(wide)
    if not stays_fused(build, norm.type) or len(norm.outputs) > 1:
        return None
    halves = [build.constant(data.value, match[x].dtype) for data in norm.inputs[1:] if data.is_constant]
    if len(halves) != len(norm.inputs) - 1:
        return None
    is_exact = all(
        np.array_equal(np.asarray(a.value), np.asarray(b.value)) for a, b in zip(halves, norm.inputs[1:], strict=True)
    )
    return build.copy(norm, [match[x], *halves])[0] if is_exact else None
