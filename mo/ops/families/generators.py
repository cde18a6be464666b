"""Ops that make a tensor from a few numbers, or by chance."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mo.errors import ShapeError
from mo.graph import DType, Op, dims, dtypes
from mo.graph.graph import constant
from mo.graph.schemas import INTERNAL
from mo.graph.tensor import Array
from mo.ops.axes import Axes, Labelling, Picked, numbered
from mo.ops.operands import Unknown, elements, ints, require, result_shape, scalar, symbolic
from mo.ops.record import PartialShape, Trait, define, has_trait, same_as_input
from mo.ops.symbolic import held_dims


def _constant_of_shape(op: Op, _: Array) -> Array:
    fill = op["value"].array.reshape(()) if "value" in op.attrs else np.float32(0)
    return np.broadcast_to(fill, result_shape(op))


def _constant_of_shape_dims(op: Op) -> Array:
    if "value" not in op.attrs or (fill := symbolic(constant(op["value"]))) is None or op["value"].dtype.is_float:
        raise Unknown
    return np.full(result_shape(op), scalar(fill), object)


define(
    "ConstantOfShape",
    size_operands=[0],
    dtype=lambda op: op["value"].dtype if "value" in op.attrs else dtypes.FLOAT32,
    shape=lambda op: tuple(elements(op.inputs[0])),
    axes=Axes(lambda op: Labelling([], [numbered(op.output)]), reordered=lambda op, order: {0: Picked(order)}),
    evaluate=_constant_of_shape,
    symbolic=_constant_of_shape_dims,
)


def _real_range_length(*operands: Any) -> int | None:
    """Runtimes count in the operands' precision or in double, so the length is known when both agree."""
    start, limit, step = operands
    with np.errstate(all="ignore"):
        own, double = (np.ceil((limit.astype(kind) - start) / step).item() for kind in (start.dtype, np.float64))
    return max(int(own), 0) if own == double and math.isfinite(own) else None


def _range_shape(op: Op) -> PartialShape:
    values = [symbolic(data) for data in op.inputs]
    if any(dims.equal(dims.product(data.shape), 1) is False for data in op.inputs if data.shape is not None):
        raise ShapeError(f"{op} is malformed: its start, limit and step must each be one number")
    if any(value is None for value in values) and all(data.is_constant for data in op.inputs):
        return (_real_range_length(*(data.value for data in op.inputs)),)
    start, limit, step = (None if value is None else value.item() for value in values)
    if start is None or limit is None or not isinstance(step, int) or step == 0:
        return (None,)
    return (dims.maximum(dims.ceil_divide((limit - start) * int(math.copysign(1, step)), abs(step)), 0),)


def _range(op: Op, start: Array, limit: Array, step: Array) -> Array:
    # Adding up the steps, rather than multiplying, rounds as ONNX Runtime does.
    steps = np.full(result_shape(op), step.item(), start.dtype)
    steps[:1] = start.item()
    return np.cumsum(steps, dtype=start.dtype)


def _range_dims(op: Op) -> Array:
    (step,) = ints(op.inputs[2]) if symbolic(op.inputs[2]) is not None else (None,)
    if step is None or (start := held_dims(op).item()) is None:
        raise Unknown
    return np.array([start + step * index for index in range(result_shape(op)[0])], object)


define(
    "Range",
    size_operands=[0, 1, 2],
    exact_operands=[0, 1, 2],
    shape=_range_shape,
    evaluate=_range,
    symbolic=_range_dims,
)


def _chosen_or_inherited(op: Op) -> DType | None:
    return dtypes.from_code(op["dtype"]) if op.get("dtype") else op.inputs[0].dtype


def _eye(op: Op, x: Array) -> Array:
    rows, columns = x.shape
    return np.eye(rows, columns, op["k"], np.uint8)


define("EyeLike", dtype=_chosen_or_inherited, evaluate=_eye)
define("Multinomial", Trait.RANDOM)
define("RandomNormal RandomUniform", Trait.RANDOM, dtype=_chosen_or_inherited)
# These keep their layout, since with a seed each place has its own draw.
define(
    "Bernoulli RandomNormalLike RandomUniformLike",
    Trait.RANDOM,
    dtype=_chosen_or_inherited,
    shape=same_as_input,
    axes=Axes(),
)


def is_random(op: Op) -> bool:
    if op.type == "Dropout":
        training = op.input(2)
        return training is not None and training.uniform_value != 0
    return has_trait(op, Trait.RANDOM)


def is_repeatable(op: Op) -> bool:
    """Whether equal inputs are known to give equal results. An unknown op may hold state or draw random numbers."""
    known = op.schema is not None or op.domain == INTERNAL
    return known and not is_random(op) and all(is_repeatable(inner) for body in op.bodies for inner in body.ops)


def _dropout(op: Op, x: Array, *_: Array | None) -> list[Array]:
    require(len(op.outputs) == 1 or op.graph.model.opsets.get("", 0) >= 12)  # the mask was undefined before
    return [x, np.broadcast_to(True, x.shape)]


define("Dropout", float32_operands=[1], shape=lambda op: [same_as_input(op)] * 2, axes=Axes(), evaluate=_dropout)
