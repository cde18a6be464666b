"""Which ops must stay in float32, because sixteen bits cannot hold what they read or make."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable

from mo.graph import Data, DType, Graph, Op, dtypes
from mo.graph.graph import constant
from mo.graph.tensor import LARGE
from mo.ops.record import Trait, has_trait, record_of
from mo.precision.quantized import marks_a_kernel
from mo.precision.weights import fits
from mo.transform.capabilities import Capabilities, Feature

_LIGHT = Trait.MOVES_DATA | Trait.ELEMENTWISE | Trait.SELECTS | Trait.REDUCTION  # cheap enough to keep in float32


class Kind(enum.Enum):
    """What sets a float32 value apart from an ordinary activation."""

    WIDE = "it may overflow or vanish: a square, a sum, an exponential, or a mask of huge numbers"
    INVERSE = "one over a wide value, which brings what it multiplies back into range"
    COUNT = "it comes from integers alone, as sizes and positions do"


def float32_ops(graph: Graph, dtype: DType, target: Capabilities) -> tuple[set[Op], dict[Data, Kind]]:
    """The ops to leave alone, and the values that are not ordinary."""
    holds = functools.cache(functools.partial(fits, dtype=dtype))
    ops, kinds, kept = list(graph.walk()), dict[Data, Kind](), set()
    for op in ops:
        floats = [data for at, data in _float_operands(op) if at not in record_of(op).float32_operands]
        if marks_a_kernel(op):
            floats.remove(op.inputs[1])  # however small its scale is, the values are ordinary
        if (bias := _small_bias(op)) is not None and bias in floats:
            floats.remove(bias)
        kinds.update((data, Kind.WIDE) for data in floats if data.is_constant and not holds(data))
        if op.type == "Attention" and op.input(3) in floats:
            floats.remove(op.inputs[3])  # its mask is clamped instead
        kind = _result_kind(op, floats, kinds, dtype)
        if kind is not None:
            kinds.update((data, kind) for data in op.outputs if data.dtype is dtypes.FLOAT32)
        is_sum = op.type == "ReduceMean" and not target.supports(Feature.WIDE_MEANS)
        is_centring = any(map(_centres, op.output.users)) if op.type == "ReduceMean" else _centres(op)
        if kind or is_sum or is_centring or any(kinds.get(data) in (Kind.WIDE, Kind.INVERSE) for data in floats):
            kept.add(op)
    return kept | exact_ops(ops, dtypes.FLOAT32), kinds


def _small_bias(op: Op) -> Data | None:
    """The small bias of a MatMul, which may vanish: rounding it loses no more than rounding the product does.

    Training leaves the bias of attention's keys near zero. An epsilon, which must not vanish, is never negative.
    """
    if op.type != "Add":
        return None
    for product, bias in (op.inputs, op.inputs[::-1]):
        if product.made_by("MatMul") and bias.value is not None:
            is_signed = bias.value.min(initial=0) < 0
            if is_signed and abs(bias.value).max() < 1:
                return bias
    return None


def _centres(op: Op) -> bool:
    return op.type == "Sub" and op.inputs[1].made_by("ReduceMean") is not None


def _float_operands(op: Op) -> list[tuple[int, Data]]:
    return [(at, data) for at, data in enumerate(op.inputs) if data.dtype is dtypes.FLOAT32]


def _result_kind(op: Op, floats: list[Data], kinds: dict[Data, Kind], dtype: DType) -> Kind | None:
    variables = [data for data in floats if not data.is_constant]
    found = {kinds.get(data) for data in floats}
    has_weights = any(data.tensor is not None and data.tensor.nbytes > LARGE for data in floats)
    if op.type == "ConstantOfShape" and op.output.dtype is dtypes.FLOAT32:
        return Kind.WIDE if "value" in op.attrs and not fits(constant(op["value"]), dtype) else Kind.COUNT
    if op.type == "Cast" and (source := op.inputs[0].dtype) is not None and not floats:
        return Kind.COUNT if source.is_integer and source.bits > 8 else None
    if op.bodies:  # what passes through a body is as wide as what is in it
        inner = {kinds.get(end.data) for body in op.bodies for end in body.outputs}
        return Kind.WIDE if {Kind.WIDE, Kind.INVERSE} & (inner | found) else None
    if has_trait(op, Trait.BOUNDED) or (op.type == "DequantizeLinear" and op.inputs[0].dtype is dtypes.INT32):
        return None
    if has_trait(op, Trait.WEIGHTED) and (has_weights or op.type not in ("MatMul", "Einsum")):
        return Kind.WIDE if any(data.is_constant and data in kinds for data in floats) else None
    if op.type in ("Div", "Reciprocal") and kinds.get(op.inputs[-1]) is Kind.WIDE and not op.inputs[-1].is_constant:
        return Kind.INVERSE if len(variables) == 1 else None
    if op.type == "Pow" and (op.inputs[1].uniform_value or 0) < 0:
        return Kind.INVERSE
    if op.type == "Mul" and Kind.INVERSE in found and len(set(variables)) == 2:
        return None
    if has_trait(op, Trait.GROWS) or Kind.WIDE in found or (op.type == "Mul" and op.inputs[0] is op.inputs[1]):
        return Kind.WIDE
    if Kind.INVERSE in found:
        return Kind.INVERSE
    is_count = bool(variables) and all(kinds.get(data) is Kind.COUNT for data in variables) and not has_weights
    return Kind.COUNT if is_count or op.type == "Range" else None


def exact_ops(ops: list[Op], dtype: DType, also_exact: Iterable[Data] = ()) -> set[Op]:
    """Ops that are sensitive to rounding, and the `dtype` arithmetic that feeds them, also across a body's edge."""
    kept, pending = set(), list(also_exact)
    for op in ops:
        record = record_of(op)
        truncates = op.type == "Cast" and op.output.dtype is not None and op.output.dtype.is_integer
        if truncates or record.exact_operands:
            kept.add(op)
        exact = (*record.exact_operands, *record.float32_operands)
        pending += [data for at, data in enumerate(op.inputs) if truncates or at in exact]
    needed: set[Data] = set()
    while pending:
        if (data := pending.pop()) in needed or data.dtype is not dtype:
            continue
        needed.add(data)
        if (source := data.producer or (data.graph.owner if data.graph else None)) is None:
            continue
        if source.bodies or has_trait(source, _LIGHT) or _is_outer_product(source):
            kept.add(source)
            pending += [*source.inputs, *(end.data for body in source.bodies for end in body.outputs)]
    return kept


def _is_outer_product(op: Op) -> bool:
    """It sums nothing, and so costs no more than a Mul. Rotary angles are one of positions and frequencies."""
    return op.type == "MatMul" and (op.inputs[0].shape or ())[-1:] == (1,)
