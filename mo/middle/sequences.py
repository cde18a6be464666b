"""Replace sequences of known length by their tensors."""

from __future__ import annotations

from mo.graph import Data, Op
from mo.ops.operands import require
from mo.transform import Builder, rule
from mo.transform.sequences import SEQUENCE_OPS, replace_sequence_op


@rule(*SEQUENCE_OPS)
def dissolve_sequence(op: Op, build: Builder) -> Data | None:
    """The items of a sequence of known length are read where they are made, if that adds no op."""
    if op.type == "SplitToSequence" and not all(map(_takes_known_items, op.output.users)):
        return None
    if op.type == "SplitToSequence" and not op["keepdims"] and (not op.input(1) or not op.inputs[1].rank):
        require(not op.input(1))  # with one size for all pieces, ONNX Runtime drops the axis and the standard does not
        require(all(user.type == "SequenceAt" for user in op.output.users))  # each gives way to a Squeeze
    if op.type == "ConcatFromSequence" and op["new_axis"]:
        return None
    result = replace_sequence_op(op, build)
    return result if all(build.context.target.is_legal(x) for x in build.made if x.type == "Split") else None


def _takes_known_items(op: Op) -> bool:
    if op.type == "SequenceAt":
        return op.inputs[1].is_constant
    return op.type == "SequenceLength" or (op.type == "ConcatFromSequence" and not op["new_axis"])
