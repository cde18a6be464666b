"""Where the last bit of a float matters: ahead of an op whose result jumps, such as Floor or Less.

Sizes, pixel values and coordinates land exactly on such a step, and `n * 3 / 5` is then 15 where `n * 0.6` is above it.
"""

from __future__ import annotations

from collections.abc import Sequence

from mo.graph import Data, Graph, Op, Output
from mo.ops.record import Trait, has_trait, record_of

_FARTHEST = 64  # in tensors, which keeps the work for each rewrite constant
_BLURS = Trait.WEIGHTED | Trait.NORMALIZATION | Trait.SOFTMAX  # after these a value is on a step only by chance


def reaches_discontinuous_op(start: Data) -> bool:
    """Whether another rounding of `start` could make the result of a later op jump."""
    reached, seen = [start], {start}
    for data in reached:
        for op in data.users:
            if _jumps_with(op, data):
                return True
            for later in _onward(op):
                if later not in seen and len(seen) < _FARTHEST and (later.dtype is None or later.dtype.is_float):
                    seen.add(later)
                    reached.append(later)
    return False


def _jumps_with(op: Op, data: Data) -> bool:
    if op.type in ("Cast", "CastLike"):
        return data is op.inputs[0] and op.output.dtype is not None and not op.output.dtype.is_float
    record = record_of(op)
    positions = (*record.size_operands, *(record.exact_operands if op.get("mode") == "nearest" else ()))
    return has_trait(op, Trait.STEPS | Trait.COMPARISON) or data in map(op.input, positions)


def _onward(op: Op) -> Sequence[Data]:
    if isinstance(op, Output):
        return _handed_on(op.graph)
    if op.bodies:
        return [data for body in op.bodies for data in _handed_on(body)]
    return () if has_trait(op, _BLURS) else op.outputs


def _handed_on(scope: Graph) -> Sequence[Data]:
    """What may come to hold a value that enters or leaves a body."""
    return (*scope.inputs, *scope.owner.outputs) if scope.owner else ()
