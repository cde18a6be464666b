"""Where the last bit of a float matters: ahead of a discontinuous op, such as Floor or Less.

Sizes, pixel values and coordinates land exactly on a discontinuity, where `n * 3 / 5` is 15 and `n * 0.6` is more.
"""

from __future__ import annotations

from collections.abc import Sequence

from mo.graph import Data, Graph, Op, Output
from mo.ops.record import Trait, has_trait, record_of

_MAX_TENSORS = 64  # that are searched, which keeps the work for each rewrite constant
_MIXES_VALUES = Trait.WEIGHTED | Trait.NORMALIZATION | Trait.SOFTMAX  # their results hit a discontinuity only by chance


def reaches_discontinuous_op(start: Data) -> bool:
    """Whether another rounding of `start` could make the result of a later op jump."""
    reached = [start]
    seen = {start}
    for data in reached:
        for op in data.users:
            if is_discontinuous_in(op, data):
                return True
            for later in _tensors_after(op):
                if later not in seen and len(seen) < _MAX_TENSORS and (later.dtype is None or later.dtype.is_float):
                    seen.add(later)
                    reached.append(later)
    return False


def is_discontinuous_in(op: Op, data: Data) -> bool:
    if op.type in ("Cast", "CastLike"):
        return data is op.inputs[0] and op.output.dtype is not None and not op.output.dtype.is_float
    record = record_of(op)
    positions = (*record.size_operands, *(record.exact_operands if op.get("mode") == "nearest" else ()))
    return has_trait(op, Trait.STEPS | Trait.COMPARISON) or data in map(op.input, positions)


def _tensors_after(op: Op) -> Sequence[Data]:
    if isinstance(op, Output):
        return _boundary_tensors(op.graph)
    if op.bodies:
        return [data for body in op.bodies for data in _boundary_tensors(body)]
    return () if has_trait(op, _MIXES_VALUES) else op.outputs


def _boundary_tensors(scope: Graph) -> Sequence[Data]:
    """What may come to hold a value that enters or leaves a body."""
    return (*scope.inputs, *scope.owner.outputs) if scope.owner else ()
