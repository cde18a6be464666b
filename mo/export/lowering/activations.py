"""Activations, each in the form that ONNX Runtime fuses again when it loads the model."""

from __future__ import annotations

import math

from mo.export.lowering.decomposition import decomposition_of
from mo.graph import Data, Op
from mo.ops import families
from mo.ops.operands import axis_of, shape
from mo.transform import Builder


@decomposition_of("Gelu")
def _gelu(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    if op["approximate"] != "tanh":
        gate = build.Add(build.Erf(build.Div(x, math.sqrt(2))), 1)
        if x.made_by("Mul"):  # ONNX Runtime would take that Mul for the halving, and not fuse the Gelu
            return build.Mul(build.Mul(x, 0.5), gate)
        return build.Mul(build.Mul(x, gate), 0.5)
    cubic = build.Add(x, build.Mul(build.Pow(x, build.constant(3, x.dtype)), 0.044715))
    return build.Mul(build.Mul(x, 0.5), build.Add(build.Tanh(build.Mul(cubic, math.sqrt(2 / math.pi))), 1))


@decomposition_of("HardSwish")
def _hard_swish(op: Op, build: Builder) -> Data:
    return build.Mul(op.inputs[0], build.HardSigmoid(op.inputs[0], alpha=1 / 6, beta=0.5))


@decomposition_of("Swish")
def _swish(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    return build.Mul(x, build.Sigmoid(x if op["alpha"] == 1 else build.Mul(x, op["alpha"])))


@decomposition_of("Mish")
def _mish(op: Op, build: Builder) -> Data:
    return build.Mul(op.inputs[0], build.Tanh(build.Softplus(op.inputs[0])))


@decomposition_of(*families.SOFTMAXES)
def _softmax_on_an_inner_axis(op: Op, build: Builder) -> Data | None:
    x = op.inputs[0]
    order = list(range(len(shape(x))))
    axis = axis_of(op, op["axis"], len(order))
    if axis == order[-1]:
        return None
    order[axis], order[-1] = order[-1], axis
    return build.Transpose(build.op(op.type, build.Transpose(x, perm=order), axis=-1), perm=order)


@decomposition_of("mo::FlattenedSoftmax")
def _flattened_softmax(op: Op, build: Builder) -> Data:
    x = op.inputs[0]
    function = op["function"]
    axis = op["axis"]
    if x.shape is None:
        return build.Reshape(build.op(function, build.Flatten(x, axis=axis), axis=1), build.Shape(x), allowzero=1)
    axis = axis_of(op, axis, len(x.shape))
    wide = [at for at in range(axis, len(x.shape)) if x.shape[at] != 1]
    if len(wide) <= 1:
        return build.op(function, x, axis=max(wide, default=axis))
    return build.reshape(build.op(function, build.Flatten(x, axis=axis), axis=1), x.shape, near=[x])
