"""Broadcasting shapes together."""

from __future__ import annotations

from collections.abc import Iterable

from mo.errors import ShapeError
from mo.graph import Dim, Op, Shape, dims


def broadcast_shapes(op: Op, shapes: Iterable[Shape]) -> Shape:
    distinct = list(dict.fromkeys(filter(None, shapes)))
    if len(distinct) == 1:
        return distinct[0]
    result: list[Dim] = []
    for axis in range(-max(map(len, distinct), default=0), 0):
        owners = {each[axis]: each for each in reversed(distinct) if len(each) >= -axis and each[axis] != 1}
        sizes = list(reversed(owners))
        if len(fixed := [size for size in sizes if isinstance(size, int)]) > 1:
            a, b = fixed[:2]
            raise ShapeError(
                f"{op} cannot broadcast {dims.show(owners[a])} with {dims.show(owners[b])}: "
                f"axis {axis} is {a} in one and {b} in the other{_likely_cause(op)}"
            )
        result.append(sizes[0] if len(sizes) == 1 else dims.broadcast(*sizes))
    return tuple(result)


def _likely_cause(op: Op) -> str:
    if any(data.is_constant for data in op.inputs):
        return "\n  One operand is a constant, so the model was probably exported for an input of another size."
    return "\n  Two inputs of the model may disagree in size, or one may not be a multiple of the model's stride."
