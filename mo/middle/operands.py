"""The operands of binary ops, for rules that match in either order."""

from __future__ import annotations

from mo.graph import Data, Op
from mo.ops.record import Trait, has_trait


def operand_orders(op: Op) -> list[tuple[Data, Data]]:
    """The two inputs as they are, and also swapped if the op is commutative."""
    first, second = op.inputs
    if has_trait(op, Trait.COMMUTATIVE):
        return [(first, second), (second, first)]
    return [(first, second)]
