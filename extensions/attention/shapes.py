"""What the fusions of attention share: seeing tensors as [batch, heads, rows, columns]."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import mo

from ..common import padded_shape, shape

SWAP_HEADS_AND_TOKENS = (0, 2, 1, 3)


def require_op(build: mo.Builder, op_type: str) -> None:
    if not build.context.target_has(op_type):
        opset = build.context.target_opset
        raise mo.Unknown(f"opset {opset} has no {op_type}; give --opset 23" if opset else f"TensorRT has no {op_type}")


def unequal(what: str, a: Sequence[mo.Dim], b: Sequence[mo.Dim]) -> mo.Unknown:
    cure = "" if all(isinstance(size, int) for size in (*a, *b)) else "; --dims declares dims of one name equal"
    return mo.Unknown(f"{what} are {list(a)} and {list(b)}, which are not known to be the same{cure}")


def permutation(op: mo.Op) -> tuple[int, ...]:
    return tuple(op.get("perm") or reversed(range(len(shape(op.output)))))


def transposed(build: mo.Builder, data: mo.Data) -> mo.Data:
    """With its last two axes swapped."""
    rank = len(shape(data))
    return build.Transpose(data, perm=(*range(rank - 2), rank - 1, rank - 2))


def expanded(build: mo.Builder, data: mo.Data, sizes: mo.Shape, near: Sequence[mo.Data]) -> mo.Data:
    """`data` broadcast with `sizes`. Where the model's inputs tell them, every layer does it alike, and so once."""
    if all(new in (1, old) for old, new in zip(padded_shape(data, len(sizes))[::-1], sizes[::-1], strict=False)):
        return build.reshape(data, padded_shape(data, len(sizes)))
    try:
        return build.Expand(data, build.sizes(sizes, [data]))
    except mo.Unknown:
        return build.Expand(data, build.sizes(sizes, near))


def by_head(build: mo.Builder, data: mo.Data, lead: mo.Shape, heads: mo.Shape, near: Sequence[mo.Data]) -> mo.Data:
    """Matrices that broadcast over the axes `lead`, as ones that broadcast over `heads`, which is (batch, heads)."""
    if lead == heads:
        return data
    sizes = padded_shape(data, len(lead) + 2)
    own, matrix = sizes[:-2], sizes[-2:]
    cuts = (at for at in range(len(lead), -1, -1) if (math.prod(lead[:at]), math.prod(lead[at:])) == heads)
    if (cut := next(cuts, None)) is None:
        whole, result = (own, (1, 1)) if set(own) <= {1} else (lead, heads)
    else:
        groups = [own[part] if set(own[part]) <= {1} else lead[part] for part in (slice(cut), slice(cut, None))]
        whole, result = (*groups[0], *groups[1]), tuple(map(math.prod, groups))
    spread = data if whole == own else expanded(build, data, (*whole, 1, 1), near)
    return build.reshape(spread, (*result, *matrix), near)


def shape_readers(tensors: Iterable[mo.Data]) -> list[mo.Op]:
    return [user for data in tensors for user in data.users if user.type == "Shape"]


def measure_elsewhere(build: mo.Builder, readers: Sequence[mo.Op], near: Sequence[mo.Data]) -> None:
    """Have Shapes of tensors that are about to go read the same sizes from others. It does all or nothing."""
    sizes = [build.sizes(shape(op.inputs[0])[op["start"] : op.get("end")], near) for op in readers]
    for op, same in zip(readers, sizes, strict=True):
        build.replace(op.output, same)
