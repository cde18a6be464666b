"""Replacing sequences of known length by their tensors.

Each op that makes a sequence becomes a SequenceConstruct, and each op that reads one then takes its inputs directly.
"""

from __future__ import annotations

from mo.graph import Data, Op, dtypes
from mo.ops.operands import Unknown, axis_of, ints, require, shape
from mo.transform.builder import Builder

SEQUENCE_OPS = (
    "SplitToSequence",
    "SequenceInsert",
    "SequenceErase",
    "SequenceAt",
    "SequenceLength",
    "ConcatFromSequence",
)


def replace_sequence_op(op: Op, build: Builder) -> Data | None:
    items = _split_items(op, build) if op.type == "SplitToSequence" else _items(op.inputs[0])
    match op.type:
        case "SequenceAt":
            return items[_position(op, items)]
        case "SequenceLength":
            return build.constant(len(items))
        case "ConcatFromSequence":
            items = [build.Unsqueeze(x, [op["axis"]]) if op["new_axis"] else x for x in items]
            return build.Concat(*items, axis=op["axis"]) if items else None
        case "SequenceInsert":
            position = ints(op.inputs[2])[0] if op.input(2) else len(items)
            require(abs(position) <= len(items))
            items.insert(position, op.inputs[1])
        case "SequenceErase":
            del items[_position(op, items)]
    return build.SequenceConstruct(*items) if items else None


def _items(sequence: Data) -> list[Data]:
    if (maker := sequence.made_by("SequenceConstruct", "SequenceEmpty")) is None:
        raise Unknown
    return list(maker.inputs)


def _position(op: Op, items: list[Data]) -> int:
    position = ints(op.inputs[1])[0] if op.input(1) else -1
    require(-len(items) <= position < len(items))
    return position


def _split_items(op: Op, build: Builder) -> list[Data]:
    """The items of a SplitToSequence, as the outputs of a Split."""
    x = op.inputs[0]
    split = op.input(1)
    axis = axis_of(op, op["axis"], len(shape(x)))
    is_listed = split is not None and len(shape(split)) == 1
    length = shape(split)[0] if split and is_listed else shape(x)[axis]
    if not isinstance(length, int) or not length:
        raise Unknown("its length is not fixed")
    if split and is_listed:
        sizes = build.constant(split.ints) if split.ints else build.Cast(split, to=dtypes.INT64)
    else:
        step = max(ints(split)[0], 1) if split else 1
        sizes = build.constant([min(step, length - start) for start in range(0, length, step)])
        length = len(range(0, length, step))
    items = build.op_with_outputs("Split", length, x, sizes, axis=axis)
    return [item if split or op["keepdims"] else build.Squeeze(item, [axis]) for item in items]
