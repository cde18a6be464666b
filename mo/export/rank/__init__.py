"""`--max_rank`: each op that has a tensor of too many axes, in fewer.

An op is rewritten to work between Reshapes. The one behind it gives the old shape back, and the op that follows looks
through that, so it goes with its last reader. `views` finds the fewer axes, `operations` copies most ops onto them, and
`transposes` takes a Transpose in as many steps as it needs.
"""

from __future__ import annotations

from collections.abc import Sequence

from mo.export.rank.operations import on_fewer_axes
from mo.export.rank.transposes import transposed_in_steps
from mo.export.rank.views import Reshaper
from mo.graph import Data, Op, dims
from mo.ops.operands import require, shape
from mo.ops.record import Trait, has_trait
from mo.transform import Builder
from mo.transform.restrictions import greatest_rank


def in_fewer_axes(op: Op, build: Builder) -> Data | Sequence[Data] | None:
    limit = build.context.target.max_rank
    if limit is None or op.bodies or greatest_rank([op]) <= limit:
        return None
    reshaper = Reshaper(op, build, limit)
    if has_trait(op, Trait.RESHAPE):
        x = op.inputs[0]
        is_last = len(shape(op.output)) <= limit and reshaper.behind_reshapes(x) is not x
        return reshaper.reshaped(x, shape(op.output)) if is_last else None
    if op.type in ("Shape", "Size"):
        return _from_other_shapes(op, reshaper)
    if op.type == "Transpose":
        return transposed_in_steps(op, reshaper)
    if op.type == "mo::FlattenedSoftmax":
        sizes, axis = shape(op.output), op["axis"]
        rows = reshaper.reshaped(op.inputs[0], (dims.product(sizes[:axis]), dims.product(sizes[axis:])))
        return reshaper.reshaped(build.op(op["function"], rows, axis=1), sizes)
    return on_fewer_axes(op, reshaper)


def _from_other_shapes(op: Op, reshaper: Reshaper) -> Data:
    build, sizes = reshaper.build, shape(op.inputs[0])
    if op.type == "Shape":
        result = reshaper.sizes(sizes[op["start"] : op.get("end")])
    else:
        result = build.Squeeze(reshaper.sizes([dims.product(sizes)]), [0])
    require(greatest_rank(build.made) <= reshaper.limit)  # it fails where only tensors of too many axes have a size
    return result


def awaits_its_readers(op: Op, build: Builder) -> bool:
    """Whether it is a Reshape to too many axes. Lowering that would hide it from the ops that look through it."""
    limit = build.context.target.max_rank
    return limit is not None and has_trait(op, Trait.RESHAPE) and (op.output.rank or 0) > limit
