"""Where a Transpose costs the same either way, it should not part a convolution from what folds into it."""

from __future__ import annotations

from mo.graph import Data, Op
from mo.middle.layout.following import follow
from mo.middle.layout.moves import Endpoint
from mo.middle.layout.views import is_free, nominal_bytes, transposed_name
from mo.ops import families
from mo.ops.families.rearranging import permutation
from mo.ops.orders import inverse
from mo.transform import Builder, rule

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_AFFINE = ("Add", "Sub", "Mul", "Div")
_AFTER = (*_AFFINE, "Clip", "PRelu", "Slice", *(name for name in families.UNARY if name != "Cast"))
_BEFORE = (*_AFFINE, "Pad")
_HAVE_OWN_AFFINE = (*_CONVOLUTIONS, "MatMul", "mo::Standardize")
_LONGEST_CHAIN = 8


def _varying(op: Op | None, types: tuple[str, ...]) -> int | None:
    """The position of the one input that is not a constant, if the op is of one of `types` and has just one."""
    if op is None or op.type not in types:
        return None
    if op.type == "Slice":
        return 0  # its bounds may be computed
    found = [at for at, data in enumerate(op.inputs) if data and not is_free(data)]
    return found[0] if len(found) == 1 else None


def _head_of_chain(data: Data, length: int) -> Data:
    for _ in range(length):
        if data.producer is None or (at := _varying(data.producer, _AFTER)) is None:
            break
        data = data.producer.inputs[at]
    return data


def _leads_to_convolution(data: Data) -> bool:
    for _ in range(_LONGEST_CHAIN):
        if (op := data.sole_user) is None or _varying(op, _BEFORE) is None:
            break
        data = op.output
    return data.sole_user is not None and data.sole_user.type in _CONVOLUTIONS


@rule(*_AFTER)
def sink_transpose_after_convolution(op: Op, build: Builder) -> Data | None:
    """A convolution's crop, bias, scale and activation come before the Transpose of its result."""
    if (at := _varying(op, _AFTER)) is None or not (transpose := op.inputs[at].made_by("Transpose")):
        return None
    x, perm = transpose.inputs[0], permutation(transpose)
    may_grow = op.type != "Slice" and op.output.shape != transpose.output.shape
    if transpose.output.sole_user is not op or may_grow or not x.sole_user:
        return None
    if op.graph is not transpose.graph or not _head_of_chain(x, _LONGEST_CHAIN).made_by(*_CONVOLUTIONS):
        return None
    if (moved := _rebuilt(Endpoint(op, at, False), inverse(perm), build)) is None:
        return None
    moved.name = transposed_name(op.output)
    return build.Transpose(moved, perm=perm)


@rule("Transpose")
def raise_transpose_before_convolution(transpose: Op, build: Builder) -> Data | None:
    """Padding, shifting and scaling a convolution's input come after the Transpose of it."""
    x = transpose.inputs[0]
    if x.producer is None or not x.sole_user or (at := _varying(x.producer, _BEFORE)) is None:
        return None
    source = x.producer.inputs[at]
    if source.rank != x.rank or nominal_bytes(source) > nominal_bytes(x) or x.graph is not transpose.graph:
        return None
    # This looks further back than the rule above does, so that they never undo each other.
    if _head_of_chain(x, 2 * _LONGEST_CHAIN).made_by(*_HAVE_OWN_AFFINE) or not _leads_to_convolution(transpose.output):
        return None
    return _rebuilt(Endpoint(x.producer, 0, True), permutation(transpose), build)


def _rebuilt(end: Endpoint, order: tuple[int, ...], build: Builder) -> Data | None:
    if (move := follow(end, order, build.context.target)) is None:
        return None
    operands = list(end.op.inputs)
    for at, perm in move.inputs.items():
        if (value := operands[at].value) is not None:
            operands[at] = build.constant(value.transpose(perm), operands[at].dtype)
        else:
            operands[at] = build.Transpose(operands[at], perm=perm)
        operands[at].name = transposed_name(end.op.inputs[at])
    return move.rebuild(build, operands)[0]
