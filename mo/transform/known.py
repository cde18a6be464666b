"""What a rule needs to know of a tensor or an op. If it is not known, `Unknown` is raised and the rule declines."""

from __future__ import annotations

from mo.errors import MoError
from mo.graph import Data, Dim, Op, Shape
from mo.ops.operands import Unknown

_GLOBAL_POOLS = ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")


def known_shape(data: Data) -> Shape:
    """The shape of a tensor whose rank is known. Its dims may be symbolic."""
    if data.shape is None:
        raise Unknown
    return data.shape


def fixed_size(dim: Dim) -> int:
    """A dim that is the same number for every input."""
    if not isinstance(dim, int):
        raise Unknown
    return dim


def reduced_axes(op: Op) -> tuple[int, ...]:
    """The axes that a Reduce op or a global pool works across, in order and counted from the front."""
    if op.type not in _GLOBAL_POOLS and not op.type.startswith("Reduce"):
        raise MoError(f"reduced_axes takes a Reduce op or a global pool, and not {op}")
    rank = len(known_shape(op.inputs[0]))
    if op.type in _GLOBAL_POOLS:
        return tuple(range(2, rank))
    listed = op.inputs[1].ints if op.input(1) else ()
    if listed is None or (not listed and op["noop_with_empty_axes"]):  # to a new op, no axes would mean all
        raise Unknown
    return tuple(sorted({axis % rank for axis in listed or range(rank)}))
