"""Computing at compile time what does not depend on the inputs, as long as the file hardly grows.

An op whose result is too large to fold alone may still fold as part of a group: with the readers that make its result
small again, or with the other readers of its weight, which together free it.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TypeAlias

from mo.graph import Data, Op, Tensor, dims, dtypes
from mo.ops.interpreter import Interpreter, can_run
from mo.ops.operands import Unknown
from mo.transform import Builder, rule

MAX_GROWTH = 4096  # bytes that a fold, or a chain of them, may add to the file
_MAX_OPS = 32  # in one group, which keeps the work for each op constant

Group: TypeAlias = dict[Op, None]  # each op comes after those that it reads


@rule()
def fold_constants(op: Op, build: Builder) -> None:
    """Replace an op that depends only on constants by its result, unless that makes the file larger."""
    if not all(map(_may_be_constant, op.inputs)) or _is_far_from_constants(op):
        return
    group: Group = {}
    _gather(op, group)
    roots = [op]
    if not _may_fit(roots, group):
        roots = _with_fellow_readers(op, group)
        if len(roots) == 1 or not _may_fit(roots, group):
            return
    interpreter, twins = Interpreter(), _twins(roots)
    for member in group:
        if twins.get(member, member) is member or any(user in group for x in member.outputs for user in x.users):
            interpreter.run(member)
    results = {data: interpreter[data] for data in _results(roots)}
    tensors = {data: tensor for data, tensor in results.items() if isinstance(tensor, Tensor)}
    growth = _growth(sum(tensor.nbytes for tensor in tensors.values()), roots, group)
    if growth is None or len(tensors) < len(results):
        return
    constants = {data: build.constant(tensor) for data, tensor in tensors.items()}
    for tensor in tensors.values():
        tensor.growth = min(growth, tensor.nbytes)
    for root, twin in twins.items():
        for data, same in zip(root.outputs, twin.outputs, strict=True):
            if data.user_count:
                build.replace(data, constants[same])


def _may_be_constant(data: Data) -> bool:
    """A quick test that spares most ops the rest."""
    return data.graph is None if data.producer is None else _is_held_back(data)


def _is_far_from_constants(op: Op) -> bool:
    """Whether one way back from `op` reaches an input, or is longer than a group may be.

    This spares `_gather` in models of fixed sizes, where every activation looks held back.
    """
    for _ in range(_MAX_OPS + 1):
        for data in op.inputs:
            if data.graph is not None:
                break
        else:
            return False
        if data.producer is None:
            break
        op = data.producer
    return True


def _is_held_back(data: Data) -> bool:
    return data.container is not None or (stored_bytes(data) or 0) > MAX_GROWTH


def _gather(op: Op, group: Group, depth: int = 0) -> None:
    """Add `op` to the group, after the ops that it needs and that could not fold alone."""
    for data in op.reads:
        if data.tensor is not None or data.producer in group:
            continue
        if data.producer is None or not _is_held_back(data) or depth + len(group) >= _MAX_OPS or not can_run(op):
            raise Unknown
        _gather(data.producer, group, depth + 1)
    if not can_run(op):
        raise Unknown
    group[op] = None


def _with_fellow_readers(op: Op, group: Group) -> list[Op]:
    """`op` and the other readers of the large values in its group, which grows to hold them."""
    roots = [op]
    for data in dict.fromkeys(data for member in group for data in member.inputs):
        if (stored_bytes(data) or 0) > MAX_GROWTH and data.user_count <= _MAX_OPS:
            for reader in data.users:
                if reader not in group:
                    _gather(reader, group)
                    roots.append(reader)
    return roots


def stored_bytes(data: Data) -> int | None:
    """What `data` would take in the file, if that is known before it is computed."""
    if data.tensor is not None:
        return data.tensor.nbytes
    shape = dims.static(data.shape)
    if shape is None or data.dtype is None or data.dtype is dtypes.STRING:
        return None
    return data.dtype.bytes_for(math.prod(shape))


def _twins(roots: Sequence[Op]) -> dict[Op, Op]:
    """For each op, the first one that computes the same."""

    def identity(data: Data) -> Hashable:
        return data.tensor.digest() if data.tensor is not None and data.tensor.nbytes <= MAX_GROWTH else data

    def computation(op: Op) -> Hashable:
        if op.bodies or any(isinstance(value, Tensor) for value in op.attrs.values()):
            return op
        used = tuple(bool(data.user_count) for data in op.outputs)
        return op.type, repr(sorted(op.attrs.items())), tuple(map(identity, op.inputs)), used

    if len(roots) == 1:
        return {roots[0]: roots[0]}
    first: dict[Hashable, Op] = {}
    return {op: first.setdefault(computation(op), op) for op in roots}


def _results(roots: Sequence[Op]) -> list[Data]:
    return [data for op in dict.fromkeys(_twins(roots).values()) for data in op.outputs if data.user_count]


def _may_fit(roots: Sequence[Op], group: Group) -> bool:
    results = _results(roots)
    if any(data.container is not None for data in results):
        raise Unknown
    size = sum(stored_bytes(data) or 0 for data in results)
    return _growth(size, roots, group) is not None


def _growth(size: int, roots: Sequence[Op], group: Group) -> int | None:
    """How much of results of `size` bytes is owed to folding, or None if they are too large."""
    gone = set(roots)

    def is_freed(data: Data) -> bool:
        return data.user_count <= len(gone) and gone.issuperset(data.users)

    for member in reversed(group):
        if all(map(is_freed, member.outputs)):
            gone.add(member)
            gone.update(op for body in member.bodies for s in body.scopes() for op in (*s.ops, *s.outputs))
    freed = [data.tensor for data in {data for op in gone for data in op.inputs} if data.tensor and is_freed(data)]
    added = size - sum(tensor.nbytes for tensor in freed)
    growth = max(added + sum(tensor.growth for tensor in freed), 0)
    may_grow = growth <= MAX_GROWTH and not any(tensor.is_compressed for tensor in freed)
    return growth if added <= 0 or may_grow else None
