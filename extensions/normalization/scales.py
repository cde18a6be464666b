"""The scale of ones that LayerNormalization and RMSNormalization need, even where the source had none."""

from __future__ import annotations

import math

import numpy as np

import mo

from ..common import MOST_GROWTH, fixed, shape


def stays_fused(build: mo.Builder, op_type: str) -> bool:
    """Whether a normalization runs as one kernel: the target has the op, or fuses its decomposition."""
    return build.context.target_supports(mo.Feature.FUSED_NORMALIZATION) or build.context.target_has(op_type)


def unit_scale(build: mo.Builder, op_type: str, x: mo.Data, axes: int) -> mo.Data:
    """Ones for the last `axes` axes of `x`. Many are filled in at run time, since those axes may be a whole image."""
    assert x.dtype is not None
    sizes = [fixed(size) for size in shape(x)[-axes:]]
    if math.prod(sizes) <= MOST_GROWTH:
        return build.constant(np.ones(sizes), x.dtype)
    if not stays_fused(build, op_type):
        raise mo.Unknown
    return build.ConstantOfShape(sizes, value=np.ones(1, x.dtype.numpy))


def is_unit_scale(data: mo.Data) -> bool:
    if fill := data.made_by("ConstantOfShape"):
        return "value" in fill.attrs and bool(fill["value"].array.item() == 1)
    return data.uniform_value == 1
