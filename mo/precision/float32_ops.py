"""Which ops must stay in float32, judged from the graph's structure alone, without running it."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable

from mo.graph import Data, DType, Graph, Op, dtypes
from mo.graph.graph import constant
from mo.graph.tensor import LARGE
from mo.ops.record import Trait, has_trait, record_of
from mo.precision.quantized import is_fusable_qdq
from mo.precision.weights import fits
from mo.transform.capabilities import Capabilities, Feature

_CHEAP = Trait.MOVES_DATA | Trait.ELEMENTWISE | Trait.SELECTS | Trait.REDUCTION  # cheap enough to keep in float32
_SMALL_MEAN = 2  # generated inputs reach this far


class ValueKind(enum.Enum):
    """What sets a float32 tensor apart from an ordinary activation."""

    WIDE_RANGE = "it may overflow or underflow: a square, a sum, an exponential, or a mask of huge numbers"
    RECIPROCAL = "the reciprocal of a wide-range tensor, which brings what it multiplies back into range"
    FROM_INTEGERS = "it comes from integers alone, as sizes and positions do"


def find_float32_ops(graph: Graph, dtype: DType, target: Capabilities) -> tuple[set[Op], dict[Data, ValueKind]]:
    """The ops that must keep float32, and the kind of each tensor that is not an ordinary activation."""
    fits_dtype = functools.cache(functools.partial(fits, dtype=dtype))
    ops = list(graph.walk())
    kinds: dict[Data, ValueKind] = {}
    kept: set[Op] = set()
    for op in ops:
        floats = _operands_whose_range_matters(op)
        kinds.update((data, ValueKind.WIDE_RANGE) for data in floats if data.is_constant and not fits_dtype(data))
        if op.type == "Attention" and op.input(3) in floats:
            floats.remove(op.inputs[3])  # its mask is shifted into range instead
        kind = _result_kind(op, floats, kinds, dtype)
        if kind is not None:
            kinds.update((data, kind) for data in op.outputs if data.dtype is dtypes.FLOAT32)
        reads_wide_range = any(kinds.get(data) in (ValueKind.WIDE_RANGE, ValueKind.RECIPROCAL) for data in floats)
        if kind is not None or reads_wide_range or _is_sensitive_mean(op, target) or _subtracts_mean(op):
            kept.add(op)
    centring = _ops_that_centre_inputs(graph, ops)
    uncentred = [data for op in centring for data in op.inputs]
    return kept | centring | rounding_sensitive_ops(ops, dtypes.FLOAT32, uncentred) | _logs_of_probabilities(ops), kinds


def _ops_that_centre_inputs(graph: Graph, ops: list[Op]) -> set[Op]:
    """Those that take a constant mean from an input. Its digits that matter, as of a latitude, may be the last ones.

    No run shows that, since generated inputs are far from such a mean.
    """
    raw = {data for data in graph.inputs if data.dtype is dtypes.FLOAT32}  # and what only moves or scales them
    found = set()
    for op in ops:
        if raw.isdisjoint(op.inputs):
            continue
        constants = [data.value for data in op.inputs if data.value is not None]
        if op.type in ("Add", "Sub") and constants and abs(constants[0]).max(initial=0) > _SMALL_MEAN:
            found.add(op)
        elif has_trait(op, Trait.MOVES_DATA | Trait.SELECTS) or (op.type in ("Mul", "Div") and constants):
            raw.update(op.outputs)
    return found


def _logs_of_probabilities(ops: list[Op]) -> set[Op]:
    """Each Log of a Softmax or a Sigmoid, with the ops between. In 16 bits a probability rounds to 0 or 1 too soon."""
    kept: set[Op] = set()
    paths: dict[Data, set[Op]] = {}  # for each tensor that is made of probabilities alone, the ops that made it
    for op in ops:
        variables = [data for data in op.inputs if data.dtype is dtypes.FLOAT32 and not data.is_constant]
        if op.type in ("Softmax", "Sigmoid"):
            paths[op.output] = {op}
        elif variables and all(data in paths for data in variables):
            path = {op}.union(*(paths[data] for data in variables))
            if op.type == "Log":
                kept |= path
            elif has_trait(op, _CHEAP):
                paths.update(dict.fromkeys(op.outputs, path))
    return kept


def _operands_whose_range_matters(op: Op) -> list[Data]:
    always_float32 = record_of(op).float32_operands
    floats = [x for index, x in enumerate(op.inputs) if x.dtype is dtypes.FLOAT32 and index not in always_float32]
    if is_fusable_qdq(op):
        floats.remove(op.inputs[1])  # however small its scale is, the values are ordinary
    bias = _small_bias(op)
    if bias is not None and bias in floats:
        floats.remove(bias)
    return floats


def _small_bias(op: Op) -> Data | None:
    """The small bias of a MatMul. It may underflow, as that loses no more than rounding the MatMul's result does.

    Training leaves the bias of attention's keys near zero. An epsilon, which must not underflow, is never negative.
    """
    if op.type != "Add":
        return None
    for other, bias in (op.inputs, op.inputs[::-1]):
        if other.made_by("MatMul") and bias.value is not None:
            is_signed = bias.value.min(initial=0) < 0
            if is_signed and abs(bias.value).max() < 1:
                return bias
    return None


def _is_sensitive_mean(op: Op, target: Capabilities) -> bool:
    """A ReduceMean that the target would accumulate in 16 bits, or that centres a tensor, as in a normalization."""
    if op.type != "ReduceMean":
        return False
    return not target.supports(Feature.WIDE_MEANS) or any(map(_subtracts_mean, op.output.users))


def _subtracts_mean(op: Op) -> bool:
    return op.type == "Sub" and op.inputs[1].made_by("ReduceMean") is not None


def _result_kind(op: Op, floats: list[Data], kinds: dict[Data, ValueKind], dtype: DType) -> ValueKind | None:
    """The kind of the op's outputs, given the kinds of its float inputs. None stands for an ordinary activation."""
    variables = [data for data in floats if not data.is_constant]
    input_kinds = {kinds.get(data) for data in floats}
    has_weights = any(data.tensor is not None and data.tensor.nbytes > LARGE for data in floats)
    if op.type == "ConstantOfShape" and op.output.dtype is dtypes.FLOAT32:
        return (
            ValueKind.WIDE_RANGE
            if "value" in op.attrs and not fits(constant(op["value"]), dtype)
            else ValueKind.FROM_INTEGERS
        )
    if op.type == "Cast" and not floats and (source := op.inputs[0].dtype) is not None:
        return ValueKind.FROM_INTEGERS if source.is_integer and source.bits > 8 else None
    if op.bodies:  # its outputs have a wide range if an input or a result of a subgraph has
        inner = {kinds.get(output.data) for body in op.bodies for output in body.outputs}
        return ValueKind.WIDE_RANGE if {ValueKind.WIDE_RANGE, ValueKind.RECIPROCAL} & (inner | input_kinds) else None
    if has_trait(op, Trait.BOUNDED) or (op.type == "DequantizeLinear" and op.inputs[0].dtype is dtypes.INT32):
        return None
    if has_trait(op, Trait.WEIGHTED) and (has_weights or op.type not in ("MatMul", "Einsum")):
        return ValueKind.WIDE_RANGE if any(data.is_constant and data in kinds for data in floats) else None
    if (
        op.type in ("Div", "Reciprocal")
        and kinds.get(op.inputs[-1]) is ValueKind.WIDE_RANGE
        and not op.inputs[-1].is_constant
    ):
        return ValueKind.RECIPROCAL if len(variables) == 1 else None
    if op.type == "Pow" and (op.inputs[1].uniform_value or 0) < 0:
        return ValueKind.RECIPROCAL
    if op.type == "Mul" and ValueKind.RECIPROCAL in input_kinds and len(set(variables)) == 2:
        return None  # as in x * (1 / norm), which is back in range
    if (
        has_trait(op, Trait.GROWS)
        or ValueKind.WIDE_RANGE in input_kinds
        or (op.type == "Mul" and op.inputs[0] is op.inputs[1])
    ):
        return ValueKind.WIDE_RANGE
    if ValueKind.RECIPROCAL in input_kinds:
        return ValueKind.RECIPROCAL
    is_from_integers = (
        bool(variables) and all(kinds.get(data) is ValueKind.FROM_INTEGERS for data in variables) and not has_weights
    )
    return ValueKind.FROM_INTEGERS if is_from_integers or op.type == "Range" else None


def rounding_sensitive_ops(ops: list[Op], dtype: DType, also_exact: Iterable[Data] = ()) -> set[Op]:
    """Ops in which a small error in an input is a large one in the result, and the `dtype` arithmetic that feeds them.

    The search goes upstream through cheap ops, also into and out of subgraphs, and stops at any other. If that is
    a Softmax, it is kept too.
    """
    kept: set[Op] = set()
    pending = list(also_exact)
    for op in ops:
        record = record_of(op)
        truncates = op.type == "Cast" and op.output.dtype is not None and op.output.dtype.is_integer
        if truncates or record.exact_operands:
            kept.add(op)
        exact = (*record.exact_operands, *record.float32_operands)
        pending += [data for index, data in enumerate(op.inputs) if truncates or index in exact]
    seen: set[Data] = set()
    while pending:
        data = pending.pop()
        if data in seen or data.dtype is not dtype:
            continue
        seen.add(data)
        source = data.producer
        if source is None and data.graph:
            source = data.graph.owner  # the input of a subgraph comes from its If, Loop or Scan
        if source is not None and (source.bodies or has_trait(source, _CHEAP) or _is_outer_product(source)):
            kept.add(source)
            pending += source.inputs
            pending += [output.data for body in source.bodies for output in body.outputs]
        elif source is not None and source.type == "Softmax":  # rounded scores would tie, as in NonMaxSuppression
            kept.add(source)
    return kept


def _is_outer_product(op: Op) -> bool:
    """A MatMul that sums nothing costs no more than a Mul. Rotary embeddings multiply positions by frequencies so."""
    return op.type == "MatMul" and (op.inputs[0].shape or ())[-1:] == (1,)
