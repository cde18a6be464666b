"""Broadcasting shapes together."""

from __future__ import annotations

from collections.abc import Iterable

from mo.errors import ShapeError
from mo.graph import Op, Shape, dims


def broadcast_shapes(op: Op, shapes: Iterable[Shape]) -> Shape:
    result: Shape = ()
    for other in shapes:
        if other == result or not result:
            result = other
            continue
        rank = max(len(result), len(other))
        pairs = list(zip((1,) * (rank - len(result)) + result, (1,) * (rank - len(other)) + other, strict=True))
        for axis, (a, b) in enumerate(pairs):
            if isinstance(a, int) and isinstance(b, int) and a != b and 1 not in (a, b):
                raise ShapeError(
                    f"{op} cannot broadcast {dims.show(result)} with {dims.show(other)}: "
                    f"axis {axis - rank} is {a} in one and {b} in the other{_likely_cause(op)}"
                )
        result = tuple(a if b == 1 or a == b else b if a == 1 else dims.broadcast(a, b) for a, b in pairs)
    return result


def _likely_cause(op: Op) -> str:
    if any(data.is_constant for data in op.inputs):
        return "\n  One operand is a constant, so the model was probably exported for an input of another size."
    return "\n  Two inputs of the model may disagree in size, or one may not be a multiple of the model's stride."
