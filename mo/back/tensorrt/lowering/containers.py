"""Sequences whose length is known, and optionals whose presence is, dissolve into their tensors."""

from __future__ import annotations

from mo.back.tensorrt.support import lowering_of
from mo.graph import Data, Op
from mo.ops.operands import require
from mo.transform import Builder, sequences

lowering_of(*sequences.SEQUENCE_OPS)(sequences.replace_sequence_op)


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
