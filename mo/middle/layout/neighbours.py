"""Move a Transpose out from between a convolution and the ops that fuse into it, where that costs no more bytes."""

from __future__ import annotations

from mo.graph import Data, Op
from mo.middle.layout.moves import Endpoint
from mo.middle.layout.propagation import propagate_order
from mo.middle.layout.views import is_permutable_constant, nominal_bytes, transposed_name
from mo.ops import families
from mo.ops.families.rearranging import permutation
from mo.ops.orders import inverse
from mo.transform import Builder, rule

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_AFFINE = ("Add", "Sub", "Mul", "Div")
_AFTER_CONV = (*_AFFINE, "Clip", "PRelu", "Slice", *(name for name in families.UNARY if name != "Cast"))
_BEFORE_CONV = (*_AFFINE, "Pad")
_ABSORB_AFFINE = (*_CONVOLUTIONS, "MatMul", "mo::Standardize")
_MAX_CHAIN = 8


def _variable_input(op: Op | None, types: tuple[str, ...]) -> int | None:
    """The position of the one input that is not a constant, if the op is of one of `types` and has just one."""
    if op is None or op.type not in types:
        return None
    if op.type == "Slice":
        return 0  # its bounds may be computed
    found = [at for at, data in enumerate(op.inputs) if data and not is_permutable_constant(data)]
    return found[0] if len(found) == 1 else None


def _head_of_chain(data: Data, length: int) -> Data:
    """Walk back through at most `length` ops that could fuse into a convolution before them."""
    for _ in range(length):
        if data.producer is None or (at := _variable_input(data.producer, _AFTER_CONV)) is None:
            break
        data = data.producer.inputs[at]
    return data


def _leads_to_convolution(data: Data) -> bool:
    for _ in range(_MAX_CHAIN):
        if (op := data.sole_user) is None or _variable_input(op, _BEFORE_CONV) is None:
            break
        data = op.output
    return data.sole_user is not None and data.sole_user.type in _CONVOLUTIONS


@rule(*_AFTER_CONV)
def sink_transpose_after_convolution(op: Op, build: Builder) -> Data | None:
    """A convolution's crop, bias, scale and activation come before the Transpose of its result."""
    at = _variable_input(op, _AFTER_CONV)
    if at is None or not (transpose := op.inputs[at].made_by("Transpose")):
        return None
    x = transpose.inputs[0]
    perm = permutation(transpose)
    may_grow = op.type != "Slice" and op.output.shape != transpose.output.shape
    if transpose.output.sole_user is not op or may_grow or not x.sole_user:
        return None
    if op.graph is not transpose.graph or not _head_of_chain(x, _MAX_CHAIN).made_by(*_CONVOLUTIONS):
        return None
    if (moved := _rebuilt_in_order(Endpoint(op, at, is_output=False), inverse(perm), build)) is None:
        return None
    moved.name = transposed_name(op.output)
    return build.Transpose(moved, perm=perm)


@rule("Transpose")
def raise_transpose_before_convolution(transpose: Op, build: Builder) -> Data | None:
    """Padding, shifting and scaling a convolution's input come after the Transpose of it."""
    x = transpose.inputs[0]
    if x.producer is None or not x.sole_user or (at := _variable_input(x.producer, _BEFORE_CONV)) is None:
        return None
    source = x.producer.inputs[at]
    if source.rank != x.rank or nominal_bytes(source) > nominal_bytes(x) or x.graph is not transpose.graph:
        return None
    # This looks further back than the rule above does, so that they never undo each other.
    if _head_of_chain(x, 2 * _MAX_CHAIN).made_by(*_ABSORB_AFFINE) or not _leads_to_convolution(transpose.output):
        return None
    return _rebuilt_in_order(Endpoint(x.producer, 0, is_output=True), permutation(transpose), build)


def _rebuilt_in_order(end: Endpoint, order: tuple[int, ...], build: Builder) -> Data | None:
    if (move := propagate_order(end, order, build.context.target)) is None:
        return None
    operands = list(end.op.inputs)
    for at, perm in move.inputs.items():
        if (value := operands[at].value) is not None:
            operands[at] = build.constant(value.transpose(perm), operands[at].dtype)
        else:
            operands[at] = build.Transpose(operands[at], perm=perm)
        operands[at].name = transposed_name(end.op.inputs[at])
    return move.rebuild(build, operands)[0]
