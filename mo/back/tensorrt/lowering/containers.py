"""Sequences whose length is known, and optionals whose presence is, dissolve into their tensors.

Whatever makes a sequence becomes a SequenceConstruct, and whatever reads one then takes its operands.
"""

from __future__ import annotations

import itertools

from mo.back.lowering.pieces import fixed_dim, part
from mo.back.tensorrt.support import lowering_of
from mo.graph import Data, Op
from mo.ops.operands import Unknown, axis_of, ints, require, shape
from mo.transform import Builder


def _items(sequence: Data) -> list[Data]:
    if (maker := sequence.made_by("SequenceConstruct", "SequenceEmpty")) is None:
        raise Unknown
    return list(maker.inputs)


def _position(op: Op, index: int, items: list[Data]) -> int:
    position = ints(op.inputs[index])[0] if op.input(index) else -1
    require(-len(items) <= position < len(items))
    return position


@lowering_of("SplitToSequence")
def _split(op: Op, build: Builder) -> Data | None:
    x, split = op.inputs[0], op.input(1)
    axis = axis_of(op, op["axis"], len(shape(x)))
    if split is not None and len(shape(split)):
        bounds = [0, *itertools.accumulate(ints(split))]
    else:
        length = fixed_dim(shape(x)[axis])
        bounds = [*range(0, length, max(ints(split)[0], 1) if split else 1), length]
    items = [part(build, x, axis, start, end) for start, end in itertools.pairwise(bounds)]
    if split is None and not op["keepdims"]:
        items = [build.Squeeze(item, [axis]) for item in items]
    return build.SequenceConstruct(*items) if items else None


@lowering_of("SequenceInsert")
def _insert(op: Op, build: Builder) -> Data:
    items = _items(op.inputs[0])
    items.insert(ints(op.inputs[2])[0] if op.input(2) else len(items), op.inputs[1])
    return build.SequenceConstruct(*items)


@lowering_of("SequenceErase")
def _erase(op: Op, build: Builder) -> Data | None:
    items = _items(op.inputs[0])
    del items[_position(op, 1, items)]
    return build.SequenceConstruct(*items) if items else None


@lowering_of("SequenceAt")
def _item(op: Op, build: Builder) -> Data:
    items = _items(op.inputs[0])
    return items[_position(op, 1, items)]


@lowering_of("SequenceLength")
def _length(op: Op, build: Builder) -> Data:
    return build.constant(len(_items(op.inputs[0])))


@lowering_of("ConcatFromSequence")
def _concatenate(op: Op, build: Builder) -> Data | None:
    items = [build.Unsqueeze(x, [op["axis"]]) if op["new_axis"] else x for x in _items(op.inputs[0])]
    return build.Concat(*items, axis=op["axis"]) if items else None


def _content(optional: Data | None) -> Data | None:
    if optional is not None and (maker := optional.made_by("Optional")):
        return maker.input(0)
    require(optional is None or (optional.container is None and optional.dtype is not None))
    return optional


@lowering_of("OptionalHasElement")
def _has_element(op: Op, build: Builder) -> Data:
    return build.constant(_content(op.input(0)) is not None)


@lowering_of("OptionalGetElement")
def _element(op: Op, build: Builder) -> Data | None:
    return _content(op.input(0))
