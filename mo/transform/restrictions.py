"""What an optimization may not bring into a model: an op that the toolchain lacks, or a tensor of more axes.

The worklist asks this of every replacement, so a rule need not.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mo.graph import Data, Op
from mo.ops.operands import Unknown
from mo.transform.builder import Builder


def greatest_rank(ops: Iterable[Op]) -> int:
    """Of the tensors that the ops read and make, as far as it is known."""
    return max((len(data.shape) for op in ops for data in (*op.inputs, *op.outputs) if data.shape), default=0)


def require_permitted(root: Op, results: Sequence[Data | None], build: Builder, rank_limit: int | None) -> None:
    """Raise `Unknown` if `results` suit the target less than the ops that they would replace."""
    target = build.context.target
    exceeds_rank = rank_limit is not None and greatest_rank(build.made) > rank_limit
    if not exceeds_rank and all(target.allows(op.type) for op in build.made):
        return
    if not target.is_legal(root):  # it has to be written out in any case
        return
    new_ops = _needed_ops(results, build)
    if rank_limit is not None and target.max_rank is None and any(op.type == "Attention" for op in new_ops):
        rank_limit = max(rank_limit, 4)  # it is fused with an axis for its heads, which a later rule takes away
    old_ops = _replaced_ops(root, {*results, *(data for op in new_ops for data in op.inputs)})
    if rank_limit is not None and (rank := greatest_rank(new_ops)) > max(rank_limit, greatest_rank(old_ops)):
        raise Unknown(f"it would make a tensor of {rank} axes, and the limit is {rank_limit}; see --max_rank")
    if all(target.allows(op.type) for op in old_ops):
        for op in new_ops:
            if not target.allows(op.type) and not all(data.is_constant for data in op.inputs if data):
                raise Unknown(f"it would make a {op.type}, which --avoid_ops or --supported_ops rules out")


def _needed_ops(results: Sequence[Data | None], build: Builder) -> list[Op]:
    """The new ops, without those that the rule made and did not use."""
    needed = set(results)
    found = []
    for op in reversed(build.made):
        if not needed.isdisjoint(op.outputs):
            found.append(op)
            needed.update(op.inputs)
    return found


def _replaced_ops(root: Op, kept: set[Data | None]) -> list[Op]:
    """The root, and the ops that nothing else needs."""
    found = [root]
    for op in found:
        for data in op.inputs:
            is_private = data not in kept and all(user in found for user in data.users)
            if is_private and data.producer is not None and data.producer not in found:
                found.append(data.producer)
    return found
