"""Tensors that are expanded or filled only for an op that would broadcast them anyway."""

from __future__ import annotations

from mo.graph import Data, Op, Tensor, dims, dtypes
from mo.middle.no_ops import keeps_shape
from mo.middle.operands import operand_orders
from mo.ops import families
from mo.ops.operands import shape
from mo.ops.shapes import broadcast_shapes
from mo.transform import Builder, rule
from mo.transform.capabilities import Feature

_INITIAL_STATES = (5, 6)  # the positions of initial_h and initial_c
_MASK = 3  # among Attention's operands
_PAST_KEY = 4


def _unexpanded(data: Data, build: Builder) -> Data | None:
    """The input of the Expand that makes `data`, or the scalar that a ConstantOfShape fills it with."""
    if expand := data.made_by("Expand"):
        return expand.inputs[0]
    while reshape := data.made_by(*families.RESHAPES):
        data = reshape.inputs[0]
    if fill := data.made_by("ConstantOfShape"):
        return build.constant((fill.get("value") or Tensor.of(0, dtypes.FLOAT32)).reshaped(()))
    return None


def _expand_may_hide_zero_divisor(op: Op) -> bool:
    """Integer division by 0 fails at run time, but not if the divisor was first expanded to an empty tensor."""
    divides_integers = op.type in ("Div", "Mod") and op.output.dtype is not None and op.output.dtype.is_integer
    if not divides_integers or not op.output.may_be_empty:
        return False
    expand = op.inputs[1].made_by("Expand")
    divisor = expand.inputs[0] if expand else op.inputs[1]
    return not divisor.uniform_value


@rule(*(op_type for op_type in families.BROADCASTING if op_type != "PRelu"))
def leave_broadcasting_to_reader(op: Op, build: Builder) -> Data | None:
    """Drop an Expand or ConstantOfShape where the other operands already give the result its shape."""
    if op.type in ("Sum", "Mean", "Min", "Max") and not build.context.target.supports(Feature.VARIADIC_BROADCASTING):
        return None
    if _expand_may_hide_zero_divisor(op):
        return None
    for index, data in enumerate(op.inputs):
        if (small := _unexpanded(data, build)) is not None:
            operands = [*op.inputs[:index], small, *op.inputs[index + 1 :]]
            if broadcast_shapes(op, map(shape, operands)) == op.output.shape:
                return build.copy(op, operands)[0]
    return None


@rule(*families.UNARY, *families.BROADCASTING)
def expand_last(op: Op, build: Builder) -> Data | None:
    """Do elementwise work before an Expand rather than after it, when there is less of it."""
    expanded = [data for data in op.inputs if data.shape != ()]
    expand = expanded[0].made_by("Expand", "ConstantOfShape") if len(expanded) == 1 else None
    if expand is None or not expand.output.sole_user:
        return None
    if op.type == "PRelu" or op.output.dtype not in (expand.output.dtype, dtypes.FLOAT32, dtypes.INT64, dtypes.BOOL):
        return None
    if _expand_may_hide_zero_divisor(op):
        return None
    (small,) = build.copy(op, [_unexpanded(data, build) if data is expand.output else data for data in op.inputs])
    return build.Expand(small, expand.inputs[-1])


@rule(*families.UNARY, *families.BROADCASTING)
def expand_constants_last(op: Op, build: Builder) -> Data | None:
    """Elementwise work on expanded constants, such as a mask too large to fold, is folded before the Expand."""
    expands = [data.made_by("Expand", "ConstantOfShape") for data in op.inputs if not data.is_constant]
    if not expands or expands[0] is None or op.type == "PRelu" or _expand_may_hide_zero_divisor(op):
        return None
    target = expands[0].inputs[-1]
    for expand in expands:
        if expand is None or expand.inputs[-1] is not target:
            return None
        if expand.type == "Expand" and not expand.inputs[0].is_constant:
            return None
    if op.output.dtype not in (expands[0].output.dtype, dtypes.FLOAT32, dtypes.INT64, dtypes.BOOL):
        return None
    (small,) = build.copy(op, [_unexpanded(data, build) or data for data in op.inputs])
    if dims.product(shape(small)) == dims.product(shape(op.output)):
        return None
    return build.Expand(small, target)


def _is_all(value: float, data: Data, build: Builder) -> bool:
    pending = [data]
    seen = set()
    while pending:
        if (data := pending.pop()) in seen:
            continue
        seen.add(data)
        if op := data.made_by("Concat", "Slice", "Split", "Transpose", "Tile", "Gather", "Expand", *families.RESHAPES):
            pending += op.inputs if op.type == "Concat" else op.inputs[:1]
        elif (_unexpanded(data, build) or data).uniform_value != value:
            return False
    return True


@rule("Add", "Attention")
def drop_zero_mask(op: Op, build: Builder) -> Data | tuple[Data, ...] | None:
    """A mask that hides nothing is dropped, however it is expanded, sliced or reshaped."""
    if op.type == "Add":
        for x, mask in operand_orders(op):
            if keeps_shape(op, x) and _is_all(0, mask, build):
                return x
        return None
    if (given := op.input(_MASK)) is None or not _is_all(1 if given.dtype is dtypes.BOOL else 0, given, build):
        return None
    keys = sum(shape(data)[-2] for data in (op.inputs[1], op.input(_PAST_KEY)) if data)
    if shape(given)[-1:] != (keys,):
        return None  # a mask that is too short hides the keys after it
    return build.copy(op, [None if index == _MASK else data for index, data in enumerate(op.inputs)])


@rule("RNN", "GRU", "LSTM")
def drop_zero_initial_state(op: Op, build: Builder) -> tuple[Data, ...] | None:
    """A recurrent layer starts from zeros unless told otherwise."""
    zeros = [index for index in _INITIAL_STATES if (state := op.input(index)) and _is_all(0, state, build)]
    if not zeros:
        return None
    return build.copy(op, [None if index in zeros else data for index, data in enumerate(op.inputs)])
