"""Ops that change nothing."""

from __future__ import annotations

from mo.graph import Data, Op, dims
from mo.middle.operands import operand_orders
from mo.ops import families
from mo.ops.families.generators import is_random
from mo.ops.families.reduction import reduced_axes
from mo.ops.families.slicing import slice_spans
from mo.transform import Builder, rule


def keeps_shape(op: Op, data: Data) -> bool:
    return data.shape is not None and data.shape == op.output.shape


@rule("Identity", "Dropout")
def remove_identity(op: Op, build: Builder) -> Data | None:
    """Remove an Identity, or a Dropout outside training."""
    if is_random(op) or any(data.user_count for data in op.outputs[1:]):
        return None
    return op.inputs[0]


@rule("Cast", "CastLike")
def remove_idle_cast(op: Op, build: Builder) -> Data | None:
    """Remove a cast to the type that its input has."""
    return op.inputs[0] if op.output.dtype is not None and op.inputs[0].dtype is op.output.dtype else None


@rule(*families.RESHAPES, "Expand", "Tile", "Split")
def remove_idle_reshape(op: Op, build: Builder) -> Data | None:
    """Remove a Reshape, Expand, Tile or Split whose result has the shape of its input."""
    return op.inputs[0] if len(op.outputs) == 1 and keeps_shape(op, op.inputs[0]) else None


@rule("Slice")
def remove_idle_slice(op: Op, build: Builder) -> Data | None:
    """Remove a Slice that takes everything, in order."""
    is_forward = all(span is not None and (span.step == 1 or span.count == 1) for span in slice_spans(op).values())
    return op.inputs[0] if is_forward and keeps_shape(op, op.inputs[0]) else None


@rule("Pad")
def remove_idle_pad(op: Op, build: Builder) -> Data | None:
    """Remove a Pad that adds nothing."""
    return op.inputs[0] if op.inputs[1].uniform_value == 0 else None


@rule("Concat", "Sum", "Mean", "Min", "Max")
def remove_lone_operand(op: Op, build: Builder) -> Data | None:
    """Remove a Concat, Sum, Mean, Min or Max of one tensor."""
    return op.inputs[0] if len(op.inputs) == 1 else None


@rule("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd")
def remove_idle_reduction(op: Op, build: Builder) -> Data | None:
    """A reduction over axes of size 1 only changes the shape."""
    x = op.inputs[0]
    axes = reduced_axes(op)
    if x.shape is None or not all(dims.equal(x.shape[axis], 1) for axis in axes):
        return None
    return x if op["keepdims"] or not axes else build.Squeeze(x, axes)


_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1, "And": True, "Or": False, "Xor": False}


@rule(*_NEUTRAL)
def remove_neutral_operand(op: Op, build: Builder) -> Data | None:
    """Remove adding 0, multiplying by 1 and the like, unless it broadcasts."""
    for x, other in operand_orders(op):
        if other.uniform_value == _NEUTRAL[op.type] and (other.shape == () or keeps_shape(op, x)):
            return x
    return None
